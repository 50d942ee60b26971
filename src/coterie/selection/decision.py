"""The shift of a blend's biases that suits a metric of labels. It acts as class weights would."""

from collections.abc import Callable

import numpy as np

from coterie.core import Array
from coterie.core.answers import MemberAnswers
from coterie.core.metrics import Metric
from coterie.selection.combiners import Blend, softmax

_STEP = 0.2  # between the shifts tried, in log odds
_REACH = 3.0  # beyond the shift that would balance the classes
_SMOOTHING = 0.4  # the standard deviation over which neighbouring shifts' losses are averaged
_PROBES = (-1.0, 1.0)  # one class among several is shifted only if one of these
_LEAST_GAIN = 0.02  # removes this share of the loss


def bias_shift(blend: Blend, rows: MemberAnswers, metric: Metric) -> Array:
    """(classes,) to add to the biases of a calibrated blend."""
    totals = rows.class_totals
    if metric.needs_probabilities:
        return np.zeros(rows.n_classes)
    if metric.gain_per_hit:
        worth = metric.gain_per_hit(totals)
        return np.log(worth / worth[0])

    def loss(scores: Array) -> float:
        return metric.loss(rows.truth, softmax(scores), rows.weights)

    scores = blend.scores(blend.asking(rows.answers, blend.members), len(rows))
    balance = -np.log(np.where(totals > 0, totals, totals.max()) / totals.max())
    reach, shift = balance.max() + _REACH, np.zeros(rows.n_classes)
    if rows.n_classes == 2:
        return _best_shift(scores, np.array([0.0, 1.0]), reach, loss)
    # Of several classes, the rare ones move together first: one number is hard to overfit.
    if balance.any():
        shift += _best_shift(scores, balance / balance.max(), reach, loss)
    current = loss(scores + shift)
    for direction in np.eye(rows.n_classes):
        probed = min(loss(scores + shift + length * direction) for length in _PROBES)
        if probed < current - _LEAST_GAIN * abs(current):
            shift += _best_shift(scores + shift, direction, reach, loss)
            current = loss(scores + shift)
    return shift


def _best_shift(
    scores: Array, direction: Array, reach: float, loss: Callable[[Array], float]
) -> Array:
    """Along one direction. The losses are smoothed, since their very lowest is mostly luck."""
    middle = int(reach / _STEP)
    lengths = _STEP * np.arange(-middle, middle + 1)
    losses = np.array([loss(scores + length * direction) for length in lengths])
    nearness = np.exp(-(((lengths[:, None] - lengths) / _SMOOTHING) ** 2) / 2)
    smooth = nearness @ losses / nearness.sum(axis=1)
    best = smooth.argmin()
    gains = min(smooth[middle] - smooth[best], losses[middle] - losses[best]) > 1e-9
    return gains * lengths[best] * direction
