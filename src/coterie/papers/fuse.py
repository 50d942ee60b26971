"""The stage `fuse`: every fusion rule on the stored answers of every table and split.

It is apart from the stage `tune`, so that a changed rule trains no member again.
"""

from typing import Any

import pandas as pd

from coterie.core import Array
from coterie.core.parallel import Map
from coterie.fusion.base import Validation
from coterie.fusion.rules import RULES
from coterie.papers.rankings import ORACLE, rule_summary
from coterie.study.settings import Settings


def fuse(
    settings: Settings, members: dict[str, dict[str, Any]], map_tasks: Map, identity: str
) -> tuple[dict[str, Any], dict[str, Any]]:
    rules = list(RULES) if settings.fusion.rules == "all" else settings.fusion.rules
    rows = map_tasks(_accuracies, rules, [*members.values()], "rules", light=True)
    summary = rule_summary(pd.DataFrame(rows)).round(4) if rows else pd.DataFrame()
    ratios = {str(stored["task"]): stored["test_ratio"] for stored in members.values()}
    return (
        {"identity": identity, "accuracies": rows, "test_ratios": ratios},
        {str(rule): values.dropna().to_dict() for rule, values in summary.iterrows()},
    )


def fused(name: str, stored: dict[str, Any]) -> Array:
    """A rule's probabilities for the test rows of one split."""
    answers = stored["test"]
    n_rows, n_members, n_classes = answers.shape
    validation = Validation(
        stored["validation"],
        stored["validation_truth"],
        n_classes,
        points=stored["validation_points"],
        instability=stored["instability"],
    )
    rule = RULES[name](n_members, n_classes).fit(validation)
    return rule.predict_proba(
        lambda member, indices: answers[indices, member], n_rows, stored["test_points"]
    )


def _accuracies(rules: list[str], stored: dict[str, Any]) -> dict[str, Any]:
    truth = stored["test_truth"]
    right = {name: fused(name, stored).argmax(axis=1) == truth for name in rules}
    right[ORACLE] = (stored["test"].argmax(axis=2) == truth[:, None]).any(axis=1)
    place = {"task": str(stored["task"]), "split": int(stored["split"])}
    return place | {name: float(is_right.mean()) for name, is_right in right.items()}
