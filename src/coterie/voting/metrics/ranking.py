"""Metrics of how well the probabilities rank the rows.

Of two classes the second is ranked. Of more, each is ranked against the rest, and the mean is
taken over those that have rows. The score is NaN if all rows are of one class.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from coterie.arrays import Array
from coterie.voting.metrics.base import Metric


def _one_against_rest(
    area: Callable[[Array, Array], float], truth: Array, probabilities: Array, weights: Array
) -> float:
    present = np.flatnonzero(np.bincount(truth))
    if len(present) < 2:
        return np.nan
    ranked = [1] if probabilities.shape[1] == 2 else present
    areas = [area(*_levels(truth == code, probabilities[:, code], weights)) for code in ranked]
    return float(np.mean(areas))


def _levels(positive: Array, scores: Array, weights: Array) -> tuple[Array, Array]:
    """The weight of the positive and of the negative rows at each distinct score, highest first."""
    order = np.argsort(-scores)
    starts = np.flatnonzero(np.diff(scores[order], prepend=np.inf))
    return (
        np.add.reduceat((weights * positive)[order], starts),
        np.add.reduceat((weights * ~positive)[order], starts),
    )


def _under_roc(positives: Array, negatives: Array) -> float:
    return negatives @ (positives.cumsum() - positives / 2) / (positives.sum() * negatives.sum())


def _under_precision(positives: Array, negatives: Array) -> float:
    return positives @ (positives.cumsum() / (positives + negatives).cumsum()) / positives.sum()


ROC_AUC = Metric(
    "roc_auc", "ROC AUC", partial(_one_against_rest, _under_roc), needs_probabilities=True
)
AVERAGE_PRECISION = Metric(
    "average_precision",
    "average precision",
    partial(_one_against_rest, _under_precision),
    needs_probabilities=True,
    of_second_class=True,
)
