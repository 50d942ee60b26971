"""Listing prediction files, and reading each into tables with a row per object.

Most files are one such table. A long file, with a row for each model and object, is split into a
table per model::

    model  id  probability
    lr     1   0.2
    lr     2   0.7
    rf     1   0.1
    rf     2   0.9
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from coterie.tables.cells import each, number_of, text_of
from coterie.tables.files import read_cells, sheet_names
from coterie.tables.headers import name_key
from coterie.tables.screening import named_id

FOLD_COLUMN = re.compile(
    r"(?i)(k|cv|outer|inner|val|valid|validation|test)?[\W_]?fold[\W_]?(id|no|number|index|idx)?"
    "|split|repeat|seed"
)

_SUFFIX = re.compile(r"(?i)\.((csv|tsv)(\.gz)?|parquet|pq|npy|xlsx)$")
_MODEL_COLUMN = re.compile(
    r"(?i)(model|estimator|classifier|algorithm|learner|method)([\W_]?(name|id))?"
)
_INDEX_COLUMN = re.compile(r"(?i)(.*[\W_])?(index|idx)|sample")
_FEW_VALUES = 32  # a column with no more values than this holds ids only if none of them repeats


@dataclass(eq=False)
class PredictionTable:
    """A table with a row per object, and where it came from."""

    path: Path
    name: str  # the file's path within the folder, without its suffix; empty for a lone file
    cells: pd.DataFrame
    model: str = ""  # if these are one model's rows out of a long file
    n_folds: int = 1  # how many files were joined; `path` is the first of them

    def __str__(self) -> str:
        place = f"{self.path} with its other folds" if self.n_folds > 1 else str(self.path)
        return f"{place} (model {self.model!r})" if self.model else place

    @property
    def has_header(self) -> bool:
        return self.cells.attrs["header"]

    def column(self, wanted: str | None) -> str | None:
        """Return the column of that name, in any letter case, if there is one."""
        if not wanted:
            return None
        return wanted if wanted in self.cells else self._columns_by_key.get(name_key(wanted))

    def id_column(self, wanted: str | None = None) -> str | None:
        """Return the column of that name, or else the one that most likely holds ids."""
        return self.column(wanted) or next(iter(self.id_columns), None)

    @cached_property
    def id_columns(self) -> list[str]:
        """The columns that look like ids by their names and values, the likeliest first."""
        n_values = {}
        for name in self.cells:
            if (named_id(name) or _INDEX_COLUMN.fullmatch(name)) and name not in self.fold_columns:
                column = self.cells[name]
                has_fractions = any(0 < (number_of(cell) or 0) < 1 for cell in column[:20])
                count = column.nunique()
                if not has_fractions and (count > _FEW_VALUES or count == len(column)):
                    n_values[name] = count
        return sorted(n_values, key=lambda name: (-n_values[name], is_unnamed(name)))

    @cached_property
    def fold_columns(self) -> list[str]:
        """The columns that number the folds."""
        return [name for name in self.cells if FOLD_COLUMN.fullmatch(name)]

    @cached_property
    def _columns_by_key(self) -> dict[str, str]:
        return {name_key(name): name for name in reversed(self.cells.columns)}


def is_unnamed(column: str) -> bool:
    """Tell whether a column had no name in its file, like the index that pandas writes."""
    return column.lower().startswith("unnamed")


def list_files(path: Path) -> dict[Path, str]:
    """Return the prediction files anywhere in a folder, each with its name there.

    If `path` is a file, it is the only one, and its name is empty.
    """
    if not path.is_dir():
        return {path: ""}
    files = {}
    for file in sorted(path.rglob("*")):
        relative = file.relative_to(path)
        is_hidden = any(part.startswith((".", "~$")) for part in relative.parts)
        if _SUFFIX.search(file.name) and not is_hidden:
            files[file] = _SUFFIX.sub("", relative.as_posix())
    if not files:
        raise ValueError(f"{path} has no CSV, Parquet or .npy files")
    return files


def read_table(
    path: Path,
    name: str,
    known: Collection[str],
    header: bool | None = None,
    sheet: str | None = None,
) -> PredictionTable:
    """Read a table or a NumPy array. `known`, `header` and `sheet` are passed to `read_cells`."""
    if path.suffix.lower() != ".npy":
        # One option names the sheet for all files, and some of them may have no choice of sheets.
        sheet = sheet if sheet and len(sheet_names(path)) > 1 else None
        return PredictionTable(path, name, read_cells(path, [*known, "id"], header, sheet=sheet))
    try:
        array = np.load(path)
        cells = pd.DataFrame(array.astype(float) if array.dtype == np.float16 else array)
    except (ValueError, OSError, EOFError) as error:
        raise ValueError(f"can't read {path} as an array with a row per object: {error}") from None
    cells = cells.rename(columns=str)
    cells.attrs = {"header": False, "notes": []}
    return PredictionTable(path, name, cells)


def split_by_model(table: PredictionTable, target: str, id: str | None) -> list[PredictionTable]:
    """Split a long table into one for each model. Any other table stays whole."""
    counters = [name for name in table.cells if is_unnamed(name) and table.cells[name].is_unique]
    cells = table.cells.drop(columns=counters)
    ids = [name for name in table.id_columns if name in cells and not _MODEL_COLUMN.fullmatch(name)]
    id_column = table.column(id) or next(iter(ids), None)
    if id_column and table.cells[id_column].is_unique:
        return [table]
    for name in sorted(cells, key=lambda name: not _MODEL_COLUMN.fullmatch(name)):
        if _holds_model_names(cells, name, id_column, table.column(target)):
            parts = cells.drop(columns=name).groupby(each(cells[name], text_of, "str"), sort=False)
            return [
                replace(table, cells=part.reset_index(drop=True), model=str(model))
                for model, part in parts
            ]
    return [table]


def _holds_model_names(
    cells: pd.DataFrame, name: str, id_column: str | None, truth_column: str | None
) -> bool:
    """Tell by a column's name, or by its having words that each come once with every object."""
    is_named_so = bool(_MODEL_COLUMN.fullmatch(name))
    if name in (id_column, truth_column) or not (id_column or is_named_so):
        return False
    if truth_column and cells[name].isin(cells[truth_column].unique()).mean() > 0.5:
        return False  # these are predicted labels
    counts = cells[name].value_counts()
    if is_named_so:
        return counts.max() > 1 and bool(id_column or counts.nunique() == 1)
    n_objects = len(
        cells[[column for column in (id_column, truth_column) if column]].drop_duplicates()
    )
    once_each = (counts == n_objects).all() and not cells.duplicated([name, id_column]).any()
    return once_each and number_of(cells[name].iloc[0]) is None
