"""How good a selection is on rows that it never saw, beside the simpler choices.

`Assessment` is what `coterie select` reports. The two baselines, the best single member and the
whole pool, are also those of a study.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from coterie.core import Array
from coterie.core.answers import MemberAnswers, are_codes
from coterie.core.metrics import BRIER, ROC_AUC, Metric
from coterie.selection.combiners import Combiner, mean, vote
from coterie.selection.decision import needs_decision, with_decision
from coterie.selection.layout import layout_of
from coterie.selection.result import Selection, members_asked
from coterie.selection.searches import default_method
from coterie.selection.selecting import choose, read_answers, splitter_of
from coterie.selection.task import Options, checked_costs

PART_SIZES = {"search": 0.5, "choice": 0.25, "test": 0.25}  # as shares of the rows
MIN_ROWS = 12
_TOO_GOOD = 0.4  # a model is suspect if its Brier score is under this share of the next one's
_SHORTLIST = 5  # how many of the members with the best ROC AUC get a threshold of their own


def plain_ensemble(votes: Array, rows: MemberAnswers, options: Options) -> Combiner:
    """A vote of labels or a mean of probabilities, with a threshold as a selection would get it."""
    is_vote = are_codes(rows.answers)
    combiner = (vote if is_vote else mean)(votes, rows.n_classes)
    if is_vote and options.decision is None:
        return combiner
    decision = options.decision and options.decision.best_effort()
    return with_decision(combiner, rows, options.metric, decision)


def best_member(rows: MemberAnswers, options: Options) -> Combiner:
    """The member that is best alone, each at the threshold that suits it."""
    shortlist = [_member_losses(rows, options.metric).argmin()]
    if needs_decision(options.metric) and not are_codes(rows.answers):
        shortlist += _member_losses(rows, ROC_AUC).argsort(kind="stable")[:_SHORTLIST].tolist()
    pool = np.arange(rows.n_members)
    singles = [plain_ensemble(pool == member, rows, options) for member in dict.fromkeys(shortlist)]
    return min(singles, key=lambda single: single.loss(rows, options.metric))


def _member_losses(rows: MemberAnswers, metric: Metric) -> Array:
    alone = mean([1], rows.n_classes)
    return np.array([alone.loss(rows.of_members([at]), metric) for at in range(rows.n_members)])


@dataclass
class Entry:
    """One ensemble's line in an assessment."""

    members: list[str]
    votes: list[float]  # whole numbers, or a blend's weights
    choice_score: float
    test_score: float
    cardinality: int = field(init=False)

    def __post_init__(self) -> None:
        self.cardinality = len(self.members)


class Tested(NamedTuple):
    """What an ensemble said about some rows, and how many members it asked for each."""

    probabilities: Array
    predicted: Array
    n_asked: Array

    @classmethod
    def of(cls, combiner: Combiner, rows: MemberAnswers) -> Tested:
        probabilities = combiner.apply(rows.answers)
        asked = members_asked(combiner, rows)
        return cls(probabilities, combiner.decide(probabilities), asked.sum(axis=1))


