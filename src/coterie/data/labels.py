"""Users' labels to class codes: 0, 1, 2, ... in sorted order."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from coterie.arrays import Array

CODE = np.int16
MAX_CLASSES = 1_000
_GLANCE = 4_096  # labels, which usually show every class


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
    lookups = [
        np.searchsorted(classes, seen.astype(classes.dtype)).astype(CODE) for _, seen in factors
    ]
    return classes, [
        codes.astype(CODE, copy=False) if (table == range(len(table))).all() else table.take(codes)
        for (codes, _), table in zip(factors, lookups, strict=True)
    ]


def positions_in(classes: Array, labels: ArrayLike) -> Array:
    """Where each of a member's labels is among the sorted `classes`."""
    said = np.ravel(labels)
    said = said.astype(str) if classes.dtype.kind == "U" else said
    positions = np.minimum(classes.searchsorted(said), len(classes) - 1)
    if (unknown := said[classes[positions] != said]).size:
        raise ValueError(
            f"a member predicted {unknown.tolist()[0]!r}, which is not among the classes"
        )
    return positions


def _factorize(array: Array) -> tuple[Array, Array]:
    if array.dtype.kind in "iu" and array.size and 0 <= array.min() <= array.max() < MAX_CLASSES:
        # Small integers index a lookup table themselves; absent ones borrow a present label.
        codes = array.astype(CODE, order="C")
        size = codes.max() + 1
        counts = np.bincount(codes.ravel()[:_GLANCE], minlength=size)
        counts = counts if counts.all() else np.bincount(codes.ravel())
        return codes, np.where(counts, np.arange(size), codes.flat[0])
    codes, seen = pd.factorize(array.ravel())
    return codes.reshape(array.shape), np.asarray(seen)
