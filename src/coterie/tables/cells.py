"""What one cell means: text, a number in either notation, a quantity, a date, or nothing.

Each reader takes a single cell, so a row never depends on the rows around it.
"""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import dateutil.parser
import numpy as np
import pandas as pd

MISSING = {"", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>"}
DAY_AND_MONTH = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.]\d\d")
# Dates that are written as a count: the seconds in one step, and the time of step 0.
SERIAL_DATES = {"days": (86_400, -25_569 * 86_400), "seconds": (1, 0), "milliseconds": (1e-3, 0)}

# Among text these may be real values, such as the class "-".
_NO_NUMBER = re.compile(r"--?|[.\u2013\u2014]|na|none|null|missing|unknown|#[a-z/0]+[!?]?")
_DECORATION = re.compile(r"^'|['\u2019](?=\d{3})|[\s$\u20ac\u00a3\u00a5%]")
_NOTATIONS = {
    mark: re.compile(
        rf"[+-]?((([1-9]\d{{0,2}}(\{group}\d{{3}})+|\d+)(\{mark}\d*)?|\{mark}\d+)(e[+-]?\d+)?"
        "|inf(inity)?)"
    )
    for mark, group in (".,", ",.")
}
_LEADING_NUMBER = re.compile(
    r"[<>=~\u2264\u2265\[(\s$\u20ac\u00a3]*(-?\d{1,30}(,\d{3}(?!\d))*(\.\d+)?)", re.ASCII
)
_AMOUNT = re.compile(r"([+-]?\d[\d.,]*+) ?((?:[^\W\d_]|\u00b0)[^\d\s+-]*+(?: [^\W\d]++)?+|)")
_AMOUNTS = re.compile(rf"{_AMOUNT.pattern}(?: ?(?=\d){_AMOUNT.pattern}){{0,2}}")
_CURRENCY_FIRST = re.compile(r"^(USD|EUR|GBP|CHF|CAD|AUD|INR|JPY|Rs\.?|R\$|kr\.?|\u20b9) ?(\d.*)")
_DURATION = re.compile(r"-?\d{1,5} days?,? \+?\d\d?:\d\d:\d\d(\.\d+)?")  # as pandas writes it
_STOPWATCH = re.compile(r"\d{1,5}(:[0-5]\d){1,2}(\.\d+)?")
_TRUTH = {"true": "1", "false": "0"}
_FEW_ROWS = 32  # up to here, plain lists are quicker than pandas


def written(cell: Any) -> str:
    """A cell as text, whatever type carried it: 3.0 is "3", and a missing cell is ""."""
    if isinstance(cell, str):
        return cell
    if pd.isna(cell) is True:
        return ""
    return str(cell).removesuffix(".0").removesuffix(" 00:00:00")


def text_of(cell: Any) -> str:
    """A cell's text without the spaces or single quotes around it."""
    text = unicodedata.normalize("NFC", written(cell).strip())
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] == "'" else text


def spelling_key(text: str) -> str:
    """Equal for what may be one value: Yes and YES., 7 and 007, True and 1."""
    key = unicodedata.normalize("NFKC", text).casefold().removesuffix(".")
    whole = re.fullmatch(r"\+?0*(-?\d+)([.,]0+)?", key)
    return whole[1] if whole else _TRUTH.get(key, key)


def number_of(cell: Any, marks: str = ".,") -> float | None:
    """The number under the first decimal mark that fits; NaN if missing, None if no number."""
    if isinstance(cell, int | float):
        return float(cell)
    text = text_of(cell)
    lower = unicodedata.normalize("NFKC", text).lower()
    if text in MISSING or _NO_NUMBER.fullmatch(lower):
        return np.nan
    bare = _DECORATION.sub("", _TRUTH.get(lower, lower)).replace("\u2212", "-")
    if bare.startswith("(") and bare.endswith(")"):  # an accountant's minus
        bare = f"-{bare[1:-1]}"
    for mark in marks if isinstance(cell, str) else ".":
        if _NOTATIONS[mark].fullmatch(bare):
            digits = bare.replace("," if mark == "." else ".", "").replace(",", ".")
            return float(digits) / (100 if lower.endswith("%") else 1)
    return None


