"""Counting, taking and naming the user's rows, whatever form they come in.

Members get X as the user gave it: an array, a data frame of any library, a sparse matrix, or a list
of documents. These functions work on all of those without converting them.
"""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing, indexable  # public, despite its name

from coterie.core import Array


def as_rows(X: Any) -> Any:
    """X as it was given, if rows can be taken from it. Lists of numbers become an array, once."""
    if isinstance(X, np.ndarray | pd.DataFrame):
        return X
    if isinstance(X, list | tuple):
        cells = np.asarray(X, object)
        if cells.ndim == 2 and all(
            isinstance(cell, int | float | np.number) for cell in cells.flat
        ):
            return np.asarray(X)
    return indexable(X)[0]


def as_array(X: Any) -> Array:
    """Dense rows as a NumPy array, in which the `pd.NA` of nullable columns has become NaN."""
    array = np.asarray(X)
    if array.dtype == object and isinstance(X, pd.DataFrame):
        return np.where(X.isna(), np.nan, array)
    return array


def count_rows(X: Any) -> int:
    """The number of rows in X."""
    return X.shape[0] if hasattr(X, "shape") else len(X)


def width_of(X: Any) -> int | None:
    """The number of columns, if X has any."""
    shape: tuple[int, ...] = getattr(X, "shape", ())
    return shape[1] if len(shape) > 1 else None


def take_rows(X: Any, indices: Array) -> Any:
    """The rows at these positions, in the same form as X."""
    if isinstance(X, np.ndarray | pd.DataFrame):
        return X.take(indices, axis=0)
    return X.tocsr()[indices] if sparse.issparse(X) else _safe_indexing(X, indices)


def column_names(X: Any) -> list[str] | None:
    """A data frame's column names. As in scikit-learn, only text counts as a name."""
    if isinstance(X, pd.DataFrame):
        names = X.columns.tolist()
        return names if all(isinstance(name, str) for name in names) else None
    return None if isinstance(X, np.ndarray) or not _is_frame(X) else _frame(X).columns


def numbered_columns(X: Any) -> list[int] | None:
    """The labels of a pandas frame whose columns have numbers for names."""
    numbered = isinstance(X, pd.DataFrame) and X.columns.dtype.kind == "i"
    return X.columns.tolist() if numbered else None


def by_name(X: Any, names: Sequence[str]) -> Any:
    """The named columns in that order. Rows that have no column names pass as they are."""
    given = column_names(X)
    if given is None or given == list(names):
        return X
    # LightGBM remembers a name with its spaces as underscores.
    known = {name.replace(" ", "_"): name for name in given} | {name: name for name in given}
    if missing := [name for name in names if name not in known]:
        raise ValueError(f"X lacks columns that the model was trained on: {missing}")
    wanted = [known[name] for name in names]
    if wanted == given:
        return X
    return X[wanted] if isinstance(X, pd.DataFrame) else _frame(X).select(wanted).to_native()


def as_table(X: Any) -> Any:
    """A dense table as an array or in pandas, for our own use; None for any other rows."""
    if _is_frame(X):
        return X if isinstance(X, pd.DataFrame) else _frame(X).to_pandas()
    table = np.asarray(X, object if isinstance(X, list | tuple) else None)
    return table if table.ndim == 2 else None


def like(X: Any, table: Any) -> Any:
    """The way back from `as_table`: `table` in the library that X came in."""
    if isinstance(X, pd.DataFrame) or not _is_frame(X):
        return table
    arrow = nw.from_native(table.reset_index(drop=True)).to_arrow()
    return nw.from_arrow(arrow, backend=nw.get_native_namespace(X)).to_native()


def _is_frame(X: Any) -> bool:
    return nw.dependencies.is_into_dataframe(X)


def _frame(X: Any) -> nw.DataFrame[Any]:
    return nw.from_native(X, eager_only=True)
