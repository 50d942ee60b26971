"""What kind of column this is: numbers, codes, dates, quantities, categories or free text.

Each `as_...` function looks at a training column, and returns a `Reading` if it is of that kind.
"""

import re
import warnings
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from coterie.core import Array
from coterie.tables import cells
from coterie.tables.categories import FEW_VALUES, MIN_ROWS_PER_VALUE
from coterie.tables.cells import MISSING, number_of, text_of
from coterie.tables.columns import MAX_NUMBER, Column, find_categories, read_column

MANY_VALUES = 32

_TIME_NAME = re.compile(
    r"(?i:(.*[\W_])?(date|time|datetime|timestamp|ts|at|created|updated|joined|born|dob|since)"
    r"([\W_].*)?)|.*[a-z](Date|Time|At)"
)
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d)?( ?[AaPp][Mm])?"
_DATE = re.compile(
    r"((?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|(19|20)\d\d-(0\d|1[012])"
    rf"|\d\d?[-. ]+{_MONTH}[-, ]+\d{{2,4}}|{_MONTH} (\d\d?,? )?\d{{2,4}}|{_MONTH}-\d{{4}})"
    rf"([T ,_-]+(at )?\d.{{0,30}}|Z)?|{_CLOCK}"
)
_YEAR_AND_MONTH = r"(19|20)\d\d(0[1-9]|1[012])"
_YEAR_TO_DAY = _YEAR_AND_MONTH + r"(0[1-9]|[12]\d|3[01])"
# Dates that can only be read by their layout, such as those of digits alone.
_TERSE_DATES = {
    "%b-%y": r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)-\d\d",
    "%Y%m": _YEAR_AND_MONTH,
    "%Y%m%d": _YEAR_TO_DAY,
    "%Y%m%d%H%M": _YEAR_TO_DAY + r"\d{4}",
    "%Y%m%d%H%M%S": _YEAR_TO_DAY + r"\d{6}",
    "%d%m%Y": r"[0-3]?\d(0[1-9]|1[012])(19|20)\d\d",
    "%m%d%Y": r"(0[1-9]|1[012])[0-3]\d(19|20)\d\d",
}
# These are dates only under a name such as "created_at".
_SERIAL_DATES = {
    "days": r"[34]\d{4}(\.\d+)?",
    "seconds": r"1\d{9}(\.\d+)?",
    "milliseconds": r"1\d{12}(\.\d+)?",
}
# Units that can be converted into each other, with their factors.
_UNIT_FAMILIES = [
    {unit: factor for units, factor in family.items() for unit in units.split(",")}
    for family in (
        {"": 1, "k": 1e3, "m,mn,million": 1e6, "b,bn,billion": 1e9},
        {"mm": 1e-3, "cm": 0.01, "m": 1, "km": 1e3, "in": 0.0254, "ft": 0.3048, "mi": 1609.344},
        {"mg": 1e-3, "g": 1, "kg": 1e3, "t": 1e6, "oz": 28.349523125, "lb,lbs": 453.59237},
        {"ml": 1e-3, "cl": 0.01, "dl": 0.1, "l": 1},
        {"b": 1, "k,kb": 1e3, "m,mb": 1e6, "g,gb": 1e9, "tb": 1e12},
        {
            "ms": 1e-3,
            "s,sec,secs,second,seconds": 1,
            "m,min,mins,minute,minutes": 60,
            "h,hr,hrs,hour,hours": 3600,
            "d,day,days": 86_400,
            "w,wk,week,weeks": 604_800,
            "mo,month,months": 2_629_800,
            "y,yr,yrs,year,years": 31_557_600,
        },
    )
]
# What stands between words, tags or the parts of a web address; or two characters of a script
# that has no spaces.
_WORD_BREAK = re.compile(r"[\s;,|]+|://|[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]{2}")


@dataclass
class Reading:
    """How a column is read, the values that this gives, and what the user should know of it."""

    how: Column
    values: Any
    remarks: list[str] = field(default_factory=list)


