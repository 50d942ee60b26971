"""The `fuse` stage: every rule on the cached members of every task and split."""

from typing import Any

import pandas as pd

from coterie.fusion.base import Options, Validation
from coterie.fusion.rules import RULES
from coterie.study.running.files import json_bytes, read_json, read_npz
from coterie.study.running.job import Job

ORACLE = "oracle"  # right whenever any member is: a bound for rules that pick one, not a rule


def fuse(job: Job) -> None:
    chosen = job.settings.fusion.rules
    rules, rows = list(RULES) if chosen == "all" else chosen, []
    for name, folders in read_json(job.results / "members/tasks.json")["tasks"].items():
        caches = [read_npz(job.results / folder / "answers.npz") for folder in folders]
        done = dict(
            job.workers.map(
                _split_accuracies, (caches, rules), range(len(caches)), name, light=True
            )
        )
        rows += [{"task": name, "split": split} | done[split] for split in sorted(done)]
    summary = rule_summary(pd.DataFrame(rows)).round(4) if rows else pd.DataFrame()
    metrics = {str(rule): values.dropna().to_dict() for rule, values in summary.iterrows()}
    job.write(
        {
            "fusion.json": json_bytes(metrics, versioned=False),
            "rules.json": json_bytes({"identity": job.identity, "accuracies": rows}),
        }
    )


def rule_accuracies(cache: dict[str, Any], rules: list[str]) -> dict[str, float]:
    validation = Validation(
        cache["validation"],
        cache["validation_truth"],
        cache["validation_points"],
        cache["instability"],
    )
    answers, truth, accuracies = cache["test"], cache["test_truth"], {}
    for name in rules:
        rule = RULES[name](Options()).fit(validation)
        fused = rule.fuse(
            lambda member, rows: answers[rows, member], answers.shape[1], cache["test_points"]
        )
        accuracies[name] = float((fused.argmax(axis=1) == truth).mean())
    return accuracies | {ORACLE: float(Validation(answers, truth).correct.any(axis=1).mean())}


def task_means(accuracies: pd.DataFrame) -> pd.DataFrame:
    """(tasks, rules), rounded so that equal results tie."""
    return accuracies.drop(columns="split").groupby("task", sort=False).mean().round(10)


def rule_summary(accuracies: pd.DataFrame) -> pd.DataFrame:
    means = task_means(accuracies)
    ranks = means.drop(columns=ORACLE).rank(axis=1, ascending=False)
    summary = pd.DataFrame({"test_accuracy": means.mean(), "mean_rank": ranks.mean()})
    return summary.loc[means.columns]


def _split_accuracies(
    shared: tuple[list[dict[str, Any]], list[str]], split: int
) -> dict[str, float]:
    return rule_accuracies(shared[0][split], shared[1])
