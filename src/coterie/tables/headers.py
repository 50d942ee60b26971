"""Where a table starts in a grid of cells, and what its columns are called."""

import re
import unicodedata
from collections.abc import Collection

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.tables.cells import MISSING, each, number_of, text_of

HEAD = 60  # rows that show the layout
MAX_COLUMNS = 10_000

_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum):?")


def name_key(name: object) -> str:
    """Column names match whatever their case and spacing, and 450.0 is 450."""
    key = " ".join(unicodedata.normalize("NFC", str(name)).casefold().replace("_", " ").split())
    return key.rstrip("0").rstrip(".") if re.fullmatch(r"\d+\.\d+", key) else key


def find_column(table: pd.DataFrame, wanted: str) -> str:
    """By name, whatever its case; else "first", "last", or a position counted from 0."""
    names, wanted = list(table.columns), str(wanted)
    alike = [name for name in names if name_key(name) == name_key(wanted)]
    if wanted in names or len(alike) == 1:
        return wanted if wanted in names else alike[0]
    position = {"first": "0", "last": "-1"}.get(wanted, wanted)
    if re.fullmatch(r"-?\d+", position) and -len(names) <= int(position) < len(names):
        return names[int(position)]
    shown = ", ".join(names if len(names) <= 20 else [*names[:10], "...", *names[-10:]])
    hint = "" if table.attrs["header"] else " (it has no header: use first, last or one of these)"
    raise ValueError(f"the table has no column {wanted!r}{hint}; its columns are {shown}")


def require_width(width: int) -> None:
    if width > MAX_COLUMNS:
        raise ValueError(f"it has {width:,} columns; the limit is {MAX_COLUMNS:,}")


