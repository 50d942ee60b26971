"""The stage `search`: one method of selection, replicated, with all that it evaluated."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.core.metrics import Metric
from coterie.core.parallel import Map
from coterie.core.splits import Splitter
from coterie.members.latency import LatencyLimit
from coterie.selection.layout import Layout
from coterie.selection.result import Selection
from coterie.selection.searches import METHODS, split_name
from coterie.selection.selecting import choose
from coterie.selection.task import checked_costs
from coterie.study.artifacts.catalogue import ScoredSets
from coterie.study.artifacts.methods import CANDIDATES, CURVE, HISTORY, Replicated, Replication
from coterie.study.outcomes import measures_by_name, options_of, replication_of
from coterie.study.settings import Settings

_CURVE_POINTS = 25  # MLflow takes metrics slowly
_LIGHT_EVALUATIONS = 500_000  # so few are done sooner than processes could be started


def search(
    settings: Settings,
    about: dict[str, Any],
    predictions: ScoredSets,
    costs: dict[str, Any],
    method: str,
    map_tasks: Map,
    identity: str,
) -> Replicated:
    """Run one method as often as the settings ask, or once if it is not random."""
    plan = settings.search
    kind, _ = split_name(method)
    count = plan.optuna_replications if kind == "optuna" else plan.replications
    count = count if METHODS[kind].random else 1
    n_evaluations = count * plan.population_size * plan.generations
    is_light = kind != "optuna" and n_evaluations <= _LIGHT_EVALUATIONS
    runner = Search(settings, about, predictions, costs["members"], method)
    done = map_tasks(
        Search.replicate, runner, range(count), method, light=is_light, resumable=count > 1
    )
    return Replicated(identity, plan.metric, done)


@dataclass
class Search:
    """One of the settings' methods, on the stored answers. `costs` are by the members' names."""

    settings: Settings
    about: dict[str, Any]
    predictions: ScoredSets
    costs: dict[str, float] | None
    name: str

    @property
    def latency_limit(self) -> LatencyLimit | None:
        limit = self.settings.search.max_latency_ms
        return LatencyLimit(limit, self.costs or {}) if limit else None

    def replicate(self, number: int, max_cost: float | None = None) -> Replication:
        """Choose an ensemble with the seed of one replication. `max_cost` lowers the budget."""
        plan, predictions = self.settings.search, self.predictions
        method, objective = split_name(self.name)
        limit = self.latency_limit
        sizes = plan.max_members
        options = options_of(
            self.settings,
            self.about,
            method=method,
            objective=objective,
            max_members=sizes.get(self.name) if isinstance(sizes, dict) else sizes,
            max_cost=max_cost or (limit.first_budget if limit else plan.max_cost),
            early_exit=plan.early_exit,
            population_size=plan.population_size,
            generations=plan.generations,
            global_validation=plan.global_validation,
        )
        rows = predictions.sets["optimization"]
        costs = self._ordered_costs()
        rng = np.random.default_rng([self.settings.seed, number, *self.name.encode()])
        times = np.arange(len(rows)) if predictions.in_time_order else None
        selection = choose(
            rows,
            Layout.of(rows, predictions.names, np.array(self.about["classes"])),
            Splitter(rows.truth, rng, groups=rows.groups, times=times, weights=rows.weights),
            options,
            costs=costs,
            validation=predictions.sets.get("validation"),
        )
        history = selection.history
        candidates = _candidates(selection, predictions, options.metric)
        replication = replication_of(
            selection.combiner,
            predictions,
            options.metric,
            costs,
            evaluated=len(history),
            validation_loss=candidates["validation_loss"].iloc[0],
        )
        curves = _curves(history, options.metric)
        details = HISTORY.files(history) | CANDIDATES.files(candidates) | CURVE.files(curves)
        return replication._replace(details=details)

    def _ordered_costs(self) -> Array | None:
        if not self.costs:
            return None
        if unmatched := sorted(set(self.costs) ^ set(self.predictions.names)):
            raise ValueError(
                f"search.costs must name each member of the pool, and no other: {unmatched}"
            )
        return checked_costs(self.costs, self.predictions.names)


def _candidates(selection: Selection, predictions: ScoredSets, metric: Metric) -> pd.DataFrame:
    """The candidates with their measures on each set; the chosen one first."""
    found = selection.candidates
    table = found[["chosen", "cardinality"]]
    for name, rows in predictions.sets.items():
        scores = selection.scores_on(rows)
        table = table.assign(**measures_by_name(name, scores, metric))
    table = table.join(found.filter(["loss", "validation_loss", "cost"]))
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
