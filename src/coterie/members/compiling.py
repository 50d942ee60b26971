"""Compiling trained members, and checking that they still give their own answers."""

from collections.abc import Callable, Sequence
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
            expression = describe(member, route, hstack(map(read, self._readers)), columns)
            asker = route.asker
            compiled = CompiledMember(expression, asker.classes, columns, asker.votes_only)
            answers = compiled.predict_proba(self.sample)
        except NotCompilable as error:
            return str(error)
        except Exception as error:  # another version of a library may lay its models out otherwise
            return f"compiling it failed with {error!r}"
        if not (difference := np.abs(answers - ask()).max()) <= TOLERANCE:
            return f"its compiled answers differ by {difference:.1g}"
        return compiled


def describe(member: Any, route: Route, x: Expression, columns: Sequence[Any]) -> Expression:
    """A member's probabilities for the pool's classes. `columns` are x's names, if it has any."""
    names = getattr(parts_of(member)[0], "feature_names_in_", None)
    if names is not None and columns and isinstance(columns[0], str):
        by_name = dict(zip(columns, x.columns(), strict=True))
        by_name = {name.replace(" ", "_"): by_name[name] for name in columns} | by_name  # LightGBM
        # A ColumnTransformer may do without some of the columns that it was trained on.
        x = hstack(by_name[name] if name in by_name else read(Reader(name)) for name in names)
    return on_columns(probabilities(member, x), route.asker.places, len(route.asker.classes))