def with_header(
    grid: pd.DataFrame, known: Collection[str], header: bool | None, every_row: bool
) -> pd.DataFrame:
    """The grid without the titles above it and the empty margins around it, and with names."""
    if grid.empty or pd.isna(grid.iloc[-1, -1]):
        grid = grid[: max(np.flatnonzero(grid.notna().any(axis=1)), default=-1) + 1]
    top = grid[: HEAD if grid.shape[1] < 200 else HEAD // 4].to_numpy(object, na_value="")
    head = [[text_of(cell) for cell in row] for row in top.tolist()]
    if not head:
        return grid
    filled = np.array([sum(map(bool, row)) for row in head])
    if len(head[0]) > 1 and all(head[0][1:]):
        filled[0] = len(head[0])  # pandas writes no name over its index
    first = int((filled > filled.max() // 2).argmax())
    named = [at for at in range(first, min(first + 10, len(head))) if _names(head, at, known)]
    if header is None:
        header = bool(named) or _looks_like_header(head[first], head[first + 1 :])
    if header:
        first = max(named, key=filled.__getitem__, default=first)
        names = [name or f"unnamed {at}" for at, name in enumerate(head[first])]
    else:
        names, misfits = [str(at) for at in range(grid.shape[1])], grid.attrs.get("misfits", 0)
        if misfits and (every_row or filled[:misfits].max() > filled.max() // 2):
            raise ValueError(f"the first row doesn't have {len(names)} cells: {head[0][:9]}")
        first = 0 if every_row else max(misfits, int((filled > min(1, filled.max() - 1)).argmax()))
    units = header and _are_units(head[first + 1 :])
    table, notes = grid[first + header + units :], list(grid.attrs.get("notes", []))
    if titles := [" ".join(row).strip() for row in head[:first] if any(row)]:
        notes.append(f"left out {len(titles)} lines above the table, from {titles[0][:80]!r}")
    if units:
        notes.append(f"left out the row of units under the header: {head[first + 1][:9]}")
    if header and (repeats := _repeats(table, top[first])).any():
        table = table[~repeats]
        notes.append(f"left out {repeats.sum()} repeats of the header")
    if _ends_in_totals(table):
        table = table[:-1]
        notes.append("left out the last row: it holds totals")
    table.columns, table.index = pd.Index(names), pd.RangeIndex(len(table))
    for side in (0, -1) if header or not every_row else ():
        while table.shape[1] > 1 and not head[first][side] and table.iloc[:, side].isna().all():
            table = table.iloc[:, 1:] if side == 0 else table.iloc[:, :-1]
            head[first].pop(side)
    table.attrs = grid.attrs | {"header": header, "notes": notes}
    return table if header else table.set_axis(names[: table.shape[1]], axis=1)


def _repeats(table: pd.DataFrame, header: Array) -> Array:
    """Files that were joined repeat their header."""
    alike = table.iloc[:, 0].fillna("").isin(header[:1]).to_numpy(copy=True)
    if alike.any():
        alike[alike] = (table[alike].fillna("") == header).all(axis=1)
    return alike


def _are_units(rows: list[list[str]]) -> bool:
    """Whether the first row has no number, and several words above columns of numbers."""
    if len(rows) < 2 or any(map(_is_number, rows[0])):
        return False
    words = [column for unit, *column in zip(*rows, strict=True) if number_of(unit) is None]
    return sum(map(_mostly_numbers, words)) > 1


def _ends_in_totals(table: pd.DataFrame) -> bool:
    """Whether the last row is called a total, and is one in some column."""
    if len(table) < 3 or not any(_TOTAL.fullmatch(text_of(own)) for own in table.iloc[-1, :3]):
        return False
    columns = (each(column, number_of, float) for _, column in table.items())
    return any(own[-1] and np.isclose(own[-1], np.nansum(own[:-1]), 1e-3) for own in columns)


def _is_number(cell: str) -> bool:
    return pd.notna(number_of(cell))


def _mostly_numbers(column: list[str]) -> bool:
    present = [cell for cell in column if cell not in MISSING]
    return sum(number_of(cell) is not None for cell in present) > 0.8 * len(present)


def _names(head: list[list[str]], at: int, known: Collection[str]) -> bool:
    """Whether a row has most known names, or one that is a word and no value of its column."""
    row, keys = head[at], {*map(name_key, known)}
    places = [place for place, cell in enumerate(row) if name_key(cell) in keys]
    found = {name_key(row[place]) for place in places}
    enough = len(keys) if at else len(keys) // 2 + 1  # further down, it may be a row by chance
    if len(places) == len(found) >= max(enough, min(len(row), 2)):
        return True
    return any(
        number_of(row[place]) is None
        and all(other[place] != row[place] for other in head[at + 1 :] if other != row)
        for place in places
    )


def _is_scale(first: list[str], below: list[list[str]]) -> bool:
    """Numbers at even steps that their columns never repeat, such as wavelengths or years."""
    places = [at for at, cell in enumerate(first) if _is_number(cell)]
    if len(places) < 3 or any(row[at] == first[at] for row in below for at in places):
        return False
    steps = np.diff(each([first[at] for at in places], number_of, float))
    return bool(steps[0]) and np.allclose(steps, steps[0])


def _looks_like_header(first: list[str], below: list[list[str]]) -> bool:
    """Names are words above numbers, or words that their columns never repeat."""
    counted = [str(at) for at in range(len(first))]  # as pandas names them, and its index
    if not below or first in (counted, ["", *counted[:-1]]):
        return bool(below)
    over_numbers, over_categories = [], []
    for name, *column in zip(first, *below, strict=True):
        is_word = number_of(name) is None
        if _mostly_numbers(column):
            over_numbers.append(is_word and name not in column)
        elif is_word and len(set(column) - MISSING) <= len(column) / 2:
            over_categories.append(name not in column)
    if over_categories and all(over_categories) and _is_scale(first, below):
        return True
    if over_numbers or all(cell in MISSING for cell in first):
        return 2 * sum(over_numbers) >= max(len(over_numbers), 1)
    if not over_categories or 0.5 < np.mean(over_categories) < 1:
        raise ValueError(
            "can't tell whether the first row is a header; say so with --header or --no-header"
        )
    return all(over_categories)
