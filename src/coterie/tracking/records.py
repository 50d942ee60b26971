"""What each MLflow run holds: a study's results as plain records, which `tracking.runs` logs.

A run lists only the settings and measures that played a part in its result, and its description
says in words what it is.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from coterie.core.sources import holds_images
from coterie.papers.rankings import rule_summary, task_means
from coterie.report.answer import Answer
from coterie.selection.searches import METHODS, split_name
from coterie.study.artifacts import catalogue, methods
from coterie.study.artifacts.formats import Artifact, digest_of
from coterie.study.artifacts.methods import MethodResult
from coterie.study.artifacts.results import Results
from coterie.study.defaults import pool_kind
from coterie.study.settings import is_listed
from coterie.study.stages import SCORING
from coterie.tracking.experiment import key_for

_DIGEST_LENGTH = 8  # as MLflow's own digests have; a longer one crowds its table
_LONGEST_NAME = 150
_SHIPPED_FILES: list[Artifact[Any]] = [
    catalogue.REPORT,
    catalogue.FIGURES,
    catalogue.SELECTION,
    catalogue.MODEL,
    catalogue.MODEL_FILE,
]
_REFERENCES = {
    "single": "A baseline: the single model {members}, chosen without the test rows.",
    "mlp": "A baseline: an {members}, which sees all the features.",
    "all": "A baseline: the whole pool, with equal weights.",
}
_MEANINGS = {
    "cardinality": "the number of members",
    "members_asked": "how many of them a row asks, on average",
    "latency_ms": "the milliseconds that the model takes for one row",
    "cost_ms": "the milliseconds that the members alone take for one row",
    "cost": "the sum of the members' costs, in the unit of `search.costs`",
    "test_ambiguity": "the share of the members that disagree with the ensemble",
    "evaluated": "the number of ensembles that were tried",
    "threshold": "the probability above which the positive class is predicted",
}


@dataclass
class Record:
    """One MLflow run."""

    name: str
    level: str  # study, method, replication or rule
    description: str  # in Markdown
    metrics: dict[str, float]
    params: dict[str, Any]
    datasets: dict[str, str]  # their names, with their digests
    identity: str = ""  # of a top-level run: a hash of its inputs, so that it is logged once
    seconds: float = 0  # to compute it; 0 if unknown
    curves: pd.DataFrame | None = None  # metrics by generation
    artifacts: Callable[[], Iterable[Path]] = lambda: ()  # called only if the run is new
    children: Callable[[], Iterable[Record]] = lambda: ()
    model_name: str = ""  # if the shipped model is logged with this run


def records_of(results: Results) -> Iterator[Record]:
    """The top-level runs. The most important comes last, since MLflow lists the newest first."""
    if len(results.rule_accuracies):
        yield _fusion(results)
    for result in results.methods.values():
        yield _method(results, result)
    if "report" not in results.unusable:
        yield _shipped(results)


def _shipped(results: Results) -> Record:
    """The study's answer, with its model."""
    model, answer = results.model, Answer(results)
    ensemble = model["ensemble"]
    wanted = ("cardinality", "members_asked", "cost", f"validation_{model['metric']}")
    metrics = _metrics(results, {name: ensemble[name] for name in wanted if name in ensemble})
    for name, value in model.items():
        if value is not None and (name.startswith("test_") or name in ("latency_ms", "threshold")):
            metrics[name] = value
    paragraphs = [
        f"**{_escaped(answer.headline)}**",
        _escaped(" ".join(answer.details)),
        "This is the model that the study ships. It was chosen without the test rows, so another "
        "run in the list may score better on them.",
        "The Artifacts tab has the report, the figures and model.skops.",
        _glossary([*metrics, "latency_ms"]),  # which is measured when the run is logged
    ]
    if runs := model.get("member_runs"):
        links = (f"[{_escaped(name)}](#/runs/{run})" for name, run in runs.items())
        paragraphs.append(f"The members' runs: {', '.join(links)}.")
    paragraphs.append(_escaped(f"{answer.origin}: {answer.members}."))
    identity = results.read(catalogue.STUDY)["identity"]
    # MLflow can't rename a model, so its name says nothing that may change, such as a branch.
    data_name = re.sub(r"[^\w\- ]", "_", results.about["name"])[:_LONGEST_NAME]
    size = f"{ensemble['cardinality']} of {model['pool_size']} members"
    return Record(
        name="best ensemble",
        level="study",
        description="\n\n".join(paragraphs),
        metrics=metrics,
        params=_params(results, ensemble["method"], "study", "methods", "search", "model"),
        datasets=_dataset(results),
        identity=identity,
        seconds=sum(results.seconds.values()),
        artifacts=partial(_fetched, results, *_SHIPPED_FILES),
        model_name=f"{data_name} - {size} - {identity[:_DIGEST_LENGTH]}",
    )


def _method(results: Results, result: MethodResult) -> Record:
    """A baseline; or a search, with a child run for each of its replications."""
    name, count = result.name, len(result.outcomes)
    means = result.table.mean().to_dict() | {"evaluated": result.table["evaluated"].sum()}
    metrics = _metrics(results, means)
    if name in _REFERENCES:
        members = ", ".join(result.outcomes[0]["members"])
        summary = _REFERENCES[name].format(members=_escaped(members))
        params = _params(results, name, "references", *SCORING.split())
        if name != "all":
            params["model"] = members
    else:
        summary = "The search's choice. The run below holds all the candidates that it compared."
        if count > 1:
            summary = (
                f"Means over {count} replications of this search, of which number {result.best} "
                "did best on validation. Each has a run below, with every ensemble that it tried."
            )
        params = _params(results, name, "search")
    stage_identity = result.identity.partition("-")[0]  # the baselines share one stage
    record = Record(
        name=name,
        level="method",
        description=f"{summary}\n\n{_glossary(metrics)}",
        metrics=metrics,
        params=params,
        datasets=_dataset(results),
        identity=result.identity,
        seconds=results.seconds.get(stage_identity, 0),
        artifacts=lambda: [result.fetch(methods.SUMMARY.path)],
    )
    if name not in _REFERENCES:
        record.children = lambda: map(partial(_replication, results, result, record), range(count))
    return record


