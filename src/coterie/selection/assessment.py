"""A selection with a score from rows that it never saw, beside the single models'."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from coterie.core import Array
from coterie.core.answers import MemberAnswers, as_probabilities
from coterie.core.metrics import Metric, metric_of
from coterie.core.splits import folds, joined_groups, stratified_parts
from coterie.selection.combiners import mean
from coterie.selection.layout import layout_of
from coterie.selection.result import Selection
from coterie.selection.searches import default_method
from coterie.selection.selecting import select
from coterie.selection.splitting import copies
from coterie.selection.task import budget_of, rows_of

SHARES = {"search": 0.5, "choice": 0.25, "test": 0.25}
FOLDS = 5
MIN_ROWS = 12
_TOO_GOOD = 0.4  # of the next model's Brier score


@dataclass
class Entry:
    members: list[str]
    votes: list[float]  # whole numbers, or a blend's weights
    choice_score: float
    test_score: float
    cardinality: int = field(init=False)

    def __post_init__(self) -> None:
        self.cardinality = len(self.members)


class Assessment:
    """A search gets half of the rows, its choice a quarter, and its score the rest.

    The blend is fitted on all rows, and scored by doing all of that again in each of five folds.
    `options` are those of `select`.
    """

    def __init__(
        self,
        predictions: Mapping[str, Array],
        y: Array,
        classes: Array,
        weights: Array | None,
        groups: Array | None,
        **options: Any,
    ) -> None:
        if len(y) < MIN_ROWS:
            raise ValueError(f"the table has {len(y)} rows; at least {MIN_ROWS} are needed")
        self.layout = layout_of([(predictions, y)], classes)
        self.rows = rows = rows_of(self.layout, "predictions", predictions, y, weights, groups)
        self.metric: Metric = metric_of(options["metric"], self.layout.classes)
        options["metric"] = self.metric
        if options["method"] == "auto":
            options["method"] = default_method(rows.answers, self.metric)
            self.rows = rows = rows.as_votes() if options["method"] == "margin" else rows
        budget_of(self.layout.names, options["costs"], None, options["max_cost"])  # fails by name
        self._options, self._rng = options, np.random.default_rng(options.pop("random_state"))
        self.is_cross_validated = options["method"] == "blend"
        together = joined_groups(rows.groups, copies(rows))
        (self._cross_validate if self.is_cross_validated else self._hold_out)(together)

    def predict_proba(self, predictions: Mapping[str, Array]) -> Array:
        combiner = self.selection.combiner
        answers = self.layout.answers(predictions, combiner.members)
        return combiner.predict_proba(
            combiner.asking(answers, np.arange(answers.shape[1])), len(answers)
        )

    def suspects(self) -> list[str]:
        """A few models so far ahead of all others that they may have been trained on these rows."""
        losses = self._single_losses(self.rows, metric_of("brier"))
        order = losses.argsort(kind="stable")
        few = np.arange(1, max(1, len(order) // 3) + 1) if len(order) > 1 else np.arange(0)
        cuts = few[losses[order[few - 1]] < _TOO_GOOD * losses[order[few]]]
        return [self.layout.names[at] for at in order[: cuts.max(initial=0)]]

    def _hold_out(self, together: Array | None) -> None:
        from coterie.selection.searched import scorer_for  # its kernels are slow to load

        sizes = [share * len(self.rows) for share in SHARES.values()]
        parts = stratified_parts(self.rows.truth, sizes, self._rng, together)
        if min(map(len, parts)) == 0:
            raise ValueError("the classes are too rare, or the groups too few, to split three ways")
        searched, choosing, tested = (self.rows[part] for part in parts)
        self.sizes = dict(zip(SHARES, map(len, parts), strict=True))
        self.selection = self._select(
            searched, (choosing.answers, choosing.truth, choosing.weights)
        )
        pool = np.arange(self.rows.n_members)
        best = pool == self._single_losses(choosing, self.metric).argmin()
        ensembles = np.vstack([self.selection.ensembles, best, pool >= 0])
        scores = [
            self.metric.score_of(
                scorer_for(own.with_unit_weights(), self.metric).score(ensembles).loss
            ).tolist()
            for own in (choosing, tested)
        ]
        *self.front, self.single, self.whole = (
            self._entry(np.flatnonzero(votes), votes[votes > 0], *pair)
            for votes, *pair in zip(ensembles, *scores, strict=True)
        )
        self.chosen = self.front[int(self.selection.candidates["chosen"].argmax())]

    def _cross_validate(self, together: Array | None) -> None:
        rows, splits = self.rows, folds(self.rows.truth, FOLDS, self._rng, together)
        self.selection, self.sizes = self._select(rows), dict.fromkeys(SHARES, len(rows))
        blends, singles = np.empty((2, len(rows), rows.n_classes))
        for train, test in splits:
            known, held = rows[train], rows.answers[test]
            blends[test] = self._select(known).combiner.apply(held)
            singles[test] = _alone(held, self._single_losses(known, self.metric).argmin(), rows)
        everyone = mean(np.ones(rows.n_members), rows.n_classes)
        blend, best = self.selection.combiner, self._single_losses(rows, self.metric).argmin()
        self.chosen = self._entry(
            blend.members, blend.weights, *self._scores(blend.apply(rows.answers), blends)
        )
        self.single = self._entry(
            [best], [1], *self._scores(_alone(rows.answers, best, rows), singles)
        )
        self.whole = self._entry(
            everyone.members, [1] * rows.n_members, *self._scores(everyone.apply(rows.answers)) * 2
        )
        self.front = [self.chosen]

    def _select(self, rows: MemberAnswers, validation: Any = None) -> Selection:
        return select(
            rows.answers,
            rows.truth,
            sample_weight=rows.weights,
            groups=rows.groups,
            validation=validation,
            classes=np.arange(rows.n_classes),
            random_state=self._rng,
            **self._options,
        )

    def _entry(self, members: Any, votes: Any, choice_score: float, test_score: float) -> Entry:
        names = [self.layout.names[at] for at in members]
        return Entry(names, np.asarray(votes).tolist(), choice_score, test_score)

    def _scores(self, *probabilities: Array) -> list[float]:
        return [self.metric.score(self.rows.truth, own, self.rows.weights) for own in probabilities]

    @staticmethod
    def _single_losses(rows: MemberAnswers, metric: Metric) -> Array:
        each = (_alone(rows.answers, at, rows) for at in range(rows.n_members))
        return np.array([metric.loss(rows.truth, own, rows.weights) for own in each])


def _alone(answers: Array, member: Any, rows: MemberAnswers) -> Array:
    return as_probabilities(answers[:, [member]], rows.n_classes)[:, 0]
