"""The fixed fusion rules, which learn nothing (Kittler, Hatef, Duin and Matas, 1998).

Each applies one operation to the members' probabilities of a class, and then scales a row's
results to sum to 1.
"""

from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax

from coterie.core import Array
from coterie.fusion.base import Rule, labels_of, normalised
from coterie.models.neighbours import count_votes
from coterie.selection.combiners import EVERY_ROW, Ask

PROBABILITY_FLOOR = 1e-15  # in a product, so that one zero is not a veto
_SAFE_FACTORS = 20  # floors that multiply without underflow


class _Fixed(Rule):
    trained = False


class Majority(_Fixed):
    """Each class's share of the members' labels."""

    reads = "votes"

    def supports(self, probabilities: Array, points: Any) -> Array:
        return count_votes(labels_of(probabilities), probabilities.shape[2])


class Median(_Fixed):
    """Each class's median probability."""

    def supports(self, probabilities: Array, points: Any) -> Array:
        ordered = np.sort(probabilities.swapaxes(1, 2).copy())
        size = probabilities.shape[1]
        return ordered[..., size // 2] + ordered[..., (size - 1) // 2]


class _Folding(_Fixed):
    """Takes in one member at a time, so memory doesn't grow with the pool."""

    fold: ClassVar[np.ufunc]

    def fuse(self, ask: Ask, points: Array) -> Array:
        supports = np.array(ask(0, EVERY_ROW), float)
        for member in range(1, len(self.members)):
            self.fold(supports, ask(member, EVERY_ROW), out=supports)
        return normalised(supports)


class Sum(_Folding):
    """The sum rule, which once scaled is the mean."""

    fold = np.add


class Minimum(_Folding):
    """Each class's lowest probability."""

    fold = np.minimum


class Maximum(_Folding):
    """Each class's highest probability."""

    fold = np.maximum


class Product(_Fixed):
    """The product of each class's probabilities. Many are multiplied as a sum of logs."""

    def fuse(self, ask: Ask, points: Array) -> Array:
        n_members = len(self.members)
        logs: Any = 0.0
        for start in range(0, n_members, _SAFE_FACTORS):
            product: Any = 1.0
            for member in range(start, min(start + _SAFE_FACTORS, n_members)):
                product *= np.maximum(ask(member, EVERY_ROW), PROBABILITY_FLOOR, dtype=float)
            if n_members <= _SAFE_FACTORS:
                return normalised(product)
            logs += np.log(product)
        return softmax(logs, axis=1)
