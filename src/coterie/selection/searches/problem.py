"""What a search is given: goals, a budget, and a record of all that it evaluates."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.core.budget import Budget
from coterie.selection.scoring.diversity import Failures
from coterie.selection.scoring.scorer import Scorer, Scores
from coterie.selection.searches.objectives import OBJECTIVES, bit_strings, masks_of

__all__ = ["OBJECTIVES", "Problem", "bit_strings", "is_maximised", "masks_of"]


@dataclass
class Problem:
    """`sparsity` scales what a member must add, in a search that stops when none does."""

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
        costs = np.ones(self.n_members) if self.costs is None else self.costs
        return Budget(costs, self.max_members, self.max_cost)

    @cached_property
    def failures(self) -> Failures:
        return Failures(self.scorer.codes, self.scorer.truth)

    def evaluate(self, ensembles: Array) -> Array:
        """Record one generation. Returns its (loss, second goal) points; lower is better."""
        scores, goal = self.scorer.score(ensembles), OBJECTIVES[self.objective]
        second = goal.measure(self, ensembles, scores)
        self._batches.append((ensembles.copy(), scores, second))
        return np.column_stack([scores.loss, -second if goal.maximised else second])

    def evaluated(self) -> Array:
        return np.concatenate([ensembles for ensembles, _, _ in self._batches])

    def history(self) -> pd.DataFrame:
        _, scores, seconds = zip(*self._batches, strict=True)
        cardinality, accuracy, ambiguity, loss = map(np.concatenate, zip(*scores, strict=True))
        columns = {
            "generation": np.repeat(np.arange(len(seconds)), [len(batch) for batch in seconds]),
            "members": bit_strings(self.evaluated()),
            "cardinality": cardinality,
            "accuracy": accuracy,
            "ambiguity": ambiguity,
        }
        if self.scorer.metric.name != "accuracy":
            columns["loss"] = loss
        columns[OBJECTIVES[self.objective].column] = np.concatenate(seconds)
        return pd.DataFrame(columns, copy=False)


def is_maximised(objective: str) -> bool:
    return OBJECTIVES[objective].maximised
