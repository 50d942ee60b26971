"""Significance tests and confidence intervals."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from coterie.core import Array
from coterie.study.artifacts.methods import MethodResult
from coterie.study.rankings import ORACLE, task_means

LEVEL = 0.05
MANY_TASKS = 10


class Score(NamedTuple):
    """A test score, with the two sources of its uncertainty."""

    value: float
    parts: Array  # over the test rows; see `experiment.scoring`
    replications: Sequence[float] = ()

    @classmethod
    def of(cls, method: MethodResult, metric: str) -> "Score":
        """In the method's own metric, or in accuracy."""
        scores = method.table[f"test_{metric}"]
        parts = method.parts if metric == method.metric else method.right
        return cls(scores.mean(), parts, scores.tolist())

    def equals(self, other: "Score") -> bool:
        return all(map(np.array_equal, self, other))  # type: ignore[arg-type]


class Estimate(NamedTuple):
    """The interval leaves out 0 exactly when p is under `LEVEL`."""

    value: float
    low: float
    high: float
    p: float

    @property
    def significant(self) -> bool:
        return self.p < LEVEL


def interval(score: Score) -> Estimate:
    return _estimate(score.value, [score.parts, score.replications], 1)


def share_interval(score: Score, count: int) -> tuple[float, float]:
    """For a score that can't pass 1: widened to Wilson's, since the spread vanishes near there.

    `count` is the number of independent rows, for a score with no spread to tell it by.
    """
    share, low, high, _ = interval(score)
    if not 0 <= share <= 1:
        return max(low, -1), min(high, 1)
    z = stats.norm.isf(LEVEL / 2)
    pull = (high - share) ** 2 / (share * (1 - share)) if 0 < share < min(high, 1) else z**2 / count
    reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    ends = (share + pull / 2 + np.array([-reach, reach])) / (1 + pull)
    return min(low, ends[0]), min(max(high, ends[1]), 1)


def difference(first: Score, second: Score, *, paired: bool, family: int = 1) -> Estimate:
    """The second less the first, with Bonferroni's correction for a `family` of comparisons."""
    paired &= len(first.parts) == len(second.parts)
    rows = [second.parts - first.parts] if paired else [first.parts, second.parts]
    return _estimate(
        second.value - first.value, [*rows, first.replications, second.replications], family
    )


def _estimate(value: float, samples: list[Any], family: int) -> Estimate:
    """The variance is the sum of those of the samples' means, with Welch's degrees of freedom."""
    samples = [sample for sample in samples if len(sample) > 1]
    parts = np.array([np.var(sample, ddof=1) / len(sample) for sample in samples])
    if parts.sum() < 1e-24:
        return Estimate(value, value, value, float(abs(value) < 1e-12))
    freedom = parts.sum() ** 2 / (parts**2 / [len(sample) - 1 for sample in samples]).sum()
    spread = np.sqrt(parts.sum())
    reach = spread * stats.t.isf(LEVEL / 2 / family, freedom)
    p = min(1, 2 * family * stats.t.sf(abs(value) / spread, freedom))
    return Estimate(value, value - reach, value + reach, p)


def holm(p_values: ArrayLike) -> Array:
    """Holm's step-down adjustment."""
    raw = np.asarray(p_values, float)
    order = raw.argsort()
    adjusted = np.empty(len(raw))
    adjusted[order] = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1))
    return adjusted.clip(max=1)


def t_tests(methods: Mapping[str, MethodResult], measure: str) -> pd.DataFrame:
    """Student's two-tailed test between every two replicated methods, as in the paper."""
    samples = {name: own.table[measure] for name, own in methods.items() if len(own.table) > 1}
    pairs = list(combinations(samples, 2))
    tests = pd.DataFrame(pairs, columns=["first", "second"])
    tests["gap"] = [samples[first].mean() - samples[second].mean() for first, second in pairs]
    tests["p"] = [_student(samples[first], samples[second]) for first, second in pairs]
    return tests.assign(holm=holm(tests["p"]))


def _student(first: pd.Series, second: pd.Series) -> float:
    if first.nunique() == second.nunique() == 1:
        return float(first.iloc[0] == second.iloc[0])
    moments = [(own.mean(), own.std(), len(own)) for own in (first, second)]
    return float(stats.ttest_ind_from_stats(*moments[0], *moments[1]).pvalue)


def friedman_p(accuracies: pd.DataFrame) -> float | None:
    """Whether the rules' ranks differ at all; None with too few tasks or rules to tell."""
    means = task_means(accuracies).drop(columns=ORACLE)
    if min(means.shape) < 3 or (means.nunique(axis=1) == 1).all():
        return None
    return float(stats.friedmanchisquare(*means.to_numpy().T).pvalue)


def corrected_t_test(gaps: Array, test_ratio: float) -> float:
    """Nadeau and Bengio's p for overlapping splits. The ratio is of test rows to training rows."""
    if np.ptp(gaps) == 0:  # without a spread to go by, only the signs count
        return min(1.0, 2.0 ** (1 - len(gaps))) if gaps.any() else 1.0
    spread = np.sqrt(gaps.var(ddof=1) * (1 / len(gaps) + test_ratio))
    return float(2 * stats.t.sf(abs(gaps.mean()) / spread, len(gaps) - 1))


def against_leader(accuracies: pd.DataFrame, leader: str, test_ratio: float) -> pd.Series:
    """The p-value of every other rule against one.

    Over many tasks this is Wilcoxon's signed-rank test. With fewer that has no power, so it is the
    corrected t-test over the splits. The leader was picked on these same scores, and any rule might
    have been, so Holm's correction covers every pair of rules.
    """
    several = accuracies["task"].nunique() >= MANY_TASKS
    by_split = accuracies.drop(columns="task").groupby("split").mean()
    scores = (task_means(accuracies) if several else by_split).drop(columns=ORACLE)

    def p_value(first: str, second: str) -> float:
        gaps = (scores[first].to_numpy() - scores[second].to_numpy()).round(10)
        if several and gaps.any():
            return stats.wilcoxon(gaps).pvalue
        return corrected_t_test(gaps, test_ratio)

    pairs = list(combinations(scores, 2))
    adjusted = zip(pairs, holm([p_value(*pair) for pair in pairs]), strict=True)
    return pd.Series({pair[pair[0] == leader]: p for pair, p in adjusted if leader in pair})
