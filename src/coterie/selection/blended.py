"""Selection by the blend, which is the default where members give probabilities.

The blend holds no rows out: it stops adding members when they no longer gain enough. The other
candidates and all validation scores are only a report, and are worked out when first read.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.core.answers import MemberAnswers
from coterie.core.metrics import LOG_LOSS
from coterie.selection.blending.blender import PRICE, Blender
from coterie.selection.blending.likelihood import Fit
from coterie.selection.combiners import Blend, Combiner
from coterie.selection.decision import UnreachablePrecision, class_weights_for, with_decision
from coterie.selection.early_exit.blends import with_stages
from coterie.selection.result import (
    Outcome,
    Selection,
    cost_per_row,
    kept_metrics,
    outcome_of,
    outdoes,
    scores_of,
)
from coterie.selection.searches.objectives import bit_strings
from coterie.selection.task import Task

# A member that few rows ask for costs little, but it must still add more than chance would.
EARLY_EXIT_PRICE = PRICE._replace(share=PRICE.share / 10)


class _Step(NamedTuple):
    """A blend on one of the paths, with what it takes to fit it again on other rows."""

    allowed: tuple[bool, ...]  # the members that its path could choose from
    size: int  # without the members that only serve its hedge
    hedge_from: Array | None
    blend: Blend


class Blended(Selection):
    """The `Selection` that the method "blend" gives."""

    def __init__(self, task: Task) -> None:
        self._task = task
        price = EARLY_EXIT_PRICE if task.early_exit else PRICE
        self._blender = blender = Blender(task.rows, task.budget, price)
        self._fit, allowed = blender.best.chosen, blender.best.allowed
        self._chosen = self._finished(self._fit, allowed, hedge_from=allowed)
        blend = self._chosen.blend
        if task.early_exit:
            blend = with_stages(blend, task.rows, kept_metrics(task), task.budget, task.early_exit)
            if single := self._better_single(blend):
                self._fit, self._chosen = single
                blend = self._chosen.blend
        super().__init__("blend", task, blend, self._chosen.blend)

    @cached_property
    def candidates(self) -> pd.DataFrame:
        task = self._task
        steps = [self._steps[at] for at in self._front]
        if task.validation is None:
            validated = self._cross_validated(steps)
            if self.combiner is not self.whole:
                # The folds have no early exit, so add what it loses on all rows.
                shipped, whole = self._scores([self.combiner, self.whole], task.rows).to_numpy()
                validated.loc[self._chosen_index] += shipped - whole
        else:
            validated = self.scores_on(task.validation)
        return self._table(self.scores_on(task.rows), validated)

    @property
    def _chosen_index(self) -> int:
        return self.combiners.index(self.whole)

    @cached_property
    def ensembles(self) -> Array:
        return self._masks[self._front]

    @cached_property
    def combiners(self) -> list[Combiner]:
        return [self._steps[at].blend for at in self._front]

    @cached_property
    def history(self) -> pd.DataFrame:
        columns = {
            "generation": np.arange(len(self._steps)),
            "members": bit_strings(self._masks),
            "cardinality": np.count_nonzero(self._masks, axis=1),
        }
        scores = self._scores([step.blend for step in self._steps], self._task.rows)
        return pd.DataFrame(columns).join(scores)

    def _finished(self, fit: Fit, allowed: Array, hedge_from: Array | None) -> _Step:
        """The blend to ship for a fit, with its decision.

        A blend's own rows flatter its precision and recall. So where the user requires one of
        those, the threshold is set on out-of-fold probabilities.
        """
        task = self._task
        blend = self._blender.calibrated(fit, hedge_from)
        step = _Step(tuple(allowed), len(fit.members), hedge_from, blend)
        if task.decision is None or not task.decision.is_requirement:
            return step._replace(blend=self._decided(self._blender, blend))
        probabilities = [
            refitted.apply(task.rows.answers[test])
            for test, _, (refitted,) in self._refitted([step])
        ]
        weights = class_weights_for(
            np.concatenate(probabilities), self._tested, task.metric, task.decision, calibrated=True
        )
        return step._replace(blend=replace(blend, class_weights=weights))

    def _decided(self, blender: Blender, blend: Blend) -> Blend:
        """The blend with the decision that the task needs, from the rows that it was fitted on."""
        task = self._task
        is_searched = task.decision is None and not task.metric.gain_per_hit
        rows = blender.sample if is_searched else blender.rows
        return with_decision(
            blend, rows, task.metric, task.decision and task.decision.best_effort()
        )

    def _better_single(self, staged: Blend) -> tuple[Fit, _Step] | None:
        """One member that is better than the blend with early exit at no more cost, if any is.

        A metric of labels is noisy. So under one, the member's log loss must be close to the whole
        blend's too, or else it may only be lucky.
        """
        task, blender = self._task, self._blender
        allowed = task.budget.costs <= cost_per_row(staged, task) * (1 + 1e-9)
        if len(staged.members) == 1 or not allowed.any():
            return None
        (fit,), _ = blender.forward.path(allowed, size=1)
        single = self._decided(blender, blender.calibrated(fit))
        whole = self._chosen.blend
        extra_log_loss = single.loss(task.rows, LOG_LOSS) - whole.loss(task.rows, LOG_LOSS)
        is_far_behind = extra_log_loss > (task.early_exit or 0)
        may_be_luck = is_far_behind and not task.metric.needs_probabilities
        if may_be_luck or not outdoes(single, staged, task, task.rows):
            return None
        try:
            return fit, self._finished(fit, allowed, hedge_from=None)
        except UnreachablePrecision:
            return None

    @cached_property
    def _steps(self) -> list[_Step]:
        blender = self._blender
        steps = {frozenset(self.whole.members.tolist()): self._chosen}
        for path in blender.paths():
            for fit in path.fits:
                if (members := frozenset(fit.members)) not in steps:
                    blend = self._decided(blender, blender.calibrated(fit))
                    steps[members] = _Step(tuple(path.allowed), len(members), None, blend)
        return sorted(steps.values(), key=lambda step: len(self._members_of(step)))

    def _members_of(self, step: _Step) -> Array:
        """The chosen step's include any that only serve early exit."""
        return self.combiner.members if step is self._chosen else step.blend.members

    @cached_property
    def _masks(self) -> Array:
        pool = np.arange(len(self.support))
        return np.array([np.isin(pool, self._members_of(step)) for step in self._steps], np.uint8)

    @cached_property
    def _front(self) -> Array:
        """The chosen step, and those with a lower loss than every cheaper one."""
        losses, costs = self.history["loss"].to_numpy(), self._task.budget.cost(self._masks)
        order = np.lexsort((losses, costs))
        kept = np.array([step.blend is self.whole for step in self._steps])
        kept[order] |= losses[order] < np.minimum.accumulate(np.r_[np.inf, losses[order][:-1]])
        return np.flatnonzero(kept)

    @cached_property
    def _tested(self) -> MemberAnswers:
        """The folds' test rows, one fold after another, without their answers."""
        tested = np.concatenate([test for _, test in self._task.splitter.folds])
        return self._task.rows.of_members([])[tested]

    def _refitted(self, steps: list[_Step]) -> Iterator[tuple[Array, Blender, list[Blend]]]:
        """For each fold: its test rows, the other rows' blender, and its blends like the steps'.

        Each fold chooses its own members, so that no row judges a choice that it informed.
        """
        sizes = {step.allowed: step.size for step in sorted(steps, key=lambda step: step.size)}
        for train, test in self._task.splitter.folds:
            blender = replace(self._blender, rows=self._task.rows[train].with_unit_weights())
            paths = {
                allowed: blender.forward.path(np.array(allowed), largest)[0]
                for allowed, largest in sizes.items()
            }
            blends = [
                blender.calibrated(paths[step.allowed][: step.size][-1], step.hedge_from)
                for step in steps
            ]
            yield test, blender, blends

    def _cross_validated(self, steps: list[_Step]) -> pd.DataFrame:
        by_fold = []
        for test, blender, blends in self._refitted(steps):
            held = self._task.rows[test]
            by_fold.append([outcome_of(self._decided(blender, blend), held) for blend in blends])
        pooled = [Outcome.joined(outcomes) for outcomes in zip(*by_fold, strict=True)]
        return scores_of(pooled, self._tested, self._task.metric)

    def _gains(self) -> Mapping[int, float]:
        """Refit the blend without each member. With none left, it predicts the class priors."""
        blender, task = self._blender, self._task
        whole_loss = self.whole.loss(task.rows, task.metric)
        pool = np.arange(task.rows.n_members)
        gains = {}
        for member in self.whole.members.tolist():
            fit = blender.forward.likelihood.fit(
                tuple(at for at in self._fit.members if at != member)
            )
            others = np.isin(pool, self.whole.members) & (pool != member)
            blend = blender.calibrated(fit, None if self._chosen.hedge_from is None else others)
            gains[member] = self._decided(blender, blend).loss(task.rows, task.metric) - whole_loss
        return gains
