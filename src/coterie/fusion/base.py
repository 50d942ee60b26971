"""What a fusion rule is given, and the two shapes that a rule can take."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from coterie.core import Array
from coterie.core.compiled import kernel
from coterie.members.members import Kind


@dataclass(frozen=True)
class Options:
    n_neighbors: int = 7
    n_clusters: int = 8
    form: str = "correct"
    seed: int = 0


@dataclass
class Validation:
    """What the members said on rows that they were not trained on."""

    probabilities: Array  # (samples, members, classes)
    truth: Array  # class codes
    points: Any = None  # standardised features; no columns unless the rule is `local`
    instability: Any = None  # (samples, members), for rules that are `stabilizing`
    weights: Array | None = None  # of the rows, with a mean near 1

    @cached_property
    def counts(self) -> Array:
        """How many rows each stands for."""
        return np.ones(len(self.truth)) if self.weights is None else self.weights

    @cached_property
    def codes(self) -> Array:
        return labels_of(self.probabilities)

    @cached_property
    def correct(self) -> Array:
        return self.codes == self.truth[:, None]

    @cached_property
    def by_accuracy(self) -> Array:
        """Members from the most accurate to the least."""
        return np.argsort(-self.counts @ self.correct, kind="stable")

    @cached_property
    def class_sizes(self) -> Array:
        return np.bincount(self.truth, self.counts, self.probabilities.shape[2])

    def best_member(self, merits: Array) -> Array:
        """The member of most merit in each row; the more accurate one wins a tie."""
        return self.by_accuracy[merits[:, self.by_accuracy].argmax(axis=1)]

    def with_every_class(self) -> "Validation":
        """With a heavy row on which all are right for each absent class, so it stays possible."""
        sizes = self.class_sizes
        if sizes.all():
            return self
        absent = np.flatnonzero(sizes == 0)
        ideal = np.repeat(one_hot(absent, len(sizes))[:, None], self.probabilities.shape[1], axis=1)
        counts = np.r_[self.counts, np.full(len(absent), sizes[sizes > 0].mean())]
        answers, truth = np.r_[self.probabilities, ideal], np.r_[self.truth, absent]
        return Validation(answers, truth, weights=counts)


class Rule:
    """Turns the members' probabilities for some queries into the ensemble's."""

    trained: ClassVar[bool] = True  # learns from a `Validation`
    local: ClassVar[bool] = False  # needs the rows' features
    stabilizing: ClassVar[bool] = False  # needs the members' instabilities
    # Rules that count votes read "votes", and those that pick a member its "decisions". Both
    # follow the members' own `predict`.
    reads: ClassVar[Kind] = "probabilities"

    def __init__(self, options: Options) -> None:
        self.options = options

    def fit(self, validation: Validation) -> Self:
        return self

    def supports(self, probabilities: Array, points: Any) -> Array:
        """Non-negative (samples, classes) values, in proportion to the classes' probabilities."""
        raise NotImplementedError

    def fuse(self, ask: Callable[[int, Any], Array], n_members: int, points: Any) -> Array:
        """`ask(member, rows)` gives a member's probabilities for some of the queries."""
        answers = np.array([ask(member, slice(None)) for member in range(n_members)])
        return normalised(self.supports(answers.swapaxes(0, 1), points))


class WeightingRule(Rule):
    """A rule that knows each member's weight from the query alone, and asks only those with any."""

    def weights(self, points: Array) -> Array:
        """Non-negative (samples, members) values, not all zero in any row."""
        raise NotImplementedError

    def fuse(self, ask: Callable[[int, Any], Array], n_members: int, points: Any) -> Array:
        weights, totals = np.ascontiguousarray(self.weights(points).T, float), np.empty((0, 0))
        for member in np.flatnonzero(weights.any(axis=1)).tolist():
            rows = np.flatnonzero(weights[member])
            answers = ask(member, rows if len(rows) < len(points) else slice(None))
            totals = totals if totals.size else np.zeros((len(points), answers.shape[1]))
            answers = np.require(answers, float, ["C", "W"])
            _add(totals, rows, weights[member], answers, self.reads == "votes")
        return normalised(totals)


@kernel
def _add(totals: Array, rows: Array, weights: Array, answers: Array, hard: bool) -> None:
    if answers.shape != (len(rows), totals.shape[1]):
        raise ValueError(
            "a member's probabilities don't have a row per sample and a column per class"
        )
    for at, row in enumerate(rows):
        if hard:
            totals[row, answers[at].argmax()] += weights[row]
        else:
            for code in range(answers.shape[1]):
                totals[row, code] += weights[row] * answers[at, code]


def labels_of(probabilities: Array) -> Array:
    """(samples, members) codes. Answers lie in memory member by member, and are read that way."""
    return np.ascontiguousarray(probabilities.swapaxes(0, 1).argmax(axis=2).T)


def one_hot(codes: Array, size: int) -> Array:
    return (codes[..., None] == np.arange(size)).astype(float)


def normalised(supports: Array) -> Array:
    """Rows that sum to 1; a row of zeros becomes uniform."""
    totals = supports @ np.ones(supports.shape[1])
    shares = supports / np.where(totals > 0, totals, 1)[:, None]
    shares[totals == 0] = 1 / supports.shape[1]
    return shares
