"""Whether two scores differ by more than chance."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit  # Student's t, without the slow import of scipy.stats

from coterie.core import Array
from coterie.core.metrics import Metric
from coterie.study.artifacts.methods import MethodResult
from coterie.study.scoring import LEVEL, ScoredRows


class Score(NamedTuple):
    """A test score, with the two sources of its uncertainty: the rows and the search's luck."""

    value: float
    parts: Array  # over the test rows; see `study.scoring.score_parts`
    replications: Sequence[float] = ()

    @classmethod
    def of_rows(cls, rows: ScoredRows, metric: Metric) -> Score:
        return cls(rows.score(metric), rows.parts(metric))

    @classmethod
    def of_method(cls, method: MethodResult, metric: str) -> Score:
        """A method's mean score, in the metric that it searched by or in accuracy."""
        scores = method.table[f"test_{metric}"]
        parts = method.parts if metric == method.metric else method.right
        return cls(scores.mean(), parts, scores.tolist())

    def equals(self, other: Score) -> bool:
        return all(map(np.array_equal, self, other, strict=False))  # type: ignore[arg-type]


class Difference(NamedTuple):
    """A difference of scores with its 95% interval, which leaves out 0 exactly when p < 0.05."""

    value: float
    low: float
    high: float
    p: float

    @property
    def significant(self) -> bool:
        return self.p < LEVEL

    def is_gain(self, metric: Metric) -> bool:
        return (self.value > 0) == metric.greater_is_better


def difference(first: Score, second: Score, comparisons: int = 1) -> Difference:
    """Test the second score less the first, both from the same rows, part by part.

    The variance is the sum of those over the rows and over each side's replications, with Welch's
    degrees of freedom. With several `comparisons`, Bonferroni's correction is applied.
    """
    value = second.value - first.value
    samples: list[Any] = [first.replications, second.replications]
    if len(first.parts) == len(second.parts):
        samples.append(second.parts - first.parts)
    else:  # only one of two runs had weights or groups
        samples += [first.parts, second.parts]
    samples = [sample for sample in samples if len(sample) > 1]
    variances = np.array([np.var(sample, ddof=1) / len(sample) for sample in samples])
    if variances.sum() < 1e-24:
        return Difference(value, value, value, float(abs(value) < 1e-12))
    freedom = variances.sum() ** 2 / (variances**2 / [len(each) - 1 for each in samples]).sum()
    error = np.sqrt(variances.sum())
    reach = error * stdtrit(freedom, 1 - LEVEL / 2 / comparisons)
    p = min(1.0, float(2 * comparisons * stdtr(freedom, -abs(value) / error)))
    return Difference(value, value - reach, value + reach, p)
