"""Table files to named columns of cells: CSV, Excel, Parquet and ARFF."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile

import charset_normalizer
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from python_calamine import CalamineError

from coterie.arrays import Array
from coterie.data.cells import MISSING, is_number, text_of

MAX_BYTES = 2 * 10**9
MAX_COLUMNS = 10_000

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SEPARATORS = "\t;|, "  # a comma may also mark decimals, and a space may be part of a value
_HEAD = 60  # rows that show the layout


def read_cells(path: Path, known: Collection[str] = (), header: bool | None = None) -> pd.DataFrame:
    """A file's table, without titles or empty rows. Without a header, columns are "0", "1", ...

    `known` names help to tell a header from a first row; `header` settles it.
    """
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_BYTES // 10**9} GB")
    try:
        match path.suffix.lower():
            case ".parquet" | ".pq":
                table = pd.read_parquet(path).reset_index(drop=True)
            case ".arff":
                table = _arff(_text(path))
            case ".xlsx" | ".xlsm" | ".xls" | ".ods":
                table = _with_header(_sheet(path, known), known, header)
            case _:
                table = _with_header(_delimited(_text(path)), known, header)
    except (pa.ArrowException, CalamineError, BadZipFile, csv.Error) as error:
        raise ValueError(f"can't read {path} as a table: {error}") from None
    if table.empty:
        raise ValueError(f"{path} has no rows of data")
    _require_width(table.shape[1])
    table.columns = [" ".join(str(name).split()) for name in table.columns]
    if repeated := [name for name, times in Counter(table.columns).items() if times > 1]:
        raise ValueError(f"{path} has several columns named {repeated[0]!r}")
    return table


def name_key(name: object) -> str:
    """Column names match whatever their case and spacing."""
    return re.sub(r"[\s_]+", " ", str(name)).strip().casefold()


def _text(path: Path) -> str:
    content = pa.input_stream(path).read()
    text = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if text is None or "\0" in str(text)[:1000]:
        raise ValueError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252")
    return str(text)


def _require_width(width: int) -> None:
    if width > MAX_COLUMNS:
        raise ValueError(f"the table has {width:,} columns; the limit is {MAX_COLUMNS:,}")


def _arff(text: str) -> pd.DataFrame:
    """Read here because SciPy refuses text attributes, and other readers refuse ranges."""
    head, *body = re.split(r"(?im)^\s*@data\b.*$", re.sub(r"(?m)^\s*%.*$", "", text), maxsplit=1)
    attributes = re.findall(r"""(?im)^\s*@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))""", head)
    if not attributes or not body or body[0].lstrip().startswith("{"):
        raise csv.Error("it needs @attribute lines, then @data with dense rows")
    quote = '"' if re.search(r'(?m)(^|,)\s*"', body[0]) else "'"
    lines = filter(None, map(str.strip, body[0].splitlines()))
    rows = list(csv.reader(lines, quotechar=quote, escapechar="\\", skipinitialspace=True))
    if odd := [row for row in rows if len(row) != len(attributes)]:
        raise csv.Error(f"a row has {len(odd[0])} cells, not {len(attributes)}: {odd[0][:9]}")
    return pd.DataFrame(rows, columns=["".join(name) for name in attributes], dtype="str")


def _sheet(path: Path, known: Collection[str]) -> pd.DataFrame:
    sheets = pd.read_excel(path, None, header=None, dtype=str, engine="calamine", na_filter=False)
    tables = {name: sheet for name, sheet in sheets.items() if min(sheet.shape) > 1}
    named = {
        name: sheet
        for name, sheet in tables.items()
        if {*map(name_key, known)} & {*map(name_key, sheet[:_HEAD].to_numpy().flat)}
    }
    if len(tables := named or tables) > 1:
        raise ValueError(f"{path} has tables on several sheets ({', '.join(tables)}); keep one")
    return next(iter(tables.values()), pd.DataFrame())


def _delimited(text: str) -> pd.DataFrame:
    text = text[len(re.match(r"(sep=.)?\s*?(?=[^\r\n]|$)", text)[0]) :]  # type: ignore[index]
    text = text.rstrip("\x1a") + "\n"
    start = "".join(islice(io.StringIO(text[: 2**23], newline=None), _HEAD))
    separator = max(_SEPARATORS, key=lambda separator: _regularity(start, separator))
    if separator == " ":
        text, start = (re.sub(r"(?m)^[ \t]+|[ \t]+(?=\r?$)", "", own) for own in (text, start))
        text, start = (
            re.sub(r'("[^"]*")|[ \t]+', lambda m: m[1] or " ", own) for own in (text, start)
        )
    elif f'{separator} "' in start:
        text = text.replace(f'{separator} "', f'{separator}"')
    rows = _rows(start, separator)
    if not rows:
        return pd.DataFrame()
    width = _usual_width(rows)
    _require_width(width)
    lead = next(at for at, row in enumerate(rows) if len(row) == width)
    above, ragged = [_fitted(row, width) for row in rows[:lead] if len(row) > 1], []

    def skip(row: pyarrow.csv.InvalidRow) -> str:
        if row.actual_columns > 1 and row.text.strip(f"{separator} ") and row.text[0] != "#":
            ragged.append(row)
        return "skip"

    names = [str(at) for at in range(width)]
    cells = pyarrow.csv.read_csv(
        pa.py_buffer(text.encode()),
        read_options=pyarrow.csv.ReadOptions(column_names=names, block_size=2**23),
        parse_options=pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values='"' in text, invalid_row_handler=skip
        ),
        convert_options=pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.large_string()),
            null_values=MISSING,
            strings_can_be_null=True,
        ),
    ).to_pandas()
    for row in ragged:
        if _rows(row.text, separator)[0] not in rows[:lead]:
            raise ValueError(
                f"a row has {row.actual_columns} cells, not {width}: {row.text[:80]!r}"
            )
    if above:
        cells = pd.concat(
            [pd.DataFrame(above, columns=names, dtype="str"), cells], ignore_index=True
        )
    cells.attrs["separator"] = separator
    return cells


def _rows(text: str, separator: str) -> list[list[str]]:
    lines = (line.strip(" \n") + "\n" for line in io.StringIO(text))
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [row for row in rows if any(row)]


def _usual_width(rows: list[list[str]]) -> int:
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


def _regularity(text: str, separator: str) -> float:
    """The share of rows that a separator cuts into the usual number of cells, if several."""
    rows = _rows(text, separator)
    if not rows or (width := _usual_width(rows)) == 1:
        return 0.1 if separator == "," else 0
    share = sum(len(row) == width for row in rows) / len(rows)
    return share if share < 0.6 else 1 - _SEPARATORS.index(separator) / 100


def _fitted(row: list[str], width: int) -> list[str]:
    """A title or header of another width. R writes no name over its row names."""
    if len(row) == width - 1:
        return ["", *row]
    return [*row, *[""] * width][:width]


def _with_header(cells: pd.DataFrame, known: Collection[str], header: bool | None) -> pd.DataFrame:
    if cells.empty:
        return cells
    attrs = cells.attrs
    cells = _without_blanks(cells)
    if cells.empty:
        return cells
    head = text_of(pd.Series(cells.iloc[:_HEAD].to_numpy().ravel())).to_numpy(object)
    head = head.reshape(-1, cells.shape[1])
    filled = pd.notna(head).sum(axis=1)
    first = int((filled > (filled.max() // 2 if filled.max() > 1 else 0)).argmax())
    if header is None:
        header = _starts_with_header(head[first:], known)
    if header:
        names = [
            name if isinstance(name, str) else f"unnamed {at}"
            for at, name in enumerate(head[first])
        ]
        heading, cells = cells.iloc[first], cells[first + 1 :]
        if (suspects := cells.iloc[:, -1] == heading.iloc[-1]).any():  # joined files repeat it
            repeated = (cells[suspects].fillna("") == heading.fillna("")).all(axis=1)
            cells = cells.drop(repeated.index[repeated])
    else:
        names = [str(at) for at in range(cells.shape[1])]
        cells = cells[int((filled > min(1, filled.max() - 1)).argmax()) :]
    table = cells.set_axis(names, axis=1).reset_index(drop=True)
    table.attrs = attrs | {"header": header}
    return table


def _without_blanks(cells: pd.DataFrame) -> pd.DataFrame:
    """Drop empty rows, and the empty columns at either side."""
    if all((cells.iloc[:, side].fillna("") != "").all() for side in (0, -1)):
        return cells
    filled = (cells.notna() & (cells != "")).to_numpy()
    used = filled.any(axis=0).nonzero()[0]
    if len(used) == 0:
        return cells[:0]
    cells = cells.iloc[:, used[0] : used[-1] + 1]
    return cells if filled.any(axis=1).all() else cells[filled.any(axis=1)]


def _starts_with_header(head: Array, known: Collection[str]) -> bool:
    first, below, keys = head[0], head[1:], {*map(name_key, known)}
    recurs = (below == first).any(axis=0)
    words = pd.notna(first) & ~is_number(pd.Series(first)).to_numpy(bool)
    if any(name_key(name) in keys for name in first[words & ~recurs]):
        return True
    if len(below) == 0:
        return False
    if first.tolist() == [str(at) for at in range(len(first))]:
        return True
    numeric = is_number(pd.Series(below.ravel())).to_numpy(bool).reshape(below.shape)
    of_numbers = numeric.sum(axis=0) > 0.8 * pd.notna(below).sum(axis=0)
    if of_numbers.any():
        return bool((words & ~recurs)[of_numbers].mean() >= 0.5)
    categorical = (pd.DataFrame(below).nunique() <= len(below) / 2).to_numpy()
    fresh = ~recurs[categorical & words]
    if fresh.size == 0 or 0.5 < fresh.mean() < 1:
        raise ValueError(
            "can't tell whether the first row is a header; say so with --header or --no-header"
        )
    return bool(fresh.all())
