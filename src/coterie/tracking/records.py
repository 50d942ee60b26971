"""What goes into MLflow: results as plain records of runs."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd

from coterie.study.fusion_rules import rule_summary, task_means
from coterie.study.results import MethodResult, Results

_DESCRIPTIONS = {
    "single": "One model: the 1-NN on all features, or the pool's best member on validation.",
    "mlp": "An MLP on all features, stopped on the optimization set and chosen on validation.",
    "all": "The whole pool.",
}


@dataclass
class Record:
    name: str
    level: str  # study, method, replication or rule
    description: str
    metrics: dict[str, float]
    params: dict[str, Any]
    identity: str = ""  # of a top-level run
    curves: pd.DataFrame | None = None  # metrics by generation
    artifacts: list[str] = field(default_factory=list)  # files, or folders of files
    children: Callable[[], Iterator["Record"]] = lambda: iter(())
    model: str | None = None


def records_of(results: Results) -> Iterator[Record]:
    """Top-level runs, the most important last, since the UI lists the newest first."""
    if "prepare" in results.unusable and "fuse" in results.unusable:
        return
    if "fuse" not in results.unusable and len(results.rule_accuracies):
        yield _fusion(results)
    for result in results.methods.values():
        yield _method(results, result)
    if "report" not in results.unusable:
        yield _best(results)


def _params(results: Results, *sections: str) -> dict[str, Any]:
    settings = results.settings.model_dump(include=set(sections) or None)
    return pd.json_normalize(settings).iloc[0].to_dict()


def _method(results: Results, result: MethodResult) -> Record:
    searched = result.name in results.searches
    params = _params(results, "seed", "data", "pool", "search" if searched else "references")
    params["method"] = result.name
    count = len(result.outcomes)
    description = _DESCRIPTIONS.get(
        result.name,
        f"Means over {count} replication(s) of this search. Replication {result.best} was best on "
        "validation. Each one below holds its candidates and every ensemble that it evaluated.",
    )
    return Record(
        result.name,
        "method",
        description,
        result.table.mean().to_dict() | {"evaluated": result.table["evaluated"].sum()},
        params,
        result.identity,
        artifacts=[f"{result.folder}/method.json"],
        children=partial(_replications, result, params, count if searched else 0),
    )


def _replications(result: MethodResult, params: dict[str, Any], count: int) -> Iterator[Record]:
    for number in range(count):
        folder = result.replication(number)
        yield Record(
            f"{result.name} {number}",
            "replication",
            f"Chosen on validation: {', '.join(result.outcomes[number]['members'])}.",
            result.table.iloc[number].to_dict(),
            params | {"replication": number},
            curves=result.curves(number).set_index("generation").drop(columns="evaluated"),
            artifacts=[f"{folder}/candidates.csv", f"{folder}/history.parquet"],
        )


def _fusion(results: Results) -> Record:
    summary, means = rule_summary(results.rule_accuracies), task_means(results.rule_accuracies)
    params = _params(results, "seed", "members", "fusion")

    def rules() -> Iterator[Record]:
        for rule, row in summary.iterrows():
            tasks = {f"accuracy/{plain(task)}": value for task, value in means[rule].items()}
            description = "Mean test accuracy over the tables and their splits."
            yield Record(
                str(rule),
                "rule",
                description,
                row.dropna().to_dict() | tasks,
                params | {"rule": rule},
            )

    return Record(
        "fusion rules",
        "study",
        f"A run below for each rule. **{summary['mean_rank'].idxmin()}** has the best mean rank.",
        {f"mean_rank/{rule}": rank for rule, rank in summary["mean_rank"].dropna().items()},
        params,
        results.read("rules.json")["identity"],
        artifacts=["fusion.json", "rules.json"],
        children=rules,
    )


def _best(results: Results) -> Record:
    model = results.read("model.json")
    ensemble = model["ensemble"]
    return Record(
        "best ensemble",
        "study",
        f"**{ensemble['cardinality']} of {model['pool_size']} members, "
        f"{model['test_accuracy']:.2%} on test.** Found by {ensemble['method']}, "
        f"best on validation, fused by {model['rule']}. "
        "The Artifacts tab has the report, the figures and the model.",
        {
            "test_accuracy": model["test_accuracy"],
            "cardinality": ensemble["cardinality"],
            "validation_accuracy": ensemble["validation_accuracy"],
        },
        _params(results) | {"method": ensemble["method"]},
        results.read("study.json")["identity"],
        artifacts=["report.html", "figures", "selection.json", "model.json"],
        model="model.skops",
    )


def plain(name: object) -> str:
    """Only the characters that MLflow takes in the name of a metric or tag."""
    return re.sub(r"[^\w\- ]", "_", str(name))[:200]
