"""What each member costs to run, and the limits on an ensemble's size and total cost."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from coterie.core import Array

_LEAST_CHARGE = 0.5  # even a free member must gain more than chance would


@dataclass(frozen=True)
class Budget:
    """Each member's cost, and the limits on an ensemble's size and total cost.

    Attributes
    ----------
    costs : array of shape (members,)
        What each member costs to run, in any unit.
    max_members : int
        The most members that an ensemble may have.
    max_cost : float
        The most that they may cost together.
    """

    costs: Array
    max_members: int
    max_cost: float = np.inf

    @cached_property
    def charges(self) -> Array:
        """How much each member must gain, as a multiple of what one of average cost must."""
        average = self.costs[self.costs <= self.max_cost].mean()
        return np.maximum(self.costs / (average or 1), _LEAST_CHARGE)

    def cost(self, ensembles: Array) -> Array:
        """The cost of each of (ensembles, members) votes. A member's cost counts only once."""
        return np.where(ensembles > 0, self.costs, 0).sum(axis=-1)

    def allows(self, ensembles: Array) -> Array:
        """Which of (ensembles, members) votes are within both limits, but for rounding."""
        small = np.count_nonzero(ensembles, axis=1) <= self.max_members
        return small & (self.cost(ensembles) <= self.max_cost * (1 + 1e-12))

    def can_join(self, members: Any) -> Array:
        """(members,) booleans: who can join the members at these positions."""
        members = np.asarray(members, np.intp)
        fits = self.costs[members].sum() + self.costs <= self.max_cost
        fits[members] = False
        return fits & (len(members) < self.max_members)

    def trim(self, masks: Array, ranks: Array) -> Array:
        """Drop members from (ensembles, members) masks until each is within `max_cost`.

        Those with the highest `ranks` go first. Every ensemble keeps at least one member.
        """
        if self.max_cost == np.inf:
            return masks
        affordable = self.costs <= self.max_cost
        masks = masks & affordable
        order = np.where(affordable, np.broadcast_to(ranks, masks.shape), np.inf).argsort(axis=1)
        kept = np.take_along_axis(masks, order, axis=1)
        kept[:, 0] |= ~kept.any(axis=1)
        kept &= (kept * self.costs[order]).cumsum(axis=1) <= self.max_cost
        np.put_along_axis(masks, order, kept, axis=1)
        return masks
