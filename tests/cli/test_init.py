"""`coterie init`, and then DVC, in a user's own repository."""

import re
import shutil
import tarfile

import pytest
import yaml
from helpers import ROOT, computed, coterie, customers, mlflow_runs, named, read, result_bytes, sh

# The user's stage looks like one in coterie's own clone.
PIPELINE = """\
stages:
  report:
    cmd: python pipelines/stage.py report
    outs: [results/mine.txt]
"""
SCRIPT = "import os; os.makedirs('results', exist_ok=True); open('results/mine.txt', 'w')"
SMALL = "study: short\npool: {models: [logistic, tree], variants: 1}\nmethods: [blend]\n"
SMALL += "search: {metric: log_loss}\n"
INIT = "init small.yaml --data t.csv --target outcome"
OUT = "made/by coterie"


def make_project(folder):
    """A subfolder of a repository without commits, with a stage and a setting of its own."""
    (project := folder / "repository/churn").mkdir(parents=True)
    sh("git init -q -b main .. && mkdir pipelines", project)
    customers(200)[1:].to_csv(project / "t.csv", index=False)
    (project / "dvc.yaml").write_text(PIPELINE)
    (project / "pipelines/stage.py").write_text(SCRIPT)
    (project / "params.yaml").write_text("seed: 'no'\n")
    (project / "small.yaml").write_text(SMALL)
    return project


@pytest.fixture
def project(tmp_path):
    return make_project(tmp_path)


def files(folder):
    return {name: content for name, content in result_bytes(folder).items() if "/tmp/" not in name}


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


def test_a_second_init_keeps_the_settings_that_the_user_edited(project):
    coterie("init --data t.csv --target outcome", project)
    sh("sed -i 's/^  seed: 0/  seed: 4  # lucky/' params.yaml", project)
    before = files(project.parent)
    assert "Nothing to change" in coterie("init", project)
    assert files(project.parent) == before


@pytest.fixture(scope="module")
def branches(tmp_path_factory):
    """The project once `main` has run, and then `auc`; and what DVC printed for each."""
    project = make_project(tmp_path_factory.mktemp("branches"))
    coterie(f"{INIT} --out '{OUT}'", project)
    first = sh("dvc repro && git add .. && git commit -qm Start && git switch -qc auc", project)
    second = sh("sed -i s/log_loss/roc_auc/ params.yaml && dvc repro", project)
    sh("git commit -qam AUC", project)
    return project, first, second


@pytest.fixture
def finished(branches, tmp_path):
    """A copy of that project, which a test may change."""
    return shutil.copytree(branches[0].parent, tmp_path / "repository") / "churn"


def shipped(project, branch):
    return named(mlflow_runs(project)[1], f"best ensemble ({branch})")


def test_dvc_repro_ends_with_the_answer(branches):
    assert "Next: coterie predict" in branches[1]


def test_git_keeps_only_the_small_results(branches):
    kept = sh("git ls-files", branches[0])
    assert "selection.json" in kept
    assert "model.skops" not in kept


def test_another_metric_trains_no_member_again(branches):
    project, _, printed = branches
    assert read(project / OUT / "model.json")["metric"] == "roc_auc"
    assert {"predict", "ship"} & computed(printed) == {"ship"}


def test_branches_compare_beside_the_users_stage(branches):
    compared = coterie("compare main auc", branches[0])
    assert "left out" not in compared
    assert re.search(r"search.metric +log_loss +roc_auc", compared)


def test_a_run_names_its_commit_only_once_a_commit_holds_it(finished):
    assert shipped(finished, "auc").data.tags["mlflow.source.git.commit"] == "uncommitted"
    coterie("track workspace main", finished)
    for branch in ("main", "auc"):
        commit = sh(f"git rev-parse {branch}", finished).strip()
        assert shipped(finished, branch).data.tags["mlflow.source.git.commit"] == commit


def test_after_a_merge_only_the_new_model_is_mains(finished):
    sh("git switch -q main && git merge -q auc", finished)
    coterie("track main", finished)
    client, runs = mlflow_runs(finished)
    models = client.search_logged_models([runs[0].info.experiment_id])
    assert {model.source_run_id: model.tags["revisions"] for model in models} == {
        shipped(finished, "auc, main").info.run_id: "auc, main",
        shipped(finished, "superseded").info.run_id: "",
    }
    assert not any("main" in model.name for model in models)


def test_changed_data_makes_the_results_stale(finished):
    customers(200, seed=1).to_csv(finished / "t.csv", index=False)
    assert "t.csv" in sh("dvc status", finished)
    assert "stale: t.csv changed" in coterie("track", finished, fails=True)


def test_a_forced_stage_is_computed_again(finished):
    ledger = finished / OUT / ".coterie/ledger/predict.json"
    before = read(ledger)
    sh("dvc repro --force --single-item coterie-predict", finished)
    assert read(ledger)["identity"] == before["identity"]
    assert read(ledger)["seconds"] != before["seconds"]


def test_another_version_of_a_library_computes_again(finished, tmp_path):
    (installed := tmp_path / "site/scikit_learn-9.9.dist-info").mkdir(parents=True)
    (installed / "METADATA").write_text("Name: scikit-learn\nVersion: 9.9\n")
    command = f'PYTHONPATH="{installed.parent}:$PYTHONPATH" dvc repro coterie-predict'
    assert computed(sh(command, finished)) == {"prepare", "predict"}


@pytest.mark.parametrize("source", ["~/t.csv", "../../t.csv", "t.csv"])
def test_an_experiment_finds_data_that_git_lacks(project, tmp_path, source):
    """DVC's root is the repository's here, and the last of the files is ignored."""
    shutil.copy(project / "t.csv", tmp_path)
    sh("echo t.csv > .gitignore && cd .. && dvc init -q", project)
    coterie(f"init small.yaml --data {source} --target outcome", project, HOME=str(tmp_path))
    sh("git add .. && git commit -qm Start", project)
    printed = sh("dvc exp run --temp coterie-prepare", project, HOME=str(tmp_path))
    assert computed(printed) == {"prepare"}


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    """A repository that release 0.2 set up, after a plain `dvc repro`; and what that printed."""
    folder = tmp_path_factory.mktemp("upgraded")
    with tarfile.open(ROOT / "tests/fixtures/format-2/repository.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    sh("git init -q -b main && git add . && git commit -qm 'Run the study'", folder)
    return folder, sh("dvc repro", folder)


def test_a_released_dvc_yaml_runs_unchanged(upgraded):
    folder, printed = upgraded
    assert "Next: coterie predict" in printed
    assert ": left out " not in printed  # as a stale stage would be
    assert sh("git status --porcelain dvc.yaml", folder) == ""


def test_a_released_params_yaml_only_gains_the_new_settings(upgraded):
    changes = sh("git diff params.yaml", upgraded[0])
    assert "+    positive: null\n" in changes
    assert not re.search("^- ", changes, re.MULTILINE)


def test_a_released_dvc_yaml_notices_a_setting_that_it_does_not_list(upgraded, tmp_path):
    folder = shutil.copytree(upgraded[0], tmp_path / "copy")
    references = yaml.safe_load((folder / "dvc.yaml").read_text())["stages"]["coterie-references"]
    assert not {"coterie.search", "coterie.search.miss_cost"} & set(references["params"])
    sh("sed -i 's/miss_cost: null/miss_cost: 5/' params.yaml", folder)
    assert computed(sh("dvc repro coterie-references", folder)) == {"references"}
