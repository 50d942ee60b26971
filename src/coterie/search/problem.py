"""What a search is given: goals, a budget, and a record of all that it evaluates."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from coterie.arrays import Array
from coterie.voting.diversity import LEAST_DIVERSE, Failures
from coterie.voting.scores import Scorer, Scores

OBJECTIVES = ("cardinality", "max_ambiguity", "min_ambiguity", *LEAST_DIVERSE)


@dataclass
class Problem:
    scorer: Scorer
    objective: str
    max_members: int
    population_size: int
    generations: int
    rounds: int
    rng: np.random.Generator
    _batches: list[tuple[Array, Scores, Array]] = field(default_factory=list, init=False)

    @property
    def n_members(self) -> int:
        return self.scorer.n_members

    def evaluate(self, ensembles: Array) -> Array:
        """Record one generation. Returns its (loss, second goal) points; lower is better."""
        scores = self.scorer.score(ensembles)
        second = self._second_goal(ensembles, scores)
        self._batches.append((ensembles.copy(), scores, second))
        return np.column_stack([scores.loss, second])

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
        if self.scorer.metric != "accuracy":
            columns["loss"] = loss
        if self.objective in LEAST_DIVERSE:
            columns[self.objective] = self._sign * np.concatenate(seconds)
        return pd.DataFrame(columns, copy=False)

    def _second_goal(self, ensembles: Array, scores: Scores) -> Array:
        if self.objective in LEAST_DIVERSE:
            return self._sign * self._failures.measure(self.objective, ensembles)
        values = scores.cardinality if self.objective == "cardinality" else scores.ambiguity
        return self._sign * values

    @property
    def _sign(self) -> float:
        return -1.0 if is_maximised(self.objective) else 1.0

    @cached_property
    def _failures(self) -> Failures:
        return Failures(self.scorer.codes, self.scorer.truth)


def is_maximised(objective: str) -> bool:
    return objective == "max_ambiguity" or LEAST_DIVERSE.get(objective) == 0


def bit_strings(ensembles: Array) -> pd.Series:
    """Each ensemble as text with a 0 or 1 per member, built without a Python object per row."""
    digits = (ensembles > 0).view(np.uint8) + np.uint8(ord("0"))
    offsets = np.arange(len(digits) + 1, dtype=np.int64) * digits.shape[1]
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(digits)]
    return pd.Series(pa.Array.from_buffers(pa.large_string(), len(digits), buffers), dtype="str")


def masks_of(strings: pd.Series) -> Array:
    """The inverse of `bit_strings`."""
    return np.frombuffer("".join(strings).encode(), np.uint8).reshape(len(strings), -1) == ord("1")
