"""Rules that learn nothing (Kittler, Hatef, Duin and Matas, 1998)."""

from typing import Any

import numpy as np
from scipy.special import softmax

from coterie.compiled import Array
from coterie.fusion.base import Rule
from coterie.pool.neighbours import count_votes

PROBABILITY_FLOOR = 1e-15  # in a product, so that one zero is not a veto


class _Fixed(Rule):
    trained = False


class Majority(_Fixed):
    def supports(self, probabilities: Array, points: Any) -> Array:
        return count_votes(probabilities.argmax(axis=2), probabilities.shape[2])


class Mean(_Fixed):
    def supports(self, probabilities: Array, points: Any) -> Array:
        return np.einsum("smc->sc", probabilities)


class Median(_Fixed):
    def supports(self, probabilities: Array, points: Any) -> Array:
        ordered, size = np.sort(probabilities.swapaxes(1, 2).copy()), probabilities.shape[1]
        return ordered[..., size // 2] + ordered[..., (size - 1) // 2]


class Minimum(_Fixed):
    def supports(self, probabilities: Array, points: Any) -> Array:
        return probabilities.min(axis=1)


class Maximum(_Fixed):
    def supports(self, probabilities: Array, points: Any) -> Array:
        return probabilities.max(axis=1)


class Product(_Fixed):
    def supports(self, probabilities: Array, points: Any) -> Array:
        return softmax(np.log(np.maximum(probabilities, PROBABILITY_FLOOR)).sum(axis=1), axis=1)
