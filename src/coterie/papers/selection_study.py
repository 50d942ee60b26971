"""The stages `references` and `explore`: the selection paper's baselines and preliminary study.

Beside a pool of nearest neighbours, the references are the whole pool, one nearest neighbour on all
the features, and an MLP. Any other pool has the references of the short study.

The preliminary study tries numbers of neighbours and sizes of subspace, and for the paper's
Figure 1 it grows the training set. Its results inform the reader, and change no setting.
"""

from copy import deepcopy
from itertools import product
from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tqdm import tqdm

from coterie.core import Array
from coterie.core.parallel import Map
from coterie.core.sources import holds_images, locate
from coterie.core.splits import stratified_parts
from coterie.images.reading import open_digits
from coterie.members.members import Members
from coterie.models.neighbours import NeighbourClassifier, Neighbours, plurality
from coterie.models.subspaces import draw_subspaces
from coterie.selection.assessment import plain_ensemble
from coterie.study import outcomes
from coterie.study.artifacts.catalogue import Dataset, ScoredSets
from coterie.study.artifacts.methods import Replicated
from coterie.study.defaults import pool_kind
from coterie.study.digits import digit_sets, features_of
from coterie.study.pool import StudyPool
from coterie.study.settings import Settings

Labelled = tuple[Array, Array]
_PATIENCE, _MOST_EPOCHS = 10, 200


def references(
    settings: Settings, data: Dataset, predictions: ScoredSets, map_tasks: Map, identity: str
) -> dict[str, Replicated]:
    found = outcomes.references(settings, data.about, predictions, identity)
    study_pool = StudyPool(settings, data, map_tasks)
    options = outcomes.options_of(settings, data.about)
    if study_pool.kind != "subspaces":
        return found

    def record(name: str, title: str, codes: Array, n_tried: int) -> None:
        alone = ScoredSets([title], study_pool.by_set(codes))
        combiner = plain_ensemble(np.ones(1, int), alone.choosing, options)
        reference = outcomes.replication_of(combiner, alone, options.metric, evaluated=n_tried)
        found[name] = outcomes.as_method(name, reference, options.metric, identity)

    record("single", "1-NN", study_pool.of([NeighbourClassifier(1)]).held_out(Members.codes), 1)
    if not data.about["cross_fitted"]:  # or its stopping rows would be its training rows
        sets = map(study_pool.labelled, ("training", "optimization", "validation"))
        size, network = _best_network(settings, map_tasks, *sets)
        codes = network.predict(study_pool.X[data.scored_indices])[:, None]
        record("mlp", f"MLP with {size} hidden units", codes, len(settings.references.hidden_sizes))
    return found


def _best_network(
    settings: Settings,
    map_tasks: Map,
    training: Labelled,
    stopping: Labelled,
    validation: Labelled,
) -> tuple[int, Any]:
    """The hidden size, and its MLP, that is best on validation; then the smaller."""
    sizes = sorted(settings.references.hidden_sizes)[::-1]
    shared = training, stopping, settings.seed
    networks = zip(sizes, map_tasks(_network, shared, sizes, "MLP"), strict=True)
    return max(networks, key=lambda pair: (pair[1].score(*validation), -pair[0]))


def _network(shared: tuple[Labelled, Labelled, int], size: int) -> Any:
    """Trained until it has not improved on the stopping rows for a while, as it was at its best."""
    (X, y), (stop_X, stop_y), seed = shared
    scaler = StandardScaler().fit(X)
    X, stop_X, classes = scaler.transform(X), scaler.transform(stop_X), np.unique(y)
    network = MLPClassifier(
        (size,), learning_rate_init=0.003, random_state=np.random.RandomState(seed)
    )
    best, best_score, best_epoch = network, -1.0, 0
    for epoch in range(_MOST_EPOCHS):
        score = (network.partial_fit(X, y, classes=classes).predict(stop_X) == stop_y).mean()
        if score > best_score:
            best, best_score, best_epoch = deepcopy(network), score, epoch
        elif epoch - best_epoch >= _PATIENCE:
            break
    return make_pipeline(scaler, best)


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
        _, network = _best_network(settings, map_tasks, training, stopping, validation)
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
