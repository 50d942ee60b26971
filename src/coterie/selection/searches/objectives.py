"""The second goals of the searches that have two. To add one, list its `Objective` here.

Ensembles as text, for tables.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from coterie.core import Array
from coterie.selection.scoring import LEAST_DIVERSE

if TYPE_CHECKING:
    from coterie.selection.scoring.scorer import Scores
    from coterie.selection.searches.problem import Problem


class Objective(NamedTuple):
    column: str  # of the history
    measure: Callable[["Problem", Array, "Scores"], Array]  # of some ensembles
    maximised: bool = False


def _diversity(name: str, problem: "Problem", ensembles: Array, _: "Scores") -> Array:
    return problem.failures.measure(name, ensembles)


OBJECTIVES = {
    "cardinality": Objective("cardinality", lambda _, __, scores: scores.cardinality),
    "cost": Objective("cost", lambda problem, ensembles, _: problem.budget.cost(ensembles)),
    "max_ambiguity": Objective("ambiguity", lambda _, __, scores: scores.ambiguity, True),
    "min_ambiguity": Objective("ambiguity", lambda _, __, scores: scores.ambiguity),
} | {
    name: Objective(name, partial(_diversity, name), maximised=least == 0)
    for name, least in LEAST_DIVERSE.items()
}


def bit_strings(ensembles: Array) -> pd.Series:
    """Each ensemble as text with a 0 or 1 per member, built without a Python object per row."""
    digits = (ensembles > 0).view(np.uint8) + np.uint8(ord("0"))
    offsets = np.arange(len(digits) + 1, dtype=np.int64) * digits.shape[1]
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(digits)]
    return pd.Series(pa.Array.from_buffers(pa.large_string(), len(digits), buffers), dtype="str")


def masks_of(strings: pd.Series) -> Array:
    """The inverse of `bit_strings`."""
    return np.frombuffer("".join(strings).encode(), np.uint8).reshape(len(strings), -1) == ord("1")
