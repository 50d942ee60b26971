"""What every combiner offers.

The log-linear blend, with or without early exit.

Votes and means, with or without early exit: both add up the members' answers.

How the chosen members' answers become the ensemble's: a vote, a mean or a blend.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from coterie.core import Array
from coterie.core.answers import as_codes, as_probabilities

Ask = Callable[[int, Array | slice], Array]
EVERY_ROW = slice(None)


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
    """

    kind: ClassVar[str]
    needs_probabilities: ClassVar[bool] = True

    members: Array
    n_classes: int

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
        return probabilities.argmax(axis=1)

    def asked(self, ask: Ask, n_rows: int) -> Array:
        """(rows, members) booleans: whose answers `predict_proba` needs for each row."""
        asked = np.zeros((n_rows, len(self.members)), bool)

        def noting(at: int, rows: Array | slice) -> Array:
            asked[rows, at] = True
            return ask(at, rows)

        self.predict_proba(noting, n_rows)
        return asked

    def apply(self, answers: Array) -> Array:
        """`predict_proba` on a whole pool's (rows, members[, classes]) answers."""
        return self.predict_proba(self.asking(answers, self.members), len(answers))

    def asking(self, answers: Array, columns: Array) -> Ask:
        """The `ask` that looks up `members[at]` in column `columns[at]` of known answers."""

        def ask(at: int, rows: Array | slice) -> Array:
            own = answers[rows, columns[at]][:, None]
            if self.needs_probabilities:
                return as_probabilities(own, self.n_classes)[:, 0]
            return as_codes(own)[:, 0]

        return ask

    def as_dict(self) -> dict[str, Any]:
        """Lists and numbers for JSON, from which `combiner_from` makes the same combiner."""
        values = {own.name: np.asarray(getattr(self, own.name)).tolist() for own in fields(self)}
        return {"kind": self.kind} | values


def no_values() -> Array:
    return np.zeros(0)


def softmax(scores: Array) -> Array:
    """Of (rows, classes) scores."""
    shares = np.exp(scores - scores.max(axis=1, keepdims=True))
    return shares / shares.sum(axis=1, keepdims=True)


def leads(scores: Array) -> Array:
    """How far each row's best class is ahead of its second best."""
    if scores.shape[1] <= 2:
        return np.abs(scores[:, -1] - scores[:, 0])
    ordered = np.sort(scores, axis=1)
    return ordered[:, -1] - ordered[:, -2]


def narrowed(rows: Array | slice, kept: Array) -> Array:
    """The indices of those of `rows` that the booleans `kept` mark."""
    return np.flatnonzero(kept) if isinstance(rows, slice) else rows[kept]


@dataclass(frozen=True, eq=False)
class Blend(Combiner):
    """The softmax of a weighted sum of the members' log probabilities, plus a bias per class.

    The last stage is the whole ensemble. An earlier one answers the rows on which its best class
    leads by more than its gap.

    Attributes
    ----------
    floors : (classes,)
        Added to the probabilities before their logs, so that no member has a veto.
    coefficients : (stages, members)
        A stage doesn't ask a member whose coefficient is 0.
    biases : (stages, classes)
    gaps : (stages - 1,)
    """

    kind = "blend"

    floors: Array
    coefficients: Array
    biases: Array
    gaps: Array = field(default_factory=no_values)

    @property
    def weights(self) -> Array:
        return self.coefficients[-1] / self.coefficients[-1].sum()

    def shifted(self, shift: Array) -> "Blend":
        """With (classes,) added to the biases, which acts as class weights of exp(shift) would."""
        return replace(self, biases=self.biases + shift)

    def predict_proba(self, ask: Ask, n_rows: int) -> Array:
        return softmax(self.scores(ask, n_rows))

    def scores(self, ask: Ask, n_rows: int) -> Array:
        """(rows, classes) log probabilities, up to a constant per row."""
        scores = np.empty((n_rows, self.n_classes))
        rows: Array | slice = EVERY_ROW
        logs: dict[int, Array] = {}  # of the members asked so far, on the rows still in doubt
        for stage, coefficients in enumerate(self.coefficients.tolist()):
            total = self.biases[stage]
            for at, coefficient in enumerate(coefficients):
                if coefficient:
                    if at not in logs:
                        logs[at] = np.log(
                            np.add(ask(at, rows), self.floors, dtype=float, order="C")
                        )
                    total = total + coefficient * logs[at]
            scores[rows] = total
            if stage == len(self.gaps) or not (doubt := leads(total) <= self.gaps[stage]).any():
                break
            rows, logs = narrowed(rows, doubt), {at: own[doubt] for at, own in logs.items()}
        return scores


