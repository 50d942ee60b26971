"""Finds the members of a blend, and fits it.

`forward` chooses members, `likelihood` fits their weights and `hedge` guards against
overconfidence. The `Blender` puts the three together, and samples the rows if they are many.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from coterie.core import Array
from coterie.core.answers import MemberAnswers, are_codes
from coterie.core.budget import Budget
from coterie.selection.blending.forward import PRICE, Forward, Price
from coterie.selection.blending.hedge import hedged
from coterie.selection.blending.likelihood import Fit, Likelihood
from coterie.selection.combiners import Blend

SAMPLE_ROWS = 20_000  # enough to tell whether a member helps; the weights are fitted on all rows
FLOOR = 0.01  # times a class's share of the rows, is added to its probabilities
_OTHER_FLOORS = (0.05, 10.0)  # multiples of that, for very sharp or overconfident members
_NEXT_CEILING = 0.7  # as a share of the cost of the costliest member of the last blend


class Path(NamedTuple):
    """The blends that forward selection passed through."""

    allowed: Array  # (members,) booleans
    fits: list[Fit]  # one of each size
    size: int  # beyond which a member gains too little

    @property
    def chosen(self) -> Fit:
        return self.fits[self.size - 1]


@dataclass(frozen=True)
class Blender:
    """Finds blends for some rows, whose weights have a mean of 1."""

    rows: MemberAnswers
    budget: Budget
    price: Price = PRICE

    @cached_property
    def sample(self) -> MemberAnswers:
        return _hard_rows(self.rows) if len(self.rows) > SAMPLE_ROWS else self.rows

    @cached_property
    def forward(self) -> Forward:
        priors = (self.rows.class_totals + 1) / (len(self.rows) + self.rows.n_classes)
        return Forward(Likelihood(self.sample, FLOOR * priors), self.budget, self.price)

    def paths(self) -> Iterator[Path]:
        """The path through the whole pool, then through its ever cheaper members."""
        costs = self.budget.costs
        allowed = costs <= self.budget.max_cost
        while allowed.any():
            path = Path(allowed, *self.forward.path(allowed))
            yield path
            allowed = costs < _NEXT_CEILING * costs[list(path.chosen.members)].max()

    @cached_property
    def best(self) -> Path:
        """Where `max_cost` binds, several cheap members may beat the costly one that came first."""
        costs, paths = self.budget.costs, []
        for path in self.paths():
            paths.append(path)
            spent = costs[list(path.chosen.members)].sum()
            if spent + costs[path.allowed].max() <= self.budget.max_cost:
                break
        return min(paths, key=lambda path: self.forward.charged_loss(path.chosen))

    def calibrated(self, fit: Fit, hedge_from: Array | None = None) -> Blend:
        """The most likely blend of a fit's members, on all rows.

        `hedge_from` marks the members that a hedge may use. Without it there is no hedge.
        """
        members, order = np.array(fit.members, np.intp), np.argsort(fit.members)

        def refitted(rows: MemberAnswers, floors: Array) -> Fit:
            likelihood = Likelihood(rows.of_members(members), floors)
            return likelihood.fit(tuple(range(len(members))), fit.values)

        floors = usual = self.forward.likelihood.floors
        to_beat = fit.loss - PRICE.evidence / 2
        for multiple in _OTHER_FLOORS:
            if (other := refitted(self.sample, multiple * usual)).loss < to_beat:
                fit, floors, to_beat = other, multiple * usual, other.loss
        if self.sample is not self.rows:
            fit = refitted(self.rows, floors)
        coefficients = fit.coefficients[None, order]
        blend = Blend(members[order], self.rows.n_classes, floors, coefficients, fit.biases[None])
        if hedge_from is None or not len(members):
            return blend
        return hedged(blend, self.sample, self.budget, hedge_from)


def _hard_rows(rows: MemberAnswers) -> MemberAnswers:
    """A sample that favours the rows which members get wrong, weighted to stand for all rows."""
    answers, truth = rows.answers, rows.truth
    if answers.ndim == 3:
        misses = 1 - answers[np.arange(len(rows)), :, truth].mean(axis=1, dtype=np.float32)
    elif are_codes(answers):
        misses = (answers != truth[:, None]).mean(axis=1)
    else:
        misses = np.abs(truth - answers.mean(axis=1, dtype=np.float32))
    weights = rows.row_weights
    interest = weights * (misses + misses.mean() + 1e-6)
    chances = np.minimum(SAMPLE_ROWS * interest / interest.sum(), 1)
    drawn = np.flatnonzero(np.random.default_rng(0).random(len(rows)) < chances)
    return replace(rows[drawn], weights=(weights / chances)[drawn])
