"""Table files to named columns of cells: CSV, Excel, Parquet and ARFF.

A CSV's cells stay text, as written. The other formats keep the types that they declare.

ARFF files with dense rows.

SciPy's reader refuses text attributes, mixed quotes and accents. liac-arff refuses ranges, dates,
remarks, tabs and unquoted values with spaces, and mending those for it takes this same tokeniser.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from coterie.tables.delimited import read_delimited
from coterie.tables.headers import HEAD, name_key, require_width, with_header

MAX_BYTES = 2 * 10**9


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
                table = read_arff(read_text(path))
            case ".xlsx" | ".xlsm" | ".xls" | ".ods":
                table = with_header(_sheet(path, known), known, header, every_row).infer_objects()
            case _:
                grid = read_delimited(read_text(path), known, every_row)
                table = with_header(grid, known, header, every_row)
        require_width(table.shape[1])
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


def _parquet(path: Path) -> pd.DataFrame:
    table = pd.read_parquet(path)
    table.attrs = {}
    named = [name for name in table.index.names if name is not None and name not in table]
    table = (table.reset_index(named) if named else table).reset_index(drop=True)
    objects = table.select_dtypes(["object", "string"])
    decimal = {name for name, own in objects.items() if pd.api.types.infer_dtype(own) == "decimal"}
    # As text, lists and other objects can be counted and compared.
    return table.astype({name: float if name in decimal else "str" for name in objects})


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


_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE = re.compile(rf"(?im)^[ \t]*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{|\w+)")
_TOKEN = re.compile(
    rf"{_QUOTED}"
    r"|%.*"  # a remark
    r"|[^\s,%][^\t,%]*"  # a bare value
    r"|(?<=,)(?=\s*(?:,|$))"  # an empty one
)
_TYPES = {"{": "category", "numeric": float, "real": float, "integer": float}


def read_arff(text: str) -> pd.DataFrame:
    head, *body = re.split(r"(?im)^[ \t]*@data\b.*$", text, maxsplit=1)
    attributes = _ATTRIBUTE.findall(head)
    if not attributes or not body or re.search(r"(?m)^[ \t]*\{", body[0]):
        raise ValueError("it needs @attribute lines, then @data with dense rows")
    names = [_unquoted(name) for name, _ in attributes]
    rows = list(filter(None, map(_cells, body[0].splitlines())))
    if odd := [row for row in rows if len(row) != len(names)]:
        raise ValueError(f"a row has {len(odd[0])} cells, not {len(names)}: {odd[0][:9]}")
    types = {_unquoted(name): _TYPES.get(kind.lower(), "str") for name, kind in attributes}
    return pd.DataFrame(rows, columns=names, dtype=object).replace(["?", ""], None).astype(types)


def _cells(line: str) -> list[str]:
    return [_unquoted(token) for token in _TOKEN.findall(line) if not token.startswith("%")]


def _unquoted(cell: str) -> str:
    if cell.startswith(("'", '"')) and cell[-1] == cell[0]:
        return re.sub(r"""\\(['"%\\])""", r"\1", cell[1:-1])
    return cell.strip()
