"""Table files to named columns of cells: CSV, Excel, Parquet and ARFF.

A CSV's cells stay text, as written. The other formats keep the types that they declare.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa
import pyarrow.csv
from python_calamine import CalamineError

from coterie.data.reader.headers import HEAD, name_key, with_header

MAX_BYTES = 2 * 10**9
MAX_COLUMNS = 10_000

_SEPARATORS = "\t;|, "  # a comma may also mark decimals, and a space may be part of a value
_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ARFF_CELL = re.compile(rf"{_QUOTED}|%.*|[^\s,%][^\t,%]*|(?<=,)(?=\s*(?:,|$))")


def read_cells(
    path: Path, known: Collection[str] = (), header: bool | None = None, every_row: bool = False
) -> pd.DataFrame:
    """A file's table. Without a header, its columns are named "0", "1", ...

    `known` names help to tell a header from a first row; `header` settles it. Lines that are no
    rows are listed in `attrs["notes"]`. With `every_row`, one that might be a row is an error.
    """
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_BYTES // 10**9} GB")
    try:
        match path.suffix.lower():
            case ".parquet" | ".pq":
                table = _parquet(path)
            case ".arff":
                table = _arff(read_text(path))
            case ".xlsx" | ".xlsm" | ".xls" | ".ods":
                table = with_header(_sheet(path, known), known, header, every_row).infer_objects()
            case _:
                grid = _delimited(read_text(path), known, every_row)
                table = with_header(grid, known, header, every_row)
        _require_width(table.shape[1])
    except (ValueError, OSError, pa.ArrowException, CalamineError, BadZipFile, csv.Error) as error:
        raise ValueError(f"can't read {path} as a table: {error}") from None
    if table.empty:
        raise ValueError(f"{path} has no rows of data")
    table.columns = [" ".join(str(name).split()) for name in table.columns]
    if repeated := [name for name, times in Counter(table.columns).items() if times > 1]:
        raise ValueError(f"{path} has several columns named {repeated[0]!r}")
    table.attrs = {"header": True, "notes": []} | table.attrs
    return table


def read_text(path: Path) -> str:
    from bs4 import UnicodeDammit

    content = pa.input_stream(path).read() or b"\n"
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if text[:1000].count("\0") > len(text[:1000]) / 20:
        raise ValueError("it is not text in UTF-8, UTF-16 or Windows-1252")
    return text


def _require_width(width: int) -> None:
    if width > MAX_COLUMNS:
        raise ValueError(f"it has {width:,} columns; the limit is {MAX_COLUMNS:,}")


def _parquet(path: Path) -> pd.DataFrame:
    table = pd.read_parquet(path)
    table.attrs = {}
    named = [name for name in table.index.names if name is not None and name not in table]
    table = (table.reset_index(named) if named else table).reset_index(drop=True)
    # As text, lists and other objects can be counted and compared.
    return table.astype(
        {name: "str" for name, own in table.dtypes.items() if own in ("O", "string")}
    )


def _arff(text: str) -> pd.DataFrame:
    """Read here because SciPy refuses text attributes, and liac-arff ranges, remarks and tabs."""
    head, *body = re.split(r"(?im)^[ \t]*@data\b.*$", text, maxsplit=1)
    attributes = re.findall(rf"(?im)^[ \t]*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{|\w+)", head)
    lines = map(_ARFF_CELL.findall, "".join(body).splitlines())
    rows = [row for line in lines if (row := [_unquoted(own) for own in line if own[:1] != "%"])]
    if not attributes or not body or re.search(r"(?m)^[ \t]*\{", body[0]):
        raise ValueError("it needs @attribute lines, then @data with dense rows")
    if odd := [row for row in rows if len(row) != len(attributes)]:
        raise ValueError(f"a row has {len(odd[0])} cells, not {len(attributes)}: {odd[0][:9]}")
    names = [_unquoted(name) for name, _ in attributes]
    types = {"{": "category", "numeric": float, "real": float, "integer": float}
    declared = {_unquoted(name): types.get(kind.lower(), "str") for name, kind in attributes}
    return pd.DataFrame(rows, columns=names, dtype=object).replace(["?", ""], None).astype(declared)


def _unquoted(cell: str) -> str:
    if cell.startswith(("'", '"')) and cell[-1] == cell[0]:
        return re.sub(r"""\\(['"%\\])""", r"\1", cell[1:-1])
    return cell.strip()


def _sheet(path: Path, known: Collection[str]) -> pd.DataFrame:
    sheets = pd.read_excel(
        path,
        None,
        header=None,
        dtype=object,
        engine="calamine",
        na_values=[""],
        keep_default_na=False,
    )
    tables = {name: sheet for name, sheet in sheets.items() if min(sheet.shape) > 1} or sheets
    named = {
        name: sheet
        for name, sheet in tables.items()
        if {*map(name_key, known)} & {*map(name_key, sheet[:HEAD].to_numpy().flat)}
    }
    if len(tables := named or tables) > 1:
        raise ValueError(f"it has tables on several sheets ({', '.join(tables)}); keep one")
    return next(iter(tables.values()))


def _delimited(text: str, known: Collection[str], every_row: bool) -> pd.DataFrame:
    text = text[len(re.match(r"((sep=.)?\s*[\r\n])?", text)[0]) :].rstrip("\x1a")  # type: ignore[index]
    start = "\n".join(text[: 2**22].splitlines()[:HEAD])
    quote = "'" if re.search(r"(?m)(^|[,;|\t ])'[^'\n]*'([,;|\t ]|$)", start) else '"'
    quote = '"' if '"' in start else quote
    separator = max(
        _SEPARATORS, key=lambda separator: _regularity(_rows(start, separator, quote), separator)
    )
    if every_row and [name_key(start.partition("\n")[0])] == [*map(name_key, known)]:
        separator = "\x1f"  # a lone column, whose spaces and commas are part of its values
    if separator == " ":
        text = re.sub(r"(?m)^[ \t]+|[ \t]+(?=\r?$)", "", text)
        text = re.sub(rf"({quote}[^{quote}]*{quote})|[ \t]+", lambda own: own[1] or " ", text)
    elif f"{separator} {quote}" in start:
        text = text.replace(f"{separator} {quote}", separator + quote)
    if not (rows := _rows(start, separator, quote)):
        return pd.DataFrame()
    _require_width(width := _usual_width(rows))
    above = rows[: [len(row) for row in rows].index(width)]
    odd: list[pyarrow.csv.InvalidRow] = []
    names = [str(at) for at in range(width)]
    cells = pyarrow.csv.read_csv(
        pa.py_buffer((text if text.endswith("\n") else text + "\n").encode()),
        pyarrow.csv.ReadOptions(column_names=names, block_size=2**22),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            quote_char=quote,
            newlines_in_values=quote in text,
            ignore_empty_lines=width > 1,
            invalid_row_handler=lambda row: odd.append(row) or "skip",  # type: ignore[func-returns-value]
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.large_string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    ).to_pandas()
    notes = []
    for line in (row.text for row in odd if row.text.strip(f"{separator} \t")):
        if (row := _rows(line, separator, quote)[0]) in above:
            continue
        footer = re.search(rf"\n\s*\n{re.escape(line)}\s*\Z", text[-1000:])
        if not line.startswith(("#", "```")) and (len(row) > 1 or (every_row and not footer)):
            raise ValueError(f"a row has {len(row)} cells, not {width}: {line[:80]!r}")
        notes.append(f"left out the line {line[:80]!r}: it is no row of the table")
    if above:  # titles, or a header of another width: R writes no name over its row names
        shift = len(above[-1]) == width - 1 and cells.iloc[:, -1].notna().any()
        above[-1] = [""] * int(shift and width > 2) + above[-1]
        padded = [[*row, *[""] * width][:width] for row in above]
        cells = pd.concat([pd.DataFrame(padded, columns=names, dtype="str"), cells])
    cells.attrs = {"separator": separator, "notes": notes, "misfits": len(above)}
    return cells


def _rows(text: str, separator: str, quote: str) -> list[list[str]]:
    text = text.replace("\t", " ") if separator == " " else text
    lines = (line.strip(" ") + "\n" for line in text.split("\n"))
    rows = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True)
    return [row for row in rows if any(row)]


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(map(len, reversed(rows)))
    return max(widths, key=lambda width: (widths[width], width > 1))


def _regularity(rows: list[list[str]], separator: str) -> float:
    """The share of rows that a separator cuts into the usual number of cells, if several."""
    if not rows or (width := _usual_width(rows)) == 1:
        return 0.1 if separator == "," else 0
    share = sum(len(row) == width for row in rows) / len(rows)
    return share if share < 0.6 else 1 - _SEPARATORS.index(separator) / 100
