"""Compiling trained members, and checking that they still give their own answers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.core.rows import column_names, count_rows, take_rows
from coterie.members.routes import Route, parts_of
from coterie.predictor.estimators import on_columns, probabilities
from coterie.predictor.expressions import Expression, NotCompilable, hstack, read
from coterie.predictor.inputs import Reader, readers_for
from coterie.predictor.member import CompiledMember
from coterie.predictor.program import Program, Stage

TOLERANCE = 1e-5  # of a probability
_CHECKED_ROWS = 2_000


class Compiler:
    """Compiles members for rows like X, and checks them on a sample of those rows."""

    def __init__(self, X: Any) -> None:
        self.sample, self._readers = X, []
        is_matrix = isinstance(X, np.ndarray) and X.ndim == 2
        if is_matrix or isinstance(X, pd.DataFrame) or column_names(X):
            n_rows = count_rows(X)
            self.sample = take_rows(X, np.arange(0, n_rows, -(-n_rows // _CHECKED_ROWS)))
            self._readers = readers_for(self.sample)

    def compile(self, member: Any, route: Route, ask: Callable[[], Array]) -> CompiledMember | str:
        """The compiled member, or why there is none. `ask` gives its answers for the `sample`."""
        if not self._readers:
            return "its rows are not a dense table"
        columns = [reader.column for reader in self._readers]
        try:
            expression = describe(member, route, self._input_of(member))
            answers = Program.of([Stage(expression)], columns)(self.sample)
        except NotCompilable as error:
            return str(error)
        except Exception as error:  # another version of a library may lay its models out otherwise
            return f"compiling it failed with {error!r}"
        if not (difference := np.abs(answers - ask()).max()) <= TOLERANCE:
            return f"its compiled answers differ by {difference:.1g}"
        return CompiledMember(expression, route.asker.classes, columns, route.asker.votes_only)

    def _input_of(self, member: Any) -> Expression:
        """The columns in the order in which the member was trained."""
        names = getattr(parts_of(member)[0], "feature_names_in_", None)
        if names is None or not isinstance(self._readers[0].column, str):
            return hstack(map(read, self._readers))
        known = {str(reader.column).replace(" ", "_"): reader for reader in self._readers}
        known |= {str(reader.column): reader for reader in self._readers}  # before LightGBM's names
        return hstack(read(known.get(name, Reader(name))) for name in map(str, names))


def describe(member: Any, route: Route, x: Expression) -> Expression:
    """A member's probabilities for the classes of the whole pool."""
    return on_columns(probabilities(member, x), route.asker.places, len(route.asker.classes))
