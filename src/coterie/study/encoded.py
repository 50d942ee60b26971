"""The data set as its members take it."""

from typing import Any

import numpy as np

from coterie.core import Array
from coterie.images.encoding import DigitEncoder
from coterie.study.artifacts.catalogue import Dataset
from coterie.tables.encoding import TableEncoder
from coterie.tables.schema import TableSchema


class Encoded:
    """`X` has all the rows; `steps` make such rows from what a user gives to the finished model."""

    def __init__(self, data: Dataset) -> None:
        self.data, self.classes = data, np.array(data.about["classes"])
        self.X: Any = data.features  # a sweep's models take the table itself
        self.steps: list[tuple[str, Any]]
        if families := data.about.get("families"):
            self.X = np.ascontiguousarray(data.features)
            self.steps = [("features", DigitEncoder(families))]
            return
        self.steps = [("columns", TableSchema.from_dict(data.about["schema"]))]
        if "training" in data.splits:
            encoder = TableEncoder().fit(data.features.iloc[data.splits["training"]])
            self.X = encoder.transform(data.features)
            self.steps.append(("encode", encoder))

    def take(self, rows: Array) -> Any:
        return self.X[rows] if isinstance(self.X, np.ndarray) else self.X.iloc[rows]

    def labelled(self, name: str) -> tuple[Array, Array]:
        """A set's features and class codes."""
        return self.take(self.data.splits[name]), self.data.truth[self.data.splits[name]]
