"""Users' labels as class codes, and the rule for which of two classes is the positive one.

Inside coterie a class is its code: its position among the sorted labels, 0, 1, 2 and so on.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from coterie.core import Array

CODE = np.int16
MAX_CLASSES = 1_000
_OPPOSITES = (("false", "true"), ("no", "yes"), ("n", "y"))
_RARE_SHARE = 0.4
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


def positive_class(classes: ArrayLike, counts: ArrayLike, named: Any = None) -> int:
    """The code of the positive one of two classes, given how many rows each has.

    Unless the user `named` it, that is the larger of two numbers, or "true", "yes" or "y" beside
    its opposite. Of other names it is the one with under 40% of the rows, or else the last in
    sorted order. More than two classes have no positive one, and their answer means nothing.

    Examples
    --------
    >>> positive_class(["churn", "stay"], counts=[10, 90]), positive_class([0, 1], counts=[10, 90])
    (0, 1)
    """
    labels, counts = np.asarray(classes).tolist(), np.asarray(counts)
    if named is not None:
        if len(labels) != 2:
            raise ValueError(f"a positive class needs two classes, but there are {len(labels)}")
        return _code_of(named, labels)
    if len(labels) != 2:
        return 1
    words = [str(label).strip().casefold() for label in labels]
    for negative, positive in _OPPOSITES:
        if set(words) == {negative, positive}:
            return words.index(positive)
    numbers = pd.to_numeric(np.array(words, object), errors="coerce")
    if not np.isnan(numbers).any():
        return int(numbers[1] >= numbers[0])
    if counts.min() < _RARE_SHARE * counts.sum():
        return int(counts.argmin())
    return int(labels[1] > labels[0])


def _code_of(named: Any, labels: list[Any]) -> int:
    """Commands and settings name a class as text, and perhaps in another letter case."""
    if named in labels:
        return labels.index(named)
    words = [str(label).casefold() for label in labels]
    if words.count(word := str(named).casefold()) != 1:
        raise ValueError(f"the positive class {named!r} is none of the classes {labels}")
    return words.index(word)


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