def leading_number(cell: Any) -> float:
    """The number that a cell starts with: 20 for ">20", 98117 for "98117-1234"; else NaN."""
    found = _LEADING_NUMBER.match(written(cell))
    return float(found[1].replace(",", "")) if found else np.nan


def amounts_of(cell: Any) -> list[tuple[str, str]] | None:
    """A cell's numbers as written, each with its unit; None if it holds anything else.

    "1h 30min" has two amounts, "EUR 5" has one, and so has "5", whose unit is "".
    """
    text = written(cell).strip()
    if isinstance(cell, timedelta) or _DURATION.fullmatch(text):
        return [(f"{pd.Timedelta(cell).total_seconds():.6f}", "s")]
    if _STOPWATCH.fullmatch(text):
        return list(zip(reversed(text.split(":")), ("s", "min", "h"), strict=False))
    text = _CURRENCY_FIRST.sub(r"\2 \1", text_of(text)).lstrip("$\u20ac\u00a3\u00a5")
    if not _AMOUNTS.fullmatch(text):
        return None
    return [(number, unit.lower().rstrip(".")) for number, unit in _AMOUNT.findall(text)]


def quantity_of(cell: Any, units: dict[str, float], marks: str = ".,") -> float | None:
    """A cell's amounts, each times its unit's factor; NaN if missing, None if no quantity."""
    if (plain := number_of(cell, marks)) is not None:
        return plain
    if (amounts := amounts_of(cell)) is None:
        return None
    total = 0.0
    for number, unit in amounts:
        if unit not in units or (value := number_of(number, marks)) is None:
            return None
        total += value * units[unit]
    return total


def seconds_of(cell: Any, day_first: bool, layout: str | None = None) -> float | None:
    """A date as seconds since 1970; NaN if missing, None if no date.

    The `layout` is tried first. It is a format of `strptime`, or a key of `SERIAL_DATES`.
    """
    if (text := text_of(cell)) in MISSING:
        return np.nan
    if layout in SERIAL_DATES and (count := number_of(text)) is not None:
        step, origin = SERIAL_DATES[layout]
        return count * step + origin
    if layout:
        with suppress(ValueError):
            return _timestamp(datetime.strptime(text, layout))
    day_first = day_first and bool(DAY_AND_MONTH.match(text))
    with suppress(ValueError, OverflowError):
        try:
            date = datetime.fromisoformat(text)  # a hundred times quicker, where it applies
        except ValueError:
            date = dateutil.parser.parse(text, default=datetime(2000, 1, 1), dayfirst=day_first)
        return _timestamp(date)
    return None


def _timestamp(date: datetime) -> float:
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp()


def frame_of(rows: Any) -> pd.DataFrame:
    """A pandas, polars or Arrow table, or an array, as a pandas table. A dict of cells is a row."""
    if isinstance(rows, pd.DataFrame):
        return rows
    if isinstance(rows, Mapping) and not any(map(pd.api.types.is_list_like, rows.values())):
        return pd.DataFrame([rows])
    return rows.to_pandas() if hasattr(rows, "to_pandas") else pd.DataFrame(rows)


def columns_of(table: pd.DataFrame) -> Sequence[Any]:
    """The columns, in the form that is quickest for `each`."""
    if len(table) <= _FEW_ROWS:
        return table.to_numpy(object).T.tolist()
    return [column for _, column in table.items()]


def each(column: Any, read: Callable[[Any], Any], dtype: Any) -> Any:
    """An array of `read(cell)`, calling it once per distinct value of a long column."""
    make = pd.array if dtype == "str" else np.array
    if isinstance(column, list):
        return make([read(cell) for cell in column], dtype)
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    return make([read(cell) for cell in distinct.tolist()], dtype).take(codes)
