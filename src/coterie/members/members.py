"""Trained classifiers, and the one way to ask them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from coterie.core import Array
from coterie.core.labels import CODE
from coterie.core.rows import as_rows, count_rows, take_rows
from coterie.members import listing
from coterie.members.routes import Route, Step, plan_routes
from coterie.models.adapters import Coded, unfrozen

Kind = Literal["codes", "probabilities", "votes", "decisions"]  # the methods of `Asker`
ALL = slice(None)


@dataclass
class Members:
    """Trained classifiers by name, whose answers are laid out on common `classes`.

    Each gets the user's rows as they were given, and its columns by name if it knows their names.
    """

    estimators: dict[Any, Any]
    classes: Array

    @classmethod
    def of(cls, trained: Mapping[Any, Any], classes: ArrayLike, coded: bool = False) -> Self:
        """Frozen members. With `coded`, they were trained on positions in the sorted `classes`."""
        labels = np.array(np.asarray(classes).tolist())
        if coded:
            trained = {name: Coded(unfrozen(trained[name])).as_trained(labels) for name in trained}
        return cls(listing.frozen(trained), labels)

    def loaded(self) -> "Members":
        """With stored models read into memory."""
        estimators = {name: listing.loaded(member) for name, member in self.estimators.items()}
        return Members(estimators, self.classes)

    def __len__(self) -> int:
        return len(self.estimators)

    def __getstate__(self) -> dict[str, Any]:
        return {"estimators": self.estimators, "classes": self.classes}

    @cached_property
    def routes(self) -> list[Route]:
        return plan_routes(self.estimators.values(), self.classes)

    @property
    def votes_only(self) -> bool:
        """Whether the members' probabilities can say no more than their labels."""
        return all(route.asker.votes_only for route in self.routes)

    def probabilities(self, X: Any) -> Array:
        """(samples, members, classes)."""
        return self.answers(X, "probabilities")

    def codes(self, X: Any) -> Array:
        """(samples, members) positions in `classes`."""
        return np.ascontiguousarray(self.answers(X, "codes"))

    def answers(self, X: Any, kind: Kind) -> Array:
        query = Query(self, as_rows(X), kind)
        shape = len(self), query.n_rows
        answers = (
            np.empty(shape, CODE) if kind == "codes" else np.empty((*shape, len(self.classes)))
        )
        for member in range(len(self)):
            answers[member] = query(member)
        return answers.swapaxes(0, 1)


class Query:
    """Asks members about one batch of rows. What several of them need is worked out once.

    X is the user's rows, or what comes out of the step `past`.
    """

    def __init__(self, members: Members, X: Any, kind: Kind, past: Step | None = None) -> None:
        self.n_rows = count_rows(X)
        self._routes, self._kind = members.routes, kind
        self._whole: dict[Step | None, Any] = {past: X}
        self._part: dict[Step | None, Any] = {}  # the same for the rows last asked about
        self._rows: Array | slice = ALL
        self._positions: Any = None  # of those rows, unless they are all

    def __call__(self, member: int, rows: Array | slice = ALL) -> Array:
        route = self._routes[member]
        return getattr(route.asker, self._kind)(self.after(route.last, rows))

    def after(self, step: Step | None, rows: Array | slice = ALL) -> Any:
        """The rows as they come out of a step."""
        if rows is not self._rows:
            self._turn_to(rows)
        return self._output(step, self._whole if self._positions is None else self._part)

    def _turn_to(self, rows: Array | slice) -> None:
        every = isinstance(rows, slice) and rows == ALL
        positions: Any = None if every else np.arange(self.n_rows)[rows]
        if every or (len(positions) == self.n_rows and (np.diff(positions) > 0).all()):
            self._positions = None
        elif self._positions is None or not np.array_equal(positions, self._positions):
            self._positions, self._part = positions, {}
        self._rows = rows

    def _output(self, step: Step | None, known: dict[Step | None, Any]) -> Any:
        if step in known:
            return known[step]
        if step and known is self._part and 1 < step.members == len(self._routes):
            self._output(step, self._whole)  # every row needs it, whoever gets asked
        if step is None or hasattr(self._whole.get(step), "shape"):
            output = take_rows(self._whole[step], self._positions)
        else:
            output = step.apply(self._output(step.before, known))
        if step is None or step.members > 1:
            known[step] = output
        return output
