"""What an ensemble achieves, in the form that every method's results share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from coterie.core.answers import MemberAnswers, are_codes, as_codes
from coterie.core.metrics import METRICS, Metric
from coterie.selection.combiners import Combiner, mean, vote
from coterie.study.artifacts.catalogue import ScoredSets
from coterie.study.artifacts.formats import Content
from coterie.study.artifacts.methods import Replication
from coterie.study.scoring import score_parts


def plain_combiner(votes: Any, rows: MemberAnswers) -> Combiner:
    """A vote of labels, or a mean of probabilities."""
    return (vote if are_codes(rows.answers) else mean)(votes, rows.n_classes)


def measures_of(
    combiner: Combiner, sets: dict[str, MemberAnswers], metric: Metric
) -> dict[str, float]:
    """The size; and on each set the accuracy, the ambiguity and the run's metric."""
    measures: dict[str, float] = {"cardinality": len(combiner.members)}
    for name, rows in sets.items():
        probabilities = combiner.apply(rows.answers)
        agreeing = (
            as_codes(rows.answers[:, combiner.members]) == probabilities.argmax(axis=1)[:, None]
        )
        for own in (METRICS["accuracy"], metric):
            measures[f"{name}_{own.name}"] = own.score(rows.truth, probabilities, rows.weights)
        measures[f"{name}_ambiguity"] = np.average(
            ~agreeing @ combiner.weights, weights=rows.weights
        )
    return measures


def replication_of(
    combiner: Combiner,
    predictions: ScoredSets,
    metric: Metric,
    details: dict[str, Content] | None = None,
    costs: Sequence[float] | None = None,
    **more: Any,
) -> Replication:
    """The chosen ensemble's outcome, and how it does on each test row."""
    test, choosing = predictions.sets["test"], predictions.choosing
    tested = combiner.apply(test.answers)
    asked = combiner.asked(combiner.asking(test.answers, combiner.members), len(test))
    outcome = measures_of(combiner, predictions.sets, metric) | {
        "validation_loss": metric.loss(
            choosing.truth, combiner.apply(choosing.answers), choosing.weights
        ),
        "members_asked": asked.sum(axis=1).mean(),
        "members": _shares(combiner, predictions.names),
        "combiner": combiner.as_dict(),
    }
    if costs:
        own = np.take(costs, combiner.members)
        outcome |= {"cost": own.sum(), "cost_asked": asked.mean(axis=0) @ own}
    parts = score_parts(metric, test.truth, tested, test.weights, test.groups)
    return Replication(outcome | more, tested.argmax(axis=1) == test.truth, parts, details or {})


def _shares(combiner: Combiner, names: Sequence[str]) -> dict[str, float]:
    """Each member's whole number of votes, or its weight in a blend."""
    votes = getattr(combiner, "votes", None)
    shares = combiner.weights.round(4) if votes is None else votes.astype(int)
    return {names[at]: own for at, own in zip(combiner.members, shares.tolist(), strict=True)}
