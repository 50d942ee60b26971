"""Selection by the blend.

The blend holds no rows out: it stops adding members when they no longer pay. The other candidates
and all validation scores are only a report, and are worked out when they are first read.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.core.answers import MemberAnswers, as_codes
from coterie.core.metrics import ACCURACY
from coterie.selection.blending.blender import Blender
from coterie.selection.blending.forward import PRICE
from coterie.selection.combiners import Blend, Combiner
from coterie.selection.early_exit.blends import with_stages
from coterie.selection.result import Selection
from coterie.selection.searches.objectives import bit_strings
from coterie.selection.task import Task

# A member that few rows ask for costs little, but it must still add more than chance would.
EARLY_EXIT_PRICE = PRICE._replace(share=PRICE.share / 10)


class _Step(NamedTuple):
    """A blend on one of the paths, with what it takes to find its like on other rows."""

    allowed: tuple[bool, ...]
    blend: Blend


class Blended(Selection):
    def __init__(self, task: Task) -> None:
        price = EARLY_EXIT_PRICE if task.early_exit else PRICE
        self._blender = blender = Blender(task.rows, task.metric, task.budget, price)
        calibrated = blender.calibrated(blender.best.chosen)
        shift = blender.shift(calibrated)
        self._whole = blend = calibrated.shifted(shift)
        if task.early_exit:
            blend = with_stages(calibrated, shift, task.all_rows, task.budget, task.early_exit)
        super().__init__("blend", task, blend)

    @cached_property
    def candidates(self) -> pd.DataFrame:
        task, steps = self._task, [self._steps[at] for at in self._front]
        if task.validation is None:
            validated = self._cross_validated(steps)
        else:
            held = task.validation
            validated = self._scores([_outcome(step.blend, held) for step in steps], held)
        found = self.history.iloc[self._front].reset_index(drop=True)
        chosen = [step.blend for step in steps].index(self._whole)
        return self._table(self.ensembles, found, validated, chosen)

    @cached_property
    def ensembles(self) -> Array:
        return self._masks[self._front]

    @cached_property
    def combiners(self) -> list[Combiner]:
        return [self._steps[at].blend for at in self._front]

    @cached_property
    def history(self) -> pd.DataFrame:
        rows = self._task.rows
        columns = {
            "generation": np.arange(len(self._steps)),
            "members": bit_strings(self._masks),
            "cardinality": np.count_nonzero(self._masks, axis=1),
        }
        scores = self._scores([_outcome(step.blend, rows) for step in self._steps], rows)
        return pd.DataFrame(columns).join(scores)

    @cached_property
    def _steps(self) -> list[_Step]:
        blender = self._blender
        steps = {
            frozenset(blender.best.chosen.members): _Step(tuple(blender.best.allowed), self._whole)
        }
        for path in blender.paths():
            for fit in path.fits:
                if frozenset(fit.members) not in steps:
                    steps[frozenset(fit.members)] = _Step(tuple(path.allowed), blender.finish(fit))
        return sorted(steps.values(), key=lambda step: len(step.blend.members))

    @cached_property
    def _masks(self) -> Array:
        pool = np.arange(len(self.support))
        return np.array([np.isin(pool, step.blend.members) for step in self._steps], np.uint8)

    @cached_property
    def _front(self) -> Array:
        """The chosen step, and those with a lower loss than every cheaper one."""
        losses, costs = self.history["loss"].to_numpy(), self._task.budget.cost(self._masks)
        order = np.lexsort((losses, costs))
        kept = np.array([step.blend is self._whole for step in self._steps])
        kept[order] |= losses[order] < np.minimum.accumulate(np.r_[np.inf, losses[order][:-1]])
        return np.flatnonzero(kept)

    def _cross_validated(self, steps: list[_Step]) -> pd.DataFrame:
        """Each fold chooses its own members, so that no row judges a choice that it informed."""
        rows = self._task.rows
        folds = self._task.splitter.folds(rows)
        sizes = {step.allowed: len(step.blend.members) for step in steps}  # the largest are last
        outcomes = []
        for train, test in folds:
            blender, held = replace(self._blender, rows=rows[train].with_unit_weights()), rows[test]
            paths = {own: blender.forward.path(np.array(own), sizes[own])[0] for own in sizes}
            fits = [paths[step.allowed][: len(step.blend.members)][-1] for step in steps]
            outcomes.append([_outcome(blender.finish(fit), held) for fit in fits])
        tested = np.concatenate([test for _, test in folds])
        pooled = [np.concatenate(own) for own in zip(*outcomes, strict=True)]
        return self._scores(pooled, rows.of_members([])[tested])

    def _scores(self, outcomes: list[Array], rows: MemberAnswers) -> pd.DataFrame:
        loss = self._task.metric.loss
        return pd.DataFrame(
            {
                "accuracy": ACCURACY.score(rows.truth, own[:, 1:], rows.weights),
                "ambiguity": own[:, 0].mean(),
                "loss": loss(rows.truth, own[:, 1:], rows.weights),
            }
            for own in outcomes
        )

    def _gains(self) -> Mapping[int, float]:
        """The others are refitted. Without its only member, a blend knows the classes' shares."""
        blender, rows = self._blender, self._task.rows
        members = blender.best.chosen.members

        def loss(blend: Blend) -> float:
            return self._task.metric.loss(rows.truth, blend.apply(rows.answers), rows.weights)

        others = {at: tuple(other for other in members if other != at) for at in members}
        fit, whole = blender.forward.likelihood.fit, loss(self._whole)
        return {at: loss(blender.finish(fit(others[at]))) - whole for at in members}


def _outcome(blend: Blend, rows: MemberAnswers) -> Array:
    """Per row: the share of the blend's weight that disagrees with it, then its probabilities."""
    shares = blend.apply(rows.answers)
    dissent = as_codes(rows.answers[:, blend.members]) != shares.argmax(axis=1)[:, None]
    return np.column_stack([dissent @ blend.weights, shares])
