"""Our own reading and encoding of tables, as readers and expressions."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.predictor.expressions import (
    Expression,
    NotCompilable,
    codes_among,
    hstack,
    lookup,
    one_hot,
    read,
    read_with,
    require,
)
from coterie.predictor.inputs import CategoryReader, Notation, Reader, Spellings, is_missing
from coterie.tables.categories import pair_keys
from coterie.tables.cells import MISSING, leading_number, written
from coterie.tables.columns import MAX_NUMBER, TEXT_KINDS, Column, read_cell, read_column
from coterie.tables.features import DAY, PARTS

_REMEMBERED_CELLS = 1024  # of a column, among those that are slow to read
_MOST_RESPELT = 5_000  # categories of a column whose other usual spellings are exported too
_CURRENCIES = "$\u20ac\u00a3\u00a5"


@dataclass(frozen=True)
class SchemaReader(Reader):
    """Reads a cell as a `TableSchema` does, and passes the result to the reader `inner`."""

    inner: Reader
    how: Column = field(compare=False)

    is_plain = False

    @property
    def width(self) -> int:
        return self.inner.width

    def then(self, reader: Reader) -> Reader:
        return replace(self, inner=self.inner.then(reader))

    def read_cell(self, cell: Any) -> Any:
        if self.dtype is not None:  # pandas' type for categories, in which any other is missing
            text = written(cell)
            return self.inner.read_cell(text if text in self.dtype.categories else None)
        return self.inner.read_cell(read_cell(self.how, cell))

    def cell_reader(self) -> Callable[[Any], Any]:
        if self.how["kind"] in ("text", "date") and self.dtype is None:
            return self.read_cell
        remembered = lru_cache(_REMEMBERED_CELLS, typed=True)(self.read_cell)
        if isinstance(self.inner, CategoryReader) and self.dtype is None:
            codes = self.inner.codes
            return lambda cell: codes[cell] if cell in codes else remembered(cell)
        if self.inner.is_plain:
            return lambda cell: cell if type(cell) in (float, int) else remembered(cell)
        return remembered

    def read_column(self, cells: pd.Series) -> Array:
        if self.how["kind"] in ("category", "mixed") or self.dtype is not None:
            return super().read_column(cells)
        values = read_column(self.how, cells)
        if self.inner.is_plain and isinstance(values, np.ndarray):
            return values
        return self.inner.read_column(pd.Series(values, copy=False))

    def spellings(self) -> Spellings | None:
        kind, respelt = self.how["kind"], self.how.get("spellings")
        if kind == "date" or (kind in ("number", "code") and respelt is None):
            return None
        inner = self.inner.spellings()
        texts = [*MISSING, *(respelt or ()), *(inner.known if inner else ())]
        if kind != "text" and inner and len(texts) < _MOST_RESPELT:
            forms = str.lower, str.upper, str.title, "{}.".format, "{}.0".format
            texts += [form(text) for text in texts for form in forms]
        is_trimmed = kind != "text"
        known = {
            text.strip() if is_trimmed else text: self.read_cell(text) for text in sorted({*texts})
        }
        if inner:
            return Spellings(known, inner.unseen, is_trimmed)
        decimal = self.how.get("decimal", ".")
        factors = {
            re.escape(unit.replace(" ", "")): x for unit, x in self.how.get("units", {}).items()
        }
        skipped = _CURRENCIES + " " + ("," if decimal == "." else ".")
        return Spellings(
            known, Notation(skipped, decimal, factors | {"": 1, "%": 0.01}), is_trimmed
        )


@dataclass(frozen=True)
class LeadingNumberReader(Reader):
    """Reads the number that a text starts with."""

    is_plain = False

    def read_cell(self, cell: Any) -> float:
        return leading_number(cell)

    def spellings(self) -> Spellings:
        return Spellings({}, Notation("<>=~\u2264\u2265[(," + _CURRENCIES, ".", {r"([^\d].*)?": 1}))


@dataclass(frozen=True)
class TextReader(Reader):
    """Reads free text as the scores that a `TextScorer` gives it, or without one as its length."""

    scorer: Any = None

    is_plain = False

    @property
    def width(self) -> int:
        return 1 if self.scorer is None else self.scorer.coefficients_.shape[1]

    def read_cell(self, cell: Any) -> Any:
        if self.scorer is None:
            return np.nan if is_missing(cell) else len(str(cell))
        return self.scorer.transform([cell]).squeeze().tolist()

    def read_column(self, cells: pd.Series) -> Array:
        if self.scorer is None:
            return PARTS["length"](cells)
        scores = self.scorer.transform(cells.tolist())
        return scores if self.width > 1 else scores[:, 0]

    def spellings(self) -> Spellings:
        raise NotCompilable(
            f"column {self.column!r} is free text, which ONNX can't read. Fit without that "
            "column, or serve the model from Python"
        )


def table_schema(schema: Any, x: Expression) -> Expression:
    """It finds its columns by name, whatever x is."""
    columns = []
    for how in schema.features:
        dtype = pd.CategoricalDtype(how["categories"]) if "categories" in how else None
        column: Any = read(SchemaReader(how["name"], Reader(how["name"]), how, dtype=dtype))
        if how.get("finite") and how["kind"] not in TEXT_KINDS:  # also for cells that are floats
            column = np.where(abs(column) < MAX_NUMBER, column, np.nan)
        columns.append(column)
    return hstack(columns)


def feature_encoder(encoder: Any, x: Expression) -> Expression:
    columns = dict(zip(encoder.kinds, x.columns(), strict=True))

    def part_of(name: str, part: str) -> Any:
        if part == "length":
            return read_with(TextReader(name), columns[name])
        if part == "leading number":
            return read_with(LeadingNumberReader(name), columns[name])
        return PARTS[part](columns[name])

    features = [part_of(*named).astype(np.float32) for named in encoder.numbers_]
    for first, second in encoder.spans_:
        features.append(((columns[second] - columns[first]) / DAY).astype(np.float32))
    codes: list[Any] = []
    for name, part, table in encoder.categories_:
        if part == "value" and encoder.kinds[name] in TEXT_KINDS:
            positions = read_with(CategoryReader(name, tuple(table.codes_)), columns[name])
        else:
            positions = codes_among(list(table.codes_), part_of(name, part))
        features.append(_code_and_statistics(table, positions))
        codes.append(features[-1][:, 0])
    for first, second, table in encoder.pairs_:
        keys: Any = pair_keys(codes[first], codes[second])
        positions = codes_among(list(table.codes_), keys)
        features.append(_code_and_statistics(table, positions)[:, 1:])
    scores = [read_with(TextReader(name, scorer), columns[name]) for name, scorer in encoder.texts_]
    return hstack([*features, *scores])


def _code_and_statistics(table: Any, positions: Expression) -> Expression:
    """Of a `CategoryTable`, for a value's position among those that it knows."""
    rows = np.column_stack([np.arange(len(table.statistics_)), table.statistics_])
    return lookup(positions, rows[[*table.codes_.values()]], rows[0], rows[table.missing_code_])


