"""Putting the rows of prediction files together.

`join_folds` stacks the files that hold one model's folds. `matching_rows` then lines up each table
with the one that has the true classes: by id where both have one, and otherwise by position, unless
something shows that their orders may differ.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.tables.cells import each, spelling_key, text_of
from coterie.tables.predictions.names import split_fold
from coterie.tables.predictions.sources import PredictionTable, is_unnamed


def ids_of(column: pd.Series) -> pd.Index:
    """Return ids as text, as they are written."""
    if column.dtype == "str" or column.dtype.kind in "iu":
        return pd.Index(column.astype("str").fillna("").str.strip())
    return pd.Index(each(column, text_of, "str"))


def require_unique(ids: pd.Index, source: object) -> None:
    """Refuse ids that repeat. `source` names their file in the message."""
    if not ids.is_unique:
        raise ValueError(f"{source} has the id {ids[ids.duplicated()][0]!r} in several rows")


def positions_of(wanted: pd.Index, reference: object, ids: pd.Index, source: object) -> Array:
    """Return where each of the `wanted` ids is among `ids`.

    Both must have the same ids, once each. `reference` and `source` name their files in messages.
    """
    if ids.equals(wanted):
        return np.arange(len(ids))
    require_unique(ids, source)
    require_unique(wanted, reference)
    positions = ids.get_indexer(wanted)
    if (positions < 0).any():  # one file may have 007 where the other has 7
        plain_ids, plain_wanted = ids.map(spelling_key), wanted.map(spelling_key)
        if plain_ids.is_unique and plain_wanted.is_unique and plain_wanted.isin(plain_ids).all():
            positions = plain_ids.get_indexer(plain_wanted)
    if len(missing := wanted[positions < 0]):
        problem = f"lacks {len(missing):,} ids that are in {reference}, such as {missing[0]!r}"
    elif len(extra := ids.delete(positions)):
        problem = f"has {len(extra):,} ids that are not in {reference}, such as {extra[0]!r}"
    else:
        return positions
    raise ValueError(f"{source} {problem}; both must have the same rows")


def matching_rows(
    table: PredictionTable, reference: PredictionTable, id: str | None, has_truth: bool = False
) -> Array | None:
    """Return the table's row for each row of the reference, or None if they go by position.

    Parameters
    ----------
    table, reference : PredictionTable
        The table to line up, and the one whose order it should have.
    id : str or None
        The column to join on. By default it is one that looks like an id, and that both have.
    has_truth : bool, default=False
        Whether the table has the true classes too, so that a wrong order will be noticed later.
    """
    for name in [id] if id else _real_ids(table):
        if (here := table.column(name)) and (there := reference.column(name)):
            wanted = ids_of(reference.cells[there])
            return positions_of(wanted, reference, ids_of(table.cells[here]), table)
    if len(table.cells) != len(reference.cells):
        raise ValueError(
            f"{table} has {len(table.cells):,} rows and {reference} has {len(reference.cells):,}, "
            "and they share no id to join on"
        )
    if table is reference:
        return None
    if id and table.has_header and not has_truth:
        raise ValueError(f"{reference if table.column(id) else table} has no column {id!r}")
    has_other_ids = any(not _counts_rows(table.cells[name]) for name in table.id_columns)
    sorted_by = [name for name in table.fold_columns if _comes_in_blocks(table.cells[name])]
    if sorted_by and not has_other_ids:
        order = _order_by_fold(table.cells[sorted_by[0]], reference)
        if order is not None:
            return None if (np.diff(order) == 1).all() else order
    if not has_truth and (has_other_ids or sorted_by or reference.n_folds > 1):
        raise ValueError(
            f"the rows of {table} may be in another order than those of {reference}; "
            "give both an id column, and name it with --id"
        )
    return None


def _order_by_fold(folds: pd.Series, reference: PredictionTable) -> Array | None:
    """Match the rows of each fold in turn, if the reference has folds of the same sizes."""
    codes, _ = pd.factorize(_fold_numbers(folds), sort=True)
    for name in reference.fold_columns:
        reference_codes, _ = pd.factorize(_fold_numbers(reference.cells[name]), sort=True)
        if np.array_equal(np.sort(codes), np.sort(reference_codes)):
            order = np.empty(len(codes), int)
            order[reference_codes.argsort(kind="stable")] = codes.argsort(kind="stable")
            return order
    return None


def _fold_numbers(column: pd.Series) -> pd.Index:
    """Return folds as text that sorts as numbers do."""
    return ids_of(column).str.zfill(10)


def _real_ids(table: PredictionTable) -> list[str]:
    """Return the id columns, without the 0, 1, 2, ... that pandas writes as an index."""
    return [
        name
        for name in table.id_columns
        if not (is_unnamed(name) and _counts_rows(table.cells[name]))
    ]


def _counts_rows(column: pd.Series) -> bool:
    return ids_of(column).equals(pd.RangeIndex(len(column)).astype("str"))


def _comes_in_blocks(column: pd.Series) -> bool:
    """Tell whether a column has several values, each in one run of rows."""
    n_runs = (column != column.shift()).sum()
    return 1 < n_runs == column.nunique()


def join_folds(
    tables: list[PredictionTable], id: str | None, n_rows: int | None, notes: list[str]
) -> list[PredictionTable]:
    """Stack the tables that hold the folds of one model, such as `xgb_fold0` and `xgb_fold1`.

    Names such as `xgb_0` and `xgb_1` count as folds only if their ids differ. Files that all have
    the same rows are separate models, whatever their names.

    Parameters
    ----------
    tables : list of PredictionTable
        The tables of all files.
    id : str or None
        The column of ids, if the user named it.
    n_rows : int or None
        The number of rows in the file of true classes, if there is such a file.
    notes : list of str
        A note is added for each model that was joined.
    """
    for bare_number in (False, True):
        groups: dict[tuple[str, str], list[tuple[int, PredictionTable]]] = {}
        for table in tables:
            name, number = split_fold(table.name, bare_number)
            if number is not None and table.n_folds == 1:
                groups.setdefault((name, table.model), []).append((number, table))
        for (name, _), group in groups.items():
            folds = [table for _, table in sorted(group, key=lambda pair: pair[0])]
            if len(folds) > 1 and _are_folds(folds, id, n_rows, named_so=not bare_number):
                stacked = _stacked(folds, name)
                notes.append(f"joined {len(folds)} folds, from {folds[0]} to {folds[-1]}")
                tables = [
                    stacked if table is folds[0] else table
                    for table in tables
                    if table not in folds[1:]
                ]
    return tables


def _are_folds(
    tables: list[PredictionTable], id: str | None, n_rows: int | None, named_so: bool
) -> bool:
    """Tell whether the tables hold different rows. `named_so` says that their names say "fold"."""
    ids = []
    for table in tables:
        column = table.column(id) or next(iter(_real_ids(table)), None)
        if column is None:
            return named_so and any(len(table.cells) != n_rows for table in tables)
        ids.append(ids_of(table.cells[column]))
        if len(ids) == 2 and len(ids[0]) == len(ids[1]) and ids[0].isin(ids[1]).all():
            return False
    all_ids = ids[0].append(ids[1:])
    if named_so:
        require_unique(all_ids, f"{tables[0]} with its other folds")
    return all_ids.is_unique


def _stacked(folds: list[PredictionTable], name: str) -> PredictionTable:
    """Return one table with the rows of all folds, and a column that numbers the folds."""
    parts = []
    for number, table in enumerate(folds):
        counters = set(table.id_columns) - set(_real_ids(table))
        part = table.cells.drop(columns=[*counters, *table.fold_columns])
        part = part.rename(columns=lambda column: split_fold(column)[0] or column)
        parts.append(part.assign(fold=number))
        if set(parts[-1]) != set(parts[0]):
            raise ValueError(
                f"{folds[0]} and {table} are folds of one model, but differ in columns"
            )
    cells = pd.concat(parts, ignore_index=True)
    cells.attrs = folds[0].cells.attrs
    return replace(folds[0], name=name, cells=cells, n_folds=len(folds))
