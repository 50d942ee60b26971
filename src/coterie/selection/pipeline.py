"""The model that a study ships: the steps that read users' rows, and then the ensemble."""

from typing import Any

import pandas as pd
from sklearn.pipeline import Pipeline

from coterie.core import Array
from coterie.predictor.inputs import is_records
from coterie.tables.schema import TableSchema


class StudyModel(Pipeline):
    """A `Pipeline` that goes from a table's cells to the answer in one program, where it can.

    Its rows may be a data frame, an array, a dict, or a list of dicts.
    """

    def predict_proba(self, X: Any, **params: Any) -> Array:
        return self._answer("predict_proba", X)

    def predict(self, X: Any, **params: Any) -> Array:
        return self._answer("predict", X)

    def _answer(self, method: str, X: Any) -> Array:
        *steps, (_, ensemble) = self.steps
        if len(steps) == 1 and type(steps[0][1]) is TableSchema and hasattr(ensemble, "combiner_"):
            compiled = ensemble._compiled(steps[0][1])
            if compiled and compiled.takes(X):
                return getattr(compiled, method)(X)
        if is_records(X):
            X = pd.DataFrame(X if isinstance(X, list) else [X], dtype=object)
        for _, step in steps:
            X = step.transform(X)
        return getattr(ensemble, method)(X)

    def __str__(self) -> str:
        members = getattr(self.steps[-1][1], "members_", None)
        return repr(self) + (members.notes() if members else "")
