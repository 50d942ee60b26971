"""The full study's stage `references`: the models that the selection paper compares with.

Beside a pool of nearest neighbours, these are the whole pool, one nearest neighbour on all the
features, and an MLP. Any other pool has the references of the short study.
"""

from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from coterie.core import Array
from coterie.core.parallel import Map
from coterie.members.members import Members
from coterie.models.neighbours import NeighbourClassifier
from coterie.selection.assessment import plain_ensemble
from coterie.study import outcomes
from coterie.study.artifacts.catalogue import Dataset, ScoredSets
from coterie.study.artifacts.methods import Replicated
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
        size, network = best_network(settings, map_tasks, *sets)
        codes = network.predict(study_pool.X[data.scored_indices])[:, None]
        record("mlp", f"MLP with {size} hidden units", codes, len(settings.references.hidden_sizes))
    return found


def best_network(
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
