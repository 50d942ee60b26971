"""From users' rows to the matrix of numbers that a program reads."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from coterie.core import Array

_FEW_ROWS = 16  # up to here, reading cell by cell is quicker than pandas


class Notation(NamedTuple):
    """How numbers are written: what to skip, the decimal mark, and each ending's factor."""

    skipped: str = ""
    decimal: str = "."
    factors: Mapping[str, float] = {"": 1}  # by a regular expression


class Spellings(NamedTuple):
    """The numbers that some strings stand for, and how any other string is read."""

    known: Mapping[str, float]
    unseen: float | Notation
    is_trimmed: bool = False  # whether the spaces around a string don't count


@dataclass(frozen=True)
class Reader:
    """Reads a column as numbers, with NaN for a gap. Equal readers are run once.

    Attributes
    ----------
    column : str or int
        The column's name, or its position if the columns have no names.
    dtype : optional
        The column's type in the rows of `fit`. Only importers look at it, and it is not saved.
    """

    column: str | int
    dtype: Any = field(default=None, compare=False, kw_only=True)

    is_plain: ClassVar[bool] = True  # whether it passes floats on as they are

    @property
    def width(self) -> int:
        """How many numbers it makes of a cell."""
        return 1

    def then(self, reader: Reader) -> Reader:
        """Another reader, put in this one's place."""
        return replace(reader, column=self.column)

    def read_cell(self, cell: Any) -> Any:
        try:
            return float(cell)
        except TypeError, ValueError:
            if is_missing(cell):
                return math.nan
            raise ValueError(
                f"column {self.column!r} should hold numbers, but has {cell!r}"
            ) from None

    def cell_reader(self) -> Callable[[Any], Any]:
        """`read_cell`, or a quicker function that gives the same."""
        return self.read_cell

    def read_column(self, cells: pd.Series) -> Array:
        if self.is_plain and cells.dtype.kind in "buif":
            return cells.to_numpy(float, na_value=np.nan)
        codes, distinct = pd.factorize(cells)
        return np.array([*map(self.cell_reader(), [*distinct.tolist(), math.nan])], float)[codes]

    def spellings(self) -> Spellings | None:
        """For ONNX: None if the column comes as numbers, or else how its strings are read."""
        return None

    def __getstate__(self) -> dict[str, Any]:
        return {part.name: getattr(self, part.name) for part in fields(self) if part.compare}


@dataclass(frozen=True)
class CategoryReader(Reader):
    """Reads a cell as its position among `categories`: their number if unseen, NaN if missing.

    Attributes
    ----------
    fill : optional
        The value that a missing cell stands for.
    unseen_is_missing : bool
    """

    categories: tuple[Hashable, ...] = ()
    fill: Hashable = None
    unseen_is_missing: bool = False

    is_plain = False

    @cached_property
    def codes(self) -> dict[Hashable, float]:
        return {category: float(code) for code, category in enumerate(self.categories)}

    @property
    def unseen(self) -> float:
        return math.nan if self.unseen_is_missing else len(self.categories)

    def then(self, reader: Reader) -> Reader:
        kept: dict[str, Any] = {"fill": self.fill, "unseen_is_missing": self.unseen_is_missing}
        return replace(reader, column=self.column, **kept)

    def read_cell(self, cell: Any) -> float:
        code = self.codes.get(cell)
        if code is not None:
            return code
        if is_missing(cell):
            return math.nan if self.fill is None else self.read_cell(self.fill)
        return self.unseen

    def read_column(self, cells: pd.Series) -> Array:
        codes = super().read_column(cells)
        if None in self.codes and cells.dtype == object:  # scikit-learn tells None from NaN
            codes[np.equal(cells.to_numpy(), np.array(None))] = self.codes[None]
        return codes

    def spellings(self) -> Spellings:
        known = {str(category): code for category, code in self.codes.items()}
        return Spellings({"": self.read_cell(None)} | known, self.unseen)


def readers_for(X: Any) -> list[Reader]:
    """A reader of numbers for each column. As in scikit-learn, only text counts as a name."""
    X = X.to_pandas() if hasattr(X, "to_pandas") else X
    if not isinstance(X, pd.DataFrame):
        return [Reader(at, dtype=X.dtype) for at in range(X.shape[1])]
    named = all(isinstance(name, str) for name in X.columns)
    return [
        Reader(str(name) if named else at, dtype=dtype)
        for at, (name, dtype) in enumerate(X.dtypes.items())
    ]


