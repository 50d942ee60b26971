"""How sure an early stage must be to answer a row, so that early exit keeps labels and metric.

A row's *lead* at a stage is how far its best class is ahead of the second best. The stage answers
the row if that lead exceeds the stage's *gap*; otherwise more members are asked. Wider gaps are
safer and slower.

The user's `early_exit` is an *allowance* for two things on new rows: the share of labels that
differ from the whole ensemble's, and the loss of the metric. The caller says how wide the stages'
gaps are relative to each other, and this module finds the least *scale* for them that keeps both.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coterie.core import Array
from coterie.core.answers import MemberAnswers
from coterie.core.metrics import ACCURACY, Metric
from coterie.selection.blending.likelihood import platt_scaling
from coterie.selection.combiners import TINY, Blend, StagedCombiner, softmax

_TAIL_ROWS = 30  # an exponential tail is fitted to this many of the rows that need the widest gaps
_CAUTION = 3.0  # multiplies that tail's mean, which so few rows understate
# How much of the allowance a metric's expected loss may use. A metric of ranks or of labels depends
# on rows that are too rare to be seen, so it may use less than a plain mean over the rows.
_USABLE = 0.5
_USABLE_FOR_MEANS = 0.9
_SAFELY_ABOVE = 1 + 1e-9  # so that rounding lets no row with an equal lead through
_PRIOR_LABELS = 4  # the prior guess at a changed label's loss counts as this many observed ones
_N_WIDER_SCALES = 31  # are tried, if the scale that keeps the labels doesn't keep the metrics
_CELLS = 400_000  # simulated rows x classes
_QUICK_CELLS = 10_000
_MIN_DRAWS = 2_000


class StageAnswers(NamedTuple):
    """What one stage would say about every row."""

    leads: Array  # (rows,)
    labels: Array  # (rows,) class codes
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
    tolerance : float
        The user's `early_exit`, such as 0.002.
    whole : StagedCombiner
        The ensemble without early exit.
    rows : MemberAnswers
        The whole pool's answers on the rows to judge by.
    metrics : sequence of Metric
        Those to keep.
    quick : bool
        Simulate fewer rows, which is enough to compare plans.
    """

    def __init__(
        self,
        tolerance: float,
        whole: StagedCombiner,
        rows: MemberAnswers,
        metrics: Sequence[Metric],
        quick: bool = False,
    ) -> None:
        self.tolerance = tolerance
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
        self._limits = [
            [_USABLE_FOR_MEANS if metric.per_row else _USABLE for metric in self._metrics]
        ]
        if not quick:
            real = np.arange(0, len(rows), len(rows) // size + 1)
            self._samples.append(_Sample(real, rows.truth[real], rows.row_weights[real]))
            self._limits.append([1.0] * len(self._metrics))
        self._measured = np.concatenate([sample.indices for sample in self._samples])
        self._probabilities = probabilities[self._measured]
        self._whole_losses = self._losses(self._probabilities, self.labels[self._measured])
        # A prior guess at the loss from one changed label: a quarter of a row of the rarest class.
        self._prior_loss = 0.25 / max((rows.row_weights @ calibrated).min(), 1)

    def stage(self, combiner: StagedCombiner, scores: Array) -> StageAnswers:
        """What a combiner's (rows, classes) scores would say, if they answered every row."""
        weighted = combiner.weighted(scores)
        measured = scores[self._measured]
        if isinstance(combiner, Blend):
            probabilities = softmax(measured)
        else:
            probabilities = measured / measured.sum(axis=1, keepdims=True).clip(TINY)
        return StageAnswers(
            _leads(weighted), weighted.argmax(axis=1).astype(np.int16), probabilities
        )

    def gaps(
        self, stages: Sequence[StageAnswers], relative_gaps: Array, rough: bool = False
    ) -> Array:
        """The narrowest gaps that keep the labels and the metrics, one for each stage.

        Parameters
        ----------
        stages : sequence of StageAnswers
            What each early stage would say, in the order in which they are asked.
        relative_gaps : array of shape (stages,)
            The result is a multiple of these.
        rough : bool
            Estimate the gaps from a fitted tail, so that the luck of one row doesn't pick a plan.
        """
        leads = np.array([stage.leads for stage in stages]).reshape(len(stages), len(self.rows))
        leads = leads / relative_gaps[:, None]
        labels = np.array([*(stage.labels for stage in stages), self.labels])
        # For each row, the least scale at which no stage gives it another label; 0 if none would.
        safe_scales = (leads * (labels[:-1] != self.labels)).max(axis=0, initial=0)
        if not self._metrics:
            return relative_gaps * self._scale_for_labels(safe_scales, self.tolerance, rough)

        probabilities = np.array([*(stage.probabilities for stage in stages), self._probabilities])
        measured_leads, measured_labels = leads[:, self._measured], labels[:, self._measured]

        def extra_losses(scale: float) -> Array:
            exits = exit_stages(measured_leads, np.full(len(stages), scale))
            answered = exits, np.arange(len(exits))
            losses = self._losses(probabilities[answered], measured_labels[answered])
            return np.nan_to_num(losses - self._whole_losses)

        def is_enough(scale: float) -> bool:
            return bool((extra_losses(scale) <= np.multiply(self.tolerance, self._limits)).all())

        max_changed = self.tolerance
        of_labels = [not metric.needs_probabilities for metric in self._metrics]
        if any(of_labels):
            # Of a rare class, each changed label costs the metric many times its share of rows.
            count, start, _ = _tail(np.sort(safe_scales)[::-1], _TAIL_ROWS)
            loss = extra_losses(start)[0, of_labels].max(initial=0)
            per_label = (loss + _PRIOR_LABELS * self._prior_loss) / (count + _PRIOR_LABELS)
            max_changed /= max(1, len(self.rows) * per_label / _USABLE)
        least = self._scale_for_labels(safe_scales, max_changed, rough)
        if is_enough(least):
            return relative_gaps * least
        widest = leads.max(axis=0, initial=0)
        levels = np.arange(1, _N_WIDER_SCALES + 1) / (_N_WIDER_SCALES + 1)
        wider = np.quantile(np.append(widest[widest > least], least), levels) * _SAFELY_ABOVE
        return relative_gaps * np.append(wider, np.inf)[bisect_left(wider, True, key=is_enough)]

    def _scale_for_labels(self, safe_scales: Array, max_changed: float, rough: bool) -> float:
        """The least scale at which at most the share `max_changed` of new rows change their label.

        A new row is as likely as each of these n to need the widest gaps, so gaps that change k of
        them change (k + 1) / (n + 1) of new rows (conformal risk control). Where even k = 0 is too
        many, the gaps widen as an exponential tail would have it.
        """
        changed = np.flatnonzero(safe_scales)
        changed = changed[np.argsort(-safe_scales[changed])]
        # The share must hold for the rows, and for their weights.
        weights = np.maximum(self.rows.row_weights[changed], 1)
        # A group's rows change together, so the tail is fitted to each group's greatest scale.
        groups = changed if self.rows.groups is None else self.rows.groups[changed]
        _, firsts, groups = np.unique(groups, return_index=True, return_inverse=True)
        falling = np.argsort(firsts)
        group_scales = np.append(safe_scales[changed][firsts[falling]], 0)
        group_weights = np.bincount(groups, weights)[falling]
        tail = group_weights[:_TAIL_ROWS]
        # The weight to expect of one more such group, and how many groups may then change.
        unit = tail @ tail / tail.sum() if len(tail) else 1.0
        expected = max_changed * (len(self.rows) + unit) / unit
        if rough:
            count, start, mean_excess = _tail(group_scales, max(_TAIL_ROWS, int(2 * expected)))
            seen = group_weights[:count].sum() / unit
            return max(float(start + mean_excess * np.log((seen + 1) / expected)), 0)
        if expected < 1:
            _, _, mean_excess = _tail(group_scales, _TAIL_ROWS)
            return group_scales[0] - _CAUTION * mean_excess * np.log(expected)
        n_changed = weights.cumsum().searchsorted((expected - 1) * unit, side="right")
        return np.append(safe_scales[changed], 0)[n_changed] * _SAFELY_ABOVE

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


def mean_cost(stages: Sequence[StageAnswers], gaps: Array, spent: Array) -> float:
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


def _tail(values: Array, most: int) -> tuple[int, float, float]:
    """Fit an exponential tail to at most `most` of some values, which are sorted largest first.

    Returns the number of values in the tail, the value below it, and their mean excess over that.
    """
    count = min(most, int(np.count_nonzero(values)), len(values) - 1)
    return count, values[count], ((values[:count] - values[count]).sum() + 1) / (count + 1)
