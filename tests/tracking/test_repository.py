"""What setting up a study does to a user's repository."""

from pathlib import Path

import pytest
import yaml
from helpers import sh

from coterie.papers.stages import study_of
from coterie.study.settings import SHORT_STUDY, load_settings
from coterie.tracking.repository import set_up

THEIR_STAGES = """\
# my pipeline
stages:
    clean:   # mine
        cmd: python pipelines/stage.py clean
        outs:
        - 'clean.csv'
    report:
        cmd: python pipelines/stage.py report --out results/
        outs: [./results/mine.txt]
    coterie-notes:
        cmd: >-
            echo "coterie stage ship
            is slow" > notes.txt
"""
THEIR_PARAMS = "# my rate\nrate: 1.0e-3\nlayers:\n- 64   # wide\nseed: 'no'\n"
PIPELINE, PARAMS = Path("dvc.yaml"), Path("params.yaml")


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    sh("git init -q -b main repository", tmp_path)
    monkeypatch.chdir(tmp_path / "repository")
    PIPELINE.write_text(THEIR_STAGES)
    PARAMS.write_text(THEIR_PARAMS)


def init(changes=None, out=None):
    settings = load_settings(SHORT_STUDY, {"data.source": "t.csv"} | (changes or {}))
    return set_up(settings, study_of(settings), out)


def stages():
    return yaml.safe_load(PIPELINE.read_text())["stages"]


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_the_users_stages_and_params_stay_as_they_were_written():
    init()
    assert PIPELINE.read_text().startswith(THEIR_STAGES)
    assert PARAMS.read_text().startswith(f"{THEIR_PARAMS}coterie:\n")


def test_a_second_time_changes_nothing():
    init()
    assert init() == []


def test_a_stage_added_after_ours_outlasts_a_change_of_study():
    later = "\n    # then mine\n    deploy: {cmd: ./deploy}  # carefully\n"
    init({"study": "full"})
    PIPELINE.write_text(PIPELINE.read_text() + later)
    init()
    assert "coterie-fuse" not in stages()
    assert PIPELINE.read_text().startswith(THEIR_STAGES)
    assert PIPELINE.read_text().endswith(later)


def test_what_the_user_added_to_a_stage_of_ours_is_kept():
    init()
    edit(PIPELINE, "cmd: coterie stage check", "desc: Mine\n      cmd: nice coterie stage check")
    edit(PIPELINE, "- ${coterie.data.source}", "- clean.csv\n        - ${coterie.data.source}")
    init({"data.source": "iris"})
    check = stages()["coterie-check"]
    assert (check["desc"], check["cmd"][:5], check["deps"]) == ("Mine", "nice ", ["clean.csv"])


def test_a_comment_on_a_setting_outlasts_a_change_to_it():
    init()
    edit(PARAMS, "  seed: 0", "  seed: 0  # lucky")
    init({"seed": 4})
    assert "  seed: 4  # lucky\n" in PARAMS.read_text()


def test_results_avoid_a_folder_that_the_users_stage_will_write_to():
    init()
    assert stages()["coterie-ship"]["cmd"].endswith("--out coterie-results/")


def test_a_folder_with_a_space_is_quoted_for_every_shell():
    init(out="made/by coterie")
    assert stages()["coterie-ship"]["cmd"].endswith('--out "made/by coterie/"')


@pytest.mark.parametrize(
    ("path", "addition", "message"),
    [
        (PIPELINE, "    coterie-ship: {cmd: ./ship}\n", "a stage of yours named coterie-ship"),
        (PARAMS, "coterie: {friends: 3}\n", "unknown setting friends"),
    ],
)
def test_an_entry_of_the_users_under_our_name_is_refused(path, addition, message):
    path.write_text(before := path.read_text() + addition)
    with pytest.raises(ValueError, match=message):
        init()
    assert path.read_text() == before


@pytest.mark.parametrize(
    ("source", "is_listed"),
    [
        ("t.csv", True),
        ("clean.csv", True),
        ("ignored.csv", False),
        ("~/t.csv", False),
        ("../t.csv", False),
    ],
)
def test_data_is_a_dependency_if_every_copy_of_the_repository_has_it(source, is_listed):
    """DVC would provide clean.csv, which is an output of the user's stage."""
    init()
    Path(".gitignore").write_text("clean.csv\nignored.csv\n")
    init({"data.source": source})
    assert ("deps" in stages()["coterie-check"]) == is_listed


def test_the_source_of_a_users_model_is_a_dependency():
    Path("mymodels.py").write_text("def make(): ...")
    init({"pool.models": ["mymodels.make"]})
    assert "mymodels.py" in stages()["coterie-check"]["deps"]
