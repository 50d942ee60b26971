"""Files, commands and the pipeline, with start-up included wherever a user would wait for it."""

import itertools
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.inputs import generated_votes
from benchmarks.race import Race
from coterie import load_model
from coterie.papers.stages import study_of
from coterie.study.runner.run import open_folder
from coterie.tables.loading import load_table

ROOT = Path(__file__).parents[1]
_NUMBERS = itertools.count()


def shell(command, folder):
    settings = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    }
    settings.pop("MLFLOW_TRACKING_URI", None)
    return subprocess.run(
        command, shell=True, cwd=folder, env=settings, check=True, capture_output=True
    ).stdout


def generated_table(path, rows, columns):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, columns)).round(5)).add_prefix("x")
    table["colour"] = rng.choice(["red", "green", "blue"], rows)
    table["y"] = np.where(table["x0"] * table["x1"] + rng.normal(0, 0.3, rows) > 0, "yes", "no")
    table.to_csv(path, index=False)
    return path


def reading(scratch, rows, columns):
    path = generated_table(scratch / "table.csv", rows, columns)
    race = Race(lambda: load_table(path, "y"))
    pd.testing.assert_frame_equal(
        race.against("pandas", pd.read_csv, path).drop(columns="y"), race.result.features
    )
    return race


@cache
def _finished_run(scratch):
    generated_table(scratch / "own.csv", 1000, 10)
    shell("coterie run --data own.csv --target y --out own", scratch)
    return scratch / "own"


def predicting(scratch, rows):
    model, data = (
        _finished_run(scratch) / "model.skops",
        generated_table(scratch / "new.csv", rows, 10),
    )
    race = Race(lambda: shell(f"coterie predict {model} {data}", scratch))
    race.against(
        "mlflow models predict",
        shell,
        f"mlflow models predict -m mlruns/*/models/*/artifacts -i {data} -t csv "
        "--env-manager local",
        scratch,
    )
    return race


def selecting(scratch, rows, members):
    votes, y = generated_votes(rows, members, 10, 0.3)
    pd.DataFrame(votes).add_prefix("model").assign(y=y).to_csv(scratch / "votes.csv", index=False)
    return Race(lambda: shell("coterie select votes.csv --target y", scratch))


def logging(scratch):
    """Beside MLflow's usual calls, one per value, for the same runs."""
    from coterie.tracking import records, runs, store

    with open_folder(_finished_run(scratch), study_of) as results:
        mlflow = runs.mlflow
    os.chdir(scratch)
    place = store.Store()

    def ours():
        place.experiment = f"benchmark {next(_NUMBERS)}"
        runs.track(place, [results])

    def usual(record):
        with mlflow.start_run(
            run_name=record.name, description=record.description, nested=True
        ) as run:
            mlflow.log_params(record.params)
            mlflow.log_metrics(record.metrics)
            for step, values in () if record.curves is None else record.curves.iterrows():
                mlflow.log_metrics(values.to_dict(), step)
            for path in record.artifacts():
                mlflow.log_artifact(path)
            if record.model_name:
                runs.log_model(load_model(results.fetch("model.skops")), run_id=run.info.run_id)
            for child in record.children():
                usual(child)

    race = Race(ours)
    race.against(
        "MLflow's fluent calls", lambda: [usual(record) for record in records.records_of(results)]
    )
    os.chdir(ROOT)
    return race


def reporting(scratch):
    out = _finished_run(scratch)
    return Race(
        lambda: shell(
            f"rm -r {out}/report.html {out}/.coterie/kept/report && "
            " coterie run --data own.csv --target y --out own",
            scratch,
        )
    )


@cache
def _project(scratch):
    project = scratch / "project"
    for name in ("src", "pipelines"):
        shutil.copytree(ROOT / name, project / name)
    for name in ("dvc.yaml", "params.yaml", ".dvcignore"):
        shutil.copy(ROOT / name, project)
    (project / "results").mkdir()
    shutil.copy(ROOT / "results/.gitignore", project / "results")
    shell("git init -q && dvc init -q && dvc config core.analytics false", project)
    return project


def default_study(scratch, command):
    project = _project(scratch)
    return Race(lambda: shell(command, project), once=True)
