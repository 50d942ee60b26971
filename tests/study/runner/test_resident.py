"""The process that DVC's stages hand their work to."""

import os
import signal

import psutil
import pytest
import yaml
from helpers import background, sh, wait_for

WORK = """\
import os, sys, time
from functools import partial
from pathlib import Path

from coterie.study.runner.resident import in_resident


class Odd(Exception):
    def __init__(self, first, second):
        super().__init__(first + second)


def work(name):
    with Path(name).open("a") as note:
        note.write(f"{os.getpid()}\\n")
    print("in", name, os.environ.get("OWN"))
    if name == "fails":
        raise ValueError("no good")
    if name == "odd":
        raise Odd("hard ", "to pickle")
    time.sleep(600 if name == "sleeps" else 0)


try:
    in_resident(partial(work, sys.argv[1]), last=False)
except Exception as error:
    sys.exit(f"Error: {error}")
"""


def project(folder, **commands):
    """A DVC project with a stage for each command, in which {} stands for our work."""
    (folder / "work.py").write_text(WORK)
    stages = {
        name: {"cmd": form.format(f"python work.py {name}")} for name, form in commands.items()
    }
    (folder / "dvc.yaml").write_text(yaml.safe_dump({"stages": stages}, sort_keys=False))
    sh("dvc init -q --no-scm", folder)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture(scope="module", params=["/bin/sh", "/bin/bash"])
def ran(request, tmp_path_factory):
    """After five stages: the folder, the output, and the process that did each stage's work."""
    folder = tmp_path_factory.mktemp("resident")
    project(folder, a="{}", b="{}", c="OWN=1 {}", d="{} > log", fails="{}")
    printed = sh("dvc repro", folder, fails=True, SHELL=request.param)
    return folder, printed, {name: int((folder / name).read_text()) for name in "abcd"}


def test_stages_share_a_process_only_under_equal_conditions(ran):
    *_, pids = ran
    assert pids["a"] == pids["b"]
    assert len({pids["a"], pids["c"], pids["d"]}) == 3


def test_what_a_stage_prints_comes_out_in_its_place(ran):
    folder, printed, _ = ran
    assert printed.index("in a None") < printed.index("stage 'b'") < printed.index("in c 1")
    assert (folder / "log").read_text() == "in d None\n"
    assert "Error: no good" in printed


def test_the_residents_end_with_dvc_and_remove_their_sockets(ran):
    folder, _, pids = ran
    wait_for(lambda: all(map(has_ended, pids.values())))
    assert not list(folder.glob(".dvc/tmp/coterie-*"))


@pytest.mark.parametrize(
    ("name", "command", "message"),
    [("odd", "{}", "hard to pickle"), ("a", "PYTHONUNBUFFERED= {} > /dev/full", "No space")],
)
def test_a_failure_keeps_its_cause_and_is_not_repeated(tmp_path, name, command, message):
    project(tmp_path, **{name: command})
    assert message in sh("dvc repro", tmp_path, fails=True)
    assert len((tmp_path / name).read_text().split()) == 1


@pytest.mark.parametrize("victim", ["stage", "resident", "everyone"])
def test_no_process_outlives_an_interruption(tmp_path, victim):
    project(tmp_path, a="{}", sleeps="{}")
    with background("dvc repro", tmp_path, SHELL="/bin/bash") as dvc:
        note = tmp_path / "sleeps"
        resident = int(wait_for(lambda: note.exists() and note.read_text(), dvc))
        (stage,) = psutil.Process(dvc.pid).children()
        if victim == "everyone":
            os.killpg(dvc.pid, signal.SIGINT)
        else:
            os.kill(stage.pid if victim == "stage" else resident, signal.SIGKILL)
        assert dvc.wait(60)
        wait_for(lambda: has_ended(resident))
    assert ("process died" in dvc.log.read_text()) == (victim == "resident")
