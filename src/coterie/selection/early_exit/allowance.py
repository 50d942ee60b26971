"""How wide the gaps of early exit must be, so that it keeps the labels and the metric.

The user's allowance limits two things on new rows: the share of labels that differ from the whole
ensemble's, and the loss of the metric. The gaps of all stages are one multiple of a given shape,
and this module finds the least multiple that keeps both limits.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coterie.core import Array
from coterie.core.answers import MemberAnswers
from coterie.core.metrics import ACCURACY, Metric
from coterie.selection.blending.calibration import platt_scaling
from coterie.selection.combiners import TINY, Blend, StagedCombiner, softmax

_TAIL_ROWS = 30  # how many of the rows that need the widest gaps describe the tail
_CAUTION = 3.0  # times the fitted tail's scale, which few rows understate
# The shares of the allowance that a metric's expected loss may take. The rows that cost a rank or
# a label most are too rare to be seen, so those get less than a plain mean over the rows does.
_USABLE = 0.5
_USABLE_FOR_MEANS = 0.9
_SAFELY_ABOVE = 1 + 1e-9  # so that rounding lets no row with an equal lead through
_PRESUMED_ROWS = 4  # how many changed labels the presumed cost of one counts for
_LEVELS = 31  # how many wider gaps are considered for a metric
_CELLS = 400_000  # simulated rows x classes
_QUICK_CELLS = 10_000
_MIN_DRAWS = 2_000


class Stage(NamedTuple):
    """What one stage would say about every row."""

    leads: Array
    labels: Array
    probabilities: Array  # only of the rows on which `Allowance` measures the metrics


class _Sample(NamedTuple):
    """Rows with classes, real or drawn, on which to measure a metric."""

    indices: Array
    classes: Array
    weights: Array | None


class Allowance:
    """Judges early stages against the whole ensemble, on some rows.

    A metric's loss on the true classes must be within the allowance, but it is too noisy to rely
    on: with a rare class, one row moves it by more. So the allowance also limits the loss to be
    expected if each row's class were drawn from the whole ensemble's calibrated probabilities.

    Parameters
    ----------
    share : float
        The user's `early_exit`.
    whole : StagedCombiner
        The ensemble without early exit.
    rows : MemberAnswers
    metrics : sequence of Metric
        Those to keep.
    quick : bool
        Simulate fewer rows, which is enough to compare plans.
    """

    def __init__(
        self,
        share: float,
        whole: StagedCombiner,
        rows: MemberAnswers,
        metrics: Sequence[Metric],
        quick: bool = False,
    ) -> None:
        self.share = share
        self.rows = rows
        probabilities = whole.apply(rows.answers)
        self.labels = whole.decide(probabilities)
        # A change of labels costs accuracy no more than its own share.
        self._metrics = [metric for metric in metrics if metric.name != ACCURACY.name]
        self._measured = np.zeros(0, np.intp)
        if not self._metrics:
            return
        size = max((_QUICK_CELLS if quick else _CELLS) // rows.n_classes, _MIN_DRAWS)
        calibrated = probabilities
        if not isinstance(whole, Blend):
            calibrated = softmax(platt_scaling(probabilities, rows)[0])
        weighted = all(metric.takes_weights for metric in self._metrics)
        self._samples = [_simulated(calibrated, rows, size, weighted)]
        self._limits = [[_USABLE_FOR_MEANS if m.per_row else _USABLE for m in self._metrics]]
        if not quick:
            real = np.arange(0, len(rows), len(rows) // size + 1)
            self._samples.append(_Sample(real, rows.truth[real], rows.row_weights[real]))
            self._limits.append([1.0] * len(self._metrics))
        self._measured = np.concatenate([sample.indices for sample in self._samples])
        self._probabilities = probabilities[self._measured]
        self._whole_losses = self._losses(self._probabilities, self.labels[self._measured])
        # What one changed label is presumed to cost, before any is seen.
        self._presumed_loss = 0.25 / max((rows.row_weights @ calibrated).min(), 1)

    def stage(self, combiner: StagedCombiner, scores: Array) -> Stage:
        """What a combiner's (rows, classes) scores would say, if they answered every row."""
        weighted = combiner.weighted(scores)
        measured = scores[self._measured]
        if isinstance(combiner, Blend):
            probabilities = softmax(measured)
        else:
            probabilities = measured / measured.sum(axis=1, keepdims=True).clip(TINY)
        return Stage(_leads(weighted), weighted.argmax(axis=1).astype(np.int16), probabilities)

    def gaps(self, stages: Sequence[Stage], shape: Array, rough: bool = False) -> Array:
        """The least multiple of `shape` that, as gaps, keeps the labels and the metrics.

        `rough` gaps come from a fitted tail, so that the luck of one row doesn't pick a plan.
        """
        leads = np.array([stage.leads for stage in stages]).reshape(len(stages), len(self.rows))
        leads = leads / shape[:, None]
        labels = np.array([*(stage.labels for stage in stages), self.labels])
        # For each row, the multiple that keeps its label.
        needs = (leads * (labels[:-1] != self.labels)).max(axis=0, initial=0)
        if not self._metrics:
            return shape * self._multiple_for_labels(needs, self.share, rough)

        probabilities = np.array([*(stage.probabilities for stage in stages), self._probabilities])
        measured_leads, measured_labels = leads[:, self._measured], labels[:, self._measured]

        def extra_losses(multiple: float) -> Array:
            exits = exit_stages(measured_leads, np.full(len(stages), multiple))
            answered = exits, np.arange(len(exits))
            losses = self._losses(probabilities[answered], measured_labels[answered])
            return np.nan_to_num(losses - self._whole_losses)

        def is_enough(multiple: float) -> bool:
            return bool((extra_losses(multiple) <= np.multiply(self.share, self._limits)).all())

        share = self.share
        if of_labels := [at for at, m in enumerate(self._metrics) if not m.needs_probabilities]:
            # Of a rare class, each changed label costs the metric many times its share of rows.
            count, start, _ = _tail(np.sort(needs)[::-1], _TAIL_ROWS)
            loss = extra_losses(start)[0, of_labels].max(initial=0)
            per_label = (loss + _PRESUMED_ROWS * self._presumed_loss) / (count + _PRESUMED_ROWS)
            share /= max(1, len(self.rows) * per_label / _USABLE)
        least = self._multiple_for_labels(needs, share, rough)
        if is_enough(least):
            return shape * least
        widest = leads.max(axis=0, initial=0)
        levels = np.arange(1, _LEVELS + 1) / (_LEVELS + 1)
        wider = np.quantile(np.append(widest[widest > least], least), levels) * _SAFELY_ABOVE
        return shape * np.append(wider, np.inf)[bisect_left(wider, True, key=is_enough)]

    def _multiple_for_labels(self, needs: Array, share: float, rough: bool) -> float:
        """The least multiple that changes this share of new rows' labels.

        A new row is as likely as each of these n to need the widest gaps, so gaps that change k of
        them change (k + 1) / (n + 1) of new rows (conformal risk control). Where even k = 0 is too
        many, the gaps widen as an exponential tail would have it.
        """
        changed = np.flatnonzero(needs)
        changed = changed[np.argsort(-needs[changed])]
        # The share must hold for the rows, and for their weights.
        weights = np.maximum(self.rows.row_weights[changed], 1)
        # A group's rows change together, so the tail is fitted to each group's greatest need.
        groups = changed if self.rows.groups is None else self.rows.groups[changed]
        _, firsts, groups = np.unique(groups, return_index=True, return_inverse=True)
        falling = np.argsort(firsts)
        group_needs = np.append(needs[changed][firsts[falling]], 0)
        group_weights = np.bincount(groups, weights)[falling]
        tail = group_weights[:_TAIL_ROWS]
        unit = tail @ tail / tail.sum() if len(tail) else 1.0  # the weight of one more such group
        expected = share * (len(self.rows) + unit) / unit
        if rough:
            count, start, scale = _tail(group_needs, max(_TAIL_ROWS, int(2 * expected)))
            seen = group_weights[:count].sum() / unit
            return max(start + scale * np.log((seen + 1) / expected), 0)
        if expected < 1:
            return group_needs[0] - _CAUTION * _tail(group_needs, _TAIL_ROWS)[2] * np.log(expected)
        n_changed = weights.cumsum().searchsorted((expected - 1) * unit, side="right")
        return np.append(needs[changed], 0)[n_changed] * _SAFELY_ABOVE

    def _losses(self, probabilities: Array, labels: Array) -> Array:
        """(samples, metrics), from the answers on the measured rows."""
        losses, start = [], 0
        for sample in self._samples:
            part = slice(start, start + len(sample.indices))
            arguments = sample.classes, probabilities[part], sample.weights, labels[part]
            losses.append([metric.loss(*arguments) for metric in self._metrics])
            start = part.stop
        return np.array(losses)


