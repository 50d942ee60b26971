"""What a run shows while it works."""

import io
import sys

import pytest

from coterie.papers.stages import study_of
from coterie.study.runner.progress import DEBUG, Progress
from coterie.study.settings import load_settings


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def without_debug(monkeypatch):
    monkeypatch.delenv(DEBUG, raising=False)


def run(*stages):
    with Progress() as progress:
        for number, stage in enumerate(stages, 1):
            progress.begin(stage, number, len(stages))


def test_a_log_gets_one_line(capsys):
    run("prepare", "search@ga")
    assert tuple(capsys.readouterr()) == ("Stages run: prepare, search@ga\n", "")


def test_debug_gives_each_stage_a_line(capsys, monkeypatch):
    monkeypatch.setenv(DEBUG, "1")
    run("prepare", "search@ga")
    assert capsys.readouterr().out == "Running stage 'prepare'\nRunning stage 'search@ga'\n"


def test_a_terminal_gets_words_for_every_stage_on_one_line(capsys, monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    kinds = [stage.kind for stage in study_of(load_settings(None, {"pool.from_mlflow": "sweep"}))]
    run(*kinds)
    assert f"Step 2 of {len(kinds)}: Reading the data" in terminal.getvalue()
    assert "\n" not in terminal.getvalue() + capsys.readouterr().out
