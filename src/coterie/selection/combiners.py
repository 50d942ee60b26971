"""Combiners turn the answers of an ensemble's members into the ensemble's answer.

There are three: a `Vote` of labels, a `Mean` of probabilities, and the log-linear `Blend`. Each
is a few plain arrays, so it is easy to store. Each gives probabilities and, apart from those,
decides on labels. With early exit it asks its members in stages, and stops for a row as soon as
one class is far enough ahead.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import partial
from itertools import chain, islice
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from coterie.core import Array
from coterie.core.answers import MemberAnswers, as_codes, as_probabilities
from coterie.core.metrics import Metric

Rows = Array | slice  # indices, or EVERY_ROW
Ask = Callable[[int, Rows], Array]
Answer = Callable[[int], Array]  # one member's answers on the rows that are still in doubt
EVERY_ROW = slice(None)
TINY = np.float64(1e-300)  # stands in for zero, so that a class weight of zero loses to any other

_MEAN_FLOOR = 1e-3  # added to a mean before its log
_FEW_CLASSES = 5  # up to here, NumPy is quicker column by column than along each row
_BALLOTS_AT_ONCE = 2**17  # rows x members
_MIN_ROWS_TO_STOP_EARLY = 64  # with fewer, to look for settled votes takes longer than it saves

_empty = partial(np.zeros, 0)


@dataclass(frozen=True, eq=False)
class Combiner(ABC):
    """Turns members' answers into an ensemble's, and asks only for those that it needs.

    `ask(at, rows)` must give the answers of `members[at]` on `rows`, an index array or
    `slice(None)`: (n, classes) probabilities if `needs_probabilities`, else (n,) class codes.
    A row's result never depends on the other rows, down to the last bit.

    Attributes
    ----------
    members : integers, rising
        The positions in the pool of all that may be asked.
    n_classes : int
    class_weights : (classes,) or None
        The decision: a row gets the class whose probability times its weight is greatest. Without
        weights, that is the most probable class. They never change the probabilities.
    """

    kind: ClassVar[str]
    needs_probabilities: ClassVar[bool] = True

    members: Array
    n_classes: int
    class_weights: Array | None = field(default=None, kw_only=True)

    @property
    @abstractmethod
    def weights(self) -> Array:
        """Each member's share of the whole ensemble; 0 for one that only serves early exit."""

    @abstractmethod
    def predict_proba(self, ask: Ask, n_rows: int) -> Array:
        """(rows, classes) probabilities."""

    def predict(self, ask: Ask, n_rows: int) -> Array:
        """Each row's class code."""
        return self.decide(self.predict_proba(ask, n_rows))

    def decide(self, probabilities: Array) -> Array:
        """The class codes for the ensemble's own probabilities. A tie goes to the first class."""
        if self.class_weights is None:
            return probabilities.argmax(axis=1)
        return (np.maximum(probabilities, TINY) * self.class_weights).argmax(axis=1)

    def threshold(self, positive: int) -> float:
        """Of two classes, the probability above which a row gets the class with this code."""
        if self.class_weights is None:
            return 0.5
        return float(self.class_weights[1 - positive] / self.class_weights.sum())

    def asked(self, ask: Ask, n_rows: int) -> Array:
        """(rows, members) booleans: whose answers `predict_proba` needs for each row."""
        asked = np.zeros((n_rows, len(self.members)), bool)

        def ask_and_record(at: int, rows: Rows) -> Array:
            asked[rows, at] = True
            return ask(at, rows)

        self.predict_proba(ask_and_record, n_rows)
        return asked

    def member_weights(self, asked: Array) -> Array:
        """Each member's share in each row's answer, given (rows, members) who was `asked`."""
        weights = asked * self.weights
        return weights / weights.sum(axis=1, keepdims=True)

    def apply(self, answers: Array) -> Array:
        """`predict_proba` on a whole pool's (rows, members[, classes]) answers."""
        return self.predict_proba(self.asking(answers, self.members), len(answers))

    def loss(self, rows: MemberAnswers, metric: Metric) -> float:
        """The metric's loss on a whole pool's answers, with the labels that `decide` gives."""
        probabilities = self.apply(rows.answers)
        return metric.loss(rows.truth, probabilities, rows.weights, self.decide(probabilities))

    def asking(self, answers: Array, columns: Array) -> Ask:
        """The `ask` that looks up `members[at]` in column `columns[at]` of known answers."""

        def ask(at: int, rows: Rows) -> Array:
            column = answers[rows, columns[at]][:, None]
            if self.needs_probabilities:
                return as_probabilities(column, self.n_classes)[:, 0]
            return as_codes(column)[:, 0]

        return ask

    def as_dict(self) -> dict[str, Any]:
        """Lists and numbers for JSON, from which `combiner_from` makes the same combiner."""
        names = [attribute.name for attribute in fields(self)]
        values = {name: np.asarray(getattr(self, name)).tolist() for name in names}
        return {"kind": self.kind} | values