def is_records(X: Any) -> bool:
    """Whether X is one row as a dict, or a list of such rows."""
    row = X[0] if isinstance(X, list) and X else X
    return isinstance(row, Mapping) and not hasattr(row, "shape")  # one sparse format is a dict


def is_missing(cell: Any) -> bool:
    return cell is None or cell is pd.NA or bool(cell != cell)


class Inputs:
    """Runs some readers on rows that have the given `columns`.

    Attributes
    ----------
    positions : dict
        The first column of the matrix that each reader fills.
    """

    def __init__(self, readers: Sequence[Reader], columns: Sequence[str | int]) -> None:
        self.columns = list(columns)
        self.readers = list(dict.fromkeys(readers))
        self._cell_readers = [(reader.column, reader.cell_reader()) for reader in self.readers]
        self._has_wide = any(reader.width > 1 for reader in readers)
        # Where nothing is converted, the kernel reads users' arrays in place.
        self.in_place = all(reader.is_plain for reader in readers)
        if self.in_place:
            sources = {column: position for position, column in enumerate(columns)}
            self.width = len(columns)
            self.positions = {reader: sources[reader.column] for reader in self.readers}
        else:
            *starts, self.width = np.cumsum([0, *(r.width for r in self.readers)]).tolist()
            self.positions = dict(zip(self.readers, starts, strict=True))
        self._filled = [self.positions[reader] for reader in self.readers]

    def matrix(self, X: Any) -> Array:
        """X is a dict, a list of dicts, a data frame, or an array with all the columns."""
        if type(X) is dict:
            return self._of_records([X])
        if isinstance(X, np.ndarray) and self.in_place and X.dtype.kind in "buif":
            return np.asarray(self._checked(X), float)
        if is_records(X):
            return self._of_records(X if isinstance(X, list) else [X])
        if sparse.issparse(X):
            return self.matrix(X.toarray())
        if hasattr(X, "to_pandas"):
            X = X.to_pandas()
        elif not isinstance(X, pd.DataFrame):
            X = pd.DataFrame(self._checked(X if isinstance(X, np.ndarray) else np.array(X, object)))
        return self._of_frame(X)

    def _checked(self, X: Any) -> Any:
        if X.ndim != 2:
            raise ValueError(
                f"Expected a 2D array, got {X.ndim}D. Reshape your data with X.reshape(1, -1) if "
                "it is one row."
            )
        if X.shape[1] != len(self.columns):
            raise ValueError(
                f"X has {X.shape[1]} features, but the model is expecting {len(self.columns)} "
                "features as input."
            )
        if isinstance(X, np.ndarray) and X.dtype.kind == "c":
            raise ValueError("Complex data not supported")
        return X

    def _of_records(self, records: Sequence[Mapping[Any, Any]]) -> Array:
        try:
            rows = [[read(row[column]) for column, read in self._cell_readers] for row in records]
        except KeyError:
            for row in records:
                self._require_columns(row)
            raise
        except TypeError as error:  # such as a list among categories
            raise ValueError(f"each cell must be a single value: {error}") from error
        if self._has_wide:
            rows = [
                [x for cell in row for x in (cell if type(cell) is list else [cell])]
                for row in rows
            ]
        if not self.in_place:
            return np.array(rows, float)
        matrix = np.empty((len(rows), self.width))
        matrix[:, self._filled] = rows
        return matrix

    def _of_frame(self, X: pd.DataFrame) -> Array:
        names = X.columns.tolist()
        if not all(type(name) is str for name in (*names[:1], *self.columns[:1])):
            self._checked(X)
            names = self.columns
        if self.in_place and names == self.columns:
            is_numbers = len(X) <= _FEW_ROWS or all(dtype.kind in "if" for dtype in X.dtypes)
            if is_numbers and (cells := X.to_numpy()).dtype.kind in "if":
                return np.asarray(cells, float)
        if len(X) <= _FEW_ROWS:
            rows = X.to_numpy(object).tolist()
            return self._of_records([dict(zip(names, row, strict=True)) for row in rows])
        sources = {name: position for position, name in enumerate(names)}
        self._require_columns(sources)
        matrix = np.empty((self.width, len(X)))
        for reader, position in self.positions.items():
            values = reader.read_column(X.iloc[:, sources[reader.column]])
            matrix[position : position + reader.width] = values.T
        return matrix.T

    def _require_columns(self, given: Mapping[Any, Any]) -> None:
        needed = dict.fromkeys(reader.column for reader in self.readers)
        if absent := [column for column in needed if column not in given]:
            raise ValueError(f"X lacks columns that the model was trained on: {absent}")
