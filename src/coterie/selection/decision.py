"""How an ensemble's probabilities become labels.

The most probable class is the best answer only for accuracy. Balanced accuracy, F1 and a user's
own costs or requirements need another threshold. This module finds it on held-out rows, and gives
it to the combiner as a weight for each class. The probabilities stay as they are.

The weights are sought as a *shift*: a number for each class, added to its log probability.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from coterie.core import Array
from coterie.core.answers import MemberAnswers
from coterie.core.metrics import ACCURACY, Metric
from coterie.selection.blending.likelihood import platt_scaling
from coterie.selection.combiners import TINY, Blend, Combiner

SETTINGS = ("miss_cost", "min_precision", "min_recall")

_STEP = 0.2  # between the shifts tried, in log odds
_REACH = 3.0  # how far the search goes beyond the shift that would balance the classes
_SMOOTHING = 0.4  # the standard deviation over which neighbouring shifts' losses are averaged
_PROBES = (-1.0, 1.0)  # the shifts that are tried first for one class among several
_MIN_GAIN = 0.02  # the share of the loss that one of those must remove, for a full search to follow
_CLEAR_GAIN = 2.0  # standard errors by which a threshold must beat the theoretical one
_MARGIN = 1.28  # standard errors by which a precision or recall must be met: 90% confidence
_MIN_FLAGGED = 10  # the precision of fewer rows is mostly luck


class UnreachablePrecision(ValueError):
    """No threshold gives the precision that the user requires."""


@dataclass(frozen=True)
class Decision:
    """What the user asks of the labels of two classes. Exactly one of the three is given.

    Parameters
    ----------
    miss_cost : float, optional
        A missed positive costs as much as this many false alarms.
    min_precision : float, optional
        Flag as many rows as possible, while at least this share of them are truly positive.
    min_recall : float, optional
        Flag as few rows as possible, while at least this share of the positives are found.
    strict : bool
        Whether a precision that can't be reached is an error. See `best_effort`.
    """

    miss_cost: float | None = None
    min_precision: float | None = None
    min_recall: float | None = None
    strict: bool = True

    def __post_init__(self) -> None:
        given = self.as_dict()
        if len(given) != 1:
            raise ValueError(
                "a decision takes exactly one of miss_cost, min_precision and min_recall, "
                f"but got {' and '.join(given) or 'none'}"
            )
        ((name, value),) = given.items()
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if name == "miss_cost" and not (is_number and 0 < value < np.inf):
            raise ValueError(f"miss_cost must be a number above 0, such as 10, not {value!r}")
        if name != "miss_cost" and not (is_number and 0 < value <= 1):
            raise ValueError(f"{name} must be above 0 and at most 1, such as 0.8, not {value!r}")

    def as_dict(self) -> dict[str, float]:
        """The one setting that is given, as `decision_of` takes it."""
        return {name: value for name in SETTINGS if (value := getattr(self, name)) is not None}

    @property
    def is_requirement(self) -> bool:
        """Whether it asks for a precision or a recall, which must then hold on new rows."""
        return self.miss_cost is None

    def best_effort(self) -> Decision:
        """A copy that settles for the best precision that can be reached.

        That suits the other models in a comparison, and a choice that is repeated on fewer rows.
        """
        return replace(self, strict=False)

    def metrics(self, positive: int) -> list[Metric]:
        """What the user cares about: the cost per row, or else precision and recall."""
        if self.miss_cost is None:
            measures: dict[str, Any] = {"precision": _precision, "recall": _recall}
        else:
            measures = {"saving": partial(_saving, self.miss_cost)}
        return [
            Metric(name, name, measure, of_positive_class=True, positive=positive)
            for name, measure in measures.items()
        ]


def _precision(truth: Array, probabilities: Array, weights: Array, predicted: Array) -> float:
    return weights @ (truth * predicted) / max(weights @ predicted, TINY)


def _recall(truth: Array, probabilities: Array, weights: Array, predicted: Array) -> float:
    return weights @ (truth * predicted) / max(weights @ truth, TINY)


def _saving(
    miss_cost: float, truth: Array, probabilities: Array, weights: Array, predicted: Array
) -> float:
    """One less the cost per row, where the cheaper kind of mistake costs 1."""
    costs = (miss_cost * (predicted < truth) + (predicted > truth)) / min(miss_cost, 1)
    return 1 - np.average(costs, weights=weights)


def decision_of(decision: Any, n_classes: int = 2) -> Decision | None:
    """The user's `decision=`, checked. Settings whose value is None count as not given.

    Examples
    --------
    >>> decision_of({"miss_cost": 10}).miss_cost
    10
    """
    if decision is None:
        return None
    if isinstance(decision, Mapping):
        if unknown := [name for name in decision if name not in SETTINGS]:
            raise ValueError(f"unknown decision {unknown[0]!r}; choose from {', '.join(SETTINGS)}")
        if decision and all(value is None for value in decision.values()):
            return None
        decision = Decision(**decision)
    if not isinstance(decision, Decision):
        raise ValueError(f"decision must be a dict such as {{'miss_cost': 10}}, not {decision!r}")
    if n_classes != 2:
        (name,) = decision.as_dict()
        raise ValueError(f"{name} needs two classes, but there are {n_classes}")
    return decision


def needs_decision(metric: Metric, decision: Decision | None = None) -> bool:
    """Whether anything but the most probable class may be the best label."""
    return decision is not None or not (metric.needs_probabilities or metric.name == ACCURACY.name)


def with_decision[AnyCombiner: Combiner](
    combiner: AnyCombiner,
    rows: MemberAnswers,
    metric: Metric,
    decision: Decision | None = None,
) -> AnyCombiner:
    """The combiner with the class weights that the decision needs, or else the metric.

    Parameters
    ----------
    combiner : Combiner
        Any that has no early exit.
    rows : MemberAnswers
        The whole pool's answers on rows that its members were not trained on.
    metric : Metric
        It also says which of two classes is the positive one.
    decision : Decision, optional
        It overrules the metric's threshold.
    """
    if not needs_decision(metric, decision):
        return combiner
    probabilities = combiner.apply(rows.answers)
    calibrated = isinstance(combiner, Blend)
    weights = class_weights_for(probabilities, rows, metric, decision, calibrated)
    return replace(combiner, class_weights=weights)


def class_weights_for(
    probabilities: Array,
    rows: MemberAnswers,
    metric: Metric,
    decision: Decision | None,
    calibrated: bool,
) -> Array:
    """The weights for an ensemble's (rows, classes) probabilities. The greatest is 1."""
    rows = replace(rows, answers=probabilities[:, None]).with_unit_weights()
    if decision is not None and decision.is_requirement:
        if not rows.class_totals.all():
            if decision.strict:
                raise ValueError("a precision or a recall needs held-out rows of both classes")
            return np.ones(2)
        threshold = _required_threshold(rows, metric.positive, decision)
        weights = np.where(np.arange(2) == metric.positive, 1 - threshold, threshold)
        return weights / weights.max()

    if calibrated:
        scores = np.log(np.maximum(rows.answers[:, 0], TINY))
        slope, offsets = 1.0, np.zeros(rows.n_classes)
    else:
        scores, slope, offsets = platt_scaling(rows.answers[:, 0], rows)
    if decision is not None:
        gains = np.where(np.arange(2) == metric.positive, decision.miss_cost or 1.0, 1.0)
        shift = _checked_shift(scores, rows, gains)
    elif metric.gain_per_hit:
        gains = metric.gain_per_hit(rows.class_totals)
        shift = np.log(gains) if calibrated else _checked_shift(scores, rows, gains)
    else:
        shift = _searched_shift(scores, rows, metric)
    log_weights = (offsets + shift) / slope
    weights = np.exp(log_weights - log_weights.max())
    if rows.n_classes == 2:
        # A class that should win even where it got no vote at all must win everywhere.
        labels = (scores + shift).argmax(axis=1)
        if (rows.answers[:, 0, labels[0]] == 0).any() and (labels == labels[0]).all():
            return np.eye(2)[labels[0]]
    return weights