_FLOOR = 1e-3  # added to a mean before its log
_BALLOTS_AT_ONCE = 2**17  # rows x members
_ROWS_WORTH_A_LOOK = 64  # with fewer, to look for settled votes takes longer than it saves


@dataclass(frozen=True, eq=False)
class Tally(Combiner):
    """A weighted sum of answers. The attributes after `votes` are empty without early exit.

    Attributes
    ----------
    votes : (members,)
    order : (members,) integers
        The order of asking, as indices into `members`.
    stops, gaps : (stages - 1,)
        Once `stops[stage]` members have answered, a row is settled if its best class leads by more
        than `gaps[stage]`.
    sharpness : (stages,)
        The inverse temperature that calibrates each stage's probabilities.
    """

    votes: Array
    order: Array = field(default_factory=no_values)
    stops: Array = field(default_factory=no_values)
    gaps: Array = field(default_factory=no_values)
    sharpness: Array = field(default_factory=no_values)

    @property
    def weights(self) -> Array:
        return self.votes / self.votes.sum()

    def predict_proba(self, ask: Ask, n_rows: int) -> Array:
        if not len(self.order):
            everyone = np.arange(len(self.members))
            return self.totals(ask, everyone, EVERY_ROW, n_rows) / self.votes.sum()
        totals, stages = self.count(ask, n_rows, self.order, self.stops, self.gaps)
        return softmax(self.sharpness[stages, None] * self.evidence(totals))

    def count(
        self, ask: Ask, n_rows: int, order: Array, stops: Array, gaps: Array
    ) -> tuple[Array, Array]:
        """Each row's (classes,) totals when it was settled, and the stage at which it was."""
        totals, stages = np.empty((n_rows, self.n_classes)), np.zeros(n_rows, np.intp)
        rows: Array | slice = EVERY_ROW
        running, start = np.zeros_like(totals), 0
        for stage, stop in enumerate([*stops.tolist(), len(order)]):
            running += self.totals(ask, order[start:stop], rows, len(running))
            totals[rows], stages[rows], start = running, stage, stop
            if stage == len(gaps):
                break
            n_open = np.count_nonzero(doubt := leads(running) <= gaps[stage])
            if not n_open:
                break
            if n_open < len(running):
                rows, running = narrowed(rows, doubt), running[doubt]
        return totals, stages

    @abstractmethod
    def totals(self, ask: Ask, asked: Array, rows: Array | slice, n_rows: int) -> Array:
        """The (rows, classes) weighted sum of some members' answers."""

    @abstractmethod
    def evidence(self, totals: Array) -> Array:
        """The totals on a scale where their softmax, at some temperature, is calibrated."""


class Vote(Tally):
    """A plurality vote with whole numbers of votes, so that ties stay ties."""

    kind, needs_probabilities = "vote", False

    def predict(self, ask: Ask, n_rows: int) -> Array:
        """Without early exit, still stops where the members left can't overturn the vote."""
        if len(self.order) or n_rows < _ROWS_WORTH_A_LOOK:
            return super().predict(ask, n_rows)
        left = self.votes.sum() - self.votes.cumsum()
        stops = np.unique([(left >= share * self.votes.sum()).sum() + 1 for share in (0.5, 0.35)])
        stops = stops[stops < len(left)]
        totals, _ = self.count(ask, n_rows, np.arange(len(left)), stops, left[stops - 1])
        return totals.argmax(axis=1)

    def totals(self, ask: Ask, asked: Array, rows: Array | slice, n_rows: int) -> Array:
        size, step = n_rows * self.n_classes, _BALLOTS_AT_ONCE // (n_rows + 1) + 1
        totals, first_cells = np.zeros(size), np.arange(0, size, self.n_classes)
        for start in range(0, len(asked), step):
            some = asked[start : start + step]
            cells = np.array([ask(at, rows) for at in some.tolist()], np.intp) + first_cells
            totals += np.bincount(cells.ravel(), self.votes[some].repeat(n_rows), size)
        return totals.reshape(n_rows, self.n_classes)

    def evidence(self, totals: Array) -> Array:
        return totals / self.votes.mean()


class Mean(Tally):
    """A weighted mean of probabilities."""

    kind = "mean"

    def totals(self, ask: Ask, asked: Array, rows: Array | slice, n_rows: int) -> Array:
        totals = np.zeros((n_rows, self.n_classes))
        for at in asked.tolist():
            totals += np.multiply(ask(at, rows), self.votes[at], dtype=float)
        return totals

    def evidence(self, totals: Array) -> Array:
        return np.log(totals / totals.sum(axis=1, keepdims=True) + _FLOOR)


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
