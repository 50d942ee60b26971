"""Writing results without harm to the user's files or spreadsheets.

`csv_text` formats predictions so that no cell runs as a formula when the file is opened.
`require_not_input` is called by every command that writes to a path of the user's choice.
"""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# Spreadsheets also evaluate a cell that starts with a sign or with @. Many ids and phone numbers
# start like that, and must stay as they are to be joined on, so only real formulas are changed.
_FORMULA = (
    r"(?s)^[\t\r]|^\s*="
    r"|^\s*[-+@].*(\pL[\pL\d_.]*\s*\(|[|!\[&*^\"])"  # a call, a link or an operator
    r"|^[-+][\d.]+(\+[\d.]+)+$"  # a sum
)
_TEXT = pa.large_string()


def require_not_input(
    out: Path, inputs: Iterable[Path | str | None], option: str = "--out"
) -> None:
    """Refuse to overwrite a file that the command reads, under any link or spelling of its path.

    Parameters
    ----------
    out : Path
        The file that the command is about to write.
    inputs : iterable of paths
        What the command was given to read. A folder stands for every file in it, and None is
        skipped.
    option : str, default="--out"
        What the message calls the option or argument that named `out`.
    """
    target = out.resolve()
    if target.is_dir():
        raise ValueError(f"{option} must name a file, but {out} is a folder")
    if not target.exists():
        return
    for source in map(Path, filter(None, inputs)):
        files = source.rglob("*") if source.is_dir() else [source]
        if any(file.exists() and file.samefile(target) for file in files):
            raise ValueError(
                f"{option} would overwrite {out}, which is an input; choose another file"
            )


def csv_text(table: pd.DataFrame, digits: int | None = None, header: bool = True) -> str:
    """Format a table as CSV. Text that would run as a formula gets an apostrophe in front.

    Parameters
    ----------
    table : DataFrame
        The table. Its index is not written.
    digits : int, optional
        The number of decimals in the columns of probabilities, which are named `p(CLASS)`.
    header : bool, default=True
        Whether the first line names the columns.

    Examples
    --------
    >>> table = pd.DataFrame({"id": ["-1aB", "=1+1"], "p(yes)": [0.25, 1 / 3]})
    >>> csv_text(table, digits=2).splitlines()
    ['id,p(yes)', '-1aB,0.25', "'=1+1,0.33"]
    """
    columns = []
    for name, column in table.items():
        is_rounded = digits is not None and str(name).startswith("p(") and column.dtype.kind == "f"
        columns.append(_as_cells(column.round(digits) if is_rounded else column))
    # pyarrow's own writer would put quotes around every label and id.
    lines = pc.binary_join_element_wise(*columns, pa.scalar(",", _TEXT))
    if header:
        names = ",".join(_as_cells(pd.Series(table.columns, dtype="str")).to_pylist())
        lines = pa.concat_arrays([pa.array([names], _TEXT), lines])
    all_lines = pa.LargeListArray.from_arrays([0, len(lines)], lines)
    return pc.binary_join(all_lines, pa.scalar("\n", _TEXT))[0].as_py() + "\n"


def _as_cells(column: pd.Series) -> pa.Array:
    """Return the text of each cell of a column, as it stands in a CSV file."""
    is_numeric = column.dtype.kind in "iuf"
    values = pa.table({"values": column if is_numeric else column.astype("str")})["values"]
    cells = values.cast(_TEXT).combine_chunks().fill_null("")
    if is_numeric:
        return cells
    # Both changes are rare, and looking for them is much quicker than making them.
    if pc.any(is_formula := pc.match_substring_regex(cells, _FORMULA)).as_py():
        cells = pc.if_else(is_formula, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
    if pc.any(needs_quotes := pc.match_substring_regex(cells, r'[",\r\n]')).as_py():
        escaped = pc.replace_substring(cells, '"', '""')
        quoted = pc.replace_substring_regex(escaped, r"(?s)^(.+)$", r'"\1"')
        cells = pc.if_else(needs_quotes, quoted, cells)
    return cells
