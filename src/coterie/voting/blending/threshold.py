"""The shift of a blend's biases that suits a metric of labels. It acts as class weights would."""

import numpy as np

from coterie.arrays import Array
from coterie.voting.answers import Rows
from coterie.voting.combiners import Blend
from coterie.voting.combiners.base import softmax
from coterie.voting.metrics import Metric

_STEP = 0.2  # between the shifts tried, in log odds
_REACH = 3.0  # beyond the shift that would balance the classes
_SMOOTHING = 0.4  # the standard deviation over which neighbouring shifts' losses are averaged
_LEAST_GAIN = 0.02  # as a share of the loss, for a shift of one class among several


def bias_shift(blend: Blend, rows: Rows, metric: Metric) -> Array:
    """(classes,) to add to the biases of a calibrated blend."""
    totals = rows.class_totals
    if metric.needs_probabilities:
        return np.zeros(rows.n_classes)
    if metric.hit_worth:
        worth = metric.hit_worth(totals)
        return np.log(worth / worth[0])
    scores = blend.scores(blend.asking(rows.answers, blend.members), len(rows))
    balance = -np.log(np.where(totals > 0, totals, totals.max()) / totals.max())
    reach, shift = balance.max() + _REACH, np.zeros(rows.n_classes)
    # Of several classes, the rare ones move together first: one number is hard to overfit.
    if rows.n_classes > 2 and balance.any():
        shift += _best_shift(scores, balance / balance.max(), reach, rows, metric, 0.0)
    least_gain = _LEAST_GAIN if rows.n_classes > 2 else 0.0
    for direction in np.eye(rows.n_classes)[int(rows.n_classes == 2) :]:
        shift += _best_shift(scores + shift, direction, reach, rows, metric, least_gain)
    return shift


def _best_shift(
    scores: Array, direction: Array, reach: float, rows: Rows, metric: Metric, least_gain: float
) -> Array:
    """Along one direction. The losses are smoothed, since their very lowest is mostly luck."""
    middle = int(reach / _STEP)
    lengths = _STEP * np.arange(-middle, middle + 1)
    shifted = (softmax(scores + length * direction) for length in lengths)
    losses = np.array([metric.loss(rows.truth, own, rows.weights) for own in shifted])
    nearness = np.exp(-(((lengths[:, None] - lengths) / _SMOOTHING) ** 2) / 2)
    smooth = nearness @ losses / nearness.sum(axis=1)
    best, margin = smooth.argmin(), least_gain * abs(losses[middle]) + 1e-9
    gains = min(smooth[middle] - smooth[best], losses[middle] - losses[best]) > margin
    return gains * lengths[best] * direction