class Assessment:
    """A selection from files of predictions, with a score from rows that it never saw.

    A search gets half of the rows, its choice a quarter, and its score the rest. The blend is
    fitted on all rows, and scored by doing all of that again in each of five folds.

    Parameters
    ----------
    predictions : mapping
        Each member's labels or probabilities, by name.
    y : array of shape (rows,)
        The true labels.
    classes : array
        The labels of the probabilities' columns.
    weights, groups : arrays of shape (rows,), or None
        How much each row counts, and which rows stay on one side of every split.
    costs : array or mapping, optional
        What each member costs to run.
    random_state : int
        Seeds the splits and the random searches.
    **options
        The fields of `Options`, which `select` explains.

    Attributes
    ----------
    selection : Selection
        The ensemble that predicts new rows.
    chosen, single, whole : Entry
        The selection, the best single member and the whole pool.
    front : list of Entry
        The candidates of a search.
    sizes : dict
        How many rows the search, the choice and the test had.
    test_rows : MemberAnswers
        The rows that gave the score.
    tested : Tested
        What the selection said about them.
    """

    def __init__(
        self,
        predictions: Mapping[str, Array],
        y: Array,
        classes: Array,
        weights: Array | None,
        groups: Array | None,
        *,
        costs: Any = None,
        random_state: int = 0,
        **options: Any,
    ) -> None:
        if len(y) < MIN_ROWS:
            raise ValueError(f"the table has {len(y)} rows; at least {MIN_ROWS} are needed")
        self.layout = layout_of([(predictions, y)], classes)
        rows = read_answers(self.layout, "predictions", predictions, y, weights, groups)
        if options.get("method", "auto") == "auto":
            options["method"] = default_method(rows.answers, options.get("metric"))
            rows = rows.as_votes() if options["method"] == "margin" else rows
        self.rows = rows
        self.options = Options(**options).for_classes(self.layout.classes, rows.class_counts)
        self.metric: Metric = self.options.metric
        self.is_cross_validated = self.options.method == "blend"
        self._costs = None if costs is None else checked_costs(costs, self.layout.names)
        self._splitter = splitter_of(rows, np.random.default_rng(random_state))
        if self.is_cross_validated:
            self._cross_validate()
        else:
            self._hold_out()

    def predict_proba(self, predictions: Mapping[str, Array]) -> Array:
        """The selection's probabilities, from the chosen members' predictions for new rows."""
        return self.selection.predict_proba(predictions)

    def predict(self, predictions: Mapping[str, Array]) -> Array:
        """Its labels for the same."""
        return self.selection.predict(predictions)

    @property
    def members_asked(self) -> float:
        """The mean number of members that a test row asked."""
        return float(self.tested.n_asked.mean())

    @property
    def precision_and_recall(self) -> tuple[float, float]:
        """Of the positive class on the test rows. The precision is NaN if no row was flagged."""
        weights, positive = self.test_rows.row_weights, self.metric.positive
        is_flagged = self.tested.predicted == positive
        is_positive = self.test_rows.truth == positive
        found = weights @ (is_flagged & is_positive)
        with np.errstate(invalid="ignore"):
            return float(found / (weights @ is_flagged)), float(found / (weights @ is_positive))

    def suspects(self) -> list[str]:
        """A few models so far ahead of all others that they may have been trained on these rows."""
        losses = _member_losses(self.rows, BRIER)
        order = losses.argsort(kind="stable")
        few = np.arange(1, max(1, len(order) // 3) + 1) if len(order) > 1 else np.arange(0)
        cuts = few[losses[order[few - 1]] < _TOO_GOOD * losses[order[few]]]
        return [self.layout.names[at] for at in order[: cuts.max(initial=0)]]

    def _hold_out(self) -> None:
        n_rows = len(self._splitter.used)
        parts = self._splitter.parts([share * n_rows for share in PART_SIZES.values()])
        if min(map(len, parts)) == 0:
            raise ValueError("the classes are too rare, or the groups too few, to split three ways")
        self.sizes = dict(zip(PART_SIZES, map(len, parts), strict=True))
        choice_rows, self.test_rows = self.rows[parts[1]], self.rows[parts[2]]
        self.selection = self._choose(parts[0], choice_rows)
        self.tested = Tested.of(self.selection.combiner, self.test_rows)

        both = choice_rows, self.test_rows
        losses = [self.selection.scores_on(rows)["loss"] for rows in both]
        self.front = [
            self._entry(np.flatnonzero(votes), votes[votes > 0], *pair)
            for votes, *pair in zip(self.selection.ensembles, *losses, strict=True)
        ]
        self.chosen = self.front[int(self.selection.candidates["chosen"].argmax())]
        self.single, self.whole = (
            self._plain_entry(baseline, *(baseline.loss(rows, self.metric) for rows in both))
            for baseline in self._baselines(choice_rows)
        )

    def _cross_validate(self) -> None:
        rows, folds = self.rows, self._splitter.folds
        self.sizes = dict.fromkeys(PART_SIZES, len(rows))
        self.selection = self._choose(np.arange(len(rows)))
        self.test_rows = rows.of_members([])[np.concatenate([test for _, test in folds])]

        by_fold = []
        for train, test in folds:
            combiners = self._choose(train).combiner, *self._baselines(rows[train])
            by_fold.append([Tested.of(combiner, rows[test]) for combiner in combiners])
        self.tested, single_tested, whole_tested = (
            Tested(*map(np.concatenate, zip(*parts, strict=True)))
            for parts in zip(*by_fold, strict=True)
        )

        def losses(combiner: Combiner, tested: Tested) -> tuple[float, float]:
            truth, weights = self.test_rows.truth, self.test_rows.weights
            test_loss = self.metric.loss(truth, tested.probabilities, weights, tested.predicted)
            return combiner.loss(rows, self.metric), test_loss

        blend, (single, whole) = self.selection.combiner, self._baselines(rows)
        self.chosen = self._entry(blend.members, blend.weights, *losses(blend, self.tested))
        self.single = self._plain_entry(single, *losses(single, single_tested))
        self.whole = self._plain_entry(whole, *losses(whole, whole_tested))
        self.front = [self.chosen]

    def _choose(self, indices: Array, validation: MemberAnswers | None = None) -> Selection:
        rows = self.rows if len(indices) == len(self.rows) else self.rows[indices]
        splitter = self._splitter.subset(indices)
        options = self.options
        if options.decision and self.is_cross_validated and rows is not self.rows:
            options = replace(options, decision=options.decision.best_effort())
        return choose(
            rows, self.layout, splitter, options, costs=self._costs, validation=validation
        )

    def _baselines(self, rows: MemberAnswers) -> tuple[Combiner, Combiner]:
        everyone = np.ones(rows.n_members, int)
        return best_member(rows, self.options), plain_ensemble(everyone, rows, self.options)

    def _plain_entry(self, combiner: Combiner, choice_loss: float, test_loss: float) -> Entry:
        return self._entry(combiner.members, [1] * len(combiner.members), choice_loss, test_loss)

    def _entry(self, members: Any, votes: Any, choice_loss: float, test_loss: float) -> Entry:
        names = [self.layout.names[at] for at in members]
        scores = (float(self.metric.score_of(loss)) for loss in (choice_loss, test_loss))
        return Entry(names, np.asarray(votes).tolist(), *scores)
