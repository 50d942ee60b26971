"""Generated data, and real programs to run the product with."""

import json
import logging
import multiprocessing
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest
import yaml

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="needs the SD19 and UCI files")

_PRELOADED = [
    "coterie.tracking.runs",
    "coterie.tracking.revisions",
    "coterie.study.ship",
    "coterie.papers.fusion_study",
    "coterie.report.page",
    "mlflow.store.tracking.sqlalchemy_store",
]

TINY = {
    "data": {"source": "digits.npz"},
    "pool": {"members": 12},
    "references": {"hidden_sizes": [8, 16]},
    "methods": ["ranked", "ga", "optuna_cardinality", "margin"],
    "search": {"population_size": 8, "generations": 5, "replications": 3, "optuna_replications": 2},
    "preliminary": {"neighbours": [1, 3], "features": [16], "prototypes": [50, 100]},
    "members": {
        "tasks": [{"source": "iris"}],
        "splits": 2,
        "models": ["lda", "knn", "tree"],
        "trials": 2,
    },
    "fusion": {"rules": "all"},
    "model": {"rule": "auto"},
    "seed": 0,
}


def noisy_votes(samples, members, classes, seed=0, error=0.35):
    """Predictions of members that fail more on some samples than on others, and the truth."""
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=samples)
    wrong = rng.random((samples, members)) < rng.beta(1, 1 / error - 0.99, (samples, 1))
    return np.where(wrong, rng.integers(classes, size=wrong.shape), y[:, None]), y


def plain_scores(predictions, y, votes):
    """Accuracy and ambiguity of one ensemble, by counting."""
    classes = np.unique(np.r_[predictions.ravel(), y])
    counts = np.stack([(predictions == label) @ votes.astype(int) for label in classes], axis=1)
    return (classes[counts.argmax(axis=1)] == y).mean(), 1 - counts.max(axis=1).sum() / counts.sum()


def customers(rows=150, seed=0):
    """A table with an id, numbers, text, missing cells and a rare class."""
    rng = np.random.default_rng(seed)
    plan = rng.choice(["basic", "café plus", "pro"], rows)
    spend = rng.normal(1500, 600, rows).round(2)
    table = pd.DataFrame(
        {
            "customer_id": rng.permutation(rows) + 1000,
            "spend": spend,
            "visits": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(30, size=rows)),
            "plan": plan,
            "outcome": np.where(spend + 500 * (plan == "pro") > 1650, "stays", "leaves"),
        }
    )
    table.loc[0, "outcome"] = "@paused"
    return table


def write_digits(path, count=600):
    from coterie.core.sources import mnist_sample
    from coterie.images.reading import open_digits

    digits = open_digits(mnist_sample())
    rows = np.random.default_rng(0).permutation(5000)[:count]
    np.savez_compressed(path, images=digits.images(rows), labels=digits.labels[rows])


def write_settings(path, **sections):
    merged = {
        name: own | sections[name] if isinstance(own, dict) else sections[name]
        for name, own in TINY.items()
        if name in sections
    }
    path.write_text(yaml.safe_dump(TINY | merged))


