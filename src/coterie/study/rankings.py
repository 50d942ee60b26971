"""The fusion rules' accuracies, a row per task and split, summed up."""

import pandas as pd

ORACLE = "oracle"  # right whenever any member is: a bound for rules that pick one, not a rule


def task_means(accuracies: pd.DataFrame) -> pd.DataFrame:
    """(tasks, rules), rounded so that equal results tie."""
    return accuracies.drop(columns="split").groupby("task", sort=False).mean().round(10)


def rule_summary(accuracies: pd.DataFrame) -> pd.DataFrame:
    means = task_means(accuracies)
    ranks = means.drop(columns=ORACLE).rank(axis=1, ascending=False)
    summary = pd.DataFrame({"test_accuracy": means.mean(), "mean_rank": ranks.mean()})
    return summary.loc[means.columns]
