"""Early exit for a blend: cheap stages that answer the rows on which they are sure.

A stage is a blend of the members asked so far, fitted to the whole blend's probabilities. That
calibrates it as well, with less noise than the true classes would.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from coterie.core import Array
from coterie.core.answers import MemberAnswers
from coterie.core.budget import Budget
from coterie.core.metrics import Metric
from coterie.selection.blending.blender import SAMPLE_ROWS
from coterie.selection.blending.likelihood import Likelihood
from coterie.selection.combiners import Blend
from coterie.selection.early_exit.allowance import Allowance, StageAnswers, mean_cost

MAX_STAGES = 4  # before the whole blend
_OUTSIDERS = 10  # how many members that the whole blend doesn't use are tried
_MIN_SAVING = 0.05  # as a share of the cost, for one more stage


def with_stages(
    blend: Blend, rows: MemberAnswers, metrics: Sequence[Metric], budget: Budget, tolerance: float
) -> Blend:
    """The blend with early stages that cost the labels and the metrics at most `tolerance`."""
    sample = rows[:: len(rows) // SAMPLE_ROWS + 1]
    planner = _Planner(blend, budget, Allowance(tolerance, blend, sample, metrics, quick=True))
    early = planner.blends(planner.plan())
    if not early:
        return blend
    allowance = Allowance(tolerance, blend, rows, metrics)
    gaps = _gaps(allowance, [_stage(allowance, stage) for stage in early])
    if np.isinf(gaps).any():
        return blend
    stages = [*early, blend]
    members = np.unique(np.concatenate([stage.members for stage in stages]))
    coefficients = np.zeros((len(stages), len(members)))
    for at, stage in enumerate(stages):
        coefficients[at, members.searchsorted(stage.members)] = stage.coefficients[0]
    biases = np.concatenate([stage.biases for stage in stages])
    hedge = None
    if blend.hedge is not None:
        hedge = np.zeros(len(members))
        hedge[members.searchsorted(blend.members)] = blend.hedge
    return replace(
        blend, members=members, coefficients=coefficients, biases=biases, hedge=hedge, gaps=gaps
    )


class _Planner:
    """Finds a plan: the members to ask first, in order. Each of them ends a stage."""

    def __init__(self, blend: Blend, budget: Budget, allowance: Allowance) -> None:
        self._blend = blend
        self._budget = budget
        self._allowance = allowance
        rows = allowance.rows
        self._likelihood = Likelihood(rows, blend.floors, blend.apply(rows.answers))
        self._fitted: dict[tuple[int, ...], tuple[Blend, StageAnswers]] = {}

    def plan(self) -> list[int]:
        """Add the member that lowers the mean cost most, for as long as one does."""
        costs, candidates = self._budget.costs, self._candidates()
        plan: list[int] = []
        cost = costs[self._blend.members].sum()
        while len(plan) < MAX_STAGES:
            affordable = self._budget.can_join(np.union1d(self._blend.members, plan))
            affordable[self._blend.members] = True
            best, to_beat = None, (1 - _MIN_SAVING) * cost
            for member in candidates:
                if affordable[member] and member not in plan:
                    longer = sorted([*plan, member], key=lambda at: costs[at])
                    if costs[longer[0]] < to_beat and (found := self._cost(longer)) < to_beat:
                        best, to_beat = longer, found
            if best is None:
                break
            plan, cost = best, to_beat
        return plan

    def blends(self, plan: list[int]) -> list[Blend]:
        """The blend of each of the plan's stages."""
        return [self._fit(plan[: at + 1])[0] for at in range(len(plan))]

    def _cost(self, plan: list[int]) -> float:
        costs = self._budget.costs
        spent = np.r_[costs[plan].cumsum(), costs[np.union1d(self._blend.members, plan)].sum()]
        stages = [self._fit(plan[: at + 1])[1] for at in range(len(plan))]
        return mean_cost(stages, _gaps(self._allowance, stages, rough=True), spent)

    def _fit(self, members: list[int]) -> tuple[Blend, StageAnswers]:
        if (key := tuple(sorted(members))) not in self._fitted:
            fit = self._likelihood.fit(key)
            blend = replace(
                self._blend,
                members=np.array(key),
                coefficients=fit.coefficients[None],
                biases=fit.biases[None],
                hedge=None,
            )
            self._fitted[key] = blend, _stage(self._allowance, blend)
        return self._fitted[key]

    def _candidates(self) -> list[int]:
        """The blend's members, and the others that are both cheap and most like the blend."""
        costs = self._budget.costs
        others = np.flatnonzero(costs < costs[self._blend.members].sum())
        likeness = self._likelihood.additions(self._likelihood.fit(()))[0][others]
        beaten = (costs[others] <= costs[others, None]) & (likeness > likeness[:, None])
        outsiders = others[beaten.sum(axis=1).argsort()[:_OUTSIDERS]]
        return np.union1d(self._blend.members, outsiders).tolist()


def _stage(allowance: Allowance, blend: Blend) -> StageAnswers:
    rows = allowance.rows
    scores, _ = blend.run_stages(blend.asking(rows.answers, blend.members), len(rows))
    return allowance.stage(blend, scores)


def _gaps(allowance: Allowance, stages: list[StageAnswers], rough: bool = False) -> Array:
    """A stage that is wrong by wider leads gets a wider gap."""
    wrong_leads = [stage.leads[stage.labels != allowance.labels] for stage in stages]
    relative_gaps = np.array([(leads.sum() + 0.5) / (len(leads) + 1) for leads in wrong_leads])
    return allowance.gaps(stages, relative_gaps, rough)
