"""A test score in parts whose spread gives its uncertainty, for any metric."""

import numpy as np

from coterie.core import Array
from coterie.core.metrics import Metric

BLOCKS = 40


def score_parts(
    metric: Metric,
    truth: Array,
    probabilities: Array,
    weights: Array | None,
    groups: Array | None,
    predicted: Array | None = None,
) -> Array:
    """Values that behave like independent draws whose mean is the score.

    For a plain mean over independent rows, these are the rows' own values. Otherwise they are the
    jackknife's pseudo-values, leaving out one block of whole groups at a time. Two models scored on
    the same rows get the same blocks, so their parts pair up.
    """
    if metric.per_row and weights is None and groups is None:
        return metric.per_row(*metric.arranged(truth, probabilities, predicted)).astype(float)
    units = np.arange(len(truth)) if groups is None else groups
    _, first, unit_of = np.unique(units, return_index=True, return_inverse=True)
    count = min(BLOCKS, len(first))
    blocks = (np.random.default_rng(0).permutation(len(first)) % count)[unit_of]
    weights = np.ones(len(truth)) if weights is None else weights
    whole = metric.score(truth, probabilities, weights, predicted)
    rests = [weights * (blocks != block) for block in range(count)]
    without = np.array(
        [
            metric.score(truth, probabilities, own, predicted) if own.any() else whole
            for own in rests
        ]
    )
    without = np.nan_to_num(without, nan=whole)
    return whole + (count - 1) * (without.mean() - without)
