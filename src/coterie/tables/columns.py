"""How a column is written, and how its cells are read.

This is decided once, at training, and kept as plain data: a `Column`. `read_cell` reads one cell
by it. `read_column` gives the same values for a whole column, by quicker ways where it can.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from coterie.core import Array
from coterie.tables import cells
from coterie.tables.cells import MISSING, each, number_of, spelling_key, text_of

# A "name", a "kind", perhaps an "example", and what that kind needs:
#   number, code  "decimal", its mark. With "finite", infinite and huge values are gaps.
#   quantity      the same, and "units", the factor of each unit
#   date          "day_first", and perhaps a "layout". With "lenient", what is no date is a gap.
#   category      "values", the known spellings by their key. With "open", new values are usual.
#   mixed         "decimal", the mark of those cells that are numbers
#   text          nothing. With "categories", it is passed on as a pandas Categorical.
# "spellings" lists common cells that are not written as they are read, for an exported model.
Column = dict[str, Any]

TEXT_KINDS = ("category", "mixed", "text")  # read as text; the other kinds are read as floats
MAX_NUMBER = 1e38  # trees compute in single precision

_NOUNS = {"date": "dates", "quantity": "numbers with a known unit"}
_MERGES_SHOWN = 2
_MAX_SPELLINGS = 1_000


def number_column(name: str, decimal: str = ".") -> Column:
    return {"name": name, "kind": "number", "decimal": decimal}


def category_column(name: str, values: Iterable[str]) -> Column:
    spellings: dict[str, list[str]] = {}
    for value in sorted(values):
        spellings.setdefault(spelling_key(text_of(value)), []).append(value)
    return {"name": name, "kind": "category", "values": spellings}


def read_cell(how: Column, cell: Any) -> float | str | None:
    """One cell as a float, or as text. A gap is NaN among floats, and None among text."""
    match how["kind"]:
        case "text":
            return _unless_missing(cells.written(cell))
        case "category":
            return category_of(cell, how["values"])
        case "mixed":
            number = number_of(cell, how["decimal"] + ".,")
            if number is None or np.isinf(number):
                return text_of(cell)
            return None if np.isnan(number) else np.format_float_positional(number, trim="-")
        case "date":
            value = cells.seconds_of(cell, how["day_first"], how.get("layout"))
        case "quantity":
            value = cells.quantity_of(cell, how["units"], how["decimal"] + ".,")
        case _:
            value = number_of(cell, how["decimal"] + ".,")
    if value is None and not how.get("lenient"):
        wanted = _NOUNS.get(how["kind"], "numbers")
        raise ValueError(f"column {how['name']!r} should hold {wanted}, but has {cell!r}")
    return np.nan if value is None or (how.get("finite") and abs(value) >= MAX_NUMBER) else value


def read_column(how: Column, column: Any) -> Any:
    """A Series or list of cells as an array of floats or of text."""
    if "categories" in how:
        codes = {value: code for code, value in enumerate(how["categories"])}
        found = each(column, lambda cell: codes.get(cells.written(cell), -1), int)
        return pd.Categorical.from_codes(found, how["categories"])
    if not isinstance(column, list) and (values := _read_at_once(how, column)) is not None:
        return values
    return each(
        column, lambda cell: read_cell(how, cell), "str" if how["kind"] in TEXT_KINDS else float
    )


def _read_at_once(how: Column, column: pd.Series) -> Any:
    """The column without a Python call for each value, or None if its cells don't allow that."""
    if how["kind"] == "text" and column.dtype == "str":
        return column.mask(column.isin(MISSING)).array
    if how["kind"] in TEXT_KINDS:
        return None
    if how["kind"] == "date":
        numbers = _plain_dates(how, column)
    elif column.dtype.kind == "m" and how["kind"] == "quantity":
        numbers = column.dt.total_seconds().to_numpy(float, na_value=np.nan) * how["units"]["s"]
    else:
        numbers = plain_numbers(column, how["decimal"])
    if numbers is not None and how.get("finite") and (huge := abs(numbers) >= MAX_NUMBER).any():
        return np.where(huge, np.nan, numbers)
    return numbers