@dataclass(frozen=True, eq=False)
class StagedCombiner(Combiner):
    """A combiner that can exit early.

    After each stage but the last, a row is answered if its best class leads the second best by
    more than the stage's gap. Without early exit there is one stage, and there are no gaps.

    `run_stages` keeps track of the rows. The arithmetic is in `scores`, `settled` and
    `probabilities`, which are plain expressions of arrays, so that they can also be compiled.

    Attributes
    ----------
    gaps : (stages - 1,)
    """

    gaps: Array = field(default_factory=_empty, kw_only=True)

    def predict_proba(self, ask: Ask, n_rows: int) -> Array:
        scores, stages = self.run_stages(ask, n_rows)
        if not len(self.gaps):
            return self.probabilities(0, scores)
        if n_rows == 1:
            return self.probabilities(int(stages[0]), scores)
        for stage in np.flatnonzero(np.bincount(stages)).tolist():
            answered = np.flatnonzero(stages == stage)
            scores[answered] = self.probabilities(stage, scores.take(answered, axis=0))
        return scores

    def run_stages(self, ask: Ask, n_rows: int) -> tuple[Array, Array]:
        """Each row's (classes,) scores when it was answered, and the stage at which it was."""
        scores, stages = np.empty((n_rows, self.n_classes)), np.zeros(n_rows, np.intp)
        rows: Rows = EVERY_ROW
        known: dict[int, Array] = {}

        def answer(at: int) -> Array:
            if at in known:
                return known[at]
            answers = ask(at, rows)
            if self.needs_probabilities:
                answers = np.ascontiguousarray(answers, float)
            if self.asks_again:
                known[at] = answers
            return answers

        current = None
        for stage in range(len(self.gaps) + 1):
            current = self.scores(stage, answer, current)
            scores[rows], stages[rows] = current, stage
            if stage == len(self.gaps):
                break
            (in_doubt,) = (~self.settled(stage, current)).nonzero()
            if not len(in_doubt):
                break
            if len(in_doubt) < len(current):
                rows = in_doubt if isinstance(rows, slice) else rows[in_doubt]
                current = current.take(in_doubt, axis=0)
                known = {at: answers.take(in_doubt, axis=0) for at, answers in known.items()}
        return scores, stages

    def settled(self, stage: int, scores: Array) -> Array:
        """For each row, whether its decided class leads all others by more than the gap."""
        weighted = self.weighted(scores)
        if self.n_classes == 2:
            return np.abs(weighted[:, 1] - weighted[:, 0]) > self.gaps[stage]
        if self.n_classes > _FEW_CLASSES or self.n_classes == 1:
            behind = weighted.max(axis=1, keepdims=True) - weighted
            return (behind <= self.gaps[stage]).sum(axis=1) < 2
        best = np.maximum(weighted[:, 0], weighted[:, 1])
        second = np.minimum(weighted[:, 0], weighted[:, 1])
        for code in range(2, self.n_classes):
            second = np.maximum(second, np.minimum(best, weighted[:, code]))
            best = np.maximum(best, weighted[:, code])
        return best - second > self.gaps[stage]

    @property
    def asks_again(self) -> bool:
        """Whether a member's answer is read more than once, so that it must be kept."""
        return False

    def without_exits(self) -> Self:
        """The worst case, for timing: every row goes through every stage."""
        return replace(self, gaps=np.full(len(self.gaps), np.inf))

    @abstractmethod
    def scores(self, stage: int, answer: Answer, previous: Array | None) -> Array:
        """The (rows, classes) scores after one stage, given those after the stage before."""

    @abstractmethod
    def weighted(self, scores: Array) -> Array:
        """The scores with the class weights applied, so that the decided class's is greatest."""

    @abstractmethod
    def probabilities(self, stage: int, scores: Array) -> Array:
        """The probabilities of rows that are answered at this stage."""


