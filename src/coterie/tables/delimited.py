"""CSV and its kin. The first lines show the separator and the width; pyarrow parses the rest."""

import csv
import re
from collections import Counter
from collections.abc import Collection

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from coterie.tables.headers import HEAD, name_key, require_width

_SEPARATORS = "\t;|, "  # a comma may also mark decimals, and a space may be part of a value
_PREAMBLE = re.compile(r"\A(sep=.)?\s*[\r\n]")  # Excel's hint, and blank lines


def read_delimited(text: str, known: Collection[str], every_row: bool) -> pd.DataFrame:
    """A grid of text, with the header and any titles as its first rows."""
    preamble = _PREAMBLE.match(text)
    text = text[preamble.end() if preamble else 0 :].rstrip("\x1a")
    start = "\n".join(text[: 2**22].splitlines()[:HEAD])
    separator = max(_SEPARATORS, key=lambda separator: _regularity(start, separator))
    if every_row and [name_key(start.partition("\n")[0])] == [*map(name_key, known)]:
        separator = "\x1f"  # a lone column, whose spaces and commas are part of its values
    quote = _quote(text, separator)
    if separator == " ":
        text = re.sub(r"(?m)^[ \t]+|[ \t]+(?=\r?$)", "", text)
        text = re.sub(rf"({quote}[^{quote}]*{quote})|[ \t]+", lambda own: own[1] or " ", text)
    elif f"{separator} {quote}" in start:
        text = text.replace(f"{separator} {quote}", separator + quote)
    if not (rows := _rows(start, separator, quote)):
        return pd.DataFrame()
    require_width(width := _usual_width(rows))
    above = rows[: [len(row) for row in rows].index(width)]
    grid, odd_lines = _parse(text, separator, quote, width)
    notes = []
    for line in odd_lines:
        if (row := _rows(line, separator, quote)[0]) in above:
            continue
        footer = re.search(rf"\n\s*\n{re.escape(line)}\s*\Z", text[-1000:])
        may_be_row = len(row) > 1 or (every_row and not footer)
        if may_be_row and not line.startswith(("#", "```")):
            raise ValueError(f"a row has {len(row)} cells, not {width}: {line[:80]!r}")
        notes.append(f"left out the line {line[:80]!r}: it is no row of the table")
    grid = _on_top(above, grid) if above else grid
    grid.attrs = {"separator": separator, "notes": notes, "misfits": len(above)}
    return grid


def _parse(text: str, separator: str, quote: str, width: int) -> tuple[pd.DataFrame, list[str]]:
    """The rows that have `width` cells, and the other lines."""
    names, odd_lines = [str(at) for at in range(width)], []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f"{separator} \t"):
            odd_lines.append(row.text)
        return "skip"

    table = pyarrow.csv.read_csv(
        pa.py_buffer((text if text.endswith("\n") else text + "\n").encode()),
        pyarrow.csv.ReadOptions(column_names=names, block_size=2**22),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            quote_char=quote,
            newlines_in_values=quote in text,
            ignore_empty_lines=width > 1,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.large_string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    return table.to_pandas(), odd_lines


def _on_top(above: list[list[str]], grid: pd.DataFrame) -> pd.DataFrame:
    """The grid under its titles, or under a header of another width."""
    width = grid.shape[1]
    if len(above[-1]) == width - 1 > 1 and grid.iloc[:, -1].notna().any():
        above = [*above[:-1], ["", *above[-1]]]  # R writes no name over its row names
    padded = [(row + [""] * width)[:width] for row in above]
    return pd.concat([pd.DataFrame(padded, columns=grid.columns, dtype="str"), grid])


def _quote(text: str, separator: str) -> str:
    """Single quotes, if every cell that opens with a quote is enclosed in them."""
    if "'" not in text or not re.search(rf"'(?<![^{separator}\r\n ]')", text):
        return '"'
    enclosed = rf"'(?:[^'\n]|'')*' *(?![^{separator}\r\n])"
    found = re.findall(rf"(?<![^{separator}\r\n]) *(?:({enclosed})|['\"])", text)
    return "'" if found and all(found) else '"'


def _rows(text: str, separator: str, quote: str) -> list[list[str]]:
    text = text.replace("\t", " ") if separator == " " else text
    lines = (line.strip(" ") + "\n" for line in text.split("\n"))
    rows = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True)
    return [row for row in rows if any(row)]


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(map(len, reversed(rows)))
    return max(widths, key=lambda width: (widths[width], width > 1))


def _regularity(text: str, separator: str) -> float:
    """The share of rows that a separator cuts into the usual number of cells, if several."""
    rows = _rows(text, separator, _quote(text, separator))
    if not rows or (width := _usual_width(rows)) == 1:
        return 0.1 if separator == "," else 0
    share = sum(len(row) == width for row in rows) / len(rows)
    return share if share < 0.6 else 1 - _SEPARATORS.index(separator) / 100