def _plain_dates(how: Column, column: pd.Series) -> Array | None:
    """pandas reads the dates that are in the column's layout, and `read_cell` the others."""
    layout = how.get("layout")
    if layout in cells.SERIAL_DATES and (counts := plain_numbers(column)) is not None:
        step, origin = cells.SERIAL_DATES[layout]
        return counts * step + origin
    if column.dtype.kind == "M":
        dates = pd.to_datetime(column, utc=True)
    elif column.dtype == "str" and layout not in cells.SERIAL_DATES:
        plausible = column.where(column.str.contains(r"\d" if layout else r"^\d{4}-\d\d-\d\d"))
        dates = pd.to_datetime(plausible, format=layout or "ISO8601", utc=True, errors="coerce")
    else:
        return None
    unread = dates.isna().to_numpy()
    seconds = dates.dt.tz_localize(None).to_numpy("datetime64[us]").astype(np.int64) / 1e6
    seconds[unread] = each(column[unread], lambda cell: read_cell(how, cell), float)
    return seconds


def category_of(cell: Any, values: dict[str, list[str]]) -> str | None:
    """The known value that a cell spells, else its own text; None if it is missing."""
    text = text_of(cell)
    spellings = values.get(spelling_key(text), [])
    if text in spellings:
        return text
    return spellings[0] if len(spellings) == 1 and text not in MISSING else _unless_missing(text)


def _unless_missing(text: str) -> str | None:
    return None if text in MISSING else text


def plain_numbers(column: Any, mark: str = ".") -> Array | None:
    """The floats of a long column that is typed or holds bare numbers only; else None."""
    if isinstance(column, list):
        return None
    if column.dtype.kind in "buif":
        return column.to_numpy(float, na_value=np.nan)
    if column.dtype != "str" or column.empty or number_of(column.array[0]) is None:
        return None
    text = pa.array(column.array)
    if mark == ".":
        with suppress(pa.ArrowInvalid):
            return np.asarray(pc.cast(text, pa.float64()))
    text = pc.utf8_trim_whitespace(text)
    text = pc.if_else(pc.is_in(text, pa.array(MISSING)), None, text)
    if mark == ",":  # a point must then fail the cast
        text = pc.replace_substring(pc.replace_substring(text, ".", "_"), ",", ".")
    with suppress(pa.ArrowInvalid):
        return np.asarray(pc.cast(text, pa.float64()))
    return None


def read_numbers(
    table: pd.DataFrame, notes: list[str], skip: Collection[str] = ()
) -> dict[str, tuple[Column, Array]]:
    """The columns that hold numbers, with a note for each guess that was needed."""
    found, remarks = find_numbers(table, skip)
    notes += [f"in column {name!r}, {remark}" for name in remarks for remark in remarks[name]]
    return found


def find_numbers(
    table: pd.DataFrame, skip: Collection[str] = ()
) -> tuple[dict[str, tuple[Column, Array]], dict[str, list[str]]]:
    """The columns that hold numbers, and remarks on them, both by name.

    The whole table settles whether 1,234 is small or large.
    """
    found, marks = {}, {}
    columns = {name: column for name, column in table.items() if name not in skip}
    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        plain = list(threads.map(plain_numbers, columns.values()))
    for name, values in zip(columns, plain, strict=True):
        if values is not None:
            found[name] = number_column(name), values
        elif fitting := _fitting_marks(table[name]):
            marks[name] = fitting
    is_grouped = table.attrs.get("separator") == ";" and any(
        _has_points_for_thousands(table[name]) for name in found
    )
    if marks or is_grouped:  # only then can 2.500 be anything but a plain number
        marks |= {name: _fitting_marks(table[name]) for name in found if table[name].dtype == "str"}
    uses_point = "." in marks.values() or table.attrs.get("separator") == ","
    uses_comma = ("," in marks.values() or is_grouped) and not uses_point
    remarks: dict[str, list[str]] = {name: [] for name in marks}
    for name, fitting in marks.items():
        mark = "," if fitting == "," or (uses_comma and "," in fitting) else "."
        how = number_column(name, mark)
        values = read_column(how, table[name])
        found[name] = how, values
        if len(fitting) == 2 and (cell := doubtful(table[name], "." if uses_comma else ",")):
            if not uses_point and not uses_comma:
                raise ValueError(
                    f"in column {name!r}, the comma of {cell!r} may mark decimals or thousands; "
                    "save the table with decimal points and no thousands separators"
                )
            remarks[name].append(f"read {cell!r} as {number_of(cell, mark):.15g}")
        if words := {*map(text_of, table[name][np.isnan(values)].unique())} - MISSING:
            remarks[name].append(f"took {quoted(words)} for missing numbers")
    return found, remarks


