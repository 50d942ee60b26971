"""Metrics of the confusion matrix."""

import numpy as np

from coterie.arrays import Array
from coterie.voting.metrics.base import Metric


def _margins(truth: Array, probabilities: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Per class, the weight of the rows rightly given it, truly in it, and given it."""
    labels, n_classes = probabilities.argmax(axis=1), probabilities.shape[1]
    return (
        np.bincount(truth, weights * (labels == truth), n_classes),
        np.bincount(truth, weights, n_classes),
        np.bincount(labels, weights, n_classes),
    )


def _f1(truth: Array, probabilities: Array, weights: Array) -> float:
    """The second class's of two; the mean over the classes of more."""
    hits, actual, given = _margins(truth, probabilities, weights)
    counted = actual + given > 0
    counted[0] &= len(counted) != 2
    return (2 * hits[counted] / (actual + given)[counted]).mean() if counted.any() else 0.0


def _mcc(truth: Array, probabilities: Array, weights: Array) -> float:
    hits, actual, given = _margins(truth, probabilities, weights)
    spread = (actual @ (actual.sum() - actual)) * (given @ (given.sum() - given))
    return (hits.sum() * actual.sum() - actual @ given) / np.sqrt(spread) if spread > 0 else 0.0


F1 = Metric("f1", "F1", _f1, of_second_class=True)
MCC = Metric("mcc", "Matthews correlation", _mcc)
