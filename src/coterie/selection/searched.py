"""Selection by a search: run it on some rows, then choose among its candidates on others."""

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
from coterie.selection.early_exit.votes import with_stops
from coterie.selection.result import Selection
from coterie.selection.scoring.averages import Averages
from coterie.selection.scoring.scorer import Scorer
from coterie.selection.scoring.votes import Votes
from coterie.selection.searches import METHODS, pareto
from coterie.selection.searches.problem import Problem
from coterie.selection.task import Task

EARLY_EXIT_SPARSITY = 0.03  # a voter that few rows ask for costs next to nothing


class Searched(Selection):
    """`options` are the fields of a `Problem` that the task doesn't give."""

    def __init__(self, method: str, task: Task, global_validation: bool, **options: Any) -> None:
        if task.validation is None:
            sets = [task.rows[part] for part in task.splitter.search_and_choice(task.rows)]
        else:
            sets = [task.rows, task.validation]
        budget = task.budget
        options |= {"max_members": budget.max_members, "max_cost": budget.max_cost}
        options |= {"costs": budget.costs if task.has_costs else None}
        options |= {"sparsity": EARLY_EXIT_SPARSITY if task.early_exit else 1.0}
        problem, check = (Problem(scorer_for(rows, task.metric), **options) for rows in sets)
        module = import_module(f"coterie.selection.searches.{METHODS[method].module}")
        ensembles, choose = module.search(problem), getattr(module, "choose", None)
        if global_validation:
            ensembles, choose = problem.evaluated(), None
            ensembles = ensembles[pareto.front(check.evaluate(ensembles))]
        ensembles = ensembles[budget.allows(ensembles)]
        if not len(ensembles):
            raise ValueError(f"the {method} search found no ensemble within the budget")
        ensembles = np.array(list({row.tobytes(): row for row in ensembles}.values()), np.uint8)
        ensembles = ensembles[np.count_nonzero(ensembles, axis=1).argsort(kind="stable")]

        self._problem, self._ensembles = problem, ensembles
        self._validated = check.scorer.score(ensembles)
        # Of equally good ones the cheapest wins, then the smallest.
        best = np.lexsort((budget.cost(ensembles), self._validated.loss))[0]
        self._chosen = int(choose(ensembles, problem, check) if choose else best)
        tally = _tally(ensembles[self._chosen], task.rows)
        if task.early_exit:
            tally = with_stops(tally, task.all_rows, sets[1], budget.costs, task.early_exit)
        super().__init__(method, task, tally)

    @cached_property
    def candidates(self) -> pd.DataFrame:
        found = self._problem.scorer.score(self.ensembles)
        table = self._table(self.ensembles, found, self._validated, self._chosen)
        if self._problem.objective == "cost":
            table["cost"] = self._task.budget.cost(self.ensembles)
        return table

    @property
    def ensembles(self) -> Array:
        return self._ensembles

    @cached_property
    def combiners(self) -> list[Combiner]:
        return [_tally(votes, self._task.rows) for votes in self.ensembles]

    @cached_property
    def history(self) -> pd.DataFrame:
        return self._problem.history()

    def _gains(self) -> Mapping[int, float]:
        """Without its only member, an ensemble knows the classes' shares."""
        scorer, votes = self._problem.scorer, self.ensembles[self._chosen]
        members = np.flatnonzero(votes)
        if len(members) > 1:
            without = scorer.score(votes * (members[:, None] != np.arange(len(votes)))).loss
        else:
            totals = np.bincount(scorer.truth, scorer.weights, len(self.classes))
            shares = np.tile(totals / totals.sum(), (scorer.n_samples, 1))
            without = np.array([scorer.metric.loss(scorer.truth, shares, scorer.weights)])
        return dict(zip(members.tolist(), without - scorer.score(votes).loss, strict=True))


def scorer_for(rows: MemberAnswers, metric: Metric) -> Scorer:
    """Votes for labels, means for probabilities."""
    if are_codes(rows.answers):
        classes = np.arange(rows.n_classes)
        return Votes(
            rows.answers, rows.truth, metric=metric, sample_weight=rows.weights, classes=classes
        )
    shares = as_probabilities(rows.answers, rows.n_classes)
    return Averages(shares, rows.truth, metric=metric, sample_weight=rows.weights)


def _tally(votes: Array, rows: MemberAnswers) -> Tally:
    return (vote if are_codes(rows.answers) else mean)(votes, rows.n_classes)
