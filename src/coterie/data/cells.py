"""What a column's cells mean: numbers in either notation, text, class labels, or nothing."""

import unicodedata
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from coterie.arrays import Array
from coterie.compiled import in_threads

MISSING = ["", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>"]
# Among text these may be real values, such as the class "-".
_MISSING_NUMBER = ["-", "--", ".", "\u2013", "\u2014", "na", "none", "null", "missing", "unknown"]
_SPREADSHEET_ERROR = r"#[A-Z/0]+[!?]?"
_DECORATION = "^'|[\\s\u00a0\u202f'\u2019$\u20ac\u00a3\u00a5%]"
_NOTATIONS = {
    mark: rf"[+-]?(([1-9]\d{{0,2}}(\{group}\d{{3}})+|\d+)(\{mark}\d*)?|\{mark}\d+)([eE][+-]?\d+)?"
    for mark, group in (".,", ",.")
}


def text_of(column: pd.Series) -> pd.Series:
    """The cells as trimmed text, with NaN for a missing one."""
    text = column.astype("str").str.strip()
    if column.dtype.kind == "f":
        text = text.str.removesuffix(".0")
    return text.mask(text.isin(MISSING))


def is_number(cells: pd.Series) -> pd.Series:
    return _bare(text_of(cells)).str.fullmatch("|".join(f"({own})" for own in _NOTATIONS.values()))


def parse_numbers(table: pd.DataFrame) -> dict[str, Array]:
    """The columns that hold numbers. The whole table settles whether 1,234 is small or large."""
    numbers: dict[str, Array] = {}
    spelled: dict[str, tuple[pd.Series, list[str]]] = {}
    columns, casts = [column for _, column in table.items()], {}

    def cast(part: slice) -> None:
        casts.update({column.name: _plain_numbers(column) for column in columns[part]})

    in_threads(cast, len(columns), grain=2**17 // (len(table) + 1) + 1)
    for name, column in zip(table.columns, columns, strict=True):
        if (plain := casts[name]) is not None:
            numbers[name] = plain
        elif marks := _notations(column):
            spelled[name] = _bare(text_of(column)), marks
    decimal_comma = any(marks == [","] for _, marks in spelled.values())
    for name in list(numbers) if decimal_comma else []:
        if table[name].dtype.kind not in "iuf" and "," in _notations(table[name]):
            spelled[name] = _bare(text_of(table[name])), [","]
    for name, (bare, marks) in spelled.items():
        mark = "," if decimal_comma and "," in marks else marks[0]
        doubtful = bare[bare.str.contains(",")]
        if len(marks) > 1 and not decimal_comma and len(doubtful):
            _require_decimal_point(table, name, doubtful.iloc[0])
        digits = bare.str.replace("," if mark == "." else ".", "").str.replace(",", ".")
        percent = text_of(table[name]).str.endswith("%").to_numpy(bool)
        numbers[name] = digits.astype(float).to_numpy() / np.where(percent, 100, 1)
    return numbers


def _plain_numbers(column: pd.Series) -> Array | None:
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=np.nan)
    try:
        return pc.cast(pa.array(column.array.astype("str", copy=False)), pa.float64()).to_numpy(
            zero_copy_only=False
        )
    except pa.ArrowInvalid:
        return None


def _bare(text: pd.Series) -> pd.Series:
    text = text.mask(
        text.str.lower().isin(_MISSING_NUMBER) | text.str.fullmatch(_SPREADSHEET_ERROR)
    )
    bare = text.str.replace(_DECORATION, "", regex=True).str.replace("\u2212", "-")
    return bare.str.replace(r"^\((.*)\)$", r"-\1", regex=True)


def _notations(column: pd.Series) -> list[str]:
    """The decimal marks with which every cell reads as a number."""
    values = _bare(text_of(column.drop_duplicates())).dropna()
    fits = {mark: values.str.fullmatch(pattern) for mark, pattern in _NOTATIONS.items()}
    marks = [mark for mark, fit in fits.items() if len(values) and fit.all()]
    either = fits["."] | fits[","]
    if not marks and either.sum() > 10 and either.mean() > 0.8:
        usual = max(fits.values(), key=pd.Series.sum)
        odd = text_of(column)[usual.idxmin()]
        raise ValueError(f"column {column.name!r} holds numbers, but also {odd!r}; fix or empty it")
    return marks


def _require_decimal_point(table: pd.DataFrame, name: str, value: str) -> None:
    if table.attrs.get("separator") == ",":
        return
    cells = (text_of(column) for _, column in table.items())
    if not any(own.str.fullmatch(r"-?\d*\.(\d{1,2}|\d{4,})").any() for own in cells):
        raise ValueError(
            f"in column {name!r}, the comma of {value!r} may mark decimals or thousands; "
            "save the table with decimal points and no thousands separators"
        )


def spelling_key(value: object) -> str:
    """Equal for values that differ only in case, letter width or a closing full stop."""
    return unicodedata.normalize("NFKC", str(value)).casefold().removesuffix(".")


def one_spelling(text: pd.Series) -> pd.Series:
    """Each value in its most common spelling. Short codes keep theirs: a is not A."""
    counts = text.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    if counts.empty or counts.index.str.len().max() <= 2:
        return text
    usual = {spelling_key(value): value for value in counts.index[::-1]}
    if len(usual) == len(counts):
        return text
    return text.map({value: usual[spelling_key(value)] for value in counts.index})


def labels_of(column: pd.Series) -> pd.Series:
    """Class labels: whole numbers if all of them are, else text. Missing ones are NaN."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    text = text_of(pd.Series(distinct))
    present = text.dropna()
    if present.str.fullmatch(r"[+-]?(0|[1-9]\d{0,17})([.,]0+)?").all():
        whole: Any = text.str.replace(r"^\+|[.,]0+$", "", regex=True).astype("Int64")
        return pd.Series(whole.array[codes], column.index, name=column.name)
    if is_number(present).all() and present.str.contains(r"[.,]\d*[1-9]").any():
        raise ValueError(f"column {column.name!r} holds continuous values, not classes")
    return one_spelling(pd.Series(text.array[codes], column.index, name=column.name))


def label_array(labels: pd.Series) -> Array:
    codes, distinct = pd.factorize(labels)
    return np.array(distinct.tolist())[codes]
