"""The `references` stage: what the searches are measured against."""

from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from coterie.arrays import Array
from coterie.pool.neighbours import NeighbourClassifier
from coterie.study.dataset import SCORED_SETS, Dataset
from coterie.study.outcomes import method_files, outcome_files, replication_folder, scorers_of
from coterie.study.pools import Bench
from coterie.study.running.files import read_npz, write_files
from coterie.study.running.job import Job

Rows = tuple[Array, Array]
_PATIENCE, _MOST_EPOCHS = 10, 200


def references(job: Job) -> None:
    """The whole pool; the 1-NN and the MLP beside subspaces, the best member beside models."""
    cache = read_npz(job.results / "predictions.npz")
    names, scorers = cache["names"], scorers_of(cache)
    outcomes = {"all": outcome_files(np.ones(len(names), np.uint8), names, scorers, 1)}
    if cache["test"].ndim == 3:
        singles = np.eye(len(names), dtype=np.uint8)
        best = singles[scorers["validation"].score(singles).loss.argmin()]
        outcomes["single"] = outcome_files(best, names, scorers, len(names))
    else:
        bench = Bench(Dataset.load(job.results), job.settings)
        answers = bench.by_set(bench.answers(NeighbourClassifier(1), soft=False))
        outcomes["single"] = _alone("1-NN", cache | answers, 1)
        if not bench.cross_fitted:  # else its stopping rows would be its training rows
            sets = [bench.rows(name) for name in ("training", "optimization", "validation")]
            size, network = best_network(job, *sets)
            answers = {name: network.predict(bench.rows(name)[0])[:, None] for name in SCORED_SETS}
            tried = len(job.settings.references.hidden_sizes)
            outcomes["mlp"] = _alone(f"MLP with {size} hidden units", cache | answers, tried)
    for name, files in outcomes.items():
        folder = job.draft / "references" / name
        write_files(folder / replication_folder(0), files)
        write_files(folder, method_files(folder, f"{job.identity}-{name}", len(cache["test"])))


def best_network(job: Job, training: Rows, stopping: Rows, validation: Rows) -> tuple[int, Any]:
    """The hidden size, and its MLP, that is best on validation; then the smaller."""
    sizes, shared = job.settings.references.hidden_sizes, (training, stopping, job.settings.seed)
    networks = job.workers.map(
        _network, shared, sorted(sizes)[::-1], "MLP", light=len(training[1]) < 5_000
    )
    return max(networks, key=lambda pair: (pair[1].score(*validation), -pair[0]))


def _network(shared: tuple[Rows, Rows, int], size: int) -> Any:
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


def _alone(name: str, cache: dict[str, Array], evaluated: int) -> dict[str, bytes]:
    return outcome_files(np.ones(1, np.uint8), [name], scorers_of(cache), evaluated)
