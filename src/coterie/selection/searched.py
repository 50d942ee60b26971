"""Selection by a search, which runs on some rows. Other rows choose among its candidates.

Labels are combined by a vote, and probabilities by their mean. A mean gets the threshold that the
metric needs. A vote stays a plurality, unless the user gives a decision.
"""

from collections.abc import Mapping
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.core.answers import MemberAnswers, are_codes, as_probabilities
from coterie.core.metrics import Metric
from coterie.selection.combiners import Combiner, Tally, mean, vote
from coterie.selection.decision import UnreachablePrecision, needs_decision, with_decision
from coterie.selection.early_exit.votes import with_stops
from coterie.selection.result import Selection, cost_per_row, kept_metrics, outdoes
from coterie.selection.scoring.averages import Averages
from coterie.selection.scoring.scorer import Scorer
from coterie.selection.scoring.votes import Votes
from coterie.selection.searches import METHODS, pareto
from coterie.selection.searches.problem import Problem
from coterie.selection.task import Task

EARLY_EXIT_SPARSITY = 0.03  # a voter that few rows ask for costs next to nothing


class Searched(Selection):
    """The `Selection` that a search gives. `options` are the rest of its `Problem`'s fields."""

    def __init__(self, method: str, task: Task, global_validation: bool, **options: Any) -> None:
        if task.validation is None:
            sets = [task.rows[part] for part in task.splitter.holdout()]
        else:
            sets = [task.rows, task.validation]
        self._task = task
        self._search_rows, self._choice_rows = sets
        self._has_thresholds = task.decision is not None or (
            needs_decision(task.metric) and not are_codes(task.rows.answers)
        )
        budget = task.budget
        # To keep a metric of probabilities, most rows must ask most members.
        exits_soon = task.early_exit and not task.metric.needs_probabilities
        options |= {
            "max_members": budget.max_members,
            "max_cost": budget.max_cost,
            "costs": budget.costs if task.has_costs else None,
            "sparsity": EARLY_EXIT_SPARSITY if exits_soon else 1.0,
        }
        self._problem, check = (Problem(scorer_for(rows, task.metric), **options) for rows in sets)
        self._scorers = [(sets[0], self._problem.scorer), (sets[1], check.scorer)]
        self._ensembles, self._chosen = self._search(method, check, global_validation)

        tally = whole = self._tally(self._chosen, strict=True)
        if task.early_exit:
            metrics = kept_metrics(task)
            tally = with_stops(
                whole, task.all_rows, self._choice_rows, metrics, budget.costs, task.early_exit
            )
            if (single := self._better_single(tally)) is not None:
                self._ensembles = _distinct(np.vstack([self._ensembles, single]))
                self._chosen = single
                tally = whole = self._tally(single)
        super().__init__(method, task, tally, whole)

    def _search(self, method: str, check: Problem, global_validation: bool) -> tuple[Array, Array]:
        """The candidates' votes, and the chosen one's. `check` scores on the choice rows."""
        task, problem = self._task, self._problem
        module = import_module(f"coterie.selection.searches.{METHODS[method].module}")
        ensembles = module.search(problem)
        if global_validation:
            ensembles = problem.evaluated()
            ensembles = ensembles[pareto.front(check.evaluate(ensembles))]
        ensembles = ensembles[task.budget.allows(ensembles)]
        if not len(ensembles):
            raise ValueError(f"the {method} search found no ensemble within the budget")
        ensembles = _distinct(ensembles)

        if hasattr(module, "choose") and not global_validation:
            return ensembles, ensembles[module.choose(ensembles, problem, check)]
        # A user's decision serves another aim than the metric, so it can't rank the candidates.
        if self._has_thresholds and task.decision is None:
            losses = self._scores(map(self._tally, ensembles), self._choice_rows)["loss"]
        else:
            losses = check.scorer.score(ensembles).loss
        # Of equally good ones the cheapest wins, then the smallest.
        return ensembles, ensembles[np.lexsort((task.budget.cost(ensembles), losses))[0]]

    @cached_property
    def candidates(self) -> pd.DataFrame:
        table = self._table(self.scores_on(self._search_rows), self.scores_on(self._choice_rows))
        if self._problem.objective == "cost":
            table["cost"] = self._task.budget.cost(self.ensembles)
        return table

    @property
    def ensembles(self) -> Array:
        return self._ensembles

    @cached_property
    def combiners(self) -> list[Combiner]:
        return [self._tally(votes) for votes in self.ensembles]

    @cached_property
    def history(self) -> pd.DataFrame:
        return self._problem.history()

    @property
    def _chosen_index(self) -> int:
        return int((self.ensembles == self._chosen).all(axis=1).argmax())

    def _candidate_scores(self, rows: MemberAnswers) -> pd.DataFrame:
        """Without thresholds, a scorer's kernels give the same for many ensembles at once."""
        if self._has_thresholds:
            return super()._candidate_scores(rows)
        scorer = next((scorer for known, scorer in self._scorers if known is rows), None)
        scorer = scorer or scorer_for(rows.with_unit_weights(), self._task.metric)
        return pd.DataFrame(scorer.score(self.ensembles)._asdict()).drop(columns="cardinality")

    def _tally(self, votes: Array, strict: bool = False) -> Tally:
        task = self._task
        tally = (vote if are_codes(task.rows.answers) else mean)(votes, task.rows.n_classes)
        if not self._has_thresholds:
            return tally
        # The search rows flatter an ensemble's precision and recall, which must hold on new rows.
        is_requirement = task.decision is not None and task.decision.is_requirement
        rows = self._choice_rows if is_requirement else self._search_rows
        decision = task.decision if strict else task.decision and task.decision.best_effort()
        return with_decision(tally, rows, task.metric, decision)

    def _better_single(self, staged: Tally) -> Array | None:
        """The votes of one member that is better than `staged` at no more cost, if any is."""
        task = self._task
        affordable = np.flatnonzero(task.budget.costs <= cost_per_row(staged, task) * (1 + 1e-9))
        if len(staged.members) == 1 or not len(affordable):
            return None
        singles = np.eye(task.rows.n_members, dtype=np.uint8)[affordable]
        best = singles[self._problem.scorer.score(singles).loss.argmin()]
        try:
            single = self._tally(best, strict=True)
        except UnreachablePrecision:
            return None
        sets = self._choice_rows, task.all_rows
        return best if all(outdoes(single, staged, task, rows) for rows in sets) else None

    def _gains(self) -> Mapping[int, float]:
        """Without its only member, an ensemble predicts the class priors."""
        rows, metric = self._search_rows, self._task.metric
        votes = self.ensembles[self._chosen_index]
        members = np.flatnonzero(votes)
        others = votes * (members[:, None] != np.arange(len(votes)))
        ensembles = np.vstack([votes, others]) if len(members) > 1 else votes[None]
        if self._has_thresholds:
            losses = [self._tally(ensemble).loss(rows, metric) for ensemble in ensembles]
        else:
            losses = list(self._problem.scorer.score(ensembles).loss)
        if len(members) == 1:
            priors = np.tile(rows.class_totals / rows.class_totals.sum(), (len(rows), 1))
            losses.append(metric.loss(rows.truth, priors, rows.weights))
        return dict(zip(members.tolist(), np.subtract(losses[1:], losses[0]), strict=True))


def _distinct(ensembles: Array) -> Array:
    """Each of the ensembles once, smallest first."""
    ensembles = np.array(list({row.tobytes(): row for row in ensembles}.values()), np.uint8)
    return ensembles[np.count_nonzero(ensembles, axis=1).argsort(kind="stable")]


def scorer_for(rows: MemberAnswers, metric: Metric) -> Scorer:
    """Votes for labels, means for probabilities."""
    if are_codes(rows.answers):
        classes = np.arange(rows.n_classes)
        return Votes(
            rows.answers, rows.truth, metric=metric, sample_weight=rows.weights, classes=classes
        )
    probabilities = as_probabilities(rows.answers, rows.n_classes)
    return Averages(probabilities, rows.truth, metric=metric, sample_weight=rows.weights)