def sample_of(column: pd.Series | Array, size: int = 200) -> list[str]:
    """The distinct values of some rows from all over the column."""
    present = column[pd.notna(column)]
    rows = np.random.default_rng(0).choice(len(present), min(size, len(present)), replace=False)
    texts = map(text_of, present.take(np.sort(rows)).tolist())
    if sample := [text for text in dict.fromkeys(texts) if text not in MISSING]:
        return sample
    return [
        text for text in map(text_of, pd.unique(present)[:size].tolist()) if text not in MISSING
    ]


def as_numbers(how: Column, values: Array, labelled_code: bool) -> Reading:
    """Whole numbers that repeat may be codes too; each fold finds out whether they act so."""
    reading = Reading(how | {"finite": True}, values)
    if (huge := np.abs(values) >= MAX_NUMBER).any():
        reading.values = np.where(huge, np.nan, values)
        reading.remarks.append(f"took {huge.sum():,} infinite or huge values for missing")
    present = reading.values[~np.isnan(reading.values)]
    is_whole = not (present[:100] % 1).any() and not (present % 1).any()
    fewest = 2 if labelled_code else FEW_VALUES
    if is_whole and fewest < len(pd.unique(present)) <= 0.9 * len(present):
        reading.how["kind"] = "code"
    return reading


def as_dates(name: str, column: pd.Series, *, strict: bool = False) -> Reading | None:
    """With `strict`, an unclear order of day and month is an error, and so is any other cell."""
    sample = sample_of(column, 50)
    layouts = _TERSE_DATES | (_SERIAL_DATES if _TIME_NAME.fullmatch(name) else {})
    fitting = (
        layout
        for layout, pattern in layouts.items()
        if all(re.fullmatch(pattern, text) for text in sample)
    )
    dates = [text for text in sample if _DATE.fullmatch(text)]
    layout = next(fitting, None)
    if not sample or not (layout or len(dates) > 0.8 * len(sample)):
        return None
    day_first, is_clear = _day_comes_first(column)
    if strict and not is_clear:
        raise ValueError(
            f"in column {name!r}, dates such as {sample[0]!r} may have the day or the month first; "
            "write them as 2024-01-31"
        )
    how: Column = {"name": name, "kind": "date", "day_first": day_first}
    if layout := layout or _layout_of(dates[0], day_first):
        how["layout"] = layout
    reading = Reading(how, read_column(how | {"lenient": not strict}, column))
    if not is_clear:
        reading.remarks.append(f"took the {'day' if day_first else 'month'} to come first")
    unread = column[np.isnan(reading.values)]
    unread = unread[~cells.each(unread, lambda cell: text_of(cell) in MISSING, bool)]
    if len(unread) > np.isfinite(reading.values).sum() and unread.nunique() > 2:
        return None
    if len(unread):
        how["lenient"] = True
        reading.remarks.append(
            f"took {len(unread):,} cells such as {text_of(unread.iloc[0])!r} for missing dates"
        )
    return reading


def _day_comes_first(column: pd.Series) -> tuple[bool, bool]:
    """Whether dates such as 01/02/2024 start with the day, and whether the column proves it."""
    if column.dtype.kind != "O":
        return False, True
    starts = column.astype("str").str.lstrip(" '").str.slice(0, 8).dropna().unique().tolist()
    matches = filter(None, map(cells.DAY_AND_MONTH.match, starts))
    pairs = [(int(match[1]), int(match[2]), "." in match[0]) for match in matches]
    if not pairs:
        return False, True
    firsts, seconds, with_points = map(set, zip(*pairs, strict=True))
    if (max(firsts) > 12) != (max(seconds) > 12):
        return max(firsts) > 12, True
    # Monthly dates share their day, and points are written where the day comes first.
    return len(firsts) == 1 or (len(seconds) > 1 and with_points == {True}), False


def _layout_of(date: str, day_first: bool) -> str | None:
    """The format with which pandas can read a column of such dates at once. ISO needs none."""
    if date[:4].isdigit() and date[4] == "-":
        return None
    full, is_short = re.subn(r"^(\d\d?[-/.]\d\d?[-/.])(\d\d)(?!\d)", r"\g<1>20\2", date)
    with warnings.catch_warnings(action="ignore"):  # that the day can only come first
        layout = guess_datetime_format(full, dayfirst=day_first and not date[:4].isdigit())
    if not layout or "%Y" not in layout or "%Z" in layout:
        return None
    return layout.replace("%Y", "%y") if is_short else layout


