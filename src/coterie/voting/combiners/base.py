"""What every combiner offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np

from coterie.arrays import Array
from coterie.voting.answers import as_codes, as_probabilities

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
        """The most probable class's code. A tie goes to the first class."""
        return self.predict_proba(ask, n_rows).argmax(axis=1)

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
