"""The ten classic measures of diversity (Kuncheva and Whitaker, 2003).

They all look only at which members are right on which samples. Most follow from two rates, averaged
over an ensemble: how often a member fails, and how often two members fail together. So one table
of pairs, made once, measures any number of ensembles.
"""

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
    """Measure the diversity of a set of classifiers, in ten ways.

    `q` and `correlation` are 0/0 for a pair with a member that is always right or always wrong.
    Such a pair counts as 1 if its members are right on the same samples, and as 0 otherwise.

    Parameters
    ----------
    predictions : array or DataFrame of shape (samples, members)
        Each member's labels.
    y : array of shape (samples,)
        The true labels.

    Returns
    -------
    Series
        The measures by name. More diverse members have a lower `q`, `correlation`, `double_fault`,
        `kappa` and `difficulty`, and a higher `disagreement`, `kohavi_wolpert`, `entropy`,
        `generalized` and `coincident_failure`.

    Examples
    --------
    >>> float(diversity([[0, 1], [1, 1], [0, 0], [1, 0]], [0, 1, 1, 0])["disagreement"])
    0.5
    """
    _, (codes, truth) = encode_labels(predictions, y)
    votes = Votes(codes, truth)
    failures = Failures(votes.codes, truth)
    everyone = np.ones((1, votes.n_members), bool)
    return pd.Series({name: failures.measure(name, everyone)[0] for name in LEAST_DIVERSE})


class Failures:
    """Which members fail on which samples, arranged to measure many ensembles.

    Parameters
    ----------
    codes : array of shape (samples, members)
        The class that each member predicts, as a position among the classes.
    truth : array of shape (samples,)
        The true classes, in the same form.
    """

    def __init__(self, codes: Array, truth: Array) -> None:
        self._wrong = codes != truth[:, None]
        wrong = self._wrong.astype(float)
        self._both_fail = wrong.T @ wrong / len(truth)  # the rate at which two members both fail

    def measure(self, name: str, ensembles: Array) -> Array:
        """One measure of each ensemble. Where it is undefined, its least diverse value."""
        masks = (ensembles > 0).astype(float)
        sizes = masks.sum(axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            values = self._measure(name, masks, sizes)
        return np.where((sizes > 1) & np.isfinite(values), values, LEAST_DIVERSE[name])

    def _measure(self, name: str, masks: Array, size: Array) -> Array:
        def mean_over_pairs(table: Array) -> Array:
            total = ((masks @ table) * masks).sum(axis=1) - masks @ table.diagonal()
            return total / (size * (size - 1))

        if name in ("q", "correlation"):
            return mean_over_pairs(self._associations[name])
        error = masks @ self._both_fail.diagonal() / size
        double_fault = mean_over_pairs(self._both_fail)
        match name:
            case "disagreement":
                return 2 * (error - double_fault)
            case "double_fault":
                return double_fault
            case "kohavi_wolpert":
                return (error - double_fault) * (size - 1) / size
            case "kappa":
                return 1 - (error - double_fault) / (error * (1 - error))
            case "difficulty":
                return (error + double_fault * (size - 1)) / size - error**2
            case "generalized":
                return 1 - double_fault / error
            case "entropy":  # the minority's fraction is the ambiguity of a vote on right or wrong
                return self._votes_on_failure.score(masks > 0).ambiguity * size / (size // 2)
        # What remains is coincident failure.
        any_fails = _count_any_failure(self._failure_bits, masks) / len(self._wrong)
        return size / (size - 1) * (1 - error / any_fails)

    @cached_property
    def _associations(self) -> dict[str, Array]:
        """Yule's Q and the correlation of every pair, from its 2 x 2 table of right and wrong."""
        both_wrong = np.rint(self._both_fail * len(self._wrong))
        n_wrong = both_wrong.diagonal()
        n_right = len(self._wrong) - n_wrong
        only_first_wrong = n_wrong[:, None] - both_wrong
        both_right = n_right - only_first_wrong
        concordant = both_wrong * both_right
        discordant = only_first_wrong * only_first_wrong.T
        excess = concordant - discordant
        spread = np.sqrt(np.outer(n_wrong * n_right, n_wrong * n_right))
        are_identical = (only_first_wrong + only_first_wrong.T == 0).astype(float)
        return {
            "q": np.where(spread > 0, excess / (concordant + discordant), are_identical),
            "correlation": np.where(spread > 0, excess / spread, are_identical),
        }

    @cached_property
    def _votes_on_failure(self) -> Votes:
        return Votes(self._wrong.view(np.uint8), np.zeros(len(self._wrong), int))

    @cached_property
    def _failure_bits(self) -> Array:
        """(members, words) with a bit for each failure, padded to whole vectors."""
        padded = np.pad(self._wrong.T, ((0, 0), (0, -len(self._wrong) % (64 * WORDS))))
        return np.ascontiguousarray(np.packbits(padded, axis=1)).view(np.uint64)


@kernel
def _count_any_failure(bits: Array, masks: Array) -> Array:
    """For each ensemble, the number of samples on which at least one of its members fails."""
    counts = np.zeros(len(masks))
    for ensemble in range(len(masks)):
        starts = np.flatnonzero(masks[ensemble]) * bits.shape[1]
        for word in range(0, bits.shape[1], WORDS):
            union = load(bits, starts[0] + word)
            for start in starts:
                union = union | load(bits, start + word)
            counts[ensemble] += count_bits(union)
    return counts
