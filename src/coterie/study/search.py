"""The `search` stage: one method, replicated."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from coterie.core.metrics import METRICS, Metric
from coterie.core.parallel import Parallel
from coterie.selection.searched import scorer_for
from coterie.selection.searches import METHODS, split_name
from coterie.selection.selecting import Selection, select
from coterie.selection.task import budget_of
from coterie.study.artifacts.catalogue import ScoredSets
from coterie.study.artifacts.methods import CANDIDATES, CURVE, HISTORY, Replicated, Replication
from coterie.study.outcomes import measures_of, replication_of
from coterie.study.settings import Settings

LATENCY_ROOM = 0.85  # of the budget: timings vary, and members refitted on more rows grow
FOLDS = 5  # of the blend's validation loss, where there is no validation set
_CURVE_POINTS = 25  # MLflow takes metrics slowly
_LIGHT_EVALUATIONS = 500_000


def search(
    settings: Settings,
    predictions: ScoredSets,
    costs: dict[str, Any],
    method: str,
    workers: Parallel,
    identity: str,
) -> Replicated:
    plan, kind = settings.search, split_name(method)[0]
    count = plan.optuna_replications if kind == "optuna" else plan.replications
    count = count if METHODS[kind].random else 1
    light = (
        kind != "optuna" and count * plan.population_size * plan.generations <= _LIGHT_EVALUATIONS
    )
    shared = settings, predictions, costs, method
    done = workers.map(_replicate, shared, range(count), method, light=light, resumable=count > 1)
    return Replicated(identity, plan.metric, done)


def _replicate(
    shared: tuple[Settings, ScoredSets, dict[str, Any], str], number: int
) -> Replication:
    settings, predictions, costs, name = shared
    plan, (method, objective), rows = (
        settings.search,
        split_name(name),
        predictions.sets["optimization"],
    )
    held, budget = predictions.sets.get("validation"), _budget(settings, costs, predictions.names)
    selection = select(
        rows.answers,
        rows.truth,
        sample_weight=rows.weights,
        groups=rows.groups,
        validation=None if held is None else (held.answers, held.truth, held.weights),
        method=method,
        max_members=plan.max_members.get(name)
        if isinstance(plan.max_members, dict)
        else plan.max_members,
        metric=plan.metric,
        population_size=plan.population_size,
        generations=plan.generations,
        global_validation=plan.global_validation,
        early_exit=plan.early_exit,
        classes=np.arange(rows.n_classes),
        random_state=[settings.seed, number, *name.encode()],
        objective=objective,
        cv=_later_rows(len(rows)) if predictions.in_time_order else FOLDS,
        **budget,
    )
    metric, history = METRICS[plan.metric], selection.history
    candidates = _candidates(selection, predictions, metric)
    details = (
        HISTORY.files(history)
        | CANDIDATES.files(candidates)
        | CURVE.files(_curves(history, metric))
    )
    more = {"evaluated": len(history), "validation_loss": candidates["validation_loss"].iloc[0]}
    return replication_of(selection.combiner, predictions, metric, details, budget["costs"], **more)


def _budget(settings: Settings, costs: dict[str, Any], names: list[str]) -> dict[str, Any]:
    each, most = costs["members"], settings.search.max_cost
    if each and (unmatched := sorted(set(each) ^ set(names))):
        raise ValueError(
            f"search.costs must name each member of the pool, and no other: {unmatched}"
        )
    if latency := settings.search.max_latency_ms:
        most, cheapest = LATENCY_ROOM * latency - costs["overhead"], min(each, key=each.get)
        if each[cheapest] > most:
            raise ValueError(
                f"no member meets search.max_latency_ms: {latency:g}. The cheapest, {cheapest}, "
                f"needs {(each[cheapest] + costs['overhead']) / LATENCY_ROOM:.2f} ms"
            )
    budget = budget_of(names, each, None, most)  # here, an error can name the cheapest member
    return {"costs": each and budget.costs.tolist(), "max_cost": most}


def _later_rows(size: int) -> list[tuple[Any, Any]]:
    """Folds of rows that are in order of time."""
    cuts = np.linspace(size // 2, size, 3).astype(int)
    return [(np.arange(start), np.arange(start, stop)) for start, stop in pairwise(cuts)]


def _candidates(selection: Selection, predictions: ScoredSets, metric: Metric) -> pd.DataFrame:
    """The chosen one first."""
    own = selection.candidates
    if selection.method == "blend":
        measures = pd.DataFrame(
            [measures_of(each, predictions.sets, metric) for each in selection.combiners]
        )
    else:  # the same, for many votes or means at once
        measures = own[["cardinality"]].copy()
        for name, rows in predictions.sets.items():
            scores = scorer_for(rows.with_unit_weights(), metric).score(selection.ensembles)
            measures[f"{name}_{metric.name}"] = metric.score_of(scores.loss)
            measures[f"{name}_accuracy"], measures[f"{name}_ambiguity"] = (
                scores.accuracy,
                scores.ambiguity,
            )
    table = pd.concat(
        [own["chosen"], measures, own.filter(["loss", "validation_loss", "cost"])], axis=1
    )
    table["members"] = [
        " ".join(np.repeat(predictions.names, votes)) for votes in selection.ensembles
    ]
    return table.sort_values("chosen", ascending=False, kind="stable")


def _curves(history: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    by_generation = history.groupby("generation")
    curves = pd.DataFrame(
        {
            "evaluated": by_generation.size().cumsum(),
            "best_accuracy": by_generation["accuracy"].max().cummax(),
            "mean_cardinality": by_generation["cardinality"].mean(),
            "mean_ambiguity": by_generation["ambiguity"].mean(),
        }
    )
    if metric.name != "accuracy":
        curves[f"best_{metric.name}"] = metric.score_of(by_generation["loss"].min().cummin())
    # Dense early on, where a search moves most.
    shown = np.unique(np.geomspace(1, len(curves), _CURVE_POINTS).round().astype(int)) - 1
    return curves.iloc[shown].reset_index()