def environment(**extra):
    own = {
        key: value
        for key, value in os.environ.items()
        if not key.startswith(("MLFLOW", "DVC", "COTERIE", "PYTHONDONTWRITEBYTECODE"))
    }
    person = {
        f"GIT_{role}_{part}": "test"
        for role in ("AUTHOR", "COMMITTER")
        for part in ("NAME", "EMAIL")
    }
    quiet = {
        "DVC_NO_ANALYTICS": "1",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    return (
        own
        | person
        | quiet
        | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{own['PATH']}"}
        | extra
    )


def sh(command, cwd, *, fails=False, **variables):
    """Run a shell command, and return all that it printed."""
    done = subprocess.run(
        ["bash", "-ec", command],
        cwd=cwd,
        env=environment(**variables),
        capture_output=True,
        text=True,
        timeout=900,
    )
    output = done.stdout + done.stderr
    assert bool(done.returncode) == fails, output
    assert "Traceback" not in output, output
    return output


class Printed(str):
    """All that a command printed, with its standard output alone as `out`."""


def coterie(arguments, cwd, *, fails=False, **variables):
    """Run our command in a new process that has the slow imports behind it."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    with tempfile.TemporaryDirectory() as scratch:
        logs = [Path(scratch, name) for name in ("out", "err")]
        given = shlex.split(arguments), cwd, environment(**variables), logs
        process = context.Process(target=_main, args=given)
        process.start()
        process.join(900)
        out, err = (log.read_text() for log in logs)
    assert bool(process.exitcode) == fails, out + err
    assert "Traceback" not in out + err, out + err
    printed = Printed(out + err)
    printed.out = out
    return printed


def _main(arguments, cwd, variables, logs):
    from coterie.cli import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(variables)
    for descriptor, log in enumerate(logs, 1):
        os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT), descriptor)
    logging.getLogger("mlflow").setLevel(logging.ERROR)  # it was imported before the command began
    sys.argv = ["coterie", *arguments]
    main()


def run_study(table, folder, changes=None, last="ship"):
    """Run the stages of `coterie fit` in this process, up to `last`. The class column is y."""
    from coterie.study.runner.folder import Folder
    from coterie.study.runner.run import Run
    from coterie.study.runner.workers import Workers
    from coterie.study.settings import SHORT_STUDY, load_settings
    from coterie.study.stages import short_study

    table.to_csv(folder / "t.csv", index=False)
    source = {"data.source": str(folder / "t.csv"), "data.target": "y"}
    settings = load_settings(SHORT_STUDY, source | (changes or {}))
    stages = short_study(settings)
    stages = stages[: [stage.kind for stage in stages].index(last) + 1]
    with Workers(1) as workers:
        Run(settings, stages, Folder(folder / "out"), workers).all()
    return settings, folder / "out"


def read(path):
    return json.loads(Path(path).read_text())


def computed(output):
    """The stages that DVC or coterie says it ran, without those that always run."""
    stages = re.findall(r"Running stage '(?:coterie-)?(.*)'", output)
    for listed in re.findall(r"^Stages run: (.*)", output, re.MULTILINE):
        stages += listed.split(", ")
    return set(stages) - {"check", "track"}


@contextmanager
def background(command, cwd, **variables):
    """A process in a group of its own, with its output in `log`, stopped at the end."""
    log = Path(cwd, f"log-{time.monotonic_ns()}.txt")
    with log.open("w") as file:
        process = subprocess.Popen(
            ["bash", "-c", f"exec {command}"],
            cwd=cwd,
            env=environment(**variables),
            stdout=file,
            stderr=file,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    process.log = log
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_for(condition, process=None):
    for _ in range(30_000):
        if found := condition():
            return found
        assert process is None or process.poll() is None, process.log.read_text()
        time.sleep(0.01)
    raise TimeoutError


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def named(runs, name):
    (run,) = (run for run in runs if run.info.run_name == name)
    return run


def mlflow_runs(place):
    """The active runs of a folder's store, or of a server."""
    from mlflow import MlflowClient

    client = MlflowClient(
        place if isinstance(place, str) else f"sqlite:///{quote(str(place))}/mlflow.db"
    )
    experiment = client.get_experiment_by_name("coterie")
    return client, client.search_runs([experiment.experiment_id], max_results=5000)


def result_bytes(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".coterie" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def make_project(folder):
    """A git and DVC repository of this project, with tiny settings."""
    folder.mkdir()
    for name in ("src", "pipelines"):
        shutil.copytree(ROOT / name, folder / name)
    (folder / ".dvc").mkdir()
    (folder / "results").mkdir()
    for name in (
        "dvc.yaml",
        ".gitignore",
        ".dvcignore",
        ".dvc/config",
        ".dvc/.gitignore",
        "results/.gitignore",
        "results/.gitattributes",
    ):
        shutil.copy(ROOT / name, folder / name)
    write_digits(folder / "digits.npz")
    write_settings(folder / "params.yaml", methods=["ga", "margin"])
    sh("git init -q -b main", folder)
    coterie("init", folder)
    sh("git add . && git commit -qm Start", folder)
    return folder
