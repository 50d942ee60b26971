"""The second goals of the searches that have two, beside the loss.

To add one, list its `Objective` in `OBJECTIVES`. This module also writes ensembles as text, such as
"0110", for the tables of candidates and of a search's history.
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
    """A second goal: how to measure it, and whether more is better."""

    column: str  # its name in the history
    measure: Callable[[Problem, Array, Scores], Array]  # gives a value for each ensemble
    maximised: bool = False


def _cardinality(problem: Problem, ensembles: Array, scores: Scores) -> Array:
    return scores.cardinality


def _cost(problem: Problem, ensembles: Array, scores: Scores) -> Array:
    return problem.budget.cost(ensembles)


def _ambiguity(problem: Problem, ensembles: Array, scores: Scores) -> Array:
    return scores.ambiguity


def _diversity(name: str, problem: Problem, ensembles: Array, scores: Scores) -> Array:
    return problem.failures.measure(name, ensembles)


OBJECTIVES = {
    "cardinality": Objective("cardinality", _cardinality),
    "cost": Objective("cost", _cost),
    "max_ambiguity": Objective("ambiguity", _ambiguity, maximised=True),
    "min_ambiguity": Objective("ambiguity", _ambiguity),
} | {
    # A measure whose least diverse value is 0 rises with diversity. The others fall.
    name: Objective(name, partial(_diversity, name), maximised=least_diverse == 0)
    for name, least_diverse in LEAST_DIVERSE.items()
}


def bit_strings(ensembles: Array) -> pd.Series:
    """Each ensemble as text with a 0 or 1 per member, built without a Python object per row."""
    digits = (ensembles > 0).view(np.uint8) + np.uint8(ord("0"))
    offsets = np.arange(len(digits) + 1, dtype=np.int64) * digits.shape[1]
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(digits)]
    return pd.Series(pa.Array.from_buffers(pa.large_string(), len(digits), buffers), dtype="str")


def masks_of(strings: pd.Series) -> Array:
    """The inverse of `bit_strings`."""
    digits = np.frombuffer("".join(strings).encode(), np.uint8)
    return digits.reshape(len(strings), -1) == ord("1")
