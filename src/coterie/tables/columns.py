"""What a column is and how it is written: decided once, at training, and kept as plain data."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from coterie.core import Array
from coterie.tables import cells
from coterie.tables.cells import MISSING, each, number_of, spelling_key, text_of

# A "name" and a "kind": a number with its "decimal" mark, a category with its "values", a date
# with "day_first", or text that is passed on as it is, as a pandas Categorical if it has
# "categories". An "example" is optional.
Column = dict[str, Any]


def number_column(name: str, decimal: str = ".") -> Column:
    return {"name": name, "kind": "number", "decimal": decimal}


def category_column(name: str, values: Iterable[str]) -> Column:
    alike: dict[str, list[str]] = {}
    for value in sorted(values):
        alike.setdefault(spelling_key(text_of(value)), []).append(value)
    return {"name": name, "kind": "category", "values": alike}


def date_column(name: str, column: pd.Series) -> Column:
    found = (cells.DAY_AND_MONTH.match(text_of(cell)) for cell in column.unique().tolist())
    pairs = [(int(match[1]), int(match[2])) for match in found if match]
    day_first, month_first = (any(pair[at] > 12 for pair in pairs) for at in (0, 1))
    if pairs and day_first == month_first:
        raise ValueError(
            f"in column {name!r}, dates such as {text_of(column.dropna().iloc[0])!r} may have the "
            "day or the month first; write them as 2024-01-31"
        )
    return {"name": name, "kind": "date", "day_first": day_first}


def read_column(how: Column, column: Any) -> Any:
    """A Series or list of cells as an array of floats or of text."""
    if "categories" in how:
        codes = {own: at for at, own in enumerate(how["categories"])}
        found = each(column, lambda cell: codes.get(cells.written(cell), -1), int)
        return pd.Categorical.from_codes(found, how["categories"])
    if how["kind"] == "text":
        return each(column, lambda cell: _unless_missing(cells.written(cell)), "str")
    if how["kind"] == "category":
        return each(column, lambda cell: category_of(cell, how["values"]), "str")

    def read(cell: Any) -> float:
        if how["kind"] == "date":
            value = cells.seconds_of(cell, how["day_first"])
        else:
            value = number_of(cell, how["decimal"] + ".,")
        if value is None:
            raise ValueError(f"column {how['name']!r} should hold {how['kind']}s, but has {cell!r}")
        return value

    if how["kind"] == "date" or (values := plain_numbers(column, how["decimal"])) is None:
        return each(column, read, float)
    return values


def category_of(cell: Any, values: dict[str, list[str]]) -> str | None:
    """The known value that a cell spells, else its own text; None if it is missing."""
    text = text_of(cell)
    alike = values.get(spelling_key(text), [])
    if text in alike:
        return text
    return alike[0] if len(alike) == 1 and text not in MISSING else _unless_missing(text)


def _unless_missing(text: str) -> str | None:
    return None if text in MISSING else text


def plain_numbers(column: Any, mark: str = ".") -> Array | None:
    """The quick way, for a long column that is typed or holds bare numbers only."""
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
    """The columns that hold numbers. The whole table settles whether 1,234 is small or large."""
    found, marks = {}, {}
    columns = {name: column for name, column in table.items() if name not in skip}
    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        plain = list(threads.map(plain_numbers, columns.values()))
    for name, values in zip(columns, plain, strict=True):
        if values is not None:
            found[name] = number_column(name), values
        elif fitting := _marks(table[name]):
            marks[name] = fitting
    if marks:  # only then can 2.500 be anything but a plain number
        marks |= {name: _marks(table[name]) for name in found if table[name].dtype == "str"}
    separator = table.attrs.get("separator")
    point = "." in marks.values() or separator == ","
    comma = "," in marks.values() and not point
    for name, fitting in marks.items():
        mark = "," if fitting == "," or (comma and "," in fitting) else "."
        how = number_column(name, mark)
        found[name] = how, read_column(how, table[name])
        if len(fitting) == 2 and (cell := doubtful(table[name], "." if comma else ",")):
            if not point and not comma:
                raise ValueError(
                    f"in column {name!r}, the comma of {cell!r} may mark decimals or thousands; "
                    "save the table with decimal points and no thousands separators"
                )
            notes.append(f"in column {name!r}, read {cell!r} as {number_of(cell, mark):.15g}")
        if words := {*map(text_of, table[name][np.isnan(found[name][1])].unique())} - MISSING:
            notes.append(f"in column {name!r}, took {quoted(words)} for missing numbers")
    return found


def _marks(column: pd.Series) -> str:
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


def doubtful(column: pd.Series, mark: str) -> str | None:
    """A cell in which `mark` may be for decimals or for thousands."""
    pattern = re.compile(rf"[^\d.,]*[1-9]\d?\d?\{mark}\d{{3}}[^\d.,]*")
    texts = (cell for cell in column.unique().tolist() if isinstance(cell, str))
    return next(filter(pattern.fullmatch, texts), None)


def categories(name: str, column: pd.Series, notes: list[str], merge: bool = True) -> Column:
    """A column of categories, each in its most common spelling."""
    sizes: Counter[str] = Counter()
    for cell, size in column.value_counts(sort=False).items():
        sizes[text_of(cell)] += size
    sizes = +sizes  # without categories that no row has
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    values = sizes.keys() - MISSING
    codes = [value for value in values if len(value) == 2 and value.isupper()]
    if declared or len(codes) > len(values) / 2:
        values |= sizes.keys() & {"NA"}  # North America, or Namibia
    how = category_column(name, values)
    for key, alike in how["values"].items():
        if merge and not declared and len(alike) > 1 and _one_word(alike):
            usual = max(alike, key=sizes.__getitem__)
            notes.append(f"in column {name!r}, merged {quoted({*alike} - {usual})} into {usual!r}")
            how["values"][key] = [usual]
    return how


def _one_word(spellings: list[str]) -> bool:
    """Yes, yes and YES are one word. In codes such as Aa or hId, the case is the meaning."""
    words = [unicodedata.normalize("NFKC", spelling) for spelling in spellings]
    letters = "".join(filter(str.isalpha, words[0].lower()))
    usual = all(
        word in (word.lower(), word.upper(), word.capitalize(), word.title()) for word in words
    )
    return usual and (letters == "no" or (len(letters) > 2 and len(set(letters)) > 1))


def quoted(values: Iterable[Any]) -> str:
    return ", ".join(map(repr, sorted(values)))
