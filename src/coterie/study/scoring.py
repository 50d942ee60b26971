"""A model's score on rows that it never saw, and how far that score can be trusted.

Every interval and test of significance starts from `score_parts`, which works for any metric.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from coterie.core import Array
from coterie.core.metrics import Metric

LEVEL = 0.05
BLOCKS = 40

_MANY_ROWS = 20_000  # from here on, scoring all the rows once for each block takes too long


@dataclass(frozen=True)
class ScoredRows:
    """A model's answers for some rows, beside their true classes.

    Attributes
    ----------
    truth, predicted : array of shape (rows,)
        The true class codes, and those that the model decided on.
    probabilities : array of shape (rows, classes)
        The model's probabilities.
    weights, groups : array of shape (rows,), optional
        Each row's weight, and a code that rows share if they are not independent.
    """

    truth: Array
    probabilities: Array
    predicted: Array
    weights: Array | None = None
    groups: Array | None = None

    def take(self, indices: Array) -> ScoredRows:
        weights, groups = (
            None if values is None else values[indices] for values in (self.weights, self.groups)
        )
        answers = self.probabilities[indices], self.predicted[indices]
        return ScoredRows(self.truth[indices], *answers, weights, groups)

    def score(self, metric: Metric) -> float:
        return metric.score(self.truth, self.probabilities, self.weights, self.predicted)

    def parts(self, metric: Metric) -> Array:
        return score_parts(
            metric, self.truth, self.probabilities, self.weights, self.groups, self.predicted
        )

    @cached_property
    def confusion(self) -> Array:
        """The rows' total weight, by true class and predicted class."""
        size = self.probabilities.shape[1]
        cells = self.truth.astype(int) * size + self.predicted
        return np.bincount(cells, self.weights, size**2).reshape(size, size)

    @property
    def recall(self) -> Array:
        """For each class, the share of its rows that the model finds; NaN if it has none."""
        with np.errstate(invalid="ignore"):
            return self.confusion.diagonal() / self.confusion.sum(axis=1)

    @property
    def precision(self) -> Array:
        """For each class, the share of the rows given to it that are right; NaN if none are."""
        with np.errstate(invalid="ignore"):
            return self.confusion.diagonal() / self.confusion.sum(axis=0)

    def baseline(self) -> ScoredRows:
        """The answers of a model that knows only how common each class is."""
        rates = self.confusion.sum(axis=1) / self.confusion.sum()
        return replace(
            self,
            probabilities=np.broadcast_to(rates, self.probabilities.shape),
            predicted=np.full(len(self.truth), rates.argmax()),
        )

    def interval(self, metric: Metric) -> tuple[float, float]:
        """The 95% interval of the score on new rows from the same source.

        The spread of the parts alone gives too narrow an interval when mistakes are few, a class
        is rare or some weights are large: the rows that would matter most are then often absent.
        So each end also allows for a row that is not there, a mistake at one end and a success at
        the other, as Fay and Feuer (1997) do for weighted rates. With many rows this vanishes.
        """
        from scipy.special import stdtrit  # the quantiles of Student's t, without scipy.stats

        score, parts = self.score(metric), self.parts(metric)
        least = -1.0 if metric.name == "mcc" else 0.0
        most = np.inf if metric.name == "log_loss" else 2.0 if metric.name == "brier" else 1.0
        if len(parts) < 2 or np.isnan(score):
            return least, most
        variance = parts.var(ddof=1) / len(parts)
        quantile = stdtrit(len(parts) - 1, 1 - LEVEL / 2)

        def reach(is_mistake: bool) -> float:
            shift = max(abs(rows.score(metric) - score) for rows in self._imagined(is_mistake))
            return shift + quantile * np.sqrt(variance + shift**2)

        worse, better = reach(is_mistake=True), reach(is_mistake=False)
        below, above = (worse, better) if metric.greater_is_better else (better, worse)
        return float(max(score - below, least)), float(min(score + above, most))

    def _imagined(self, is_mistake: bool) -> list[ScoredRows]:
        """These rows and one more: once of the rarest class, and once of the commonest."""
        weights = np.ones(len(self.truth)) if self.weights is None else self.weights
        groups = np.arange(len(self.truth)) if self.groups is None else self.groups
        sizes = np.bincount(self.truth, weights > 0, self.probabilities.shape[1])
        classes = [0, 1] if len(sizes) == 2 else np.flatnonzero(sizes)
        imagined = []
        for code in {min(classes, key=sizes.__getitem__), max(classes, key=sizes.__getitem__)}:
            in_class = self.truth == code
            if is_mistake and not in_class.all():  # it looks like a clear case of another class
                others = np.flatnonzero(~in_class)
                quartile = len(others) // 4
                like = others[self.probabilities[others, code].argpartition(quartile)[quartile]]
                probabilities, predicted = self.probabilities[like], self.truth[like]
            else:
                predicted = (code + is_mistake) % len(sizes)
                probabilities = np.eye(len(sizes))[predicted]
            # It weighs as much as the group does in which a unit of the class's weight usually is.
            totals = np.bincount(groups, weights * in_class if sizes[code] else weights)
            imagined.append(
                ScoredRows(
                    np.append(self.truth, code),
                    np.vstack([self.probabilities, probabilities]),
                    np.append(self.predicted, predicted),
                    np.append(weights, totals @ totals / totals.sum()),
                )
            )
        return imagined


def score_parts(
    metric: Metric,
    truth: Array,
    probabilities: Array,
    weights: Array | None,
    groups: Array | None,
    predicted: Array | None = None,
) -> Array:
    """Split a score into values that behave like independent draws, with the score as their mean.

    For a plain mean over independent rows, these are the rows' values. Otherwise the rows are
    dealt into blocks of whole groups, and the parts are the jackknife's pseudo-values. Two models
    scored on the same rows get the same blocks, so their parts pair up.
    """
    if metric.per_row and weights is None and groups is None:
        return metric.per_row(*metric.arranged(truth, probabilities, predicted)).astype(float)
    weights = np.ones(len(truth)) if weights is None else weights
    blocks = _blocks(np.arange(len(truth)) if groups is None else groups)
    count, whole = blocks.max() + 1, metric.score(truth, probabilities, weights, predicted)

    def score_on(is_kept: Array) -> float:
        kept = np.flatnonzero(is_kept & (weights > 0))
        if not len(kept):
            return whole
        decided = None if predicted is None else predicted[kept]
        score = metric.score(truth[kept], probabilities[kept], weights[kept], decided)
        return whole if np.isnan(score) else score

    if len(truth) > _MANY_ROWS and (metric.per_row or _every_block_has_every_class(blocks, truth)):
        # A large block's own score is as good as its pseudo-value, and far quicker to compute.
        totals = np.bincount(blocks, weights)
        alone = np.array([score_on(blocks == block) for block in range(count)])
        return whole + (alone - np.average(alone, weights=totals)) * totals / totals.mean()
    without = np.array([score_on(blocks != block) for block in range(count)])
    return whole + (count - 1) * (without.mean() - without)


def _blocks(groups: Array) -> Array:
    """Each row's block, drawn for its whole group."""
    distinct, group_of_row = np.unique(groups, return_inverse=True)
    return (np.random.default_rng(0).permutation(len(distinct)) % BLOCKS)[group_of_row]


def _every_block_has_every_class(blocks: Array, truth: Array) -> bool:
    sizes = np.bincount(truth.astype(int) * BLOCKS + blocks, minlength=(truth.max() + 1) * BLOCKS)
    by_class = sizes.reshape(-1, BLOCKS)
    return bool(by_class[by_class.any(axis=1)].min() >= 2)
