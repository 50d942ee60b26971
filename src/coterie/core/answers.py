"""The members' answers, and the rows that they are judged on.

A pool's answers are one array, in one of three forms: (rows, members) integers are class codes,
(rows, members) floats are the second of two classes' probabilities, and (rows, members, classes)
are the probabilities of all classes.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from coterie.core import Array


@dataclass(frozen=True)
class MemberAnswers:
    """A pool's answers on some rows, with all that is needed to judge them.

    Attributes
    ----------
    answers : array
        In one of the three forms above.
    truth : array of shape (rows,)
        The true class codes.
    n_classes : int
    weights : array of shape (rows,), optional
        How much each row counts.
    groups : array of shape (rows,), optional
        Numbers from 0. Rows of one group are not independent of each other.
    """

    answers: Array
    truth: Array
    n_classes: int
    weights: Array | None = None
    groups: Array | None = None

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, indices: Any) -> Self:
        return replace(
            self,
            answers=self.answers[indices],
            truth=self.truth[indices],
            weights=None if self.weights is None else self.weights[indices],
            groups=None if self.groups is None else self.groups[indices],
        )

    @property
    def n_members(self) -> int:
        return self.answers.shape[1]

    @property
    def row_weights(self) -> Array:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def class_totals(self) -> Array:
        return np.bincount(self.truth, self.weights, self.n_classes)

    @property
    def class_counts(self) -> Array:
        """The number of rows of each class, whatever their weights."""
        return np.bincount(self.truth, minlength=self.n_classes)

    def with_answers(self, answers: Array) -> Self:
        return replace(self, answers=answers)

    def with_unit_weights(self) -> Self:
        """Without the rows of weight zero, and with weights whose mean is 1."""
        if self.weights is None:
            return self
        kept = self.weights > 0
        weights = self.weights[kept] / self.weights.max()
        return replace(self if kept.all() else self[kept], weights=weights / weights.mean())

    def followed_by(self, other: Self) -> Self:
        """Both sets of rows as one. No group has rows in both."""
        pair = self, other
        answers = [each.answers for each in pair]
        if self.answers.ndim != other.answers.ndim:
            answers = [as_probabilities(each, self.n_classes) for each in answers]
        groups = None
        if self.groups is not None or other.groups is not None:
            first, second = (
                np.arange(len(each)) if each.groups is None else each.groups for each in pair
            )
            groups = np.concatenate([first, second + first.max() + 1])
        return replace(
            self,
            answers=np.concatenate(answers),
            truth=np.concatenate([each.truth for each in pair]),
            weights=np.concatenate([each.row_weights for each in pair]),
            groups=groups,
        )

    def as_votes(self) -> Self:
        return replace(self, answers=as_codes(self.answers))

    def of_members(self, members: Any) -> Self:
        return replace(self, answers=self.answers[:, members])


def checked_weights(sample_weight: Any, n_rows: int) -> Array | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, float)
    if weights.shape != (n_rows,):
        raise ValueError(f"there are {n_rows} rows, but sample_weight has shape {weights.shape}")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError("sample_weight must be finite and not negative, and not all zero")
    return weights


def are_codes(answers: Array) -> bool:
    return answers.ndim == 2 and answers.dtype.kind != "f"


def only_votes(answers: Array) -> bool:
    """Whether all answers are labels, or probabilities of 0 and 1. The first rows usually tell."""
    parts = answers[:64], answers
    return are_codes(answers) or all(((some == 0) | (some == 1)).all() for some in parts)


def as_codes(answers: Array) -> Array:
    """Answers of any form as (rows, members) class codes: each member's most probable class."""
    if answers.ndim == 3:
        return answers.argmax(axis=2).astype(np.int16)
    return answers if are_codes(answers) else (answers > 0.5).astype(np.int16)


def as_probabilities(answers: Array, n_classes: int, dtype: Any = float) -> Array:
    """Answers of any form as (rows, members, classes) probabilities. A label is one-hot."""
    if are_codes(answers):
        return (answers[:, :, None] == np.arange(n_classes)).astype(dtype)
    answers = answers.astype(dtype, copy=False)
    return answers if answers.ndim == 3 else np.stack([1 - answers, answers], axis=2)
