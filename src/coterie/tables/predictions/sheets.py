"""Prediction files as tables with a row per object, and how their rows match up."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.tables.cells import each, number_of, spelling_key, text_of
from coterie.tables.files import read_cells
from coterie.tables.headers import name_key
from coterie.tables.screening import named_id

FOLD = re.compile(
    r"(?i)(k|cv|outer|inner|val|valid|validation|test)?[\W_]?fold[\W_]?(id|no|number|index|idx)?"
    "|split|repeat|seed"
)

_SUFFIX = re.compile(r"(?i)\.((csv|tsv)(\.gz)?|parquet|pq|npy|xlsx)$")
_MODEL = re.compile(r"(?i)(model|estimator|classifier|algorithm|learner|method)([\W_]?(name|id))?")
_INDEX = re.compile(r"(?i)(.*[\W_])?(index|idx)|sample")


@dataclass
class Sheet:
    path: Path
    name: str  # the file's, within its folder; empty for a lone file
    cells: pd.DataFrame
    model: str = ""  # if these are one model's rows out of a longer table

    def __str__(self) -> str:
        return f"{self.path} (model {self.model!r})" if self.model else str(self.path)

    def column(self, wanted: str | None) -> str | None:
        """The column of that name, whatever its case, if there is one."""
        alike = (name for name in self.cells if wanted and name_key(name) == name_key(wanted))
        return wanted if wanted in self.cells else next(alike, None)

    def id_column(self, wanted: str | None = None) -> str | None:
        """The column of that name, or else the likeliest id."""
        return self.column(wanted) or next(iter(self.id_columns()), None)

    def id_columns(self) -> list[str]:
        """Columns named like ids, the likeliest first."""
        named = [name for name in self.cells if named_id(name) or _INDEX.fullmatch(name)]
        sizes = {name: self.cells[name].nunique() for name in named if not FOLD.fullmatch(name)}
        many = [name for name in sizes if sizes[name] > min(len(self.cells) - 1, 32)]
        many = [
            name
            for name in many
            if not any(0 < (number_of(cell) or 0) < 1 for cell in self.cells[name][:20])
        ]
        return sorted(many, key=lambda name: (-sizes[name], name.lower().startswith("unnamed")))


def files_in(path: Path) -> dict[Path, str]:
    """The table itself, or those anywhere in a folder, each with its name there."""
    if not path.is_dir():
        return {path: ""}
    inside = sorted(file.relative_to(path) for file in path.rglob("*") if _SUFFIX.search(file.name))
    shown = [own for own in inside if not any(part.startswith((".", "~$")) for part in own.parts)]
    if not shown:
        raise ValueError(f"{path} has no CSV, Parquet or .npy files")
    return {path / own: _SUFFIX.sub("", own.as_posix()) for own in shown}


def read_sheet(path: Path, name: str, known: Collection[str], header: bool | None) -> Sheet:
    if path.suffix.lower() != ".npy":
        return Sheet(path, name, read_cells(path, [*known, "id"], header))
    try:
        cells = pd.DataFrame(np.load(path)).rename(columns=str)
    except (ValueError, OSError, EOFError) as error:
        raise ValueError(f"can't read {path} as an array with a row per object: {error}") from None
    cells.attrs = {"header": False, "notes": []}
    return Sheet(path, name, cells.astype(float) if cells.dtypes.iloc[0] == "float16" else cells)


def by_model(sheet: Sheet, target: str, id: str | None) -> list[Sheet]:
    """A sheet for each model, if the table has a row per model and object."""
    cells, truth = sheet.cells, sheet.column(target)
    counters = [name for name in cells if name.lower().startswith("unnamed")]
    cells = cells.drop(columns=[name for name in counters if cells[name].is_unique])
    ids = Sheet(sheet.path, "", cells).id_columns()
    key = sheet.column(id) or next((name for name in ids if not _MODEL.fullmatch(name)), None)
    if key and (key not in cells or cells[key].is_unique):
        return [sheet]
    for name in sorted(cells, key=lambda name: not _MODEL.fullmatch(name)):
        if _names_models(cells, name, key, truth):
            parts = cells.drop(columns=name).groupby(each(cells[name], text_of, "str"), sort=False)
            return [
                Sheet(sheet.path, sheet.name, part.reset_index(drop=True), str(model))
                for model, part in parts
            ]
    return [sheet]


def _names_models(cells: pd.DataFrame, name: str, key: str | None, truth: str | None) -> bool:
    """By its name, or because it has words that each come once with every object."""
    if name in (key, truth) or not (key or _MODEL.fullmatch(name)):
        return False
    if truth and cells[name].isin(cells[truth].unique()).mean() > 0.5:
        return False
    sizes = cells[name].value_counts()
    if _MODEL.fullmatch(name):
        return sizes.max() > 1 and bool(key or sizes.nunique() == 1)
    objects = len(cells[[own for own in (key, truth) if own]].drop_duplicates())
    complete = (sizes == objects).all() and not cells.duplicated([name, key]).any()
    return complete and number_of(cells[name].iloc[0]) is None


def ids_of(column: pd.Series) -> pd.Index:
    """Ids as they are written."""
    if column.dtype == "str" or column.dtype.kind in "iu":
        return pd.Index(column.astype("str").fillna("").str.strip())
    return pd.Index(each(column, text_of, "str"))


def join(ids: pd.Index, source: object, wanted: pd.Index, reference: object) -> Array:
    """Where each wanted id is among `ids`. Both sides must have the same ones, once each."""
    if ids.equals(wanted):
        return np.arange(len(ids))
    for own, place in ((ids, source), (wanted, reference)):
        require_unique(own, place)
    if not wanted.isin(ids).all():  # one file may have 007 where the other has 7
        plain, others = ids.map(spelling_key), wanted.map(spelling_key)
        if plain.is_unique and others.is_unique and others.isin(plain).all():
            ids, wanted = plain, others
    for odd, verb in ((wanted[~wanted.isin(ids)], "lacks"), (ids[~ids.isin(wanted)], "has")):
        if len(odd):
            raise ValueError(
                f"{source} {verb} {len(odd):,} ids that are {'not ' * (verb == 'has')}in "
                f"{reference}, such as {odd[0]!r}; both must have the same rows"
            )
    return ids.get_indexer(wanted)


def require_unique(ids: pd.Index, source: object) -> None:
    if not ids.is_unique:
        raise ValueError(f"{source} has the id {ids[ids.duplicated()][0]!r} in several rows")


def matching_rows(sheet: Sheet, reference: Sheet, id: str | None, checked: bool) -> Array | None:
    """The sheet's row for each of the reference's, by id; None if they go by position.

    `checked` says that the sheet has the true classes, so that a wrong order will show.
    """
    own = [name for name in sheet.id_columns() if not _counts_rows(sheet.cells[name], name)]
    for name in [id] if id else own:
        if (here := sheet.column(name)) and (there := reference.column(name)):
            return join(ids_of(sheet.cells[here]), sheet, ids_of(reference.cells[there]), reference)
    if len(sheet.cells) != len(reference.cells):
        raise ValueError(
            f"{sheet} has {len(sheet.cells):,} rows and {reference} has {len(reference.cells):,}, "
            "and they share no id to join on"
        )
    if sheet is reference or checked:
        return None
    if id and sheet.cells.attrs["header"]:
        raise ValueError(f"{reference if sheet.column(id) else sheet} has no column {id!r}")
    folds = [name for name in sheet.cells if FOLD.fullmatch(name)]
    if any(not _counts_rows(sheet.cells[name]) for name in own) or any(
        _in_blocks(sheet.cells[name]) and not _same(sheet, reference, name) for name in folds
    ):
        raise ValueError(
            f"the rows of {sheet} may be in another order than those of {reference}; "
            "give both an id column, and name it with --id"
        )
    return None


def _counts_rows(column: pd.Series, name: str = "unnamed") -> bool:
    """Whether it is the 0, 1, 2, ... that pandas writes, which says nothing of the objects."""
    count = pd.RangeIndex(len(column)).astype("str")
    return name.lower().startswith("unnamed") and ids_of(column).equals(count)


def _in_blocks(column: pd.Series) -> bool:
    return 1 < column.nunique() == (column != column.shift()).sum()


def _same(sheet: Sheet, reference: Sheet, name: str) -> bool:
    there = reference.column(name)
    return bool(there) and ids_of(sheet.cells[name]).equals(ids_of(reference.cells[there]))
