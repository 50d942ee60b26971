"""What a search is given: goals, a budget, and a record of all that it evaluates.

A search passes each batch of ensembles to `Problem.evaluate`, and gets their goals' values back.
It needn't know whether the members vote or are averaged, nor keep a history itself.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.core.budget import Budget
from coterie.selection.scoring.diversity import Failures
from coterie.selection.scoring.scorer import Scorer, Scores
from coterie.selection.searches.objectives import OBJECTIVES, bit_strings


@dataclass
class Problem:
    """The choice of an ensemble on one set of rows.

    Parameters
    ----------
    scorer : Scorer
        Scores ensembles on those rows. Its loss is the first goal.
    objective : str
        The second goal, as a key of `OBJECTIVES`.
    max_members : int
        The most members that an ensemble may have.
    population_size : int
        The ensembles that a random search evaluates in each generation.
    generations : int
        The number of generations of a random search.
    rounds : int
        The number of votes that the greedy search hands out.
    rng : numpy.random.Generator
        The source of all of a search's randomness.
    costs : array of shape (members,), optional
        What each member costs. By default, each costs 1.
    max_cost : float
        The most that an ensemble's members may cost together.
    sparsity : float
        Scales the gain that the margin search asks of each member. Less gives larger ensembles.
    """

    scorer: Scorer
    objective: str
    max_members: int
    population_size: int
    generations: int
    rounds: int
    rng: np.random.Generator
    costs: Array | None = None
    max_cost: float = np.inf
    sparsity: float = 1.0
    _batches: list[tuple[Array, Scores, Array]] = field(default_factory=list, init=False)

    @property
    def n_members(self) -> int:
        return self.scorer.n_members

    @cached_property
    def budget(self) -> Budget:
        """The members' costs, with the limits on an ensemble's size and cost."""
        costs = np.ones(self.n_members) if self.costs is None else self.costs
        return Budget(costs, self.max_members, self.max_cost)

    @cached_property
    def failures(self) -> Failures:
        """What the measures of diversity need. It is made only if one is the second goal."""
        return Failures(self.scorer.codes, self.scorer.truth)

    def evaluate(self, ensembles: Array) -> Array:
        """Score and record one generation. Returns its (loss, second goal) points.

        Lower is better on both, since a goal that is maximised is negated.
        """
        scores = self.scorer.score(ensembles)
        goal = OBJECTIVES[self.objective]
        goal_values = goal.measure(self, ensembles, scores)
        self._batches.append((ensembles.copy(), scores, goal_values))
        return np.column_stack([scores.loss, -goal_values if goal.maximised else goal_values])

    def evaluated(self) -> Array:
        """Every ensemble that was evaluated, in order."""
        return np.concatenate([ensembles for ensembles, _, _ in self._batches])

    def history(self) -> pd.DataFrame:
        """A table with a row for every ensemble that was evaluated, in order."""
        _, scores, goal_values = zip(*self._batches, strict=True)
        cardinality, accuracy, ambiguity, loss = map(np.concatenate, zip(*scores, strict=True))
        batch_sizes = [len(batch) for batch in goal_values]
        columns = {
            "generation": np.repeat(np.arange(len(batch_sizes)), batch_sizes),
            "members": bit_strings(self.evaluated()),
            "cardinality": cardinality,
            "accuracy": accuracy,
            "ambiguity": ambiguity,
        }
        if self.scorer.metric.name != "accuracy":
            columns["loss"] = loss
        columns[OBJECTIVES[self.objective].column] = np.concatenate(goal_values)
        return pd.DataFrame(columns, copy=False)