@dataclass(frozen=True, eq=False)
class Blend(StagedCombiner):
    """The softmax of a weighted sum of the members' log probabilities, plus a bias per class.

    The last stage is the whole ensemble. Each earlier one is a blend of fewer members.

    Attributes
    ----------
    floors : (classes,)
        Added to the probabilities before their logs, so that no member has a veto.
    coefficients : (stages, members)
        A stage doesn't ask a member whose coefficient is 0.
    biases : (stages, classes)
    hedge : (members,) or None
        The weights of a plain mean of probabilities that is mixed into the last stage. Their sum
        is the mean's share of the result.
    """

    kind = "blend"

    floors: Array
    coefficients: Array
    biases: Array
    hedge: Array | None = None

    @property
    def weights(self) -> Array:
        return self.stage_weights[-1]

    @property
    def asks_again(self) -> bool:
        return len(self.gaps) > 0 or self.hedge is not None

    @property
    def stage_weights(self) -> Array:
        """(stages, members): each member's share of each stage."""
        weights = self.coefficients / self.coefficients.sum(axis=1, keepdims=True)
        if self.hedge is not None:
            weights[-1] = (1 - self.hedge.sum()) * weights[-1] + self.hedge
        return weights

    def member_weights(self, asked: Array) -> Array:
        weights = self.stage_weights
        asked_by_stage = np.logical_or.accumulate(weights > 0).sum(axis=1)
        return weights[asked_by_stage.searchsorted(asked.sum(axis=1))]

    def scores(self, stage: int, answer: Answer, previous: Array | None) -> Array:
        """Log probabilities, up to a constant per row."""
        scores = self.biases[stage]
        for at, coefficient in enumerate(self.coefficients[stage].tolist()):
            if coefficient:
                scores = scores + coefficient * np.log(answer(at) + self.floors)
        if self.hedge is None or stage < len(self.gaps):
            return scores
        mixed = softmax(scores) * (1 - self.hedge.sum())
        for at, weight in enumerate(self.hedge.tolist()):
            if weight:
                mixed = mixed + weight * answer(at)
        return np.log(mixed + TINY)

    def weighted(self, scores: Array) -> Array:
        if self.class_weights is None:
            return scores
        return scores + np.log(np.maximum(self.class_weights, TINY))

    def probabilities(self, stage: int, scores: Array) -> Array:
        return softmax(scores)


@dataclass(frozen=True, eq=False)
class Tally(StagedCombiner):
    """A weighted sum of answers. The attributes after `votes` are empty without early exit.

    Attributes
    ----------
    votes : (members,)
    order : (members,) integers
        The order of asking, as indices into `members`.
    stops : (stages - 1,) integers
        How many members have answered at the end of each stage.
    sharpness : (stages,)
        The inverse temperature that calibrates each stage's probabilities. If it is empty, they
        are the mean of the answers so far.
    """

    votes: Array
    order: Array = field(default_factory=_empty)
    stops: Array = field(default_factory=_empty)
    sharpness: Array = field(default_factory=_empty)

    @property
    def weights(self) -> Array:
        return self.votes / self.votes.sum()

    def scores(self, stage: int, answer: Answer, previous: Array | None) -> Array:
        """The totals of all answers so far."""
        start = self.stops[stage - 1] if stage else 0
        added = self.totals(self._asked_by(stage)[start:], answer)
        return added if previous is None else previous + added

    def weighted(self, scores: Array) -> Array:
        return scores if self.class_weights is None else scores * self.class_weights

    def probabilities(self, stage: int, scores: Array) -> Array:
        if len(self.sharpness):
            return softmax(self.sharpness[stage] * self.evidence(scores))
        return scores / self.votes[self._asked_by(stage)].sum()

    def totals(self, asked: Array, answer: Answer) -> Array:
        """The (rows, classes) weighted sum of some members' probabilities."""
        first, *others = asked.tolist()
        totals = answer(first) * self.votes[first]
        for at in others:
            totals = totals + answer(at) * self.votes[at]
        return totals

    def _asked_by(self, stage: int) -> Array:
        """The members that have answered by the end of a stage."""
        order = self.order if len(self.order) else np.arange(len(self.members))
        return order[: self.stops[stage]] if stage < len(self.stops) else order

    @abstractmethod
    def evidence(self, totals: Array) -> Array:
        """The totals on a scale where their softmax, at some temperature, is calibrated."""


