"""The stages' declarations, and the files that are written from them."""

import grimp
import pytest
from helpers import ROOT

from coterie.papers.stages import study_of
from coterie.study.runner.stage import code_fingerprints
from coterie.study.settings import load_settings
from coterie.tracking.repository import planned_files

STUDY = study_of(load_settings(None))


def test_dvc_yaml_is_current(monkeypatch):
    monkeypatch.chdir(ROOT)
    settings = load_settings("params.yaml")
    assert list(planned_files(settings, study_of(settings), None)) == [], "run coterie init"


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("coterie", exclude_type_checking_imports=True, cache_dir=None)


@pytest.mark.parametrize("stage", STUDY, ids=lambda stage: stage.name)
def test_a_stages_fingerprints_cover_its_imports_and_no_report_or_command(stage, graph):
    files, entry = code_fingerprints(stage.module), f"coterie.{stage.module}"
    covered = {
        path.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for path in files
    }
    imported = {
        name.removeprefix("coterie.") for name in {entry} | graph.find_upstream_modules(entry)
    }
    assert imported - {"coterie"} <= covered
    packages = {path.partition("/")[0] for path in files}
    assert packages & {"report", "cli", "tracking"} == ({"report"} & {stage.name})


def test_code_that_is_loaded_by_name_counts():
    assert "selection/searches/ga.py" in code_fingerprints("study.search")
    assert "report/templates/report.html" in code_fingerprints("report.page")
