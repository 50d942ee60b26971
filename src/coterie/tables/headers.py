"""Finding the table in a grid of cells, and naming its columns.

Files from spreadsheets hold more than the table. `with_header` keeps only the header and the two
rows of data out of this grid, and writes a note for each thing that it leaves out::

    Sales in 2024                  a title
    shop    mass   length          the header
            kg     cm              a row of units
    a       1      3
    b       2      4
    Total   3      7               a row of totals

`find_column` then looks a column up by the name or position that the user typed.
"""

import re
import unicodedata
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.tables.cells import MISSING, each, number_of, text_of

HEAD = 60  # how many of the first rows are looked at to find the layout
MAX_COLUMNS = 10_000

_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum):?")

Row = list[str]


def name_key(name: object) -> str:
    """Return a key under which column names match whatever their case and spacing.

    Examples
    --------
    >>> name_key("Monthly_Spend"), name_key("450.0")
    ('monthly spend', '450')
    """
    key = " ".join(unicodedata.normalize("NFC", str(name)).casefold().replace("_", " ").split())
    return key.rstrip("0").rstrip(".") if re.fullmatch(r"\d+\.\d+", key) else key


def find_column(table: pd.DataFrame, wanted: str) -> str:
    """Return the name of the column that the user means.

    Parameters
    ----------
    table : DataFrame
        A table from `read_cells`.
    wanted : str
        A name in any letter case, or else "first", "last" or a position counted from 0.
    """
    names = list(table.columns)
    wanted = str(wanted)
    if wanted in names:
        return wanted
    alike = [name for name in names if name_key(name) == name_key(wanted)]
    if len(alike) == 1:
        return alike[0]
    position = {"first": "0", "last": "-1"}.get(wanted, wanted)
    if re.fullmatch(r"-?\d+", position) and -len(names) <= int(position) < len(names):
        return names[int(position)]
    shown = ", ".join(names if len(names) <= 20 else [*names[:10], "...", *names[-10:]])
    has_header = table.attrs.get("header", True)
    hint = "" if has_header else " (it has no header: use first, last or one of these)"
    raise ValueError(f"the table has no column {wanted!r}{hint}; its columns are {shown}")


def require_width(width: int) -> None:
    """Refuse a table with more columns than the limit."""
    if width > MAX_COLUMNS:
        raise ValueError(f"it has {width:,} columns; the limit is {MAX_COLUMNS:,}")


def with_header(
    grid: pd.DataFrame, known: Collection[str], header: bool | None, every_row: bool
) -> pd.DataFrame:
    """Cut the table out of a grid of cells, and name its columns.

    Parameters
    ----------
    grid : DataFrame
        All cells of a file or sheet, with missing values for the empty ones.
    known : collection of str
        Names of columns that the table is expected to have. They help to find the header.
    header : bool or None
        Whether the table has a header. With None, the cells must show it.
    every_row : bool
        Whether to keep nearly empty rows and columns of a table without a header.

    Returns
    -------
    DataFrame
        Its `attrs` say whether it had a "header", and hold "notes" on what was left out.
    """
    if grid.empty or pd.isna(grid.iloc[-1, -1]):
        filled_rows = np.flatnonzero(grid.notna().any(axis=1))
        grid = grid[: filled_rows.max(initial=-1) + 1]
    if grid.empty:
        return grid
    head = head_of(grid)
    start = header_position(head, known)
    if header is None:
        header = _has_known_names(head, start, known) or _looks_like_header(head[start:])
    if not header:
        start = _first_row_of_data(head, grid.attrs.get("misfits", 0), every_row)

    notes = list(grid.attrs.get("notes", []))
    if titles := [" ".join(row).strip() for row in head[:start] if any(row)]:
        notes.append(f"left out {len(titles)} lines above the table, from {titles[0][:80]!r}")
    table = _rows_under_header(grid, head, start, notes) if header else grid[start:]
    if _ends_in_totals(table):
        table = table[:-1]
        notes.append("left out the last row: it holds totals")

    positions = range(grid.shape[1])
    if header or not every_row:
        positions = _columns_within_margins(table, head[start])
        table = table.iloc[:, positions.start : positions.stop]
    if header:
        names = [head[start][position] or f"unnamed {position}" for position in positions]
    else:
        names = [str(position) for position in range(len(positions))]
    table = table.set_axis(names, axis=1).reset_index(drop=True)
    table.attrs = grid.attrs | {"header": header, "notes": notes}
    return table


