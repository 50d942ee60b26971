"""Votes and means, with or without early exit: both add up the members' answers."""

from abc import abstractmethod
from dataclasses import dataclass, field

import numpy as np

from coterie.arrays import Array
from coterie.voting.combiners.base import (
    EVERY_ROW,
    Ask,
    Combiner,
    leads,
    narrowed,
    no_values,
    softmax,
)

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
