"""The DVC pipeline, in real git repositories."""

import json
import re
import shutil

import pytest
import yaml
from helpers import (
    ROOT,
    computed,
    coterie,
    make_project,
    mlflow_runs,
    named,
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


def test_a_second_repro_computes_nothing_and_adds_no_run(project):
    before = run_ids(project)
    assert computed(sh("dvc repro", project)) == set()
    assert run_ids(project) == before
    assert sh("git status --porcelain", project) == ""
    assert re.search(r"ga.json .* 120 ", sh("dvc metrics show results/by-method", project))
    assert "0 results added" in coterie("run params.yaml --out ../elsewhere", project)


def test_a_change_reruns_only_what_depends_on_it(project):
    sh("sed -i 's/generations: 5/generations: 6/' params.yaml", project)
    assert computed(sh("dvc repro", project)) == {
        "search@ga",
        "search@margin",
        "summarise",
        "ship",
        "report",
    }
    assert "search.generations" in sh("dvc params diff", project)
    assert re.search(r"ga.evaluated +120 +144", sh("dvc metrics diff", project))
    plots = json.loads(sh("dvc plots diff --json", project))["data"]
    assert [sorted(own[0]["revisions"]) for own in plots.values()] == [["HEAD", "workspace"]] * 2
    sh("git checkout params.yaml && echo '# an edit' >> src/coterie/cli/studies.py", project)
    assert computed(sh("dvc repro", project)) == set()
    assert read(project / "results/selection.json")["ga"]["evaluated"] == 120
    sh("echo '# an edit' >> src/coterie/fusion/fixed.py", project)
    assert computed(sh("dvc repro fuse ship", project)) == {"fuse", "ship"}
    write_digits(project / "digits.npz", 500)
    assert {"prepare", "predict"} <= computed(sh("dvc repro predict", project))


def test_bad_settings_and_data_leave_results_whole(project):
    sh("echo 'sarch: 1' >> params.yaml", project)
    assert "unknown setting sarch" in sh("dvc repro", project, fails=True)
    before = result_bytes(project / "results/data")
    sh("git checkout params.yaml && truncate -s 9000 digits.npz", project)
    assert "truncated" in sh("dvc repro", project, fails=True)
    assert result_bytes(project / "results/data") == before != {}
    sh("git checkout digits.npz", project)
    assert computed(sh("dvc repro", project)) == set()


def test_a_removed_method_leaves_the_results(project):
    sh("sed -i '/^ *- ga$/d' params.yaml && dvc repro && git commit -qam 'Drop the GA'", project)
    assert "ga" not in json.loads((project / "results/selection.json").read_text())
    assert "0 results added" in coterie("track main", project)


def test_missing_and_stale_outputs_are_never_imported(project):
    before = run_ids(project)
    sh(
        "git switch -qc unrun && "
        "sed -i 's/generations: 5/generations: 7/' params.yaml && git commit -qam Unrun",
        project,
    )
    sh(
        "git switch -qc edited main && "
        "echo '#' >> src/coterie/selection/searches/ga.py && git commit -qam Edit",
        project,
    )
    assert re.search(
        "left out search@ga: .* stale: params.yaml", coterie("track unrun", project, fails=True)
    )
    assert re.search(
        "left out search@ga: .* stale: src/coterie/selection",
        coterie("track edited", project, fails=True),
    )
    sh("git switch -q main && echo >> results/methods/ga/method.json", project)
    assert re.search("left out search@ga: .* dvc checkout", coterie("track", project, fails=True))
    shutil.rmtree(project / ".dvc/cache")
    assert "is missing" in coterie("track main", project, fails=True)
    assert "not a run's folder or a revision" in coterie("track nowhere", project, fails=True)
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
    with open(client.download_artifacts(child.info.run_id, "candidates.csv")) as candidates:  # noqa: PTH123
        assert len(candidates.readlines()) == 2


def test_the_walk_through_two_clones(tmp_path):
    """Runs the commands of docs/team.md as they are written."""
    make_project(tmp_path / "start")
    sh(
        "git clone -q --bare start origin.git && cp -a start first && "
        "git -C first remote add origin ../origin.git",
        tmp_path,
    )
    page = (ROOT / "docs/team.md").read_text()
    outputs = []
    for clone, commands in re.findall(r"```sh\n# in (first|second)\n(.*?)```", page, re.DOTALL):
        if not (tmp_path / clone).exists():
            sh("git clone -q origin.git second", tmp_path)
        commands = commands.replace("generations: 100", "generations: 5").replace(
            "generations: 200", "generations: 9"
        )
        outputs.append(sh(commands, tmp_path / clone))
    _, joined, _, compared = outputs
    assert computed(joined) == set()
    assert re.search(r"main: [1-9]\d* results added to MLflow, 0 there already", joined)
    assert re.search(r"search.generations +5 +9", compared)
    assert "so the tests are paired" in compared
    assert "data:image/png" in (tmp_path / "first/comparison.html").read_text()
    first, second = (
        sorted(
            run.data.tags.get("identity", run.data.tags["result"])
            for run in mlflow_runs(tmp_path / clone)[1]
        )
        for clone in ("first", "second")
    )
    assert first == second
    again = coterie("track main origin/longer", tmp_path / "first")
    assert re.findall(r"(\d+) results added", again) == ["0", "0"]
    client, runs = mlflow_runs(tmp_path / "first")
    assert (
        named(runs, "ga 1 (origin/longer)").data.tags["revision.origin/longer"] == "origin/longer"
    )
    origins = {
        own.tags["mlflow.source.git.branch"]: own.tags["mlflow.source.git.commit"]
        for own in client.search_logged_models([runs[0].info.experiment_id])
    }
    assert origins.keys() == {"main", "origin/longer"}
    assert origins["origin/longer"] == sh("git rev-parse origin/longer", tmp_path / "first").strip()
    tags = next(
        run for run in mlflow_runs(tmp_path / "first")[1] if run.info.run_name == "all"
    ).data.tags
    assert tags["revisions"] == "main, origin/longer"
    assert (
        yaml.safe_load((tmp_path / "first/params.yaml").read_text())["search"]["generations"] == 5
    )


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
