"""The ten classic measures of diversity (Kuncheva and Whitaker, 2003)."""

from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from coterie.core import Array
from coterie.core.compiled import kernel
from coterie.core.labels import encode_labels
from coterie.core.lanes import WORDS, count_bits, load
from coterie.selection.scoring import LEAST_DIVERSE
from coterie.selection.scoring.votes import Votes


def diversity(predictions: ArrayLike, y: ArrayLike) -> pd.Series:
    """The ten measures for all the members of (samples, members) labels.

    `q` and `correlation` are 0/0 for a pair with a member that is always right or always wrong.
    Such a pair counts as 1 if its members are right on the same samples, and as 0 otherwise.

    Examples
    --------
    >>> float(diversity([[0, 1], [1, 1], [0, 0], [1, 0]], [0, 1, 1, 0])["disagreement"])
    0.5
    """
    _, (codes, truth) = encode_labels(predictions, y)
    votes = Votes(codes, truth)
    failures, everyone = Failures(votes.codes, truth), np.ones((1, votes.n_members), bool)
    return pd.Series({name: failures.measure(name, everyone)[0] for name in LEAST_DIVERSE})


class Failures:
    """Which members fail on which samples, arranged to measure many ensembles."""

    def __init__(self, codes: Array, truth: Array) -> None:
        self._wrong = codes != truth[:, None]
        wrong = self._wrong.astype(float)
        self._both = wrong.T @ wrong / len(truth)  # the rate at which two members both fail

    def measure(self, name: str, ensembles: Array) -> Array:
        masks = (ensembles > 0).astype(float)
        with np.errstate(divide="ignore", invalid="ignore"):
            values = self._measure(name, masks, masks.sum(axis=1))
        return np.where((masks.sum(axis=1) > 1) & np.isfinite(values), values, LEAST_DIVERSE[name])

    def _measure(self, name: str, masks: Array, size: Array) -> Array:
        def over_pairs(table: Array) -> Array:
            total = ((masks @ table) * masks).sum(axis=1) - masks @ table.diagonal()
            return total / (size * (size - 1))

        if name in ("q", "correlation"):
            return over_pairs(self._associations[name])
        error, both = masks @ self._both.diagonal() / size, over_pairs(self._both)
        match name:
            case "disagreement":
                return 2 * (error - both)
            case "double_fault":
                return both
            case "kohavi_wolpert":
                return (error - both) * (size - 1) / size
            case "kappa":
                return 1 - (error - both) / (error * (1 - error))
            case "difficulty":
                return (error + both * (size - 1)) / size - error**2
            case "generalized":
                return 1 - both / error
            case "entropy":  # the minority's share is the ambiguity of a vote on right or wrong
                return self._verdicts.score(masks > 0).ambiguity * size / (size // 2)
        any_fails = _count_any(self._bits, masks) / len(self._wrong)
        return size / (size - 1) * (1 - error / any_fails)

    @cached_property
    def _associations(self) -> dict[str, Array]:
        counts = np.rint(self._both * len(self._wrong))
        fails = counts.diagonal()
        passes = len(self._wrong) - fails
        only = fails[:, None] - counts
        alike, unlike = counts * (passes - only), only * only.T
        spread = np.sqrt(np.outer(fails * passes, fails * passes))
        twins = (only + only.T == 0).astype(float)
        return {
            "q": np.where(spread > 0, (alike - unlike) / (alike + unlike), twins),
            "correlation": np.where(spread > 0, (alike - unlike) / spread, twins),
        }

    @cached_property
    def _verdicts(self) -> Votes:
        return Votes(self._wrong.view(np.uint8), np.zeros(len(self._wrong), int))

    @cached_property
    def _bits(self) -> Array:
        padded = np.pad(self._wrong.T, ((0, 0), (0, -len(self._wrong) % (64 * WORDS))))
        return np.ascontiguousarray(np.packbits(padded, axis=1)).view(np.uint64)


@kernel
def _count_any(bits: Array, masks: Array) -> Array:
    counts = np.zeros(len(masks))
    for ensemble in range(len(masks)):
        starts = np.flatnonzero(masks[ensemble]) * bits.shape[1]
        for word in range(0, bits.shape[1], WORDS):
            union = load(bits, starts[0] + word)
            for start in starts:
                union = union | load(bits, start + word)
            counts[ensemble] += count_bits(union)
    return counts
