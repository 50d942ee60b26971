"""What an ensemble achieves in a study, in the form that the results of all methods share.

The stage `references` is here too: it records the baselines that the searches are measured against.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from coterie.core import Array
from coterie.core.metrics import Metric
from coterie.selection.assessment import Tested, best_member, plain_ensemble
from coterie.selection.combiners import Combiner
from coterie.selection.result import members_asked, outcome_of, scores_of
from coterie.selection.task import Options
from coterie.study.artifacts.catalogue import ScoredSets
from coterie.study.artifacts.methods import Replicated, Replication
from coterie.study.scoring import score_parts
from coterie.study.settings import Settings


def references(
    settings: Settings, about: dict[str, Any], predictions: ScoredSets, identity: str
) -> dict[str, Replicated]:
    """The whole pool, and its best member. Each gets a threshold where a selection would."""
    options, rows = options_of(settings, about), predictions.choosing
    _require_two_classes(predictions, about, options.metric)
    whole = plain_ensemble(np.ones(rows.n_members, int), rows, options)
    single = best_member(rows, options)
    found = {
        "all": replication_of(whole, predictions, options.metric, evaluated=1),
        "single": replication_of(single, predictions, options.metric, evaluated=rows.n_members),
    }
    return {name: as_method(name, each, options.metric, identity) for name, each in found.items()}


def _require_two_classes(predictions: ScoredSets, about: dict[str, Any], metric: Metric) -> None:
    """A split by time can leave a set without the rare class. Then most metrics mean nothing."""
    for name, rows in predictions.sets.items():
        if not metric.per_row and np.count_nonzero(rows.class_counts) < 2:
            label = about["classes"][rows.truth[0]]
            raise ValueError(
                f"all {len(rows):,} {name} rows have the class {label!r}, "
                f"so there is no {metric.title} to tell; bring more rows, or use log_loss"
            )


def as_method(name: str, reference: Replication, metric: Metric, identity: str) -> Replicated:
    return Replicated(f"{identity}-{name}", metric.name, [reference])


def options_of(settings: Settings, about: dict[str, Any], **more: Any) -> Options:
    """The study's metric, positive class and decision, as the library takes them."""
    search = settings.search
    options = Options(
        metric=search.metric, positive=search.positive, decision=search.decision, **more
    )
    return options.for_classes(np.array(about["classes"]), np.array(about["class_counts"]))


def replication_of(
    combiner: Combiner,
    predictions: ScoredSets,
    metric: Metric,
    costs: Array | None = None,
    **more: Any,
) -> Replication:
    """An ensemble's measures on each set, and how it does on each test row."""
    outcome: dict[str, Any] = {"cardinality": len(combiner.members)}
    for name, rows in predictions.sets.items():
        scores = scores_of([outcome_of(combiner, rows)], rows, metric).iloc[0]
        outcome |= measures_by_name(name, scores, metric)
    test = predictions.sets["test"]
    probabilities, predicted, n_asked = Tested.of(combiner, test)
    outcome |= {
        "validation_loss": combiner.loss(predictions.choosing, metric),
        "members_asked": n_asked.mean(),
        "members": _votes_or_weights(combiner, predictions.names),
        "combiner": combiner.as_dict(),
    }
    if len(getattr(combiner, "gaps", ())):
        whole = combiner.without_exits()  # type: ignore[attr-defined]
        outcome["validation_loss_without_exit"] = whole.loss(predictions.choosing, metric)
    if costs is not None:
        asked = members_asked(combiner, test)
        costs = costs[combiner.members]
        outcome |= {"cost": costs.sum(), "cost_asked": asked.mean(axis=0) @ costs}
    parts = score_parts(metric, test.truth, probabilities, test.weights, test.groups, predicted)
    return Replication(outcome | more, predicted == test.truth, parts, {})


def measures_by_name(set_name: str, scores: Any, metric: Metric) -> dict[str, Any]:
    """An accuracy, ambiguity and loss on one set, under the names that result files give them."""
    return {
        f"{set_name}_{metric.name}": metric.score_of(scores["loss"]),
        f"{set_name}_accuracy": scores["accuracy"],
        f"{set_name}_ambiguity": scores["ambiguity"],
    }


def _votes_or_weights(combiner: Combiner, names: Sequence[str]) -> dict[str, float]:
    """Each member's whole number of votes, or its weight in a blend."""
    votes = getattr(combiner, "votes", None)
    values = combiner.weights.round(4) if votes is None else votes.astype(int)
    return {names[at]: value for at, value in zip(combiner.members, values.tolist(), strict=True)}
