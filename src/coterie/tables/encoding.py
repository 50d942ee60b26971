"""Any table as one matrix of standardised numbers, without a look at the classes.

Fusion rules measure distances between rows with it, and models that were saved in formats 1 and 2
read their rows through it. The members of a table's pool use `features` and `inputs`.
"""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import StandardScaler

from coterie.core import Array
from coterie.tables.cells import columns_of, each, frame_of, written
from coterie.tables.columns import MAX_NUMBER

MAX_CATEGORIES = 32  # per text column; rarer values are coded like unseen ones, as all zeros
MAX_CELLS = 2**28

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean"}


class TableEncoder(TransformerMixin, BaseEstimator):
    """Fills missing numbers with the median, one-hot codes text, and standardises.

    The numbers come first in the output. Columns with names are found by name.

    Attributes
    ----------
    names_ : list of str or None
        The columns' names, if they had any.
    numeric_ : array of bool
        Which columns hold numbers.
    medians_ : array
        What fills the gaps of each of those.
    categories_ : list of dict
        For each text column, the output column of each value.
    means_, scales_ : array
        What standardises each output column.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        table = frame_of(X)
        named = table.columns.is_unique and all(isinstance(name, str) for name in table.columns)
        self.names_ = table.columns.tolist() if named else None
        self.numeric_ = numeric_columns(table)
        numbers = pd.DataFrame(numbers_of(table, self.numeric_), copy=False)
        self.medians_ = numbers.median().fillna(0).to_numpy()
        self.categories_: list[dict[str, int]] = []
        width = len(self.medians_)
        for _, column in table.loc[:, ~self.numeric_].items():
            sizes = pd.Series(each(column, written, "str")).value_counts().sort_index()
            common = sorted(sizes.nlargest(MAX_CATEGORIES).index)
            self.categories_.append({value: width + at for at, value in enumerate(common)})
            width += len(common)
        if self.categories_:
            _require_width(len(table), width)
        scaler = StandardScaler().fit(self._filled(table, width))
        self.means_, self.scales_ = scaler.mean_, scaler.scale_
        return self

    def transform(self, X: Any) -> Array:
        coded = self._filled(X if _is_numbers(X) else frame_of(X), len(self.means_))
        coded -= self.means_
        coded /= self.scales_
        return coded

    def _filled(self, table: Any, width: int) -> Array:
        names = table.columns.tolist() if isinstance(table, pd.DataFrame) else []
        if self.names_ and names != self.names_ and any(isinstance(name, str) for name in names):
            if absent := [name for name in self.names_ if name not in names]:
                raise ValueError(f"the data lacks these columns: {', '.join(absent)}")
            table = table[self.names_]
        if table.shape[1] != len(self.numeric_):
            raise ValueError(f"the data has {table.shape[1]} columns, not {len(self.numeric_)}")
        coded = np.zeros((len(table), width))
        numbers, cells = coded[:, : len(self.medians_)], []
        if self.categories_:
            cells = list(columns_of(frame_of(table)))
            for at, place in enumerate(np.flatnonzero(self.numeric_)):
                numbers[:, at] = _floats(cells[place])
        else:
            numbers[:] = numbers_of(table, self.numeric_)
        _require_moderate(numbers, np.array(self.names_ or range(table.shape[1]))[self.numeric_])
        np.copyto(numbers, self.medians_, where=np.isnan(numbers))
        if self.categories_:
            texts = zip(np.flatnonzero(~self.numeric_), self.categories_, strict=True)
            hot = np.array([_places(cells[place], known) for place, known in texts])
            coded[np.nonzero(hot >= 0)[1], hot[hot >= 0]] = 1
        return coded


def _floats(column: Any) -> Any:
    if isinstance(column, list):
        return [np.nan if cell is None or cell is pd.NA else cell for cell in column]
    return column.to_numpy(float, na_value=np.nan)


def _places(column: Any, known: dict[str, int]) -> Array:
    return each(column, lambda cell: known.get(written(cell), -1), np.int32)


def _require_moderate(numbers: Array, names: Any) -> None:
    """Refuse infinite or huge values in a table of numbers with the given column names."""
    if (huge := np.abs(numbers) >= MAX_NUMBER).any():
        row, at = np.argwhere(huge)[0]
        raise ValueError(
            f"column {str(names[at])!r} holds infinite or huge values, such as "
            f"{numbers[row, at]:g}; if they stand for missing ones, empty those cells"
        )


def _require_width(rows: int, width: int) -> None:
    if rows * width > MAX_CELLS:
        raise ValueError(
            f"with its text one-hot coded, the table has {rows:,} rows of {width:,} columns; the "
            f"limit is {MAX_CELLS:,} cells. Drop some text columns, or use fewer rows"
        )


def _is_numbers(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.dtype.kind in "buif" and X.ndim == 2


def numeric_columns(X: Any) -> Array:
    """A mask of the columns that hold numbers. A Categorical holds none."""
    if _is_numbers(X):
        return np.ones(X.shape[1], bool)
    columns = (column for _, column in frame_of(X).items())
    return np.array([pd.api.types.infer_dtype(column) in _NUMBERS for column in columns], bool)


def numbers_of(X: Any, columns: Array) -> Array:
    """The masked columns as floats, with NaN where a cell is missing."""
    if _is_numbers(X):
        return np.asarray(X if columns.all() else X[:, columns], float)
    table = frame_of(X) if columns.all() else frame_of(X).loc[:, columns]
    try:
        return table.to_numpy(float, na_value=np.nan)
    except TypeError:  # pd.NA among objects
        return table.fillna(np.nan).to_numpy(float)
