"""Rules that learn nothing (Kittler, Hatef, Duin and Matas, 1998)."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax

from coterie.core import Array
from coterie.fusion.base import Rule, labels_of, normalised
from coterie.models.neighbours import count_votes

PROBABILITY_FLOOR = 1e-15  # in a product, so that one zero is not a veto
_SAFE_FACTORS = 20  # floors that multiply without underflow


class _Fixed(Rule):
    trained = False


class Majority(_Fixed):
    reads = "votes"

    def supports(self, probabilities: Array, points: Any) -> Array:
        return count_votes(labels_of(probabilities), probabilities.shape[2])


class Median(_Fixed):
    def supports(self, probabilities: Array, points: Any) -> Array:
        ordered, size = np.sort(probabilities.swapaxes(1, 2).copy()), probabilities.shape[1]
        return ordered[..., size // 2] + ordered[..., (size - 1) // 2]


class _Folding(_Fixed):
    """Takes in one member at a time, so memory doesn't grow with the pool."""

    fold: ClassVar[np.ufunc]

    def fuse(self, ask: Callable[[int, Any], Array], n_members: int, points: Any) -> Array:
        supports = np.array(ask(0, slice(None)), float)
        for member in range(1, n_members):
            self.fold(supports, ask(member, slice(None)), out=supports)
        return normalised(supports)


class Mean(_Folding):
    fold = np.add


class Minimum(_Folding):
    fold = np.minimum


class Maximum(_Folding):
    fold = np.maximum


class Product(_Fixed):
    def fuse(self, ask: Callable[[int, Any], Array], n_members: int, points: Any) -> Array:
        logs: Any = 0.0
        for start in range(0, n_members, _SAFE_FACTORS):
            product: Any = 1.0
            for member in range(start, min(start + _SAFE_FACTORS, n_members)):
                product *= np.maximum(ask(member, slice(None)), PROBABILITY_FLOOR, dtype=float)
            if n_members <= _SAFE_FACTORS:
                return normalised(product)
            logs += np.log(product)
        return softmax(logs, axis=1)