def _checked_shift(scores: Array, rows: MemberAnswers, gains: Array) -> Array:
    """The shift for known gains per right answer: their logs, unless the rows clearly disagree."""
    shift = np.log(gains)
    if rows.n_classes != 2:
        return shift
    row_gains = rows.row_weights * gains[rows.truth] / gains.max()

    def row_losses(shifted: Array) -> Array:
        return row_gains * ((shifted[:, 1] > shifted[:, 0]) != rows.truth)

    other = shift + _line_search(
        scores + shift, np.eye(2)[1], _REACH, lambda s: row_losses(s).sum()
    )
    saved = row_losses(scores + shift) - row_losses(scores + other)
    saved = saved if rows.groups is None else np.bincount(rows.groups, saved)
    # One more costly mistake than these rows show is no surprise.
    noise = np.sqrt(saved @ saved + 1)
    return other if saved.sum() > _CLEAR_GAIN * noise else shift


def _searched_shift(scores: Array, rows: MemberAnswers, metric: Metric) -> Array:
    """The (classes,) to add to calibrated scores, for a metric that has no formula for it."""
    probabilities, totals = rows.answers[:, 0], rows.class_totals

    def loss(shifted: Array) -> float:
        return metric.loss(rows.truth, probabilities, rows.weights, shifted.argmax(axis=1))

    balance = -np.log(np.where(totals > 0, totals, totals.max()) / totals.max())
    reach = balance.max() + _REACH
    if rows.n_classes == 2:
        return _line_search(scores, np.eye(2)[1], reach, loss)
    # Of several classes, the rare ones move together first: one number is hard to overfit.
    shift = np.zeros(rows.n_classes)
    if balance.any():
        shift += _line_search(scores, balance / balance.max(), reach, loss)
    current = loss(scores + shift)
    for direction in np.eye(rows.n_classes):
        probed = min(loss(scores + shift + length * direction) for length in _PROBES)
        if probed < current - _MIN_GAIN * abs(current):
            shift += _line_search(scores + shift, direction, reach, loss)
            current = loss(scores + shift)
    return shift


