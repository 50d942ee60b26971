"""ARFF files with dense rows.

SciPy's reader refuses text attributes, mixed quotes and accents. liac-arff refuses ranges, dates,
remarks, tabs and unquoted values with spaces, and mending those for it takes this same tokeniser.
"""

import re

import pandas as pd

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
