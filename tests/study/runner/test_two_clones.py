"""The walk through two clones in docs/team.md, with its commands run as they are written."""

import re
from typing import NamedTuple

import pytest
import yaml
from helpers import ROOT, computed, coterie, make_project, mlflow_runs, named, sh


class Printed(NamedTuple):
    """What each block of commands printed."""

    shared: str
    joined: str
    branched: str
    compared: str


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("team")


@pytest.fixture(scope="module", autouse=True)
def printed(folder):
    make_project(folder / "first")
    sh("git clone -q --bare first origin.git && git clone -q origin.git second", folder)
    sh("git remote add origin ../origin.git", folder / "first")
    page = (ROOT / "docs/team.md").read_text()
    page = page.replace("generations: 100/generations: 200", "generations: 5/generations: 9")
    blocks = re.findall(r"```sh\n# in (first|second)\n(.*?)```", page, re.DOTALL)
    return Printed(*(sh(commands, folder / clone) for clone, commands in blocks))


def test_a_teammate_logs_the_runs_and_computes_nothing(printed):
    assert computed(printed.joined) == set()
    assert re.search(r"main: [1-9]\d* results added to MLflow, 0 there already", printed.joined)


def test_the_branches_are_compared_on_their_common_rows(printed, folder):
    assert re.search(r"search.generations +5 +9", printed.compared)
    assert "common test rows" in printed.compared
    assert "data:image/png" in (folder / "first/comparison.html").read_text()


def test_looking_at_a_branch_leaves_the_workspace_alone(folder):
    assert yaml.safe_load((folder / "first/params.yaml").read_text())["search"]["generations"] == 5


def test_both_clones_end_with_the_same_runs(folder):
    def results(clone):
        tags = (run.data.tags for run in mlflow_runs(folder / clone)[1])
        return sorted(each.get("identity", each["result"]) for each in tags)

    assert results("first") == results("second")


def test_tracking_again_adds_nothing(folder):
    again = coterie("track main origin/longer", folder / "first")
    assert re.findall(r"(\d+) results added", again) == ["0", "0"]


def test_runs_are_labelled_with_their_branches(folder):
    _, runs = mlflow_runs(folder / "first")
    assert "revision.origin/longer" in named(runs, "ga 1 (origin/longer)").data.tags
    assert named(runs, "all").data.tags["revisions"] == "main, origin/longer"


def test_each_model_names_the_commit_that_holds_it(folder):
    client, runs = mlflow_runs(folder / "first")
    origins = {
        model.tags["mlflow.source.git.branch"]: model.tags["mlflow.source.git.commit"]
        for model in client.search_logged_models([runs[0].info.experiment_id])
    }
    commits = sh("git rev-parse main origin/longer", folder / "first").split()
    assert origins == dict(zip(["main", "origin/longer"], commits, strict=True))
