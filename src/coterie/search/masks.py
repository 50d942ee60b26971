"""Ensembles as text, for tables."""

import numpy as np
import pandas as pd
import pyarrow as pa

from coterie.arrays import Array


def bit_strings(ensembles: Array) -> pd.Series:
    """Each ensemble as text with a 0 or 1 per member, built without a Python object per row."""
    digits = (ensembles > 0).view(np.uint8) + np.uint8(ord("0"))
    offsets = np.arange(len(digits) + 1, dtype=np.int64) * digits.shape[1]
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(digits)]
    return pd.Series(pa.Array.from_buffers(pa.large_string(), len(digits), buffers), dtype="str")


def masks_of(strings: pd.Series) -> Array:
    """The inverse of `bit_strings`."""
    return np.frombuffer("".join(strings).encode(), np.uint8).reshape(len(strings), -1) == ord("1")
