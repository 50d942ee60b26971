"""The stage `ship`: the study's answer as a saved model, with its score on the test rows."""

import warnings
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

from coterie.core import Array
from coterie.core.metrics import ACCURACY, Metric
from coterie.core.parallel import Map
from coterie.core.rows import take_rows
from coterie.fusion.classifier import FusionClassifier
from coterie.fusion.rules import RULES
from coterie.members.members import Members
from coterie.selection.combiners import combiner_from
from coterie.selection.pipeline import StudyModel
from coterie.selection.searches import default_method
from coterie.selection.selector import EnsembleSelector, worst_milliseconds
from coterie.serving.drift import summarise_columns
from coterie.serving.rows import row_to_time
from coterie.storage.model_file import model_bytes, types_to_trust
from coterie.study.artifacts.catalogue import Dataset, SavedPool, ScoredSets
from coterie.study.artifacts.methods import MethodResult, choice_order
from coterie.study.importance import column_importance, suspect_columns
from coterie.study.outcomes import options_of
from coterie.study.pool import StudyPool
from coterie.study.scoring import ScoredRows
from coterie.study.search import Search
from coterie.study.settings import Settings


class _Shipped(NamedTuple):
    model: Pipeline
    outcome: dict[str, Any]  # of the search that found its ensemble


def ship(
    settings: Settings,
    data: Dataset,
    predictions: ScoredSets,
    costs: dict[str, Any],
    pool: SavedPool,
    methods: dict[str, MethodResult],
    map_tasks: Map,
    identity: str,
    sweep: SavedPool | None = None,
) -> tuple[bytes, dict[str, Any], dict[str, Array]]:
    """The model's file, what is to be known about it, and what it says about the test rows."""
    study_pool, saved = StudyPool(settings, data, map_tasks), sweep or pool
    rule, test = settings.model.rule, predictions.sets["test"]
    is_refitted = settings.study == "short" and study_pool.kind == "models" and rule == "auto"
    choice = _choice(settings, predictions, methods)
    search = Search(settings, data.about, predictions, costs["members"], choice["method"])
    held_out = take_rows(study_pool.X, np.setdiff1d(data.scored_indices, data.splits["test"]))

    def build(budget: float | None) -> tuple[_Shipped, list[str]]:
        outcome = choice
        if budget is not None and choice["cost"] > budget:
            outcome = choice | search.replicate(choice["replication"], budget).outcome
        names = list(outcome["members"])
        if is_refitted:
            members = study_pool.untrained.train(names)
        else:
            members = study_pool.judged(saved, names)
        if rule == "auto":
            final: Any = EnsembleSelector.of(
                members.compile(held_out), combiner_from(outcome["combiner"])
            )
        else:
            final = _fused(study_pool, predictions, members, outcome["members"])
        return _Shipped(StudyModel([*study_pool.steps, ("fuse", final)]), outcome), names

    if limit := search.latency_limit:
        row = row_to_time(StudyModel(study_pool.steps))
        (model, outcome), latency = limit.meet(build, lambda it: worst_milliseconds(it.model, row))
    else:
        (model, outcome), _ = build(None)

    if rule == "auto":
        combiner = model[-1].combiner_
        probabilities = combiner.apply(test.answers)
        predicted = combiner.decide(probabilities)
    else:
        probabilities = model[-1].predict_proba(study_pool.labelled("test")[0])
        predicted = probabilities.argmax(axis=1)
    options = options_of(settings, data.about)
    scores = {
        f"test_{metric.name}": metric.score(test.truth, probabilities, test.weights, predicted)
        for metric in (ACCURACY, options.metric)
    }
    about = {
        "identity": identity,
        "rule": rule,
        "metric": options.metric.name,
        "positive": options.metric.positive,
        **scores,
        "refitted": is_refitted,
        "pool_size": len(predictions.names),
        "ensemble": {name: value for name, value in outcome.items() if name != "combiner"},
    }
    if options.decision:
        about["decision"] = options.decision.as_dict()
    if rule == "auto" and test.n_classes == 2:
        about["threshold"] = combiner.threshold(options.metric.positive)
    if limit:
        about["latency_ms"] = latency
    if study_pool.is_table:
        judged = model[-1]
        if is_refitted:
            judged = EnsembleSelector.of(study_pool.judged(saved, judged.names_), combiner)
        about["importance"] = _importance(study_pool, judged, options.metric)
        about["suspects"] = suspect_columns(data.features, data.truth, data.splits["test"])
    rows = ScoredRows(test.truth, probabilities, predicted, test.weights, test.groups)
    model[-1].record_ = _record(study_pool, about, rows.interval(options.metric))
    if trusted := types_to_trust(model):
        about["trusted"] = trusted
    if sweep:
        runs = {name: sweep.entries[name]["run_id"] for name in outcome["members"]}
        about["member_runs"] = {name: run for name, run in runs.items() if run}
    tested = {name: values for name, values in asdict(rows).items() if values is not None}
    with warnings.catch_warnings(action="ignore"):  # of types to trust, which the answer names
        return model_bytes(model), about, tested