def head_of(grid: pd.DataFrame) -> list[Row]:
    """Return the first rows of a grid as text. Fewer rows are enough where they are wide."""
    n_rows = HEAD if grid.shape[1] < 200 else HEAD // 4
    rows = grid[:n_rows].to_numpy(object, na_value="").tolist()
    return [[text_of(cell) for cell in row] for row in rows]


def header_position(head: list[Row], known: Collection[str]) -> int:
    """Return where the header is, if the table has one.

    That is the fullest row with `known` names near the top, or else the first row that is mostly
    filled.
    """
    filled = _count_filled(head)
    first = int((filled > filled.max() // 2).argmax())
    near_top = range(first, min(first + 10, len(head)))
    with_names = [position for position in near_top if _has_known_names(head, position, known)]
    return max(with_names, key=lambda position: filled[position], default=first)


def _count_filled(head: list[Row]) -> Array:
    """Count the cells in each row that aren't empty."""
    filled = np.array([sum(map(bool, row)) for row in head])
    if len(head[0]) > 1 and all(head[0][1:]):
        filled[0] = len(head[0])  # pandas writes no name over its index
    return filled


def _first_row_of_data(head: list[Row], n_misfits: int, every_row: bool) -> int:
    """Return where a table without a header starts. The first `n_misfits` had another width."""
    filled = _count_filled(head)
    if n_misfits and (every_row or filled[:n_misfits].max() > filled.max() // 2):
        raise ValueError(f"the first row doesn't have {len(head[0])} cells: {head[0][:9]}")
    if every_row:
        return 0
    is_more_than_title = filled >= min(2, filled.max())
    return max(n_misfits, int(is_more_than_title.argmax()))


def _rows_under_header(
    grid: pd.DataFrame, head: list[Row], start: int, notes: list[str]
) -> pd.DataFrame:
    """Return the rows below the header, without a row of units or repeats of the header."""
    table = grid[start + 1 :]
    if _starts_with_units(head[start + 1 :]):
        table = table[1:]
        notes.append(f"left out the row of units under the header: {head[start + 1][:9]}")
    # Files that were joined end to end repeat their header.
    header = grid.iloc[start].to_numpy(object, na_value="")
    is_repeat = table.iloc[:, 0].fillna("").isin(header[:1]).to_numpy(copy=True)
    if is_repeat.any():
        is_repeat[is_repeat] = (table[is_repeat].fillna("") == header).all(axis=1)
    if is_repeat.any():
        table = table[~is_repeat]
        notes.append(f"left out {is_repeat.sum()} repeats of the header")
    return table


def _columns_within_margins(table: pd.DataFrame, first_row: Row) -> range:
    """Return the positions of the columns, without the empty ones on the left and the right."""

    def is_empty(position: int) -> bool:
        return not first_row[position] and bool(table.iloc[:, position].isna().all())

    positions = range(table.shape[1])
    while len(positions) > 1 and is_empty(positions[0]):
        positions = positions[1:]
    while len(positions) > 1 and is_empty(positions[-1]):
        positions = positions[:-1]
    return positions


def _starts_with_units(rows: list[Row]) -> bool:
    """Tell whether the first row holds units: words above numbers, and nothing that data would."""
    if len(rows) < 2 or len(rows[0]) < 2 or any(map(_is_number, rows[0])):
        return False
    below = [row for row in rows[1:] if row != rows[0]]
    words = [
        (cell, column) for cell, *column in zip(rows[0], *below, strict=True) if _is_word(cell)
    ]
    if any(cell in column for cell, column in words):
        return False
    n_over_numbers = sum(_mostly_numbers(column) for _, column in words)
    # A single word among numbers may be a slip in a real row, which then has a name or a text too.
    may_be_data = any(
        not _mostly_numbers(column) and not _repeats_values(column) for _, column in words
    )
    return n_over_numbers > 1 or (n_over_numbers == 1 and not may_be_data)


def _ends_in_totals(table: pd.DataFrame) -> bool:
    """Tell whether the last row is called a total, and is the sum of some column."""
    if len(table) < 3 or not any(_TOTAL.fullmatch(text_of(cell)) for cell in table.iloc[-1, :3]):
        return False
    columns = (each(column, number_of, float) for _, column in table.items())
    return any(
        numbers[-1] != 0 and np.isclose(numbers[-1], np.nansum(numbers[:-1]), rtol=1e-3)
        for numbers in columns
    )


def _has_known_names(head: list[Row], position: int, known: Collection[str]) -> bool:
    """Tell whether a row has most known names, or one that is no value of the column below it."""
    row = head[position]
    keys = {name_key(name) for name in known}
    matches = [column for column, cell in enumerate(row) if name_key(cell) in keys]
    n_distinct = len({name_key(row[column]) for column in matches})
    # Names may be numbers, which a row of data can match by chance. Further down, all must match.
    n_needed = len(keys) if position > 0 else len(keys) // 2 + 1
    if len(matches) == n_distinct >= max(n_needed, min(len(row), 2)):
        return True
    below = [other for other in head[position + 1 :] if other != row]
    return any(
        _is_word(row[column]) and all(other[column] != row[column] for other in below)
        for column in matches
    )


def _looks_like_header(rows: list[Row]) -> bool:
    """Tell whether the first row holds names: words above numbers, or above other words."""
    first, *below = rows
    if not below:
        return False
    counting = [str(position) for position in range(len(first))]
    if first in (counting, ["", *counting[:-1]]):  # pandas' names for the columns of an array
        return True
    # Each column of numbers, and each of categories, has a vote.
    number_votes, category_votes = [], []
    for name, *column in zip(first, *below, strict=True):
        if _mostly_numbers(column):
            number_votes.append(_is_word(name) and name not in column)
        elif _is_word(name) and _repeats_values(column):
            category_votes.append(name not in column)
    if category_votes and all(category_votes) and _is_scale(first, below):
        return True
    if number_votes or all(cell in MISSING for cell in first):
        return 2 * sum(number_votes) >= max(len(number_votes), 1)
    if not category_votes or 0.5 < np.mean(category_votes) < 1:
        raise ValueError(
            "can't tell whether the first row is a header; say so with --header or --no-header"
        )
    return all(category_votes)


def _is_scale(first: Row, below: list[Row]) -> bool:
    """Tell whether a row has numbers at even steps, such as years, that no row below repeats."""
    columns = [column for column, cell in enumerate(first) if _is_number(cell)]
    if len(columns) < 3 or any(row[column] == first[column] for row in below for column in columns):
        return False
    steps = np.diff(each([first[column] for column in columns], number_of, float))
    return bool(steps[0]) and np.allclose(steps, steps[0])


def _is_number(cell: str) -> bool:
    return pd.notna(number_of(cell))


def _is_word(cell: str) -> bool:
    """Tell whether a cell is neither a number nor missing."""
    return number_of(cell) is None


def _mostly_numbers(column: Sequence[str]) -> bool:
    present = [cell for cell in column if cell not in MISSING]
    return sum(not _is_word(cell) for cell in present) > 0.8 * len(present)


def _repeats_values(column: Sequence[str]) -> bool:
    """Tell whether a column has few values, as one of categories does."""
    return len(set(column) - MISSING) <= len(column) / 2