def _fitting_marks(column: pd.Series) -> str:
    """The decimal marks with which every cell reads as a number."""
    if any(number_of(cell) is None for cell in column.array[:20]):
        return ""
    distinct = column.unique().tolist()
    if all(pd.isna(number_of(cell)) for cell in distinct):
        return ""
    return "".join(
        mark
        for mark in ".,"
        if plain_numbers(column, mark) is not None
        or all(number_of(cell, mark) is not None for cell in distinct)
    )


def _has_points_for_thousands(column: pd.Series) -> bool:
    """Whether cells such as 950 stand beside cells such as 2.808, and no other use of a point."""
    texts = column.dropna().astype("str")
    return bool(
        texts.str.contains(".", regex=False).any()
        and texts.str.fullmatch(r"-?[1-9]\d\d?").any()
        and texts.str.fullmatch(r"-?(0|[1-9]\d{0,2}(\.\d{3})*)").all()
    )


def doubtful(column: pd.Series, mark: str) -> str | None:
    """A cell in which `mark` may be for decimals or for thousands."""
    pattern = re.compile(rf"[^\d.,]*[1-9]\d?\d?\{mark}\d{{3}}[^\d.,]*")
    texts = (cell for cell in column.unique().tolist() if isinstance(cell, str))
    return next(filter(pattern.fullmatch, texts), None)


def find_categories(
    name: str, column: pd.Series, merge: bool = True, min_rows: int = 1
) -> tuple[Column, list[str]]:
    """A column of categories, each in its commonest spelling, and a remark on what was merged.

    Values that fewer than `min_rows` rows have are still read, but not stored.
    """
    sizes: Counter[str] = Counter()
    counted = column.value_counts(sort=False)
    for cell, size in zip(counted.index.tolist(), counted.tolist(), strict=True):
        sizes[text_of(cell)] += size
    sizes = +sizes  # without categories that no row has
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    values = sizes.keys() - MISSING
    codes = [value for value in values if len(value) == 2 and value.isupper()]
    if declared or len(codes) > len(values) / 2:
        values |= sizes.keys() & {"NA"}  # North America, or Namibia
    how, merges = category_column(name, values), []
    for key, spellings in list(how["values"].items()):
        if sum(map(sizes.__getitem__, spellings)) < min_rows:
            del how["values"][key]
        elif merge and not declared and len(spellings) > 1 and _are_one_word(spellings):
            usual = max(spellings, key=sizes.__getitem__)
            merges.append(f"{quoted({*spellings} - {usual})} into {usual!r}")
            how["values"][key] = [usual]
    if len(merges) > _MERGES_SHOWN:
        merges[1:] = [f"the spellings of {len(merges) - 1:,} more values"]
    return how, [f"merged {' and '.join(merges)}"] if merges else []


def with_spellings(how: Column, column: pd.Series, min_rows: int) -> Column:
    """`how`, with the commonest of the column's cells that reading changes, such as "$1,200"."""
    is_plain = how.get("decimal") == "." and plain_numbers(column) is not None
    if is_plain or column.dtype.kind != "O" or how["kind"] in ("date", "text"):
        return how
    sizes = column.value_counts()
    common = sizes.index[sizes >= min_rows].tolist()
    texts = [cell for cell in common if isinstance(cell, str) and cell not in MISSING]
    changed = (cell for cell in texts if _is_respelt(how, cell))
    spellings = list(islice(changed, _MAX_SPELLINGS))
    return how | {"spellings": spellings} if spellings or how["kind"] != "category" else how


def _is_respelt(how: Column, cell: str) -> bool:
    if how["kind"] == "category":
        return read_cell(how, cell) != cell
    try:
        return float(cell) != number_of(cell, how["decimal"] + ".,")
    except ValueError:
        return True


def _are_one_word(spellings: list[str]) -> bool:
    """Yes, yes and YES are one word. In codes such as Aa or hId, the case is the meaning."""
    words = [unicodedata.normalize("NFKC", spelling) for spelling in spellings]
    letters = "".join(filter(str.isalpha, words[0].lower()))
    usual = all(
        word in (word.lower(), word.upper(), word.capitalize(), word.title()) for word in words
    )
    return usual and (letters == "no" or (len(letters) > 2 and len(set(letters)) > 1))


def quoted(values: Iterable[Any]) -> str:
    return ", ".join(map(repr, sorted(values)))