def _replication(results: Results, result: MethodResult, parent: Record, number: int) -> Record:
    curves = result.curves(number).set_index("generation").drop(columns="evaluated")
    return Record(
        name=f"{result.name} {number}",
        level="replication",
        description=f"Chosen: {_escaped(', '.join(result.outcomes[number]['members']))}.",
        metrics=_metrics(results, result.table.iloc[number].to_dict()),
        params=parent.params | {"replication": number},
        datasets=parent.datasets,
        seconds=parent.seconds / len(result.outcomes),
        curves=curves if results.settings.study == "full" or len(curves) > 1 else None,
        artifacts=lambda: [
            result.file(file, number) for file in (methods.CANDIDATES, methods.HISTORY)
        ],
    )


def _fusion(results: Results) -> Record:
    """The fusion study. Its scores are from other tables, so they have names of their own."""
    summary, means = rule_summary(results.rule_accuracies), task_means(results.rule_accuracies)
    settings = results.settings.flat().items()
    params = {
        name: value for name, value in settings if is_listed(name, ["seed", "members", "fusion"])
    }
    identity = results.read(catalogue.RULES)["identity"]
    tables = {str(task): digest_of([task, params])[:_DIGEST_LENGTH] for task in means.index}

    def rule(name: str) -> Record:
        scores = summary.loc[name].dropna().rename({"test_accuracy": "mean_accuracy"})
        metrics = {f"fusion/{measure}": value for measure, value in scores.items()}
        metrics |= {f"accuracy/{key_for(str(task))}": mean for task, mean in means[name].items()}
        description = "Mean test accuracy over the fusion study's tables and their splits."
        return Record(name, "rule", description, metrics, params | {"rule": name}, tables)

    ranks = summary["mean_rank"].dropna().sort_values(kind="stable")
    listed = ", ".join(f"{_escaped(str(name))} {rank:.1f}" for name, rank in ranks.items())
    return Record(
        name="fusion rules",
        level="study",
        description=f"Each rule has a run below. Their mean ranks, the best first, are: {listed}.",
        metrics={},
        params=params,
        datasets=tables,
        identity=identity,
        seconds=results.seconds.get(identity, 0),
        artifacts=partial(_fetched, results, catalogue.FUSION, catalogue.RULES),
        children=lambda: map(rule, summary.index),
    )


def _params(results: Results, method: str, *names: str) -> dict[str, Any]:
    """The settings that played a part: those of the data and the pool, and those in `names`."""
    settings = results.settings
    wanted = ["seed", "data", "pool", *names]
    pool = pool_kind(settings)
    search = split_name(method)[0] if method in results.searches else ""
    is_random = search in METHODS and METHODS[search].random
    applies = {
        "data.features": holds_images(settings.data.source),
        "pool.kind": pool != "sweep",
        **dict.fromkeys(["pool.members", "pool.features", "pool.neighbours"], pool == "subspaces"),
        **dict.fromkeys(["pool.models", "pool.variants"], pool == "models"),
        "references.hidden_sizes": method == "mlp",
        **dict.fromkeys(["search.population_size", "search.generations"], is_random),
        "search.replications": is_random and search != "optuna",
        "search.optuna_replications": search == "optuna",
        # These are off by default, and then there is nothing to say of them.
        "data.damaged_contours": settings.data.damaged_contours,
        "data.distorted_copies": settings.data.distorted_copies > 0,
        "search.global_validation": settings.search.global_validation,
    }
    # Any other setting is logged if it is set.
    return {
        name: value
        for name, value in settings.flat().items()
        if is_listed(name, wanted) and applies.get(name, value not in (None, []))
    } | {"method": method}


def _metrics(results: Results, measures: Mapping[str, float]) -> dict[str, float]:
    """The measures that are worth a column. Costs that were timed get their unit in their name."""
    metrics = {}
    for name, value in measures.items():
        if results.settings.study == "short" and name.endswith("_ambiguity"):
            continue  # it is of interest only in the papers' experiments
        is_timed = name.startswith("cost") and results.settings.search.timed
        metrics[f"{name}_ms" if is_timed else name] = value
    return metrics


def _glossary(metrics: Iterable[str]) -> str:
    """A sentence that explains those metrics whose names don't."""
    names = set(metrics)
    meanings = [f"`{name}` is {meaning}" for name, meaning in _MEANINGS.items() if name in names]
    return f"Among the metrics, {'; '.join(meanings)}."


def _dataset(results: Results) -> dict[str, str]:
    return {results.about["name"]: results.about["test_rows"][:_DIGEST_LENGTH]}


def _fetched(results: Results, *artifacts: Artifact[Any]) -> list[Path]:
    return [results.fetch(artifact.path) for artifact in artifacts]


def _escaped(text: str) -> str:
    """The text as Markdown that shows it unchanged, since it holds users' names."""
    return re.sub(r"([\\`*\[\]<>~|&]|\b_|_\b)", r"\\\1", text)
