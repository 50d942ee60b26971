"""The convex stabilizer (Vetrov and Kropotov, 2004)."""

from typing import Self

import numpy as np

from coterie.arrays import Array
from coterie.fusion.base import Validation, WeightingRule, one_hot
from coterie.fusion.influence import Influence
from coterie.pool.neighbours import Neighbours

# Equations 6-7; equations 5-6; and equation 7 with all the weight on the nearest object.
FORMS = ("correct", "stable", "nearest")


class Stabilizer(WeightingRule):
    """Each validation object backs its most stable member, with less weight farther away."""

    local = stabilizing = True

    def fit(self, validation: Validation) -> Self:
        eligible = validation.correct | ~validation.correct.any(axis=1, keepdims=True)
        eligible |= self.options.form == "stable"
        self.owners = validation.best_member(np.where(eligible, -validation.instability, -np.inf))
        self.n_members = eligible.shape[1]
        if self.options.form == "nearest":
            self.neighbours = Neighbours(validation.points, 1)
        self.influence = Influence(validation.points, self.owners, self.n_members)
        self.variance = float(gaps(validation.points).max())
        return self

    def weights(self, points: Array) -> Array:
        if self.options.form == "nearest":
            return one_hot(self.owners[self.neighbours.nearest(points)[0][:, 0]], self.n_members)
        return self.influence.shares(points, [self.variance])[0]


def gaps(points: Array) -> Array:
    """The squared distance from each point to the nearest other one."""
    return Neighbours(points, 2).nearest(points)[1][:, -1]
