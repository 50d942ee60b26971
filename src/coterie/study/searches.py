"""The `search` stage: one method, replicated."""

from typing import Any

import numpy as np
import pandas as pd

from coterie.search.methods import METHODS, split_name
from coterie.search.selection import select
from coterie.study.outcomes import (
    measures_of,
    method_files,
    outcome_files,
    replication_folder,
    scorers_of,
)
from coterie.study.running.files import parquet_bytes, read_npz, write_files
from coterie.study.running.job import Job
from coterie.study.settings import Search

_CURVE_POINTS = 25  # MLflow takes metrics slowly
_LIGHT_EVALUATIONS = 500_000


def search(job: Job) -> None:
    name, settings = job.item, job.settings.search
    method, _ = split_name(name)
    count = settings.optuna_replications if method == "optuna" else settings.replications
    count = count if METHODS[method].random else 1
    tasks = {f"methods/{name}/{replication_folder(number)}": number for number in range(count)}
    cache = read_npz(job.results / "predictions.npz")
    evaluations = count * settings.population_size * settings.generations
    light = method != "optuna" and evaluations <= _LIGHT_EVALUATIONS
    job.fill(replicate, (cache, name, settings, job.settings.seed), tasks, name, light=light)
    folder = job.draft / "methods" / name
    write_files(folder, method_files(folder, job.identity, len(cache["test"])))


def replicate(shared: tuple[dict[str, Any], str, Search, int], number: int) -> dict[str, bytes]:
    cache, name, settings, seed = shared
    method, objective = split_name(name)
    limit, names = settings.max_members, cache["names"]
    selection = select(
        cache["optimization"],
        cache["optimization_truth"],
        validation=(cache["validation"], cache["validation_truth"]),
        method=method,
        objective=objective,
        max_members=limit.get(name) if isinstance(limit, dict) else limit,
        metric=settings.metric,
        population_size=settings.population_size,
        generations=settings.generations,
        global_validation=settings.global_validation,
        classes=np.arange(cache["test"].shape[-1]),
        random_state=[seed, number, *name.encode()],
    )
    scorers, chosen = scorers_of(cache, settings.metric), selection.candidates["chosen"]
    candidates = pd.DataFrame({"chosen": chosen} | measures_of(selection.ensembles, scorers))
    candidates["members"] = [" ".join(np.repeat(names, votes)) for votes in selection.ensembles]
    history = selection.history
    return outcome_files(selection.ensembles[chosen][0], names, scorers, len(history)) | {
        "history.parquet": parquet_bytes(history),
        "candidates.csv": candidates.round(6).to_csv(index=False).encode(),
        "curves.csv": _curves(history).round(6).to_csv().encode(),
    }


def _curves(history: pd.DataFrame) -> pd.DataFrame:
    curves = history.groupby("generation").agg(
        evaluated=("accuracy", "size"),
        best_accuracy=("accuracy", "max"),
        mean_cardinality=("cardinality", "mean"),
        mean_ambiguity=("ambiguity", "mean"),
    )
    curves["evaluated"] = curves["evaluated"].cumsum()
    curves["best_accuracy"] = curves["best_accuracy"].cummax()
    # Dense early on, where a search moves most.
    return curves.iloc[
        np.unique(np.geomspace(1, len(curves), _CURVE_POINTS).round().astype(int)) - 1
    ]
