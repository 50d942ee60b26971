"""The `references` stage: what the searches are measured against."""

import numpy as np

from coterie.core import Array
from coterie.core.answers import are_codes
from coterie.core.metrics import METRICS
from coterie.core.parallel import Parallel
from coterie.models.neighbours import NeighbourClassifier
from coterie.study.artifacts.catalogue import Dataset, ScoredSets
from coterie.study.artifacts.methods import Replicated, Replication
from coterie.study.encoded import Encoded
from coterie.study.network import best_network
from coterie.study.outcomes import plain_combiner, replication_of
from coterie.study.settings import Settings
from coterie.study.training import by_set, held_out_answers


def references(
    settings: Settings, data: Dataset, predictions: ScoredSets, workers: Parallel, identity: str
) -> dict[str, Replicated]:
    """The whole pool; the 1-NN and the MLP beside subspaces, the best member beside models."""
    metric, rows, size = (
        METRICS[settings.search.metric],
        predictions.choosing,
        len(predictions.names),
    )

    def alone(name: str, answers: Array, tried: int) -> Replication:
        own = ScoredSets([name], by_set(data, answers))
        return replication_of(plain_combiner([1], own.choosing), own, metric, evaluated=tried)

    whole = plain_combiner(np.ones(size, int), rows)
    found = {"all": replication_of(whole, predictions, metric, evaluated=1)}
    if not are_codes(rows.answers):
        losses = [metric.loss(rows.truth, rows.answers[:, at], rows.weights) for at in range(size)]
        best = plain_combiner(np.arange(size) == np.argmin(losses), rows)
        found["single"] = replication_of(best, predictions, metric, evaluated=size)
    else:
        encoded = Encoded(data)
        answers = held_out_answers(NeighbourClassifier(1), encoded, settings.seed)
        found["single"] = alone("1-NN", answers.argmax(axis=2), 1)
        # Cross-fitted, its stopping rows would be its training rows.
        if not data.about["cross_fitted"] and "validation" in data.splits:
            sets = map(encoded.labelled, ("training", "optimization", "validation"))
            hidden, network = best_network(settings, workers, *sets)
            labels = np.concatenate(
                [network.predict(encoded.X[own]) for own in data.scored.values()]
            )
            tried = len(settings.references.hidden_sizes)
            found["mlp"] = alone(f"MLP with {hidden} hidden units", labels[:, None], tried)
    return {
        name: Replicated(f"{identity}-{name}", metric.name, [own]) for name, own in found.items()
    }
