"""The model that a study ships: the steps that read users' rows, and then the ensemble."""

from typing import Any

import pandas as pd
from sklearn.pipeline import Pipeline

from coterie.core import Array
from coterie.predictor.inputs import is_records
from coterie.selection.selector import EnsembleSelector
from coterie.tables.cells import frame_of
from coterie.tables.schema import TableSchema


class StudyModel(Pipeline):
    """A `Pipeline` that goes from a table's cells to the answer in one program, where it can.

    Its rows may be a data frame, an array, a dict, or a list of dicts.
    """

    def predict_proba(self, X: Any) -> Array:
        return self._answer("predict_proba", X)

    def predict(self, X: Any) -> Array:
        return self._answer("predict", X)

    def _answer(self, method: str, X: Any) -> Array:
        (_, first), (_, ensemble) = self.steps[0], self.steps[-1]
        is_direct = len(self.steps) == 2 and type(first) is TableSchema
        if (
            is_direct
            and type(ensemble) is EnsembleSelector
            and (compiled := ensemble._compiled(first))
        ):
            return getattr(compiled, method)(X, self._named_exactly)
        X = _as_frame(X)
        for _, step in self.steps[:-1]:
            X = step.transform(X)
        return getattr(ensemble, method)(X)

    def _named_exactly(self, X: Any) -> pd.DataFrame:
        """The cells of the schema's features, under their names."""
        schema, rows = self.steps[0][1], frame_of(_as_frame(X))
        if not len(rows):
            raise ValueError("X has no rows")
        return rows.iloc[:, schema._places(rows)].set_axis(schema.names, axis=1)

    def __str__(self) -> str:
        members = getattr(self.steps[-1][1], "members_", None)
        return repr(self) + (members.notes() if members else "")


def _as_frame(X: Any) -> Any:
    """Dicts as a data frame of their cells, unchanged. Other rows pass as they are."""
    return pd.DataFrame(X if isinstance(X, list) else [X], dtype=object) if is_records(X) else X
