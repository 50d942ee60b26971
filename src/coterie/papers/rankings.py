"""Rankings of the searches and of the fusion rules, and the tests of whether they differ.

The rules' `accuracies` are a table with a row for each task and split, and a column for each rule.
"""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from coterie.core import Array
from coterie.study.artifacts.methods import MethodResult

ORACLE = "oracle"  # right whenever any member is: a bound for rules that pick one, not a rule
MANY_TASKS = 10


def task_means(accuracies: pd.DataFrame) -> pd.DataFrame:
    """Each rule's mean accuracy on each task, rounded so that equal results tie."""
    return accuracies.drop(columns="split").groupby("task", sort=False).mean().round(10)


def rule_summary(accuracies: pd.DataFrame) -> pd.DataFrame:
    """Each rule's accuracy and rank, as means over the tasks."""
    means = task_means(accuracies)
    ranks = means.drop(columns=ORACLE).rank(axis=1, ascending=False)
    summary = pd.DataFrame({"test_accuracy": means.mean(), "mean_rank": ranks.mean()})
    return summary.loc[means.columns]


def holm(p_values: ArrayLike) -> Array:
    """Holm's step-down adjustment."""
    raw = np.asarray(p_values, float)
    order = raw.argsort()
    adjusted = np.empty(len(raw))
    adjusted[order] = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1))
    return adjusted.clip(max=1)


def t_tests(methods: Mapping[str, MethodResult], measure: str) -> pd.DataFrame:
    """Student's two-tailed test between every two replicated methods, as in the paper."""
    samples = {
        name: method.table[measure] for name, method in methods.items() if len(method.table) > 1
    }
    pairs = list(combinations(samples, 2))
    tests = pd.DataFrame(pairs, columns=["first", "second"])
    tests["difference"] = [
        samples[first].mean() - samples[second].mean() for first, second in pairs
    ]
    tests["p"] = [_student(samples[first], samples[second]) for first, second in pairs]
    return tests.assign(holm=holm(tests["p"]))


def _student(first: pd.Series, second: pd.Series) -> float:
    if first.nunique() == second.nunique() == 1:
        return float(first.iloc[0] == second.iloc[0])
    moments = [(sample.mean(), sample.std(), len(sample)) for sample in (first, second)]
    return float(stats.ttest_ind_from_stats(*moments[0], *moments[1]).pvalue)


def friedman_p(accuracies: pd.DataFrame) -> float | None:
    """Whether the rules' ranks differ at all; None with too few tasks or rules to tell."""
    means = task_means(accuracies).drop(columns=ORACLE)
    if min(means.shape) < 3 or (means.nunique(axis=1) == 1).all():
        return None
    return float(stats.friedmanchisquare(*means.to_numpy().T).pvalue)


def corrected_t_test(differences: Array, test_ratio: float) -> float:
    """Nadeau and Bengio's p for overlapping splits. The ratio is of test rows to training rows."""
    if np.ptp(differences) == 0:  # without a spread to go by, only the signs count
        return min(1.0, 2.0 ** (1 - len(differences))) if differences.any() else 1.0
    spread = np.sqrt(differences.var(ddof=1) * (1 / len(differences) + test_ratio))
    return float(2 * stats.t.sf(abs(differences.mean()) / spread, len(differences) - 1))


def against_leader(accuracies: pd.DataFrame, leader: str, test_ratio: float) -> pd.Series:
    """The p-value of every other rule against one.

    Over many tasks this is Wilcoxon's signed-rank test. With fewer that has no power, so it is the
    corrected t-test over the splits. The leader was picked on these same scores, and any rule might
    have been, so Holm's correction covers every pair of rules.
    """
    has_many_tasks = accuracies["task"].nunique() >= MANY_TASKS
    by_split = accuracies.drop(columns="task").groupby("split").mean()
    scores = (task_means(accuracies) if has_many_tasks else by_split).drop(columns=ORACLE)

    def p_value(first: str, second: str) -> float:
        differences = (scores[first].to_numpy() - scores[second].to_numpy()).round(10)
        if has_many_tasks and differences.any():
            return stats.wilcoxon(differences).pvalue
        return corrected_t_test(differences, test_ratio)

    pairs = list(combinations(scores, 2))
    adjusted = zip(pairs, holm([p_value(*pair) for pair in pairs]), strict=True)
    return pd.Series(
        {
            second if first == leader else first: p
            for (first, second), p in adjusted
            if leader in (first, second)
        }
    )