def _line_search(
    scores: Array, direction: Array, reach: float, loss: Callable[[Array], float]
) -> Array:
    """The best shift along one direction. Losses are smoothed, as the lowest is mostly luck."""
    middle = int(reach / _STEP)
    lengths = _STEP * np.arange(-middle, middle + 1)
    losses = np.array([loss(scores + length * direction) for length in lengths])
    nearness = np.exp(-(((lengths[:, None] - lengths) / _SMOOTHING) ** 2) / 2)
    smooth = nearness @ losses / nearness.sum(axis=1)
    best = smooth.argmin()
    if min(smooth[middle] - smooth[best], losses[middle] - losses[best]) > 1e-9:
        return lengths[best] * direction
    return np.zeros_like(direction)


def _required_threshold(rows: MemberAnswers, positive: int, decision: Decision) -> float:
    """The threshold at which a lower confidence bound of the precision or recall is enough."""
    rows = rows[np.argsort(-rows.answers[:, 0, positive], kind="stable")]
    scores, is_positive = rows.answers[:, 0, positive], rows.truth == positive
    # Each candidate flags all rows down to the last one of a distinct score.
    ends = np.flatnonzero(np.diff(scores, append=-1))
    thresholds = np.r_[(scores[ends[:-1]] + scores[ends[:-1] + 1]) / 2, 0.0]
    found = (rows.row_weights * is_positive).cumsum()[ends]

    if (recall := decision.min_recall) is not None:
        recalls = found / found[-1]
        is_flagged = np.arange(len(rows)) <= ends[np.argmax(recalls >= recall)]
        size = found[-1] ** 2 / (rows.row_weights**2 @ is_positive)
        size /= _design_effect(rows[is_positive], is_flagged[is_positive])
        bounds = _lower_bound(recalls, size)
        if bounds[-1] >= recall:
            return float(thresholds[np.argmax(bounds >= recall)])
        # Too few positives to show so high a recall. Misses fall about as the threshold does.
        return float(scores[is_positive][-1] * (1 - recall) / (1 - bounds[-1]))

    assert decision.min_precision is not None
    flagged = rows.row_weights.cumsum()[ends]
    top = slice(max(is_positive.sum(), _MIN_FLAGGED))
    sizes = flagged**2 / (rows.row_weights**2).cumsum()[ends]
    bounds = _lower_bound(found / flagged, sizes / _design_effect(rows[top], is_positive[top]))
    bounds[ends + 1 < min(_MIN_FLAGGED, is_positive.sum())] = 0
    if decision.strict and bounds.max() < decision.min_precision:
        raise UnreachablePrecision(
            f"min_precision={decision.min_precision:g} can't be reached: the best precision that "
            f"the held-out rows support is {np.floor(1000 * bounds.max()) / 1000:g}"
        )
    enough = np.flatnonzero(bounds >= min(decision.min_precision, bounds.max()))
    # Of the thresholds that find the most positives, the highest raises the fewest false alarms.
    return float(thresholds[enough[found[enough].argmax()]])


def _lower_bound(rates: Array, sizes: Any) -> Array:
    """Wilson's lower confidence bound for rates that were seen on this many independent rows."""
    slack = _MARGIN**2 / sizes
    spread = np.sqrt(slack * rates * np.maximum(1 - rates, 0) + slack**2 / 4)
    return (rates + slack / 2 - spread) / (1 + slack)


def _design_effect(rows: MemberAnswers, outcomes: Array) -> float:
    """How many times the groups inflate the variance of the outcomes' mean."""
    if rows.groups is None:
        return 1.0
    residuals = rows.row_weights * (outcomes - np.average(outcomes, weights=rows.weights))
    if not residuals.any():
        return len(rows) / len(np.unique(rows.groups))
    totals = np.bincount(rows.groups, residuals)
    return max(1.0, float(totals @ totals / (residuals @ residuals)))
