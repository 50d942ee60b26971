"""Early exit for a blend: cheap stages that answer the rows on which they are sure.

A stage is a blend of the members asked so far, fitted to the whole blend's probabilities. That
calibrates it as well, with less noise than the true classes would.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from coterie.core import Array
from coterie.core.answers import MemberAnswers
from coterie.core.budget import Budget
from coterie.selection.blending.blender import SAMPLE_ROWS
from coterie.selection.blending.likelihood import Likelihood
from coterie.selection.combiners import Blend, leads
from coterie.selection.early_exit import exit_stages, gaps_within, rough_gaps

MOST_STAGES = 4  # before the whole blend
_OUTSIDERS = 10  # how many members that the whole blend doesn't use are tried
_LEAST_SAVING = 0.05  # as a share of the cost, for one more stage


def with_stages(blend: Blend, rows: MemberAnswers, budget: Budget, allowance: float) -> Blend:
    """A calibrated blend with early stages."""
    planner = _Planner(blend, rows[:: len(rows) // SAMPLE_ROWS + 1], budget, allowance)
    stages = planner.stages(planner.plan())
    gaps = planner.gaps(stages, rows, gaps_within)[0]
    stages.append(blend)
    members = np.unique(np.concatenate([stage.members for stage in stages]))
    coefficients = np.zeros((len(stages), len(members)))
    for own, stage in zip(coefficients, stages, strict=True):
        own[members.searchsorted(stage.members)] = stage.coefficients[0]
    biases = np.concatenate([stage.biases for stage in stages])
    return replace(blend, members=members, coefficients=coefficients, biases=biases, gaps=gaps)


@dataclass
class _Planner:
    """A plan is the members to ask first, in order. Each ends a stage."""

    blend: Blend
    rows: MemberAnswers
    budget: Budget
    allowance: float
    _stages: dict[frozenset[int], Blend] = field(default_factory=dict)

    def plan(self) -> list[int]:
        """Add the member that lowers the mean cost most, for as long as one does."""
        plan: list[int] = []
        cost, tried = self._mean_cost(plan), self._worth_trying()
        while len(plan) < MOST_STAGES:
            room = self.budget.room_for(np.union1d(self.blend.members, plan))
            room[self.blend.members] = True
            plans = [
                sorted([*plan, at], key=lambda member: self.budget.costs[member])
                for at in tried
                if room[at] and at not in plan
            ]
            costs = [self._mean_cost(own) for own in plans]
            if not plans or min(costs) >= (1 - _LEAST_SAVING) * cost:
                break
            plan, cost = plans[np.argmin(costs)], min(costs)
        return plan

    def stages(self, plan: list[int]) -> list[Blend]:
        return [self._stage(frozenset(plan[: at + 1])) for at in range(len(plan))]

    def gaps(
        self, stages: list[Blend], rows: MemberAnswers, rule: Callable[..., Array]
    ) -> tuple[Array, Array]:
        """The stages' gaps, and the stage at which each row is then answered."""
        if not stages:
            return np.zeros(0), np.zeros(len(rows), np.intp)
        *early, last = (
            own.weighted(own.run_stages(own.asking(rows.answers, own.members), len(rows))[0])
            for own in (*stages, self.blend)
        )
        ahead = np.array([leads(scores) for scores in early])
        changed = np.argmax(early, axis=2) != last.argmax(axis=1)
        # A stage that is wrong by wider leads needs a wider gap.
        shape = ((ahead * changed).sum(axis=1) + 0.5) / (changed.sum(axis=1) + 1)
        gaps = rule(self.allowance, ahead, changed, shape)
        return gaps, exit_stages(ahead, gaps)

    def _mean_cost(self, plan: list[int]) -> float:
        costs = self.budget.costs
        everyone = np.union1d(self.blend.members, plan).astype(np.intp)
        spent = np.r_[costs[plan].cumsum(), costs[everyone].sum()]
        return spent[self.gaps(self.stages(plan), self.rows, rough_gaps)[1]].mean()

    def _stage(self, members: frozenset[int]) -> Blend:
        if members not in self._stages:
            fit = self._likelihood.fit(tuple(sorted(members)))
            self._stages[members] = replace(
                self.blend,
                members=np.array(fit.members),
                coefficients=fit.coefficients[None],
                biases=fit.biases[None],
            )
        return self._stages[members]

    def _worth_trying(self) -> list[int]:
        """The blend's members, and the others that fewest beat on both cost and likeness to it."""
        costs = self.budget.costs
        others = np.flatnonzero(costs < costs[self.blend.members].sum())
        losses = -self._likelihood.additions(self._likelihood.fit(()))[0][others]
        beaten = ((costs[others] <= costs[others, None]) & (losses < losses[:, None])).sum(axis=1)
        return np.union1d(self.blend.members, others[beaten.argsort()[:_OUTSIDERS]]).tolist()

    @cached_property
    def _likelihood(self) -> Likelihood:
        return Likelihood(self.rows, self.blend.floors, self.blend.apply(self.rows.answers))
