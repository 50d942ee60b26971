"""A whole ensemble as one program: its members, their combination, early exit and the decision.

The combiners' own methods do the arithmetic here too. Given expressions in place of arrays, they
record what they would compute.
"""

from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from coterie.core import Array
from coterie.core.rows import column_names
from coterie.predictor.estimators import vote_for_largest
from coterie.predictor.expressions import Expression, hstack
from coterie.predictor.program import Program, Stage
from coterie.selection.combiners import Tally, Vote

_DOUBLE = np.dtype(float)


class CompiledEnsemble:
    """Predicts in one call of the kernel.

    Parameters
    ----------
    stages : list of Stage
        From `stages_of`.
    combiner : StagedCombiner
        The one that made them.
    classes : array
    columns : list of str or int
        The names of the rows' columns, or their positions.
    """

    def __init__(
        self, stages: list[Stage], combiner: Any, classes: Array, columns: Sequence[str | int]
    ) -> None:
        self.classes = classes
        decided = [Stage(hstack([p, combiner.decide(p)]), settled) for p, settled in stages]
        self.program = Program.of(decided, columns)
        self._names = frozenset(column for column in columns if isinstance(column, str))
        self._takes_matrices = self.program.inputs.in_place and not self._names
        self._n_columns = len(columns)

    def predict_proba(self, X: Any, prepare: Callable[[Any], Any]) -> Array:
        """`prepare` checks X and arranges its columns, unless they are plainly in order."""
        n_classes = len(self.classes)
        if self._is_matrix(X):
            return self.program.run(X, 0, n_classes)
        return self.program(X if self._has_columns(X) else prepare(X), 0, n_classes)

    def predict(self, X: Any, prepare: Callable[[Any], Any]) -> Array:
        """The same for the labels, whose codes are the program's last output."""
        if self._is_matrix(X):
            codes = self.program.run(X, len(self.classes), 1)
        else:
            codes = self.program(X if self._has_columns(X) else prepare(X), len(self.classes), 1)
        return self.classes[codes.ravel().astype(np.intp)]

    def _is_matrix(self, X: Any) -> bool:
        """Whether the kernel can read X as it is."""
        is_doubles = self._takes_matrices and type(X) is np.ndarray and X.dtype is _DOUBLE
        return is_doubles and X.ndim == 2 and X.shape[1] == self._n_columns and X.size > 0

    def _has_columns(self, X: Any) -> bool:
        """Whether X has rows, and all the columns under their exact names."""
        if not self._names:
            return type(X) is np.ndarray and X.shape[1:] == (self._n_columns,) and X.size > 0
        if type(X) is dict:
            return X.keys() >= self._names
        if isinstance(X, list):
            return bool(X) and all(type(row) is dict and row.keys() >= self._names for row in X)
        return self._names.issubset(column_names(X) or ()) and len(X) > 0


class _OneHotVote(Vote):
    """A vote that adds up one-hot answers, where `Vote` counts class codes."""

    totals = Tally.totals


def stages_of(combiner: Any, members: Sequence[Expression], labels_only: bool) -> list[Stage]:
    """Each stage's probabilities, from the members'. With `labels_only`, these only vote."""
    if isinstance(combiner, Vote):
        combiner = _OneHotVote(**{f.name: getattr(combiner, f.name) for f in fields(combiner)})
    if labels_only or not combiner.needs_probabilities:
        members = [*map(vote_for_largest, members)]
    stages, scores = [], None
    for stage in range(len(combiner.gaps) + 1):
        scores = combiner.scores(stage, members.__getitem__, scores)
        stages.append(Stage(combiner.probabilities(stage, scores)))
        if stage < len(combiner.gaps):
            stages[-1] = stages[-1]._replace(settled=combiner.settled(stage, scores))
    return stages


def without_exits(stages: Sequence[Stage]) -> Expression:
    """The same probabilities from one expression, in which every row passes every stage."""
    result: Any = stages[-1].outputs
    for outputs, settled in reversed(stages[:-1]):
        result = np.where(settled, outputs, result)
    return result
