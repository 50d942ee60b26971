"""The share of right answers: among all rows, or as a mean over the classes."""

from functools import partial

import numpy as np

from coterie.arrays import Array
from coterie.voting.metrics.base import Metric, mean_of


def _hits(truth: Array, probabilities: Array) -> Array:
    return (probabilities.argmax(axis=1) == truth).astype(float)


def _rows_alike(totals: Array) -> Array:
    return np.full(len(totals), 1 / totals.sum())


def _classes_alike(totals: Array) -> Array:
    return 1 / np.where(totals > 0, totals, totals.max())


def _mean_recall(truth: Array, probabilities: Array, weights: Array) -> float:
    worth = _classes_alike(np.bincount(truth, weights))
    return mean_of(_hits, truth, probabilities, weights * worth[truth])


ACCURACY = Metric(
    "accuracy",
    "accuracy",
    partial(mean_of, _hits),
    style=".2%",
    per_row=_hits,
    hit_worth=_rows_alike,
)
BALANCED_ACCURACY = Metric(
    "balanced_accuracy", "balanced accuracy", _mean_recall, style=".2%", hit_worth=_classes_alike
)
