"""What goes into MLflow: results as plain records of runs."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from coterie.report.answer import Answer
from coterie.study.artifacts import catalogue, methods
from coterie.study.artifacts.formats import digest_of
from coterie.study.artifacts.methods import MethodResult
from coterie.study.artifacts.results import Results
from coterie.study.rankings import rule_summary, task_means
from coterie.tracking.labels import key_for

_DIGEST_SHOWN = 8  # as MLflow's own are; a longer one crowds its table
_DESCRIPTIONS = {
    "single": "One model: the 1-NN on all features, or the pool's best member on validation.",
    "mlp": "An MLP on all features, stopped on the optimization set and chosen on validation.",
    "all": "The whole pool.",
}


@dataclass
class Record:
    name: str
    level: str  # study, method, replication or rule
    description: str  # Markdown
    metrics: dict[str, float]
    params: dict[str, Any]
    datasets: dict[str, str]  # names, with their digests
    identity: str = ""  # of a top-level run
    seconds: float = 0  # of computation, where that is known
    curves: pd.DataFrame | None = None  # metrics by generation
    artifacts: Callable[[], Iterable[Path]] = tuple  # fetched only if the run is new
    children: Callable[[], Iterable["Record"]] = tuple
    has_model: bool = False


def records_of(results: Results) -> Iterator[Record]:
    """Top-level runs, the most important last, since the UI lists the newest first."""
    if len(results.rule_accuracies):
        yield _fusion(results)
    for result in results.methods.values():
        yield _method(results, result)
    if "report" not in results.unusable:
        yield _best(results)


def _params(results: Results, *sections: str) -> dict[str, Any]:
    flat = results.settings.flat()
    return {key: own for key, own in flat.items() if key.partition(".")[0] in sections}


def _data(results: Results) -> dict[str, str]:
    return {results.about["name"]: results.about["test_rows"][:_DIGEST_SHOWN]}


def _method(results: Results, result: MethodResult) -> Record:
    searched, count = result.name in results.searches, len(result.outcomes)
    params = _params(results, "seed", "data", "pool", "search" if searched else "references")
    description = _DESCRIPTIONS.get(
        result.name,
        f"Means over {count} replication(s) of this search. Replication {result.best} was best on "
        "validation. Each one below holds its candidates and every ensemble that it evaluated.",
    )
    record = Record(
        result.name,
        "method",
        description,
        result.table.mean().to_dict() | {"evaluated": result.table["evaluated"].sum()},
        params | {"method": result.name},
        _data(results),
        result.identity,
        results.seconds.get(result.identity.partition("-")[0], 0),
        artifacts=lambda: [result.fetch(methods.SUMMARY.path)],
    )
    if searched:
        record.children = lambda: (_replication(record, result, at) for at in range(count))
    return record


def _replication(parent: Record, result: MethodResult, number: int) -> Record:
    files = methods.CANDIDATES, methods.HISTORY
    return Record(
        f"{result.name} {number}",
        "replication",
        f"Chosen: {_plain(', '.join(result.outcomes[number]['members']))}.",
        result.table.iloc[number].to_dict(),
        parent.params | {"replication": number},
        parent.datasets,
        seconds=parent.seconds / len(result.outcomes),
        curves=result.curves(number).set_index("generation").drop(columns="evaluated"),
        artifacts=lambda: [result.file(own, number) for own in files],
    )


def _fusion(results: Results) -> Record:
    """Its scores are from other tables, so none goes by the name of the study's own."""
    summary, means = rule_summary(results.rule_accuracies), task_means(results.rule_accuracies)
    params = _params(results, "seed", "members", "fusion")
    identity = results.read(catalogue.RULES)["identity"]
    tables = {str(task): digest_of([task, params])[:_DIGEST_SHOWN] for task in means.index}

    def rule(name: str) -> Record:
        scores = summary.loc[name].dropna().rename({"test_accuracy": "mean_accuracy"})
        metrics = {f"fusion/{measure}": value for measure, value in scores.items()}
        metrics |= {f"accuracy/{key_for(str(task))}": own for task, own in means[name].items()}
        description = "Mean test accuracy over the fusion study's tables and their splits."
        return Record(name, "rule", description, metrics, params | {"rule": name}, tables)

    ranks = summary["mean_rank"].dropna().sort_values(kind="stable")
    listed = ", ".join(f"{_plain(str(name))} {rank:.1f}" for name, rank in ranks.items())
    return Record(
        "fusion rules",
        "study",
        f"A run below for each rule. Mean ranks, the best first: {listed}.",
        {},
        params,
        tables,
        identity,
        results.seconds.get(identity, 0),
        artifacts=partial(_fetched, results, catalogue.FUSION, catalogue.RULES),
        children=lambda: map(rule, summary.index),
    )


def _best(results: Results) -> Record:
    model, answer = results.model, Answer(results)
    ensemble = model["ensemble"]
    scores = {name: value for name, value in model.items() if name.startswith("test_")}
    sizes = ("cardinality", "members_asked", "cost", f"validation_{model['metric']}")
    files = [catalogue.REPORT, catalogue.FIGURES, catalogue.SELECTION, catalogue.MODEL]
    runs = [f"[{_plain(name)}](#/runs/{run})" for name, run in model.get("member_runs", {}).items()]
    paragraphs = [
        f"**{_plain(answer.headline)}**",
        _plain(" ".join(answer.details)),
        "The Artifacts tab has the report, the figures and model.skops.",
        *[f"The members' runs: {', '.join(runs)}."] * bool(runs),
        _plain(f"{answer.origin}: {answer.members}."),
    ]
    return Record(
        "best ensemble",
        "study",
        "\n\n".join(paragraphs),
        scores | {name: ensemble[name] for name in sizes if name in ensemble},
        results.settings.flat() | {"method": ensemble["method"]},
        _data(results),
        results.read(catalogue.STUDY)["identity"],
        sum(results.seconds.values()),
        artifacts=partial(_fetched, results, *files, catalogue.MODEL_FILE),
        has_model=True,
    )


def _fetched(results: Results, *artifacts: Any) -> list[Path]:
    return [results.fetch(artifact.path) for artifact in artifacts]


def _plain(text: str) -> str:
    """Users' names are not Markdown."""
    return re.sub(r"([\\`*\[\]<>~|&]|\b_|_\b)", r"\\\1", text)
