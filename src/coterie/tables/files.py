"""Reading a file into named columns of cells: CSV, Excel, Parquet or ARFF.

`read_cells` is the one way in for every table that a user gives us. The cells of a CSV file stay
text, as they were written, and the other formats keep the types that they declare. What the cells
mean is decided later, in `columns`.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from coterie.tables.delimited import read_delimited
from coterie.tables.headers import head_of, header_position, name_key, require_width, with_header

MAX_BYTES = 2 * 10**9

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_READING_ERRORS = (ValueError, OSError, pa.ArrowException, CalamineError, BadZipFile, csv.Error)


def read_cells(
    path: Path,
    known: Collection[str] = (),
    header: bool | None = None,
    every_row: bool = False,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read the table in a file.

    Parameters
    ----------
    path : Path
        The file. Its suffix gives the format, and any unknown suffix means CSV.
    known : collection of str, optional
        Names of columns that the table is expected to have. They help to find the header, and the
        right sheet of a workbook.
    header : bool, optional
        Whether the table has a header. By default the cells must show it. Without a header, the
        columns are named "0", "1", and so on.
    every_row : bool, default=False
        Whether a line that may be a damaged row is an error. Otherwise it is left out.
    sheet : str, optional
        The sheet to read, if the file is a workbook. By default it is the one with the `known`
        names in its header.

    Returns
    -------
    DataFrame
        `attrs["header"]` says whether the file named the columns, and `attrs["notes"]` lists what
        was left out.
    """
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_BYTES // 10**9} GB")
    try:
        match path.suffix.lower():
            case ".parquet" | ".pq":
                table = _read_parquet(path)
            case ".arff":
                table = read_arff(read_text(path))
            case suffix if suffix in _WORKBOOKS:
                grid = _read_sheet(path, known, sheet)
                table = with_header(grid, known, header, every_row).infer_objects()
            case _:
                grid = read_delimited(read_text(path), known, every_row)
                table = with_header(grid, known, header, every_row)
        require_width(table.shape[1])
    except _READING_ERRORS as error:
        raise ValueError(f"can't read {path} as a table: {error}") from None
    if table.empty:
        raise ValueError(f"{path} has no rows of data")
    table.columns = [" ".join(str(name).split()) for name in table.columns]
    if repeated := [name for name, count in Counter(table.columns).items() if count > 1]:
        raise ValueError(f"{path} has several columns named {repeated[0]!r}")
    table.attrs = {"header": True, "notes": []} | table.attrs
    return table


def read_text(path: Path) -> str:
    """Read a text file, which may be compressed, in UTF-8, UTF-16 or Windows-1252."""
    from bs4 import UnicodeDammit

    content = pa.input_stream(path).read() or b"\n"
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    start = text[:1000]
    if start.count("\0") > len(start) / 20:
        raise ValueError("it is not text in UTF-8, UTF-16 or Windows-1252")
    return text


def sheet_names(path: Path) -> list[str]:
    """Return the names of a workbook's sheets. Any other file, or a damaged one, has none."""
    if path.suffix.lower() in _WORKBOOKS:
        with suppress(*_READING_ERRORS), pd.ExcelFile(path, engine="calamine") as workbook:
            return [str(name) for name in workbook.sheet_names]
    return []


def _read_parquet(path: Path) -> pd.DataFrame:
    table = pd.read_parquet(path)
    table.attrs = {}
    named_levels = [name for name in table.index.names if name is not None and name not in table]
    if named_levels:
        table = table.reset_index(named_levels)
    # Lists and other objects become text, so that they can be counted and compared.
    types = {
        name: float if pd.api.types.infer_dtype(column) == "decimal" else "str"
        for name, column in table.select_dtypes(["object", "string"]).items()
    }
    return table.reset_index(drop=True).astype(types)


