"""What the checks of saved arrays are made of."""

from typing import Any

import numpy as np

from coterie.arrays import Array


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def within(indices: Any, size: Any) -> bool:
    indices = np.asarray(indices)
    return not indices.size or bool(indices.min() >= 0 and indices.max() < size)


def leads_down(parents: Array, children: Array, size: int) -> bool:
    """Whether children are nodes that come after their parents, so that every path ends."""
    return bool(((parents < children) & (children < size)).all())