def _choice(
    settings: Settings, predictions: ScoredSets, methods: dict[str, MethodResult]
) -> dict[str, Any]:
    """The default method's outcome, if it ran: the best of many searches is mostly the luckiest."""
    default = default_method(predictions.choosing.answers)
    outcomes = [
        outcome | {"method": name, "replication": number}
        for name in ([default] if default in settings.methods else settings.methods)
        for number, outcome in enumerate(methods[name].outcomes)
    ]
    return min(outcomes, key=choice_order)


def _importance(study_pool: StudyPool, judged: Any, metric: Metric) -> dict[str, float]:
    """Of each column on the test rows, for an ensemble that never saw them."""
    data, test = study_pool.data, study_pool.data.splits["test"]
    encoders = [step for _, step in study_pool.steps[1:]]

    def answer(rows: Any) -> tuple[Array, Array]:
        for encoder in encoders:
            rows = encoder.transform(rows)
        probabilities = judged.predict_proba(rows)
        return probabilities, study_pool.classes.searchsorted(judged.decide(probabilities))

    weights = data.column("weights", test)
    return column_importance(answer, data.features.iloc[test], data.truth[test], weights, metric)


def _record(
    study_pool: StudyPool, about: dict[str, Any], interval: tuple[float, float]
) -> dict[str, Any]:
    """What the model carries with it, so that `coterie evaluate` needs no more than its file."""
    data = study_pool.data
    summaries = None
    if study_pool.is_table:
        summaries = summarise_columns(data.features, data.splits.get("groups"))
    return {
        "metric": about["metric"],
        "positive": about["positive"],
        "score": about[f"test_{about['metric']}"],
        "interval": interval,
        "target": data.about.get("target"),
        "group": data.about.get("group"),
        "weight": data.about.get("weight"),
        "columns": summaries,
    }


def _fused(
    study_pool: StudyPool, predictions: ScoredSets, members: Members, votes: dict[str, Any]
) -> FusionClassifier:
    """The settings' rule, trained on the members' held-out answers for all but the test rows."""
    settings, data = study_pool.settings, study_pool.data
    voters = {name: name for name in members.estimators}
    if not RULES[settings.model.rule].trained:  # a rule that learns no weights keeps greedy's
        voters |= {
            f"{name} ({at + 1})": name for name in votes for at in range(1, int(votes[name]))
        }
    held = [name for name in predictions.sets if name != "test"]
    indices = np.concatenate([data.splits[name] for name in held])
    columns = [predictions.names.index(name) for name in voters.values()]
    return FusionClassifier(None, settings.model.rule, random_state=settings.seed).fit_answers(
        {voter: members.estimators[name] for voter, name in voters.items()},
        study_pool.classes,
        take_rows(study_pool.X, indices),
        data.truth[indices],
        np.concatenate([predictions.sets[name].answers[:, columns] for name in held]),
        sample_weight=data.column("weights", indices),
    )