def member_inputs(inputs: Any, x: Expression) -> Expression:
    columns: list[Any] = x.columns()
    numbers = [columns[at] for at in inputs.numbers_]
    if inputs.ranks is not None:
        maps = zip(numbers, inputs.knots_, inputs.levels_, strict=True)
        numbers = [
            np.where(np.isnan(x), 0, np.interp(x, knots, levels)) for x, knots, levels in maps
        ]
    gaps = [np.isnan(columns[at]) for at in inputs.gaps_]
    widths = zip(inputs.codes_, inputs.widths_, strict=True)
    flags = [one_hot(columns[at], 1 + np.arange(width)) for at, width in widths]
    return hstack([hstack(numbers).astype(np.float32), *gaps, *flags])


def text_columns(step: Any, x: Expression) -> Expression:
    columns = x.columns()
    for at, column in enumerate(columns):
        if column.op == "read" and (name := column.data.column) in step.names:
            if name not in step.categories_:
                raise NotCompilable("it takes text as it is")
            known = tuple(step.categories_[name])
            reader = CategoryReader(
                name, known, unseen_is_missing=True, dtype=pd.CategoricalDtype(known)
            )
            columns[at] = read_with(reader, column)
    return hstack(columns)


def table_encoder(encoder: Any, x: Expression) -> Expression:
    numbers: Any = x[:, encoder.numeric_]
    message = "X holds infinite or huge values; if they stand for missing ones, empty those cells"
    numbers = require(numbers, message, np.nextafter(MAX_NUMBER, 0), allow_nan=True)
    parts = [np.where(np.isnan(numbers), encoder.medians_, numbers)]
    for column, places in zip(x[:, ~encoder.numeric_].columns(), encoder.categories_, strict=True):
        positions = read_with(CategoryReader("", tuple(places), fill=""), column)
        parts.append(one_hot(lookup(positions, [*places.values()]), sorted({*places.values()})))
    return (hstack(parts) - encoder.means_) / encoder.scales_
