"""Reading CSV, and text that is separated by semicolons, tabs, bars or spaces.

The first rows show the separator and the number of columns. pyarrow then parses the whole text,
and every cell stays text, as it was written. Finding the header is left to `headers`.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import groupby, islice

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from coterie.tables.headers import HEAD, name_key, require_width

# In order of preference: a comma may also mark decimals, and a space may be part of a value.
_SEPARATORS = "\t;|, "
_NO_SEPARATOR = "\x1f"  # a control character, which leaves every line in one piece
_PREAMBLE = re.compile(r"\A(sep=.)?\s*[\r\n]")  # Excel's hint, and blank lines
_LINE_END = re.compile(r"\r\n?|\n")
_BLOCK_SIZE = 2**22  # how much text is parsed at a time, and so the longest row that is safe


def read_delimited(text: str, known: Collection[str], every_row: bool) -> pd.DataFrame:
    """Parse text into a grid of cells, whose first rows are the header and any titles above it.

    Parameters
    ----------
    text : str
        The whole file.
    known : collection of str
        Names of columns that the file is expected to have.
    every_row : bool
        Whether a line with a single cell is an error. Otherwise it is taken for a remark.

    Returns
    -------
    DataFrame
        Its `attrs` hold the "separator", "notes" on the lines that were left out, and the number
        of "misfits": the lines at the top that had another width than the table.
    """
    preamble = match[0] if (match := _PREAMBLE.match(text)) else ""
    text = text[len(preamble) :].rstrip("\x1a")  # DOS ended its files with this character
    start = text[:_BLOCK_SIZE]
    first_line = _LINE_END.split(start, maxsplit=1)[0]
    if every_row and [name_key(first_line)] == [name_key(name) for name in known]:
        separator = _NO_SEPARATOR  # the spaces and commas of a lone column are part of its values
    else:
        separator = max(_SEPARATORS, key=lambda candidate: _regularity(start, candidate))
    quote = _quote_character(text, separator)
    text = _without_padding(text, separator, quote)

    first_rows = _first_rows(start, separator, quote)
    if not first_rows:
        return pd.DataFrame()
    width = _usual_width(first_rows)
    require_width(width)
    try:
        grid, odd_lines = _parse(text, separator, quote, width)
    except pa.ArrowInvalid:
        _require_closed_quotes(preamble + text, separator, quote)
        raise
    if quote in text and _may_have_cells_over_lines(text, quote, len(grid) + len(odd_lines)):
        _require_closed_quotes(preamble + text, separator, quote)

    misfits = first_rows[: [len(row) for row in first_rows].index(width)]
    notes = []
    for line in odd_lines:
        row = next(iter(_first_rows(line, separator, quote)), [])
        if row in misfits:
            continue
        is_footer = re.search(rf"\n\s*\n{re.escape(line)}\s*\Z", text[-1000:])
        may_be_row = len(row) > 1 or (every_row and not is_footer)
        if may_be_row and not line.startswith(("#", "```")):
            raise ValueError(f"a row has {len(row)} cells, not {width}: {line[:80]!r}")
        notes.append(f"left out the line {line[:80]!r}: it is no row of the table")
    if misfits:
        grid = _with_rows_on_top(grid, misfits)
    grid.attrs = {"separator": separator, "notes": notes, "misfits": len(misfits)}
    return grid


def _parse(text: str, separator: str, quote: str, width: int) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows that have `width` cells, and the text of the other lines."""
    names = [str(position) for position in range(width)]
    odd_lines = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f"{separator} \t"):
            odd_lines.append(row.text)
        return "skip"

    table = pyarrow.csv.read_csv(
        pa.py_buffer((text if text.endswith("\n") else text + "\n").encode()),
        pyarrow.csv.ReadOptions(column_names=names, block_size=_BLOCK_SIZE),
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


def _with_rows_on_top(grid: pd.DataFrame, rows: list[list[str]]) -> pd.DataFrame:
    """Put titles, or a header of another width, back above the grid."""
    width = grid.shape[1]
    # R writes no name over its row names, so its header is one cell short.
    if len(rows[-1]) == width - 1 > 1 and grid.iloc[:, -1].notna().any():
        rows = [*rows[:-1], ["", *rows[-1]]]
    padded = [(row + [""] * width)[:width] for row in rows]
    return pd.concat([pd.DataFrame(padded, columns=grid.columns, dtype="str"), grid])


def _regularity(text: str, separator: str) -> tuple[float, int]:
    """Rate a separator by how many of the first rows it cuts into equal widths.

    Among those that fit most rows, the one whose table starts highest wins: a `;` that is in every
    row of a CSV, but not in its header, is part of a value.
    """
    first_lines = "\n".join(islice(_lines(text), HEAD))
    rows = _first_rows(text, separator, _quote_character(first_lines, separator))
    if not rows or (width := _usual_width(rows)) == 1:
        return 0.1 if separator == "," else 0, 0
    fits = [len(row) == width for row in rows]
    regular = sum(fits) / len(rows)
    if regular < 0.6 or separator == " ":  # spaces fit many a title by chance
        return min(regular, 0.6), 0
    runs = [list(run) for fit, run in groupby(range(len(rows)), fits.__getitem__) if fit]
    return 1, -max(runs, key=len)[0]


def _first_rows(text: str, separator: str, quote: str) -> list[list[str]]:
    """Return the cells of the first rows, without the empty rows."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * _BLOCK_SIZE))
    lines = _lines(text)
    if separator == " ":
        lines = (line.replace("\t", " ") for line in lines)
    rows = csv.reader(
        (line.strip(" ") + "\n" for line in lines),
        delimiter=separator,
        quotechar=quote,
        skipinitialspace=True,
    )
    return [row for row in islice(rows, HEAD) if any(row)]


def _lines(text: str) -> Iterator[str]:
    """Yield the lines. Unlike `str.splitlines`, this breaks none at a form feed or at U+2028."""
    return (line[1] for line in re.finditer(r"(?!\Z)([^\r\n]*)(?:\r\n?|\n)?", text))


def _usual_width(rows: list[list[str]]) -> int:
    """Return the commonest number of cells. In a tie the later rows win, since titles are first."""
    counts = Counter(map(len, reversed(rows)))
    return max(counts, key=lambda width: (counts[width], width > 1))


def _quote_character(text: str, separator: str) -> str:
    """Return the single quote if it encloses every cell that opens with a quote of either kind."""
    opening_apostrophe = rf"'(?:(?<![^{separator}\r\n]')|(?<=[{separator}\r\n ] '))"
    if "'" not in text or not re.search(opening_apostrophe, text):
        return '"'
    enclosed = rf"'(?:[^'\n]|'')*' *(?![^{separator}\r\n])"
    quoted_cells = re.findall(rf"(?<![^{separator}\r\n]) *(?:({enclosed})|['\"])", text)
    return "'" if quoted_cells and all(quoted_cells) else '"'


def _without_padding(text: str, separator: str, quote: str) -> str:
    """Remove the spaces that pyarrow would misread. What stands within quotes stays as it is."""
    quoted_cell = rf"{quote}(?:[^{quote}]++|{quote}{quote})*+{quote}"
    if separator == " ":  # columns may be aligned with any number of spaces
        text = re.sub(r"(?m)^[ \t]+|[ \t]+(?=\r?$)", "", text)
        return re.sub(rf"({quoted_cell})|[ \t]+", lambda match: match[1] or " ", text)
    # After a space, as in `1, "a, b"`, pyarrow would take the quote for part of the value.
    padded_cell = rf"(?<![^{separator}\r\n]) *({quoted_cell}) *(?![^{separator}\r\n])"
    start = text[: 2**16]  # a file that is padded is so from the start
    is_padded = f"{separator} " in next(_lines(start), "") or (
        f"{separator} {quote}" in start and re.sub(padded_cell, r"\1", start) != start
    )
    return re.sub(padded_cell, r"\1", text) if is_padded and quote in text else text


def _may_have_cells_over_lines(text: str, quote: str, n_rows: int) -> bool:
    """Tell cheaply whether a quote may run past the end of its line, which most files rule out."""
    line_end = "\n" if "\n" in text else "\r"
    last_line = text[text.rfind(line_end, 0, -1) + 1 :]
    n_lines = text.count(line_end, 0, -1) + 1
    return n_lines > n_rows or last_line.count(quote) % 2 == 1


def _require_closed_quotes(text: str, separator: str, quote: str) -> None:
    """Refuse a quote that is never closed: it would swallow the rows below it as one cell.

    The next quote in the file doesn't count as closing it, unless a cell ends there.
    """
    quoted_cell = (
        rf"{quote}(?<![^{separator}\r\n]{quote})(?P<content>(?:[^{quote}]++|{quote}{quote})*+)"
        rf"(?P<closing>{quote}(?P<ends_cell> *(?![^{separator}\r\n]))?)?"
    )
    for cell in re.finditer(quoted_cell, text):
        if cell["ends_cell"] is None and (not cell["closing"] or _LINE_END.search(cell["content"])):
            number = len(_LINE_END.findall(text, 0, cell.start())) + 1
            opening = next(_lines(cell[0][:40]))
            raise ValueError(
                f"line {number} has a quote that is never closed, at {opening!r}; "
                "close it or remove it"
            )