def _simulated(probabilities: Array, rows: MemberAnswers, size: int, weighted: bool) -> _Sample:
    """About `size` pairs of a row and a class, which stand for classes drawn by the probabilities.

    If the pairs may be `weighted`, each class gets equally many, however rare it is.
    """
    masses = probabilities.T * rows.row_weights
    if weighted:
        per_class = masses / masses.sum(axis=1, keepdims=True).clip(TINY)
        counts = np.minimum(size / rows.n_classes * per_class, 1).ravel()
    else:
        counts = (size * masses / masses.sum()).ravel()
    # Systematic sampling: a pair is drawn each time that the running count passes a half.
    running = counts.cumsum()
    pairs = running.searchsorted(np.arange(0.5, running[-1]))
    classes, indices = np.divmod(pairs, len(rows))
    return _Sample(indices, classes, masses.flat[pairs] / counts[pairs] if weighted else None)


def exit_stages(leads: Array, gaps: Array) -> Array:
    """Each row's first stage whose gap its lead exceeds; past the last, if there is none."""
    exits = np.full(leads.shape[1], len(gaps))
    for stage in reversed(range(len(gaps))):
        exits[leads[stage] > gaps[stage]] = stage
    return exits


def mean_cost(stages: Sequence[Stage], gaps: Array, spent: Array) -> float:
    """The cost of a row, given what has been `spent` by the end of each stage and of the last."""
    if not stages:
        return float(spent[-1])
    return float(spent[exit_stages(np.array([stage.leads for stage in stages]), gaps)].mean())


def _leads(scores: Array) -> Array:
    """How far each row's best class is ahead of its second best."""
    if scores.shape[1] <= 2:
        return np.abs(scores[:, -1] - scores[:, 0])
    ordered = np.sort(scores, axis=1)
    return ordered[:, -1] - ordered[:, -2]


def _tail(needs: Array, most: int) -> tuple[int, float, float]:
    """Of falling needs: how many make the tail, where it starts, and their mean excess."""
    count = min(most, int(np.count_nonzero(needs)), len(needs) - 1)
    return count, needs[count], ((needs[:count] - needs[count]).sum() + 1) / (count + 1)
