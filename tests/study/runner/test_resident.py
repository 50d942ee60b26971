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
    time.sleep(600 * (name == "sleeps"))


try:
    in_resident(partial(work, sys.argv[1]), last=False)
except Exception as error:
    sys.exit(f"Error: {error}")
"""


def project(folder, **commands):
    (folder / "work.py").write_text(WORK)
    stages = {name: {"cmd": own.format(f"python work.py {name}")} for name, own in commands.items()}
    (folder / "dvc.yaml").write_text(yaml.safe_dump({"stages": stages}, sort_keys=False))
    sh("dvc init -q --no-scm", folder)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("shell", ["/bin/sh", "/bin/bash"])
def test_stages_share_a_process_only_under_equal_conditions(tmp_path, shell):
    project(tmp_path, a="{}", b="{}", c="OWN=1 {}", d="{} > log", fails="{}")
    printed = sh("dvc repro", tmp_path, fails=True, SHELL=shell)
    a, b, c, d = (int((tmp_path / name).read_text()) for name in "abcd")
    assert a == b
    assert len({a, c, d}) == 3
    assert printed.index("in a None") < printed.index("stage 'b'") < printed.index("in c 1")
    assert (tmp_path / "log").read_text() == "in d None\n"
    assert "Error: no good" in printed
    wait_for(lambda: all(map(has_ended, (a, c, d))))
    assert not list(tmp_path.glob(".dvc/tmp/coterie-*"))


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
