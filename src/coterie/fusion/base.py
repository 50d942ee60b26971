"""The base classes of the fusion rules, and the held-out answers that they learn from.

A rule is a `Combiner`, like the vote, the mean and the blend that `select` gives. It differs in
that it keeps every member, and may look at where a row lies. Most rules define `supports`, from
all members' answers. A `WeightingRule` defines the members' weights instead, and so needs to ask
only those that have any.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from coterie.core import Array
from coterie.core.answers import MemberAnswers
from coterie.core.compiled import kernel
from coterie.members.members import Kind
from coterie.selection.combiners import EVERY_ROW, Ask, Combiner


@dataclass(frozen=True)
class Options:
    """The settings of all rules. `FusionClassifier` explains each."""

    n_neighbors: int = 7
    n_clusters: int = 8
    form: str = "correct"
    seed: int = 0


@dataclass(frozen=True)
class Validation(MemberAnswers):
    """The members' held-out answers, as (rows, members, classes), with what some rules need too.

    Attributes
    ----------
    points : (rows, features), optional
        The rows' standardised features, for `local` rules.
    instability : (rows, members), optional
        For `stabilizing` rules.
    """

    points: Any = None
    instability: Any = None

    @cached_property
    def codes(self) -> Array:
        """(rows, members): each member's most probable class."""
        return labels_of(self.answers)

    @cached_property
    def correct(self) -> Array:
        """(rows, members) booleans."""
        return self.codes == self.truth[:, None]

    @cached_property
    def by_accuracy(self) -> Array:
        """Members from the most accurate to the least."""
        return np.argsort(-self.row_weights @ self.correct, kind="stable")

    def best_member(self, merits: Array) -> Array:
        """The member of most merit in each row; the more accurate one wins a tie."""
        return self.by_accuracy[merits[:, self.by_accuracy].argmax(axis=1)]

    def with_every_class(self) -> Validation:
        """With a heavy row on which all are right for each absent class, so it stays possible."""
        totals = self.class_totals
        if totals.all():
            return self
        absent = np.flatnonzero(totals == 0)
        ideal = np.repeat(one_hot(absent, self.n_classes)[:, None], self.n_members, axis=1)
        weights = np.r_[self.row_weights, np.full(len(absent), totals[totals > 0].mean())]
        answers, truth = np.r_[self.answers, ideal], np.r_[self.truth, absent]
        return Validation(answers, truth, self.n_classes, weights)


class Rule(Combiner):
    """Combines the answers of all members of a pool. Call `fit` first, if it is `trained`."""

    trained: ClassVar[bool] = True  # learns from a `Validation`
    local: ClassVar[bool] = False  # needs the rows' features
    stabilizing: ClassVar[bool] = False  # needs the members' instabilities
    # Rules that count votes read "votes", and those that pick a member its "decisions". Both
    # follow the members' own `predict`.
    reads: ClassVar[Kind] = "probabilities"

    def __init__(self, n_members: int, n_classes: int, options: Options | None = None) -> None:
        super().__init__(np.arange(n_members), n_classes)
        self.options = options or Options()

    @property
    def weights(self) -> Array:
        """Equal, unless the rule learns one weight for each member."""
        return np.full(len(self.members), 1 / len(self.members))

    def fit(self, validation: Validation) -> Self:
        return self

    def predict_proba(self, ask: Ask, n_rows: int, points: Array | None = None) -> Array:
        """(rows, classes) probabilities. A `local` rule needs the rows' standardised `points`."""
        if points is None and self.local:
            raise ValueError(f"{type(self).__name__} needs the rows' features")
        return self.fuse(ask, np.empty((n_rows, 0)) if points is None else points)

    def fuse(self, ask: Ask, points: Array) -> Array:
        """The probabilities, from all answers at once. A rule that needs fewer overrides this."""
        answers = np.array([ask(member, EVERY_ROW) for member in range(len(self.members))])
        return normalised(self.supports(answers.swapaxes(0, 1), points))

    def supports(self, probabilities: Array, points: Any) -> Array:
        """Non-negative (rows, classes) values, in proportion to the classes' probabilities."""
        raise NotImplementedError


class WeightingRule(Rule):
    """A rule that knows each member's weight from the row alone, and asks only those with any."""

    def weights_at(self, points: Array) -> Array:
        """Non-negative (rows, members) values, not all zero in any row."""
        return np.tile(self.weights, (len(points), 1))

    def fuse(self, ask: Ask, points: Array) -> Array:
        weights = np.ascontiguousarray(self.weights_at(points).T, float)
        totals = np.zeros((len(points), self.n_classes))
        for member in np.flatnonzero(weights.any(axis=1)).tolist():
            indices = np.flatnonzero(weights[member])
            answers = ask(member, indices if len(indices) < len(points) else EVERY_ROW)
            answers = np.require(answers, float, ["C", "W"])
            _add(totals, indices, weights[member], answers, self.reads == "votes")
        return normalised(totals)


@kernel
def _add(totals: Array, indices: Array, weights: Array, answers: Array, hard: bool) -> None:
    """Add one member's weighted answers to some rows' totals; if `hard`, only its votes."""
    if answers.shape != (len(indices), totals.shape[1]):
        raise ValueError(
            "a member's probabilities don't have a row per sample and a column per class"
        )
    for at, row in enumerate(indices):
        if hard:
            totals[row, answers[at].argmax()] += weights[row]
        else:
            for code in range(answers.shape[1]):
                totals[row, code] += weights[row] * answers[at, code]


def labels_of(probabilities: Array) -> Array:
    """(rows, members) codes. Answers lie in memory member by member, and are read that way."""
    return np.ascontiguousarray(probabilities.swapaxes(0, 1).argmax(axis=2).T)


def one_hot(codes: Array, size: int) -> Array:
    return (codes[..., None] == np.arange(size)).astype(float)


def normalised(supports: Array) -> Array:
    """Rows that sum to 1; a row of zeros becomes uniform."""
    totals = supports @ np.ones(supports.shape[1])
    probabilities = supports / np.where(totals > 0, totals, 1)[:, None]
    probabilities[totals == 0] = 1 / supports.shape[1]
    return probabilities
