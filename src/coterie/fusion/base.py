"""What a fusion rule is given, and the two shapes that a rule can take."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from coterie.compiled import Array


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
    points: Any = None  # standardised features; no columns unless the rule `uses_points`
    instability: Any = None  # (samples, members), for rules that are `stabilizing`

    @cached_property
    def codes(self) -> Array:
        return self.probabilities.argmax(axis=2)

    @cached_property
    def correct(self) -> Array:
        return self.codes == self.truth[:, None]

    @cached_property
    def by_accuracy(self) -> Array:
        """Members from the most accurate to the least."""
        return np.argsort(-self.correct.sum(axis=0), kind="stable")

    @cached_property
    def class_sizes(self) -> Array:
        return np.bincount(self.truth, minlength=self.probabilities.shape[2])

    def best_member(self, merits: Array) -> Array:
        """The member of most merit in each row; the more accurate one wins a tie."""
        return self.by_accuracy[merits[:, self.by_accuracy].argmax(axis=1)]

    def with_every_class(self) -> "Validation":
        """With rows on which all members are right for each absent class, so it stays possible."""
        sizes = self.class_sizes
        absent = np.repeat(np.flatnonzero(sizes == 0), sizes[sizes > 0].mean().astype(int))
        ideal = np.repeat(one_hot(absent, len(sizes))[:, None], self.probabilities.shape[1], axis=1)
        return Validation(np.r_[self.probabilities, ideal], np.r_[self.truth, absent])


class Rule:
    """Turns the members' probabilities for some queries into the ensemble's."""

    trained: ClassVar[bool] = True  # learns from a `Validation`
    local: ClassVar[bool] = False  # needs the rows' features
    stabilizing: ClassVar[bool] = False  # needs the members' instabilities

    def __init__(self, options: Options) -> None:
        self.options = options

    @property
    def uses_points(self) -> bool:
        return self.local

    def fit(self, validation: Validation) -> Self:
        return self

    def supports(self, probabilities: Array, points: Any) -> Array:
        """Non-negative (samples, classes) values, in proportion to the classes' probabilities."""
        raise NotImplementedError

    def fuse(self, ask: Callable[[int, Any], Array], n_members: int, points: Any) -> Array:
        """`ask(member, rows)` gives a member's probabilities for some of the queries."""
        answers = np.stack([ask(member, slice(None)) for member in range(n_members)], axis=1)
        return normalised(self.supports(answers, points))


class WeightingRule(Rule):
    """A rule that knows each member's weight from the query alone, and asks only those with any."""

    hard: ClassVar[bool] = False  # weigh labels, not probabilities

    def weights(self, points: Array) -> Array:
        """Non-negative (samples, members) values, not all zero in any row."""
        raise NotImplementedError

    def fuse(self, ask: Callable[[int, Any], Array], n_members: int, points: Any) -> Array:
        weights, totals = self.weights(points), np.empty(0)
        for member in np.flatnonzero(weights.any(axis=0)).tolist():
            rows = slice(None) if weights[:, member].all() else np.flatnonzero(weights[:, member])
            answers = ask(member, rows)
            answers = one_hot(answers.argmax(axis=1), answers.shape[1]) if self.hard else answers
            totals = totals if totals.size else np.zeros((len(weights), answers.shape[1]))
            totals[rows] += weights[rows, member, None] * answers
        return normalised(totals)


def one_hot(codes: Array, size: int) -> Array:
    return (codes[..., None] == np.arange(size)).astype(float)


def normalised(supports: Array) -> Array:
    """Rows that sum to 1; a row of zeros becomes uniform."""
    supports = np.where(supports.any(axis=1, keepdims=True), supports, 1.0)
    return supports / supports.sum(axis=1, keepdims=True)
