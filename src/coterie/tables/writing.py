"""Predictions as CSV that is safe to open in a spreadsheet."""

import re
from typing import Any

import pandas as pd

# A spreadsheet would run such a cell. A number, or a lone sign, is harmless.
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]*$)")


def csv_text(table: pd.DataFrame, digits: int | None = None) -> str:
    """Text that would run as a formula gets an apostrophe in front. `digits` rounds p(CLASS)."""
    columns = []
    for name, column in table.items():
        if column.dtype.kind == "O":
            column = column.map({cell: _harmless(cell) for cell in column.unique()})
        elif digits and str(name).startswith("p("):
            column = column.round(digits)
        columns.append(column.rename(_harmless(name)))
    return pd.concat(columns, axis=1).to_csv(index=False, lineterminator="\n")


def _harmless(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
