"""Rules that learn nothing (Kittler, Hatef, Duin and Matas, 1998)."""

from typing import Any

import numpy as np
from scipy.special import softmax

from coterie.compiled import Array
from coterie.fusion.base import Rule, labels_of
from coterie.pool.neighbours import count_votes

PROBABILITY_FLOOR = 1e-15  # in a product, so that one zero is not a veto


class _Fixed(Rule):
    trained = False


class Majority(_Fixed):
    def supports(self, probabilities: Array, points: Any) -> Array:
        return count_votes(labels_of(probabilities), probabilities.shape[2])


class Mean(_Fixed):
    def supports(self, probabilities: Array, points: Any) -> Array:
        return probabilities.sum(axis=1)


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
        logs = np.zeros(probabilities[:, 0].shape)
        for start in range(0, probabilities.shape[1], 20):  # 20 floors multiply without underflow
            product = np.ones(logs.shape)
            for member in probabilities.swapaxes(0, 1)[start : start + 20]:
                product *= np.maximum(member, PROBABILITY_FLOOR)
            if probabilities.shape[1] <= 20:
                return product
            logs += np.log(product)
        return softmax(logs, axis=1)
