"""Significance tests and confidence intervals."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from coterie.arrays import Array
from coterie.study.fusion_rules import ORACLE, task_means
from coterie.study.results import MethodResult

LEVEL = 0.05
MANY_TASKS = 10


class Difference(NamedTuple):
    value: float
    low: float
    high: float
    p: float


def holm(p_values: ArrayLike) -> Array:
    """Holm's step-down adjustment."""
    raw = np.asarray(p_values, float)
    order = raw.argsort()
    adjusted = np.empty(len(raw))
    adjusted[order] = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1))
    return adjusted.clip(max=1)


def t_tests(methods: dict[str, MethodResult]) -> pd.DataFrame:
    """Student's two-tailed test between every two replicated methods, as in the paper."""
    tables = {name: own.table for name, own in methods.items() if len(own.table) > 1}
    pairs = list(combinations(tables, 2))
    tests = pd.DataFrame(pairs, columns=["first", "second"])
    for measure in ("test_accuracy", "cardinality"):
        samples = [(tables[first][measure], tables[second][measure]) for first, second in pairs]
        tests[measure] = [first.mean() - second.mean() for first, second in samples]
        tests[f"{measure}_p"] = [_student(*pair) for pair in samples]
        tests[f"{measure}_holm"] = holm(tests[f"{measure}_p"])
    return tests


def _student(first: pd.Series, second: pd.Series) -> float:
    if first.nunique() == second.nunique() == 1:
        return float(first.iloc[0] == second.iloc[0])
    moments = [(own.mean(), own.std(), len(own)) for own in (first, second)]
    return float(stats.ttest_ind_from_stats(*moments[0], *moments[1]).pvalue)


def accuracy_difference(first: MethodResult, second: MethodResult, *, paired: bool) -> Difference:
    """The second's mean test accuracy less the first's, with a 95% interval.

    Its variance is that over the test rows, plus that of each mean over its replications.
    """
    rows = [second.right - first.right] if paired else [first.right, second.right]
    replications = [own.table["test_accuracy"].to_numpy() for own in (first, second)]
    samples = [sample for sample in rows + replications if len(sample) > 1]
    parts = np.array([sample.var(ddof=1) / len(sample) for sample in samples])
    value = float(second.right.mean() - first.right.mean())
    if parts.sum() == 0:
        return Difference(value, value, value, float(value == 0))
    freedom = parts.sum() ** 2 / (parts**2 / [len(sample) - 1 for sample in samples]).sum()
    error = stats.t(freedom, scale=np.sqrt(parts.sum()))
    reach = error.isf(LEVEL / 2)
    return Difference(value, value - reach, value + reach, 2 * error.sf(abs(value)))


def friedman_p(accuracies: pd.DataFrame) -> float | None:
    """Whether the rules' ranks differ at all; None with too few tasks or rules to tell."""
    means = task_means(accuracies).drop(columns=ORACLE)
    if min(means.shape) < 3 or (means.nunique(axis=1) == 1).all():
        return None
    return float(stats.friedmanchisquare(*means.to_numpy().T).pvalue)


def against_leader(accuracies: pd.DataFrame, leader: str) -> pd.Series:
    """Holm-adjusted p-values of every other rule against one.

    Over many tasks this is Wilcoxon's signed-rank test. With fewer it has no power, so Nadeau and
    Bengio's t-test for overlapping splits is used, taking the test set as half of the rest.
    """
    several = accuracies["task"].nunique() >= MANY_TASKS
    by_split = accuracies.drop(columns="task").groupby("split").mean()
    scores = task_means(accuracies) if several else by_split
    gaps = scores.drop(columns=[ORACLE, leader]).sub(scores[leader], axis=0).round(10)

    def p_value(gap: pd.Series) -> float:
        if len(gap) < 2 or not gap.any():
            return 1.0
        if several:
            return stats.wilcoxon(gap).pvalue
        spread = np.sqrt(gap.var() * (1 / len(gap) + 1 / 2))
        return 2 * stats.t.sf(abs(gap.mean()) / spread, len(gap) - 1) if spread else 0.0

    return pd.Series(holm([p_value(gap) for _, gap in gaps.items()]), gaps.columns)
