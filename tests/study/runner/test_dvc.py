"""The DVC pipeline, in real git repositories."""

import json
import re
import shutil

import pandas as pd
import pytest
import yaml
from helpers import (
    computed,
    coterie,
    make_project,
    mlflow_runs,
    read,
    result_bytes,
    sh,
    write_digits,
)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = make_project(tmp_path_factory.mktemp("pipeline") / "project")
    sh("dvc repro && git add . && git commit -qm Results", project)
    return project


@pytest.fixture
def project(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "project")


def run_ids(folder):
    return {run.info.run_id for run in mlflow_runs(folder)[1]}


def test_a_second_repro_computes_nothing_and_changes_nothing(project):
    before = run_ids(project)
    assert computed(sh("dvc repro", project)) == set()
    assert run_ids(project) == before
    assert sh("git status --porcelain", project) == ""


def test_dvc_shows_the_metrics(finished):
    assert re.search(r"ga.json .* 120 ", sh("dvc metrics show results/by-method", finished))


def test_a_result_has_the_same_identity_without_dvc(project):
    assert "0 results added" in coterie("run params.yaml --out ../elsewhere", project)


@pytest.fixture(scope="module")
def longer(finished, tmp_path_factory):
    """The project after a run with more generations, and the stages that it computed."""
    project = shutil.copytree(finished, tmp_path_factory.mktemp("longer") / "project")
    sh("sed -i 's/generations: 5/generations: 6/' params.yaml", project)
    return project, computed(sh("dvc repro", project))


def test_a_setting_reruns_only_what_depends_on_it(longer):
    assert longer[1] == {"search@ga", "search@margin", "summarise", "ship", "report"}


def test_dvc_compares_the_settings_and_the_metrics(longer):
    assert "search.generations" in sh("dvc params diff", longer[0])
    assert re.search(r"ga.evaluated +120 +144", sh("dvc metrics diff", longer[0]))


def test_dvc_compares_the_plots(longer):
    plots = json.loads(sh("dvc plots diff --json", longer[0]))["data"].values()
    assert [sorted(plot[0]["revisions"]) for plot in plots] == [["HEAD", "workspace"]] * 2


def test_a_setting_changed_back_computes_nothing(longer, tmp_path):
    project = shutil.copytree(longer[0], tmp_path / "project")
    assert computed(sh("git checkout params.yaml && dvc repro summarise", project)) == set()
    assert read(project / "results/selection.json")["ga"]["evaluated"] == 120


def test_an_edit_reruns_only_the_stages_that_import_it(project):
    sh("echo '# an edit' | tee -a src/coterie/{papers/fuse,cli/studies}.py", project)
    assert computed(sh("dvc repro fuse ship", project)) == {"fuse"}


def test_new_data_is_prepared_and_trained_on(project):
    write_digits(project / "digits.npz", 500)
    assert computed(sh("dvc repro predict", project)) == {"prepare", "predict"}


def test_an_unknown_setting_is_named(project):
    sh("echo 'sarch: 1' >> params.yaml", project)
    assert "unknown setting sarch" in sh("dvc repro", project, fails=True)


def test_bad_data_leaves_the_results_whole(project):
    before = result_bytes(project / "results/data")
    assert "truncated" in sh("truncate -s 9000 digits.npz && dvc repro", project, fails=True)
    assert result_bytes(project / "results/data") == before != {}
    assert computed(sh("git checkout digits.npz && dvc repro ship", project)) == set()


def test_a_removed_method_leaves_the_results(project):
    sh("sed -i '/^ *- ga$/d' params.yaml && dvc repro && git commit -qam 'Drop the GA'", project)
    assert "ga" not in json.loads((project / "results/selection.json").read_text())
    assert "0 results added" in coterie("track main", project)


COMMIT = "git commit -qam Change"


@pytest.mark.parametrize(
    ("spoil", "revision", "message"),
    [
        (
            f"sed -i 's/generations: 5/generations: 7/' params.yaml && {COMMIT}",
            "main",
            "left out search@ga: .* stale: params.yaml",
        ),
        (
            f"echo '#' >> src/coterie/selection/selecting.py && {COMMIT}",
            "main",
            "left out search@ga: .* stale: src/coterie/selection",
        ),
        ("echo >> results/methods/ga/method.json", "workspace", "left out search@ga: .* checkout"),
        ("rm -r .dvc/cache", "main", "is missing"),
        ("true", "nowhere", "not a run's folder or a revision"),
    ],
    ids=["settings", "code", "output", "cache", "revision"],
)
def test_what_is_missing_or_stale_is_named_and_never_logged(project, spoil, revision, message):
    before = run_ids(project)
    sh(spoil, project)
    assert re.search(message, coterie(f"track {revision}", project, fails=True))
    assert run_ids(project) == before


def test_a_queued_experiment_runs_its_own_code(project):
    sh(
        "sed -i 's/^    return population$/    return population[:1]/' "
        "src/coterie/selection/searches/ga.py",
        project,
    )
    sh(
        "dvc exp run --queue -n lone -S search.replications=2 && git checkout src params.yaml",
        project,
    )
    before = run_ids(project)
    sh("dvc exp run --run-all", project)
    assert run_ids(project) == before
    coterie("track lone", project)
    client, runs = mlflow_runs(project)
    (child,) = (
        run for run in runs if run.data.tags["result"] == "ga 0" and run.info.run_id not in before
    )
    assert len(pd.read_csv(client.download_artifacts(child.info.run_id, "candidates.csv"))) == 1


def test_a_clone_that_converts_line_ends_is_not_stale(project):
    sh("git -c core.autocrlf=true clone -q -c core.autocrlf=true . ../windows", project)
    clone = project.with_name("windows")
    assert b"\r\n" in (clone / "src/coterie/study/settings.py").read_bytes()
    shutil.copytree(project / ".dvc/cache", clone / ".dvc/cache")
    sh("dvc checkout", clone)
    assert "left out" not in coterie("compare workspace main", clone)
    assert computed(sh("dvc repro search@ga tune", clone)) == set()


def test_a_file_that_states_only_its_changes_is_completed(project):
    sh("sed -i '/^study:/d; /early_exit/d' params.yaml", project)
    assert "Added the settings" in sh("dvc repro check", project)
    assert yaml.safe_load((project / "params.yaml").read_text()) == yaml.safe_load(
        sh("git show main:params.yaml", project)
    )


def test_a_remote_without_its_plugin(project):
    sh(
        "dvc remote add -d far ssh://127.0.0.1:1/x && git commit -qam Remote && rm -r .dvc/cache",
        project,
    )
    assert "dvc-ssh" in coterie("track main", project, fails=True)
