"""The stage `explore`: the selection paper's preliminary study.

It tries numbers of neighbours and sizes of subspace, and for the paper's Figure 1 it grows the
training set. The results inform the reader, and change no setting.
"""

from itertools import product
from typing import Any

import numpy as np
from tqdm import tqdm

from coterie.core.parallel import Map
from coterie.core.sources import holds_images, locate
from coterie.core.splits import stratified_parts
from coterie.images.reading import open_digits
from coterie.models.neighbours import NeighbourClassifier, Neighbours, plurality
from coterie.models.subspaces import draw_subspaces
from coterie.papers.references import Labelled, best_network
from coterie.study.artifacts.catalogue import Dataset
from coterie.study.defaults import pool_kind
from coterie.study.digits import digit_sets, features_of
from coterie.study.pool import StudyPool
from coterie.study.settings import Settings


def explore(settings: Settings, data: Dataset, map_tasks: Map) -> dict[str, Any]:
    """Every score is an accuracy on validation. Only subspace pools on images have this study."""
    if not holds_images(settings.data.source) or pool_kind(settings) != "subspaces":
        return {"grid": [], "growth": []}
    study_pool = StudyPool(settings, data, map_tasks)
    return {"growth": _growth(settings, study_pool, map_tasks), "grid": _grid(settings, study_pool)}


def _grid(settings: Settings, study_pool: StudyPool) -> list[dict[str, float]]:
    pairs = list(product(settings.preliminary.neighbours, settings.preliminary.features))
    sets = study_pool.labelled("training"), study_pool.labelled("validation")
    return [
        {"neighbours": count, "features": size, "accuracy": _accuracy(settings, count, size, *sets)}
        for count, size in tqdm(pairs, "grid", leave=False, disable=None)
    ]


def _growth(settings: Settings, study_pool: StudyPool, map_tasks: Map) -> list[dict[str, float]]:
    X, y = study_pool.labelled("training")
    sizes, study_size = settings.preliminary.prototypes, len(y)
    sizes = [max(study_size // part, 1) for part in (8, 4, 2, 1)] if sizes == "auto" else sizes
    if max(sizes, default=0) > study_size:
        digits = open_digits(locate(settings.data.source))
        try:
            larger_sets = digit_sets(digits, settings.data, settings.seed, max(sizes))
        except ValueError as error:
            raise ValueError(f"preliminary.prototypes is too large: {error}") from None
        more = larger_sets["training"][study_size:]
        X = np.r_[X, features_of(digits, more, settings.data, settings.seed)[0]]
        y = np.r_[y, np.searchsorted(np.unique(digits.labels), digits.labels[more])]
    stopping, validation = map(study_pool.labelled, ("optimization", "validation"))
    pool = settings.pool
    points = []
    for size in sizes:
        # Sets nest, and the study's training set is one of them.
        head = y[: max(size, study_size)]
        (indices,) = stratified_parts(head, [size], np.random.default_rng(settings.seed))
        training = X[indices], y[indices]
        _, network = best_network(settings, map_tasks, training, stopping, validation)
        points.append(
            {
                "prototypes": size,
                "single": NeighbourClassifier(1).fit(*training).score(*validation),
                "mlp": network.score(*validation),
                "all": _accuracy(settings, pool.neighbours, pool.features, training, validation),
            }
        )
    return points


def _accuracy(
    settings: Settings, count: int, size: int, training: Labelled, validation: Labelled
) -> float:
    """Of a whole pool, ten members at a time: on 50,000 prototypes, all would take gigabytes."""
    (X, y), (queries, truth) = training, validation
    subspaces = draw_subspaces(settings.pool.members, size, X.shape[1], settings.seed)
    groups = (subspaces[start : start + 10] for start in range(0, len(subspaces), 10))
    votes = np.hstack([Neighbours(X, count, group).vote(queries, y) for group in groups])
    return float((plurality(votes) == truth).mean())
