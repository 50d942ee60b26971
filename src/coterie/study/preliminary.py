"""The `explore` stage: the selection paper's choice of k and subspace size, and its Figure 1."""

from itertools import product
from typing import Any

import numpy as np
from tqdm import tqdm

from coterie.data.images import open_digits
from coterie.data.sources import holds_images, locate
from coterie.data.splits import stratified_parts
from coterie.pool.neighbours import NeighbourClassifier, Neighbours, plurality
from coterie.pool.subspaces import draw_subspaces
from coterie.study.dataset import Dataset
from coterie.study.digits import digit_sets, features_of
from coterie.study.pools import Bench
from coterie.study.references import Rows, best_network
from coterie.study.running.files import json_bytes
from coterie.study.running.job import Job
from coterie.study.settings import Settings
from coterie.study.sizing import pool_kind


def explore(job: Job) -> None:
    """Every score is on validation. Only subspace pools on images have this study."""
    results: dict[str, Any] = {"grid": [], "growth": []}
    if holds_images(job.settings.data.source) and pool_kind(job.settings) == "subspaces":
        bench = Bench(Dataset.load(job.results), job.settings)
        results = {"growth": _growth(job, bench), "grid": _grid(job, bench)}
    job.write({"preliminary.json": json_bytes(results)})


def _grid(job: Job, bench: Bench) -> list[dict[str, float]]:
    plan, rows = job.settings.preliminary, []
    for count, size in tqdm(list(product(plan.neighbours, plan.features)), "grid", leave=False):
        sets = bench.rows("training"), bench.rows("validation")
        accuracy = _pool_accuracy(job.settings, count, size, *sets)
        rows.append({"neighbours": count, "features": size, "accuracy": accuracy})
    return rows


def _growth(job: Job, bench: Bench) -> list[dict[str, float]]:
    settings, (X, y) = job.settings, bench.rows("training")
    sizes = settings.preliminary.prototypes
    sizes = [max(len(y) // part, 1) for part in (8, 4, 2, 1)] if sizes == "auto" else sizes
    if max(sizes, default=0) > len(y):
        digits = open_digits(locate(settings.data.source))
        try:
            rows = digit_sets(digits, settings.data, settings.seed, max(sizes))["training"][
                len(y) :
            ]
        except ValueError as error:
            raise ValueError(f"preliminary.prototypes is too large: {error}") from None
        X = np.r_[X, features_of(digits, rows, settings.data, settings.seed)[0]]
        y = np.r_[y, np.searchsorted(np.unique(digits.labels), digits.labels[rows])]
    validation, points = bench.rows("validation"), []
    for size in sizes:
        # Sets nest, and the study's own training set is one of them.
        head = y[: max(size, len(bench.sets["training"]))]
        (rows,) = stratified_parts(head, [size], np.random.default_rng(settings.seed))
        training = X[rows], y[rows]
        pool = settings.pool
        network = best_network(job, training, bench.rows("optimization"), validation)[1]
        points.append(
            {
                "prototypes": size,
                "single": NeighbourClassifier(1).fit(*training).score(*validation),
                "mlp": network.score(*validation),
                "all": _pool_accuracy(
                    settings, pool.neighbours, pool.features, training, validation
                ),
            }
        )
    return points


def _pool_accuracy(
    settings: Settings, count: int, size: int, training: Rows, validation: Rows
) -> float:
    """Ten members at a time: on 50,000 prototypes, the indexes of all would take gigabytes."""
    (X, y), (queries, truth) = training, validation
    subspaces = draw_subspaces(settings.pool.members, size, X.shape[1], settings.seed)
    groups = (subspaces[start : start + 10] for start in range(0, len(subspaces), 10))
    votes = np.hstack([Neighbours(X, count, group).vote(queries, y) for group in groups])
    return float((plurality(votes) == truth).mean())
