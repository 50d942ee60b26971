"""`coterie init`, and the pipeline in a user's own repository."""

import re

import pytest
import yaml
from helpers import computed, coterie, customers, mlflow_runs, read, result_bytes, sh

PIPELINE = """\
# mine
stages:
  prepare:  # also mine
    cmd: mkdir -p results && echo hello > results/mine.txt
    outs: [results/mine.txt]
"""
INIT = "init --data t.csv --target outcome"


@pytest.fixture
def project(tmp_path):
    """A subfolder of a repository without commits, with stages and settings of its own."""
    (folder := tmp_path / "repository/churn").mkdir(parents=True)
    sh("git init -q -b main ..", folder)
    customers(200).to_csv(folder / "t.csv", index=False)
    (folder / "dvc.yaml").write_text(PIPELINE)
    (folder / "params.yaml").write_text("# my rate\nseed: 'no'\n")
    return folder


def files(folder):
    return {name: own for name, own in result_bytes(folder).items() if "/tmp/" not in name}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("init", "--data and --target"),
        ("init --data t.csv --target result", "no column 'result'"),
        ("init --data none.csv --target outcome", "no file"),
        (f"{INIT} --metric best", "unknown metric"),
        (f"{INIT} --out results", "name another folder"),
    ],
)
def test_bad_input_changes_no_file(project, arguments, message):
    before = files(project.parent)
    assert message in coterie(arguments, project, fails=True)
    assert files(project.parent) == before


def test_what_the_user_has_is_kept_and_a_second_init_changes_nothing(project):
    coterie(INIT, project)
    pipeline, params = ((project / name).read_text() for name in ("dvc.yaml", "params.yaml"))
    assert pipeline.startswith(PIPELINE)
    assert params.startswith("# my rate\nseed: 'no'\ncoterie:\n")
    assert yaml.safe_load(params)["coterie"]["search"]["metric"] == "log_loss"
    sh("sed -i 's/^  seed: 0/  seed: 4  # lucky/' params.yaml", project)
    before = files(project.parent)
    assert "Nothing to change" in coterie(INIT, project)
    assert files(project.parent) == before


@pytest.mark.parametrize("dvc_at_the_root", [False, True])
def test_branches_compare(project, dvc_at_the_root):
    sh("cd .. && dvc init -q" if dvc_at_the_root else "true", project)
    coterie(f"{INIT} --out {'made/by coterie'!r}" if dvc_at_the_root else INIT, project)
    out = project / ("made/by coterie" if dvc_at_the_root else "coterie-results")
    assert "Next: coterie predict" in sh("dvc repro", project)
    sh("git add .. && git commit -qm Start && git switch -qc auc", project)
    assert "model.skops" not in sh("git ls-files", project)
    again = "exp run -S coterie.search.metric=roc_auc" if dvc_at_the_root else "repro"
    sh("true" if dvc_at_the_root else "sed -i s/log_loss/roc_auc/ params.yaml", project)
    assert "coterie-predict" not in computed(sh(f"dvc {again}", project))
    assert read(out / "model.json")["metric"] == "roc_auc"
    sh("git commit -qam AUC", project)
    compared = coterie("compare main auc", project)
    assert "left out" not in compared
    assert re.search(r"search.metric +log_loss +roc_auc", compared)
    coterie("track main auc", project)
    names = sorted(
        run.info.run_name for run in mlflow_runs(project)[1] if "best" in run.info.run_name
    )
    assert [name[:18] for name in names] == ["best ensemble (auc", "best ensemble (mai"]
    customers(200, seed=1).to_csv(project / "t.csv", index=False)
    assert "t.csv" in sh("dvc status", project)
    assert "stale: t.csv changed" in coterie("track", project, fails=True)
