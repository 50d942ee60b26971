"""Users' labels to class codes: 0, 1, 2, ... in sorted order."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from coterie.compiled import Array

CODE = np.int16
MAX_CLASSES = 1_000


def encode_labels(*tables: ArrayLike) -> tuple[Array, list[Array]]:
    """The sorted classes found in any of the tables, and each table as codes."""
    arrays = [np.asarray(table) for table in tables]
    factors = [_factorize(array) for array in arrays]
    if any(codes.size and codes.min() < 0 for codes, _ in factors):
        raise ValueError("labels or predictions have missing values")
    try:
        classes = np.array(sorted({label for _, seen in factors for label in seen.tolist()}))
    except TypeError:
        raise ValueError("labels and predictions mix text with numbers") from None
    if classes.dtype.kind == "f" and (classes % 1 != 0).any():
        raise ValueError("labels or predictions are continuous values, not classes")
    if len(classes) > MAX_CLASSES:
        raise ValueError(f"found {len(classes):,} classes; the limit is {MAX_CLASSES:,}")
    return classes, [
        np.searchsorted(classes, seen.astype(classes.dtype)).astype(CODE)[codes]
        for codes, seen in factors
    ]


def _factorize(array: Array) -> tuple[Array, Array]:
    if array.dtype.kind in "iu" and array.size and 0 <= array.min() <= array.max() < MAX_CLASSES:
        # Small integers index a lookup table themselves; absent ones borrow a present label.
        present = np.zeros(int(array.max()) + 1, bool)
        present[array] = True
        return array, np.where(present, np.arange(len(present)), array.flat[0])
    codes, seen = pd.factorize(array.ravel())
    return codes.reshape(array.shape), np.asarray(seen)
