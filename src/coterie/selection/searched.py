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
from coterie.selection.decision import needs_decision, with_decision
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
            sets = [task.rows[part] for part in task.splitter.holdout()]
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

        self._task, self._problem, self._ensembles = task, problem, ensembles
        self._search_rows, self._choice_rows = sets
        self._has_thresholds = task.decision is not None or (
            needs_decision(task.metric) and not are_codes(task.rows.answers)
        )
        if self._has_thresholds:
            self._validated: Any = self._scores(self.combiners, self._choice_rows)
        else:
            self._validated = check.scorer.score(ensembles)
        if choose:
            self._chosen = int(choose(ensembles, problem, check))
        else:
            # A user's decision serves another aim than the metric, so it can't rank the candidates.
            losses = (check.scorer.score(ensembles) if task.decision else self._validated).loss
            # Of equally good ones the cheapest wins, then the smallest.
            self._chosen = int(np.lexsort((budget.cost(ensembles), losses))[0])
        tally = self._tally(ensembles[self._chosen], strict=True)
        if task.early_exit:
            tally = with_stops(tally, task.all_rows, sets[1], budget.costs, task.early_exit)
        super().__init__(method, task, tally)

    @cached_property
    def candidates(self) -> pd.DataFrame:
        if self._has_thresholds:
            found: Any = self._scores(self.combiners, self._search_rows)
        else:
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
        return [self._tally(votes) for votes in self.ensembles]

    @cached_property
    def history(self) -> pd.DataFrame:
        return self._problem.history()

    def _tally(self, votes: Array, strict: bool = False) -> Tally:
        task = self._task
        tally = (vote if are_codes(task.rows.answers) else mean)(votes, task.rows.n_classes)
        if not self._has_thresholds:
            return tally
        # The search rows flatter an ensemble's precision and recall, which must hold on new rows.
        is_requirement = task.decision is not None and task.decision.miss_cost is None
        rows = self._choice_rows if is_requirement else self._search_rows
        return with_decision(tally, rows, task.metric, task.decision, strict=strict)

    def _gains(self) -> Mapping[int, float]:
        """Without its only member, an ensemble knows the classes' shares."""
        rows, metric = self._search_rows, self._task.metric
        votes = self.ensembles[self._chosen]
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


def scorer_for(rows: MemberAnswers, metric: Metric) -> Scorer:
    """Votes for labels, means for probabilities."""
    if are_codes(rows.answers):
        classes = np.arange(rows.n_classes)
        return Votes(
            rows.answers, rows.truth, metric=metric, sample_weight=rows.weights, classes=classes
        )
    shares = as_probabilities(rows.answers, rows.n_classes)
    return Averages(shares, rows.truth, metric=metric, sample_weight=rows.weights)