def _read_sheet(path: Path, known: Collection[str], sheet: str | None) -> pd.DataFrame:
    """Return the cells of the sheet that the user named, or else of the one with the data."""
    with pd.ExcelFile(path, engine="calamine") as workbook:
        names = [str(name) for name in workbook.sheet_names]
        if sheet is not None:
            alike = [name for name in names if name_key(name) == name_key(sheet)]
            if not alike:
                raise ValueError(f"it has no sheet {sheet!r}; its sheets are {', '.join(names)}")
            names = [sheet] if sheet in names else alike
        grids = pd.read_excel(
            workbook, names, header=None, dtype=object, na_values=[""], keep_default_na=False
        )
    filled = {name: grid for name, grid in grids.items() if not grid.empty}
    if len(filled) < 2:
        return next(iter(filled.values()), pd.DataFrame())
    chosen = _sheet_with_data(filled, known)
    others = ", ".join(repr(name) for name in filled if name != chosen)
    grids[chosen].attrs = {"notes": [f"read the sheet {chosen!r}, and left out {others}"]}
    return grids[chosen]


def _sheet_with_data(grids: dict[str, pd.DataFrame], known: Collection[str]) -> str:
    """Return the name of the sheet that has most of the `known` names in its header."""
    headers = {}
    for name, grid in grids.items():
        head = head_of(grid)
        headers[name] = {name_key(cell) for cell in head[header_position(head, [])] if cell}

    def describes_another(name: str) -> bool:
        """A sheet of descriptions lists the names of another sheet's columns downwards."""
        columns = [set(map(name_key, cells[:1000])) for _, cells in grids[name].iloc[:, :3].items()]
        other_headers = (header for other, header in headers.items() if other != name)
        return any(
            len(header & column) > max(1, len(header) / 2)
            for header in other_headers
            for column in columns
        )

    keys = {name_key(name) for name in known}
    ranks = {
        name: (len(keys & headers[name]), min(grid.shape) > 1, not describes_another(name))
        for name, grid in grids.items()
    }
    best = [name for name in grids if ranks[name] == max(ranks.values())]
    if len(best) > 1:
        raise ValueError(
            f"it has tables on several sheets ({', '.join(best)}); "
            "name one with --sheet, or save it as a file by itself"
        )
    return best[0]


# SciPy's reader of ARFF refuses text attributes, mixed quotes and accents. liac-arff refuses
# ranges, dates, remarks, tabs and unquoted values with spaces. Mending a file for either would take
# the same tokeniser as reading it here.
_ARFF_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ARFF_ATTRIBUTE = re.compile(rf"(?im)^[ \t]*@attribute\s+({_ARFF_QUOTED}|[^\s{{]+)\s*(\{{|\w+)")
_ARFF_TOKEN = re.compile(
    rf"{_ARFF_QUOTED}"
    r"|%.*"  # a remark
    r"|[^\s,%][^\t,%]*"  # a bare value
    r"|(?<=,)(?=\s*(?:,|$))"  # an empty one
)
_ARFF_TYPES = {"{": "category", "numeric": float, "real": float, "integer": float}


def read_arff(text: str) -> pd.DataFrame:
    """Parse the text of an ARFF file with dense rows. Nominal attributes become categories."""
    declarations, *data = re.split(r"(?im)^[ \t]*@data\b.*$", text, maxsplit=1)
    attributes = _ARFF_ATTRIBUTE.findall(declarations)
    if not attributes or not data or re.search(r"(?m)^[ \t]*\{", data[0]):
        raise ValueError("it needs @attribute lines, then @data with dense rows")
    names = [_unquoted(name) for name, _ in attributes]
    types = {_unquoted(name): _ARFF_TYPES.get(kind.lower(), "str") for name, kind in attributes}
    rows = []
    for line in re.split(r"[\r\n]+", data[0]):
        row = [_unquoted(token) for token in _ARFF_TOKEN.findall(line) if not token.startswith("%")]
        if len(row) == len(names):
            rows.append(row)
        elif row:
            raise ValueError(f"a row has {len(row)} cells, not {len(names)}: {row[:9]}")
    return pd.DataFrame(rows, columns=names, dtype=object).replace(["?", ""], None).astype(types)


def _unquoted(token: str) -> str:
    if token.startswith(("'", '"')) and token[-1] == token[0]:
        return re.sub(r"""\\(['"%\\])""", r"\1", token[1:-1])
    return token.strip()