def as_quantities(name: str, column: pd.Series) -> Reading | None:
    """Numbers with one unit, or with units that convert into each other."""
    sample = [text for text in sample_of(column) if not _means_missing(text)]
    amounts = [cells.amounts_of(text) for text in sample]
    if not amounts or None in amounts:
        return None
    numbers, written = zip(*(amount for cell in amounts for amount in cell or ()), strict=True)
    units = Counter(written)
    usual = units.most_common(1)[0][0]
    named = units.keys() - {""} if usual else units.keys()
    family = next((family for family in _UNIT_FAMILIES if named <= family.keys()), {usual: 1})
    # With several amounts in a cell, each needs its unit. And 2B among 1A and 3C is no billion.
    is_compound = len(written) > len(amounts)
    if not named <= family.keys() or named == {""} or (is_compound and "" in units):
        return None
    if usual in _UNIT_FAMILIES[0] and family is _UNIT_FAMILIES[0] and len(units) > 1:
        usual = ""
    factors = {unit: factor / family[usual] for unit, factor in family.items()}
    how = {"name": name, "kind": "quantity", "decimal": _decimal_mark(numbers), "finite": True}
    how["units"] = factors
    try:
        return Reading(how, read_column(how, column), [f"in {usual}"] if usual else [])
    except ValueError:  # a cell outside the sample is something else
        return None


def as_mixed(name: str, column: pd.Series) -> Reading | None:
    """Numbers among codes, or in a few frames such as ">20", "10+ years" and "2-10"."""
    sample = sample_of(column)
    numbered = [text for text in sample if not np.isnan(cells.leading_number(text))]
    frames = {re.sub(r"\d[\d.,]*", "0", text) for text in numbered}
    plain = [text for text in sample if number_of(text) is not None]
    is_framed = len(numbered) > max(2, len(sample) / 2) and len(frames) <= 6
    if not (is_framed or len(plain) > max(2, len(sample) / 2)):
        return None
    if len(plain) == len(sample) and _mixes_decimal_marks(column):
        raise ValueError(f"column {name!r} mixes decimal points and decimal commas")
    how = {"name": name, "kind": "mixed", "decimal": _decimal_mark(plain)}
    odd = next((cell for cell in column.unique() if number_of(cell) is None), "")
    return Reading(how, read_column(how, column), [f"such as {text_of(odd)[:40]!r}"])


def _mixes_decimal_marks(column: pd.Series) -> bool:
    """Of a column that neither mark reads alone: whether the two together do."""
    return all(number_of(cell) is not None for cell in column.unique().tolist())


def _decimal_mark(numbers: Any) -> str:
    return "," if any(number_of(text, ".") is None for text in numbers) else "."


def _means_missing(text: str) -> bool:
    return (number := number_of(text)) is not None and bool(np.isnan(number))


def as_text(name: str, column: pd.Series, *, however_short: bool = False) -> Reading | None:
    """Sentences, or phrases of which new rows often bring new ones."""
    sizes = column.value_counts()
    sample = sample_of(sizes.index.to_series())
    if len(sizes) <= min(MANY_VALUES, len(column) / 2) or not sample:
        return None
    words = np.mean([len(_WORD_BREAK.split(text)) for text in sample])
    frames = {re.sub(r"\d+", "0", text) for text in sample}  # "Order 17" is a code
    is_varied = (sizes == 1).sum() > 0.15 * sizes[~sizes.index.isin(MISSING)].sum()
    is_prose = len(frames) > 3 and (words >= 6 or (words >= 1.5 and is_varied))
    if not (is_prose or (however_short and len(sizes) > 0.9 * len(column))):
        return None
    how = {"name": name, "kind": "text"}
    return Reading(how, read_column(how, column))


def as_categories(name: str, column: pd.Series) -> Reading:
    """Any column can be read as categories."""
    how, remarks = find_categories(name, column, min_rows=MIN_ROWS_PER_VALUE)
    values = read_column(how, column)
    if len(values.dropna().unique()) > min(MANY_VALUES, 2 * len(how["values"])):
        how["open"] = True
    return Reading(how, values, remarks)
