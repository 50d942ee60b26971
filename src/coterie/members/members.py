"""The trained members of an ensemble, and the one way to ask them about rows.

`Members` holds them by name, and asks all of them at once. A `Query` asks them one by one, each
about only some of the rows, as early exit and the dynamic fusion rules do.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from coterie.core import Array
from coterie.core.labels import CODE
from coterie.core.rows import as_rows, count_rows, take_rows
from coterie.members import listing
from coterie.members.asking import NotProbabilitiesError
from coterie.members.compiling import Compiler, describe
from coterie.members.routes import Route, Step, compiled_routes, plan_routes
from coterie.models.adapters import Coded, unfrozen
from coterie.models.neighbours import NeighbourClassifier, Neighbours
from coterie.predictor.expressions import Expression, NotCompilable
from coterie.predictor.member import CompiledMember

Kind = Literal["codes", "probabilities", "votes", "decisions"]  # the methods of `Asker`
Outputs = dict[Step | None, Any]  # the rows after each step; None stands for the user's rows
ALL = slice(None)
_FEW_ROWS = 8  # for which a call costs more than a search for neighbours that no one needs


@dataclass
class Members:
    """Trained classifiers by name, whose answers are laid out on common `classes`.

    Each gets the user's rows as they were given, and its columns by name if it knows their names.

    Parameters
    ----------
    estimators : dict
        The trained classifiers by name.
    classes : array
        The sorted labels of all the classes that any of them may predict.
    compiled : dict, optional
        By name, the `CompiledMember` that answers in a classifier's place.
    not_compiled : dict, optional
        By name, why `compile` left a classifier as it is.
    """

    estimators: dict[Any, Any]
    classes: Array
    compiled: Mapping[Any, CompiledMember] = field(default_factory=dict)
    not_compiled: Mapping[Any, str] = field(default_factory=dict)

    @classmethod
    def of(cls, trained: Mapping[Any, Any], classes: ArrayLike, coded: bool = False) -> Self:
        """Freeze trained classifiers. With `coded`, they learned positions in `classes`."""
        labels = np.array(np.asarray(classes).tolist())
        if coded:
            trained = {name: Coded(unfrozen(trained[name])).as_trained(labels) for name in trained}
        return cls(listing.frozen(trained), labels)

    def loaded(self) -> Members:
        """The same members, with those that were still in MLflow's store read into memory."""
        estimators = {name: listing.loaded(member) for name, member in self.estimators.items()}
        return replace(self, estimators=estimators)

    def compile(self, X: Any) -> Members:
        """The same members, compiled as far as they then give their own answers for these rows."""
        plain, compiler = Members(self.estimators, self.classes), Compiler(as_rows(X))
        query = Query(plain, compiler.sample, "probabilities")
        compiled, reasons = {}, {}
        for at, (name, member) in enumerate(self.estimators.items()):
            result = compiler.compile(member, plain.routes[at], partial(query, at))
            if isinstance(result, CompiledMember):
                compiled[name] = result
            elif not isinstance(plain.routes[at].asker.model, NeighbourClassifier):
                reasons[name] = result  # nearest neighbours have a kernel of their own
        return Members(self.estimators, self.classes, compiled, reasons)

    def expressions(self, x: Expression, columns: Sequence[Any]) -> list[Expression]:
        """Each member's probabilities for rows with these columns. `NotCompilable` names it."""
        expressions = []
        for (name, member), route in zip(self.estimators.items(), self.routes, strict=True):
            try:
                if name in self.not_compiled:
                    raise NotCompilable(self.not_compiled[name])
                expressions.append(describe(self.compiled.get(name, member), route, x, columns))
            except NotCompilable as error:
                raise NotCompilable(
                    f"member {name!r} is not compiled, as {error}. Fit again without it in the pool"
                ) from None
        return expressions

    def notes(self) -> str:
        """A line for each member that is not compiled, to follow the printed model."""
        return "".join(
            f"\nNot compiled: member {name!r}, as {why}." for name, why in self.not_compiled.items()
        )

    def __len__(self) -> int:
        return len(self.estimators)

    def __getstate__(self) -> dict[str, Any]:
        return {attribute.name: getattr(self, attribute.name) for attribute in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Members.__init__(self, **state)  # earlier formats have no compiled members

    @cached_property
    def programs(self) -> dict[Any, Any]:
        """Where an ensemble keeps what it has made of these members. It is never saved."""
        return {}

    @cached_property
    def routes(self) -> list[Route]:
        """The way from the user's rows to each member, in the members' order."""
        plain = {name: each for name, each in self.estimators.items() if name not in self.compiled}
        routes = dict(zip(plain, plan_routes(plain.values(), self.classes), strict=True))
        routes |= zip(self.compiled, compiled_routes([*self.compiled.values()]), strict=True)
        return [routes[name] for name in self.estimators]

    @property
    def columns(self) -> list[Any]:
        """The names or positions of the columns for which the members were compiled."""
        return next(iter(self.compiled.values())).columns

    @property
    def votes_only(self) -> bool:
        """Whether the members' probabilities can say no more than their labels."""
        return all(route.asker.votes_only for route in self.routes)

    def asking(self, X: Any, kind: Kind) -> Callable[[int, Any], Array]:
        """A function that gives a member's answers for the rows of X at some indices."""
        query = Query(self, X, kind)
        if kind != "codes" or query.n_rows > _FEW_ROWS or self._joined_neighbours is None:
            return query
        first = self.routes[0]
        votes = self._joined_neighbours.vote(query.after(first.last), first.asker.model.codes_)
        codes = first.asker.places[votes]
        return lambda member, indices: codes[indices, member]

    @cached_property
    def _joined_neighbours(self) -> Neighbours | None:
        """All members as one search, if they are nearest neighbours of the same training rows."""
        first, models = self.routes[0], [route.asker.model for route in self.routes]
        for route, model in zip(self.routes, models, strict=True):
            if not (
                type(model) is NeighbourClassifier
                and route.last is first.last
                and model.neighbours_.can_join(models[0].neighbours_)
                and np.array_equal(model.codes_, models[0].codes_)
                and np.array_equal(route.asker.places, first.asker.places)
            ):
                return None
        return models[0].neighbours_.join(*(model.neighbours_ for model in models[1:]))

    def probabilities(self, X: Any) -> Array:
        """Every member's probabilities, of shape (rows, members, classes)."""
        return self.answers(X, "probabilities")

    def codes(self, X: Any) -> Array:
        """Every member's label as a position in `classes`, of shape (rows, members)."""
        return np.ascontiguousarray(self.answers(X, "codes"))

    def answers(self, X: Any, kind: Kind) -> Array:
        """Every member's answers of one kind, with the rows first and the members second."""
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

    Parameters
    ----------
    members : Members
        Those that can be asked, by their position.
    X : rows
        The user's rows, or what comes out of the step `past`.
    kind : {"codes", "probabilities", "votes", "decisions"}
        The kind of answer, which is a method of `Asker`.
    past : Step, optional
        A step that the rows have already been through.
    """

    def __init__(self, members: Members, X: Any, kind: Kind, past: Step | None = None) -> None:
        self.n_rows = count_rows(X)
        self._members = members
        self._routes = members.routes
        self._kind = kind
        self._outputs: Outputs = {past: X}  # of shared steps, for all the rows
        self._subset_outputs: Outputs = {}  # the same for the rows that were last asked about
        self._asked: Array | slice = ALL
        self._subset: Any = None  # the positions of those rows, unless they are all

    def __call__(self, member: int, indices: Array | slice = ALL) -> Array:
        """One member's answers for the rows at `indices`."""
        route = self._routes[member]
        try:
            return getattr(route.asker, self._kind)(self.after(route.last, indices))
        except NotProbabilitiesError as error:
            name = list(self._members.estimators)[member]
            raise ValueError(f"member {name!r} can't be used: {error}") from None

    def after(self, step: Step | None, indices: Array | slice = ALL) -> Any:
        """The rows at `indices`, as they come out of a step."""
        if indices is not self._asked:
            self._choose_subset(indices)
        return self._output(step, self._outputs if self._subset is None else self._subset_outputs)

    def _choose_subset(self, indices: Array | slice) -> None:
        """Keep what is known about the last subset only if these are the same rows."""
        self._asked = indices
        if isinstance(indices, slice) and indices == ALL:
            self._subset = None
            return
        subset = np.arange(self.n_rows)[indices]
        if len(subset) == self.n_rows and (np.diff(subset) > 0).all():
            self._subset = None
        elif self._subset is None or not np.array_equal(subset, self._subset):
            self._subset = subset
            self._subset_outputs = {}

    def _output(self, step: Step | None, known: Outputs) -> Any:
        if step in known:
            return known[step]
        if step and known is self._subset_outputs and 1 < step.members == len(self._routes):
            self._output(step, self._outputs)  # every row needs it, whichever member is asked
        if step is None or hasattr(self._outputs.get(step), "shape"):
            output = take_rows(self._outputs[step], self._subset)
        else:
            output = step.apply(self._output(step.before, known))
        if step is None or step.members > 1:
            known[step] = output
        return output
