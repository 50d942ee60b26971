"""How a study appears in dvc.yaml."""

import pytest
from helpers import ROOT

from coterie.papers.stages import study_of
from coterie.study.runner.project import parse_command
from coterie.study.settings import load_settings
from coterie.tracking.repository import planned_files


def test_dvc_yaml_is_current(monkeypatch):
    monkeypatch.chdir(ROOT)
    settings = load_settings("params.yaml")
    assert list(planned_files(settings, study_of(settings), None)) == [], "run coterie init"


@pytest.mark.parametrize(
    ("key", "command", "expected"),
    [
        ("coterie-ship", "coterie stage ship --out results/", ("ship", "results")),
        (
            "coterie-ship",
            "uv run coterie stage ship --out=results --workers 2",
            ("ship", "results"),
        ),
        ("coterie-ship", "coterie stage ship --out 'a b/'", ("ship", "a b")),
        ("coterie-ship", 'coterie stage ship --out "a b/"', ("ship", "a b")),
        ("coterie-search@ga", "coterie stage search@ga --out results/", ("search@ga", "results")),
        ("ship", "python pipelines/stage.py ship --out results/", None),
        ("coterie-ship", "python pipelines/stage.py ship", None),
        ("notify", "echo coterie stage ship --out results/", None),
        ("coterie-notify", ["coterie stage ship --out results/", "./notify"], None),
        ("coterie-ship", "mycoterie stage ship --out results/", None),
        ("coterie-ship", "coterie stage ship --out elsewhere/", None),
    ],
)
def test_whose_a_stage_is(key, command, expected):
    assert parse_command(key, command, ["results/x", "a b/x"], own_clone=False) == expected
