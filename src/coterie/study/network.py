"""The selection paper's reference MLP."""

from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from coterie.core import Array
from coterie.core.parallel import Parallel
from coterie.study.settings import Settings

Labelled = tuple[Array, Array]
_PATIENCE, _MOST_EPOCHS = 10, 200


def best_network(
    settings: Settings,
    workers: Parallel,
    training: Labelled,
    stopping: Labelled,
    validation: Labelled,
) -> tuple[int, Any]:
    """The hidden size, and its MLP, that is best on validation; then the smaller."""
    sizes = sorted(settings.references.hidden_sizes)[::-1]
    shared = training, stopping, settings.seed
    networks = zip(sizes, workers.map(_network, shared, sizes, "MLP"), strict=True)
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
