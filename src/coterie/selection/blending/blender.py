"""Finds the members of a blend, and fits it.

`Forward` is floating forward selection (Pudil, Novovicova and Kittler, 1994). Members join one at a
time, for as long as each raises the log-likelihood by more than its *price*. After each addition,
members that have become needless leave again.

The `Blender` runs that selection, on a sample if the rows are many. It then fits the weights with
`likelihood`, and guards against overconfidence with `hedge`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from coterie.core import Array
from coterie.core.answers import MemberAnswers, are_codes
from coterie.core.budget import Budget
from coterie.selection.blending.hedge import hedged
from coterie.selection.blending.likelihood import MIN_COEFFICIENT, Fit, Likelihood
from coterie.selection.combiners import Blend

USUAL_POOL = 100  # in a larger one, a member needs more evidence
SHORTLIST = 3  # of the newcomers that look best, how many are fitted
SAMPLE_ROWS = 20_000  # enough to tell whether a member helps; the weights are fitted on all rows
FLOOR = 0.01  # times a class's share of the rows, is added to its probabilities
_OTHER_FLOORS = (0.05, 10.0)  # multiples of that, for very sharp or overconfident members
_NEXT_CEILING = 0.7  # as a share of the cost of the costliest member of the last blend


class Price(NamedTuple):
    """What a member must add to the log-likelihood: the greater of two amounts."""

    evidence: float  # more than chance would add
    share: float  # of the loss, times the ensemble's size, which keeps it small on many rows


PRICE = Price(evidence=2.0, share=1e-4)


@dataclass(frozen=True)
class Forward:
    """Adds members while they gain more than their price, and drops needless ones."""

    likelihood: Likelihood
    budget: Budget
    price: Price

    def path(self, allowed: Array, size: int | None = None) -> tuple[list[Fit], int]:
        """The best blend found of each size from the `allowed` members, and the size to choose.

        The path ends one member past that size, or else at `size`.
        """
        fit = self.likelihood.fit(())
        seen: list[set[int]] = []  # so that swaps never go in a circle
        path: list[Fit] = []
        while True:
            grown = None if len(path) == size else self._grow(fit, allowed)
            better = self._prune(grown, path) if grown else self._swap(fit, allowed)
            if better and len(better.members) <= len(path) and set(better.members) not in seen:
                path[len(better.members) - 1 :] = [better]
            elif not grown:
                return path, len(path)
            elif path and size is None and not self._gains_enough(fit, grown):
                return [*path, grown], len(path)
            else:
                path.append(grown)
            fit = path[-1]
            seen.append(set(fit.members))

    def charged_loss(self, fit: Fit, price: float | None = None) -> float:
        """The loss, plus what the members had to add."""
        price = self._price(fit) if price is None else price
        return fit.loss + price * self.budget.charges[list(fit.members)].sum()

    def _price(self, fit: Fit, design_effect: float = 1.0) -> float:
        # The luckiest of many useless members gains about the log of their number.
        luck = max(1.0, 1 + np.log(len(self.budget.costs) / USUAL_POOL) / PRICE.evidence)
        evidence = self.price.evidence * luck * design_effect
        return max(evidence, self.price.share * len(fit.members) * fit.loss)

    def _gains_enough(self, fit: Fit, grown: Fit) -> bool:
        price = self._price(grown, self.likelihood.design_effect(fit, grown))
        return self.charged_loss(grown, price) < self.charged_loss(fit, price)

    def _grow(self, fit: Fit, allowed: Array) -> Fit | None:
        newcomers = np.flatnonzero(allowed & self.budget.can_join(fit.members))
        if not len(newcomers):
            return None
        price = self._price(fit)

        def shortlist(gains: Array) -> list[int]:
            net = (gains - price * self.budget.charges)[newcomers]
            return newcomers[np.argsort(-net, kind="stable")[:SHORTLIST]].tolist()

        gains, starts = self.likelihood.additions(fit)
        if fit.members:
            fits = [self.likelihood.fit((*fit.members, at), starts[at]) for at in shortlist(gains)]
        else:  # one Newton step from no member at all is too rough a guide alone
            firsts = dict.fromkeys(shortlist(-self.likelihood.single_losses()) + shortlist(gains))
            fits = [self.likelihood.fit((at,)) for at in firsts]
        return min(fits, key=lambda trial: self.charged_loss(trial, price))

    def _swap(self, fit: Fit, allowed: Array) -> Fit | None:
        """Where the budget allows no growth: a better blend without one of the least useful."""
        if not 1 < len(fit.members) < allowed.sum():
            return None
        price, (losses, starts) = self._price(fit), self.likelihood.removals(fit)
        for at in losses.argsort()[:SHORTLIST]:
            rest = self.likelihood.fit(fit.members[:at] + fit.members[at + 1 :], starts[at])
            other = self._grow(rest, allowed & (np.arange(len(allowed)) != fit.members[at]))
            if other and self.charged_loss(other, price) < self.charged_loss(fit, price):
                return other
        return None

    def _prune(self, fit: Fit, path: list[Fit]) -> Fit:
        """Drop members for as long as that beats the path's blend of the same size."""
        while len(fit.members) > 1:
            price, rival = self._price(fit), path[len(fit.members) - 2]
            losses, starts = self.likelihood.removals(fit)
            idle = fit.coefficients <= MIN_COEFFICIENT
            net = np.where(idle, -np.inf, losses - price * self.budget.charges[list(fit.members)])
            at = int(net.argmin())
            members = fit.members[:at] + fit.members[at + 1 :]
            if set(members) == set(rival.members):
                break
            smaller = self.likelihood.fit(members, starts[at])
            if self.charged_loss(smaller, price) >= self.charged_loss(rival, price):
                break
            fit = smaller
        return fit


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
