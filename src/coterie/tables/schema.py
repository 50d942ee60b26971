"""New rows, read as the table that a model was trained on was read."""

import warnings
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks
from sklearn.base import BaseEstimator, TransformerMixin

from coterie.tables.cells import columns_of, frame_of, number_of, spelling_key, text_of
from coterie.tables.columns import Column, doubtful, plain_numbers, quoted, read_column
from coterie.tables.headers import name_key

_ENOUGH_ROWS = 20  # to tell a column in another code from a few new values


class TableSchema(TransformerMixin, BaseEstimator):
    """Picks the features by name, and reads their cells as they were read for training.

    `columns` are all those of the training file, `header` says whether it named them, and
    `features` say what each feature is and how it is written. Rows without names must have all
    the columns, with or without the `target`, or just the features.
    """

    def __init__(
        self, columns: list[str], target: str, features: list[Column], header: bool = True
    ) -> None:
        self.columns = columns
        self.target = target
        self.features = features
        self.header = header

    @property
    def names(self) -> list[str]:
        """The features' names."""
        return [how["name"] for how in self.features]

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def transform(self, X: Any) -> pd.DataFrame:
        """The features of a table or array, as columns of floats and of text."""
        rows, names = frame_of(X), self.names
        cells, blocks = columns_of(rows), []
        for at, (how, place) in enumerate(zip(self.features, self._places(rows), strict=True)):
            values = read_column(how, cells[place])
            block = np.array(values, ndmin=2) if isinstance(values, np.ndarray) else values
            blocks.append((block, np.array([at])))
        # The usual constructor takes longer than all the rest of a prediction for one row.
        return create_dataframe_from_blocks(blocks, pd.RangeIndex(len(rows)), pd.Index(names))

    def read(self, path: str | Path, header: bool | None = None) -> pd.DataFrame:
        """A file to predict for: a row for each of its lines, and all its columns as written."""
        from coterie.tables.files import read_cells

        header = header if self.header else bool(header)
        rows = read_cells(Path(path), self.names, header, every_row=True)
        rows.columns = self._named(rows)
        for how, place in zip(self.features, self._places(rows), strict=True):
            _require_same_code(how, rows.iloc[:, place])
        for note in rows.attrs["notes"]:
            warnings.warn(f"{path}: {note}", stacklevel=2)
        rows.attrs = {}
        return rows

    def example(self) -> pd.DataFrame:
        """One row that `transform` takes, with the features' types."""
        usual = {"number": 0.0, "date": "2000-01-01", "category": "?", "text": "?"}
        return pd.DataFrame(
            [{how["name"]: how.get("example", usual[how["kind"]]) for how in self.features}]
        )

    def as_dict(self) -> dict[str, Any]:
        """The schema as plain data, fit for JSON."""
        return self.get_params()

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> Self:
        return cls(**state)

    def _named(self, rows: pd.DataFrame) -> list[str]:
        names = [str(name) for name in rows.columns.tolist()]
        if names != [str(at) for at in range(len(names))]:
            return names
        unlabelled = [name for name in self.columns if name != self.target]
        layouts = {len(own): own for own in (self.names, unlabelled, self.columns)}
        if len(names) not in layouts:
            raise ValueError(
                f"the data has no header and {len(names)} columns; the model takes "
                f"{' or '.join(map(str, layouts))}"
            )
        return layouts[len(names)]

    def _places(self, rows: pd.DataFrame) -> list[int]:
        places = {name: at for at, name in enumerate(self._named(rows))}
        if inexact := [name for name in self.names if name not in places]:
            alike = {name_key(name): at for name, at in places.items() if name not in self.columns}
            if absent := [name for name in inexact if name_key(name) not in alike]:
                raise ValueError(f"the data lacks these columns: {', '.join(absent)}")
            places |= {name: alike[name_key(name)] for name in inexact}
        return [places[name] for name in self.names]


def _require_same_code(how: Column, column: pd.Series) -> None:
    """Refuse a column that a whole file shows to be written otherwise than in training."""
    if how["kind"] == "category":
        values = pd.Series(read_column(how, column)).dropna()
        keys = {spelling_key(text_of(value)) for value in values.unique()}
        recoded = keys == {"0", "1"} and not any(map(str.isdigit, how["values"]))
        if (recoded or len(values) >= _ENOUGH_ROWS) and keys.isdisjoint(how["values"]):
            known = [alike[0] for alike in how["values"].values()]
            raise ValueError(
                f"column {how['name']!r} has only values that the model never saw, such as "
                f"{quoted(values.unique()[:3])}; it knows {quoted(known[:5])}"
            )
    elif how["kind"] == "number" and plain_numbers(column, mark := how["decimal"]) is None:
        read_column(how, column)
        other = [cell for cell in column.unique() if number_of(cell, mark) is None]
        if other and (cell := doubtful(column, "," if mark == "." else ".")):
            raise ValueError(
                f"column {how['name']!r} had the decimal mark {mark!r} in training, but has "
                f"{other[0]!r} here, so {cell!r} may be small or large; write it as in training"
            )
