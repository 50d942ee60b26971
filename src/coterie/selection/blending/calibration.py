"""Platt scaling, which calibrates the probabilities of a vote, a mean or a single member.

It is a blend of one member. Thresholds and early exit reason about calibrated probabilities, and
this lets them treat every combiner as they treat a blend.
"""

from dataclasses import replace

import numpy as np

from coterie.core import Array
from coterie.core.answers import MemberAnswers
from coterie.selection.blending.likelihood import Likelihood
from coterie.selection.combiners import softmax

_FLOOR = 1e-30  # of probabilities in a calibration
_ZERO_FLOORS = (0.5, 0.05, 0.002)  # tried for a probability of zero, times the smallest other one
_MAX_SPREADS = 10  # from the centre; further out, a probability would round to 0 or 1


def platt_scaling(probabilities: Array, rows: MemberAnswers) -> tuple[Array, float, Array]:
    """Calibrated scores, and the slope and offsets that give them from the log probabilities."""
    smallest = probabilities.min(where=probabilities > 0, initial=1)
    # How much rarer a class is where it gets no probability at all is fitted too.
    multiples = _ZERO_FLOORS if probabilities.min() == 0 else _ZERO_FLOORS[:1]
    prior = np.log(rows.class_totals + 1)
    fits = []
    for multiple in multiples:
        logs = np.log(np.maximum(probabilities, max(multiple * smallest, _FLOOR)))
        # Standardised, so that the fit's ridge treats timid and overconfident members alike.
        centre = logs.mean(axis=0)
        spreads = (logs - centre).std(axis=1)
        spread = max(np.sqrt(np.mean(spreads**2)), spreads.max() / _MAX_SPREADS, 1e-6)
        standard = replace(rows, answers=softmax((logs - centre) / spread + prior)[:, None])
        fit = Likelihood(standard, np.full(rows.n_classes, _FLOOR)).fit((0,))
        slope = fit.coefficients[0] / spread
        offsets = fit.biases + fit.coefficients[0] * prior - slope * centre
        fits.append((fit.loss, (slope * logs + offsets, slope, offsets)))
    return min(fits, key=lambda pair: pair[0])[1]
