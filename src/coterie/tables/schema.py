"""New rows, read as the table that a model was trained on was read."""

import warnings
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks
from sklearn.base import BaseEstimator, TransformerMixin

from coterie.tables.cells import (
    SERIAL_DATES,
    columns_of,
    frame_of,
    number_of,
    spelling_key,
    text_of,
)
from coterie.tables.columns import TEXT_KINDS, Column, doubtful, quoted, read_column
from coterie.tables.headers import name_key

_ENOUGH_ROWS = 20  # to tell a column in another code from a few new values
_COMMON_ROWS = 10  # a value that this many rows share is nobody's in particular
_PLACEHOLDERS = {"date": "2000-01-01", "category": "?", "text": "?"}  # without an "example"


class TableSchema(TransformerMixin, BaseEstimator):
    """Picks the features by name, and reads their cells as they were read for training.

    Rows without column names must have all the columns, with or without the target, or just the
    features.

    Parameters
    ----------
    columns : list of str
        All the columns of the training file, in order.
    target : str
        The one of them that held the classes.
    features : list of dict
        What each feature is and how it is written; see `coterie.tables.columns.Column`.
    header : bool
        Whether the training file named its columns.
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

    @property
    def kinds(self) -> dict[str, str]:
        """Each feature's kind, by name: number, code, quantity, mixed, category, date or text."""
        return {how["name"]: how["kind"] for how in self.features}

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

    def read(
        self,
        path: str | Path,
        header: bool | None = None,
        sheet: str | None = None,
        *,
        allow_unknown: bool = False,
    ) -> pd.DataFrame:
        """A file to predict for: a row for each of its lines, and all its columns as written.

        Parameters
        ----------
        path : str or Path
            The file.
        header : bool, optional
            Whether its first row names the columns. By default the file shows it.
        sheet : str, optional
            The sheet of a workbook. By default, the one that has the features in its header.
        allow_unknown : bool
            Whether to accept a column of categories that has none of the known values.
        """
        from coterie.tables.files import read_cells

        header = header if self.header else bool(header)
        rows = read_cells(Path(path), self.names, header, every_row=True, sheet=sheet)
        rows.columns = self._named(rows)
        places = zip(self.features, self._places(rows), strict=True)
        columns = [(how, rows.iloc[:, place]) for how, place in places]
        numbers = [(how, column) for how, column in columns if how["kind"] in ("number", "code")]
        _require_same_notation(numbers, rows.attrs.get("separator"))
        for how, column in columns:
            if how["kind"] == "category" and not (how.get("open") or allow_unknown):
                _require_known_values(how, column)
        notes = list(rows.attrs["notes"])
        empty = [how["name"] for how, column in columns if _is_empty(how, column)]
        if empty and len(rows) > 1:
            notes.append(f"every row lacks {quoted(empty)}, which the model reads")
        for note in notes:
            warnings.warn(f"{path}: {note}", stacklevel=2)
        rows.attrs = {}
        return rows

    def example(self) -> pd.DataFrame:
        """One made-up row that `transform` takes, with the features' types."""
        row = {
            how["name"]: how.get("example", _PLACEHOLDERS.get(how["kind"], 0.0))
            for how in self.features
        }
        return pd.DataFrame([row])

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
        layouts = {len(layout): layout for layout in (self.names, unlabelled, self.columns)}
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


def with_examples(features: list[Column], table: pd.DataFrame) -> list[Column]:
    """The features, each with a value for `TableSchema.example`, which is logged and served.

    A value is one that many rows share, since a user's model may refuse what it never saw, or else
    it is made up. Each is chosen to leave the fewest rows that match the example so far.
    """
    matching = table.index
    described = []
    for how in features:
        column = table[how["name"]]
        sizes = column[:10_000].value_counts()
        common = sizes.index[sizes >= _COMMON_ROWS]
        if how["kind"] in ("date", "mixed") or common.empty:
            example = _made_up(how, column)
            matching = matching[:0]
        else:
            matches = column[matching].value_counts().reindex(common, fill_value=0)
            example = np.asarray(matches.idxmin()).item()
            matching = matching[column[matching] == example]
        described.append(how | {"example": example})
    return described


def _made_up(how: Column, column: pd.Series) -> Any:
    if how["kind"] == "date":
        layout = how.get("layout", "%Y-%m-%d")
        return "0" if layout in SERIAL_DATES else datetime(2000, 1, 1, tzinfo=UTC).strftime(layout)
    if how["kind"] in TEXT_KINDS:
        is_digits = how["kind"] == "mixed" or column[:100].astype("str").str.isdigit().any()
        return "0" if is_digits else "example"
    finite = column[np.isfinite(column)]
    example = float(f"{finite.mean():.2g}") if len(finite) else 0.0
    while (finite == example).any():
        example += max(abs(example), 1) / 1024
    return example


def _is_empty(how: Column, column: pd.Series) -> bool:
    # The first rows settle it for nearly every column.
    return all(pd.isna(read_column(how, part)).all() for part in (column[:20].tolist(), column))


def _require_known_values(how: Column, column: pd.Series) -> None:
    """Refuse categories that a whole file shows to be coded otherwise than in training."""
    if any(spelling_key(text_of(cell)) in how["values"] for cell in column[:20].tolist()):
        return  # which spares nearly every file a look at all its rows
    values = pd.Series(read_column(how, column)).dropna()
    keys = {spelling_key(text_of(value)) for value in values.unique()}
    recoded = keys == {"0", "1"} and not any(map(str.isdigit, how["values"]))
    if (recoded or len(values) >= _ENOUGH_ROWS) and keys.isdisjoint(how["values"]):
        known = [spellings[0] for spellings in how["values"].values()]
        raise ValueError(
            f"column {how['name']!r} has only values that the model never saw, such as "
            f"{quoted(values.unique()[:3])}; it knows {quoted(known[:5])}"
        )


def _require_same_notation(numbers: list[tuple[Column, pd.Series]], separator: str | None) -> None:
    """Refuse a number such as 2.808 in a file that shows signs of another decimal mark."""
    texts = [(how, column.astype("str")) for how, column in numbers if column.dtype.kind == "O"]
    evidence = next(filter(None, (_with_other_mark(*pair) for pair in texts)), None)
    for how, column in texts:
        # Whole numbers in a file of semicolons are such a sign too, once they have a point.
        if evidence or (separator == ";" and how["kind"] == "code" and how["decimal"] == "."):
            cell = doubtful(column, ".") or (evidence and doubtful(column, ","))
            if cell:
                found = f"the file has {evidence!r}" if evidence else "held whole numbers"
                raise ValueError(
                    f"column {how['name']!r} had the decimal mark {how['decimal']!r} in training, "
                    f"but {found}, so {cell!r} may be small or large; write it as in training"
                )


def _with_other_mark(how: Column, column: pd.Series) -> str | None:
    """A cell that is a number only under the decimal mark that the column didn't have."""
    mark = how["decimal"]
    suspects = column[column.str.contains("," if mark == "." else ".", regex=False)].unique()
    odd = (cell for cell in suspects if number_of(cell, mark) is None)
    return next((cell for cell in odd if number_of(cell) is not None), None)