class Vote(Tally):
    """A plurality vote with whole numbers of votes, so that ties stay ties."""

    kind = "vote"
    needs_probabilities = False

    def predict(self, ask: Ask, n_rows: int) -> Array:
        """Without early exit, still stops where the members left can't overturn the vote."""
        if len(self.order) or self.class_weights is not None or n_rows < _MIN_ROWS_TO_STOP_EARLY:
            return super().predict(ask, n_rows)
        left = self.votes.sum() - self.votes.cumsum()
        stops = np.unique([(left >= share * self.votes.sum()).sum() + 1 for share in (0.5, 0.35)])
        stops = stops[stops < len(left)]
        staged = replace(self, order=np.arange(len(left)), stops=stops, gaps=left[stops - 1])
        totals, _ = staged.run_stages(ask, n_rows)
        return totals.argmax(axis=1)

    def totals(self, asked: Array, answer: Answer) -> Array:
        """The same sum from class codes, which is much quicker than from one-hot answers."""
        first = answer(int(asked[0]))
        n_rows = len(first)
        ballots = chain([first], map(answer, asked[1:].tolist()))
        totals = np.zeros(n_rows * self.n_classes)
        first_cells = np.arange(0, totals.size, self.n_classes)
        step = _BALLOTS_AT_ONCE // (n_rows + 1) + 1
        for start in range(0, len(asked), step):
            cells = np.array(list(islice(ballots, step)), np.intp) + first_cells
            votes = self.votes[asked[start : start + step]].repeat(n_rows)
            totals += np.bincount(cells.ravel(), votes, totals.size)
        return totals.reshape(n_rows, self.n_classes)

    def evidence(self, totals: Array) -> Array:
        return totals / self.votes.mean()


class Mean(Tally):
    """A weighted mean of probabilities."""

    kind = "mean"

    def evidence(self, totals: Array) -> Array:
        return np.log(totals / totals.sum(axis=1, keepdims=True) + _MEAN_FLOOR)


_KINDS: dict[str, type[Combiner]] = {kind.kind: kind for kind in (Vote, Mean, Blend)}


def vote(votes: ArrayLike, n_classes: int) -> Vote:
    """A plurality vote, from the whole number of votes of each member of a pool; 0 leaves one out.

    Examples
    --------
    >>> vote([2, 0, 1], n_classes=2).apply(np.array([[0, 1, 1]])).round(2)
    array([[0.67, 0.33]])
    """
    return Vote(np.flatnonzero(votes), n_classes, np.extract(votes, votes).astype(float))


def mean(weights: ArrayLike, n_classes: int) -> Mean:
    """A mean of probabilities, from the weight of each member of a pool; 0 leaves one out."""
    return Mean(np.flatnonzero(weights), n_classes, np.extract(weights, weights).astype(float))


def combiner_from(stored: dict[str, Any]) -> Combiner:
    """The inverse of `Combiner.as_dict`."""
    values: dict[str, Any] = {
        name: np.array(value) if isinstance(value, list) else value
        for name, value in stored.items()
    }
    return _KINDS[values.pop("kind")](**values)


def softmax(scores: Array) -> Array:
    """The probabilities for (rows, classes) scores."""
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
