"""Planning the way from the user's rows to each member's answer.

Members often begin alike: they pick the same columns, or have equal fitted transformers. Each
member is taken apart into steps here, and equal leading steps become one `Step`, which runs once
for all the members that need it.
"""

import io
import pickle
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from types import FunctionType
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from coterie.core import Array
from coterie.core.rows import by_name
from coterie.members.asking import Asker, CompiledAsker, asker_of
from coterie.models.adapters import Coded, copy_rows, may_change_rows, unfrozen
from coterie.models.subspaces import Subspace, as_matrix
from coterie.predictor.expressions import readers_in
from coterie.predictor.inputs import Inputs
from coterie.predictor.member import CompiledMember

# A key, and a function of the rows. Operations with equal keys give equal results.
Operation = tuple[Hashable, Callable[[Any], Any]]


@dataclass(eq=False)
class Step:
    """Something done to the rows that come out of the step `before`, or to the user's rows."""

    before: Step | None
    apply: Callable[[Any], Any]
    members: int = 0  # how many members need it


@dataclass(frozen=True)
class Route:
    """The last step that prepares a member's rows, and the asker that gets them."""

    last: Step | None
    asker: Asker


def plan_routes(members: Iterable[Any], classes: Array) -> list[Route]:
    """A route for each member. Members that begin alike go through the same steps."""
    steps: dict[Hashable, Step] = {}
    routes = []
    for member in map(unfrozen, members):
        *parts, model = parts_of(member)
        asker = asker_of(model, getattr(member, "classes_", classes), classes)
        last = None
        for key, apply in _operations(parts, asker, names_read(member)):
            last = steps.setdefault((last, key), Step(last, apply))
            last.members += 1
        routes.append(Route(last, asker))
    return routes


def compiled_routes(members: Sequence[CompiledMember]) -> list[Route]:
    """A route for each member, all through one step that reads the rows."""
    if not members:
        return []
    inputs = Inputs(readers_in(member.expression for member in members), members[0].columns)
    reading = Step(None, inputs.matrix, len(members))
    return [Route(reading, CompiledAsker(member, inputs)) for member in members]


def parts_of(member: Any) -> list[Any]:
    """The subspaces and transformers that rows pass through, and last the model that answers."""
    member = unfrozen(member)
    if isinstance(member, Subspace):
        return [member, *parts_of(member.estimator_)]
    if isinstance(member, Coded):
        return parts_of(member.estimator_)
    if type(member) is Pipeline:  # a subclass may treat its steps in other ways
        *transformers, model = (step for _, step in member.steps)
        used = [step for step in transformers if step is not None and not isinstance(step, str)]
        return [*map(unfrozen, used), *parts_of(model)]
    return [member]


def names_read(member: Any) -> list[str] | None:
    """The names of the columns that a member must be given, if it knows them."""
    first = parts_of(member)[0]
    if isinstance(first, ColumnTransformer):  # finds those that it needs, and does without others
        return None
    names = _feature_names(first)
    return None if names is None else list(map(str, names))


def finds_columns_by_name(member: Any) -> bool:
    """Whether the member was trained on named columns."""
    return _feature_names(parts_of(member)[0]) is not None


def _feature_names(estimator: Any) -> Any:
    if names := getattr(estimator, "feature_names_", None):  # CatBoost numbers unnamed columns
        return None if list(names) == [str(index) for index in range(len(names))] else names
    return getattr(estimator, "feature_names_in_", None)


def _operations(parts: list[Any], asker: Asker, names: list[str] | None) -> Iterator[Operation]:
    """All that happens to the user's rows before the asker gets them."""
    if names is not None:
        yield ("names", *names), partial(by_name, names=names)
    conversion = asker.conversion
    for part in parts:
        if isinstance(part, Subspace):
            width = getattr(part, "n_features_in_", None)
            yield ("matrix", width), partial(as_matrix, width=width)
            if conversion and part is parts[-1]:  # once for all columns, not for each subspace
                yield conversion, conversion
                conversion = None
            if not np.array_equal(part.columns, np.arange(width or 0)):
                yield ("columns", *part.columns), partial(_take_columns, columns=part.columns)
        elif may_change_rows(part):
            yield _fingerprint(part), partial(_transform_copy, part)
        else:
            yield _fingerprint(part), part.transform
    if conversion:
        yield conversion, conversion
    if not asker.conversion and may_change_rows(asker.model):
        yield object(), copy_rows  # a key that no other member has


def _transform_copy(transformer: Any, X: Any) -> Any:
    return transformer.transform(copy_rows(X))


def _take_columns(X: Any, columns: Array) -> Any:
    return X[:, columns]


class _StatePickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> int | None:
        """Code counts by identity, so lambdas and local classes need not be picklable."""
        return id(value) if isinstance(value, type | FunctionType) else None


def _fingerprint(transformer: Any) -> Hashable:
    """A key that is equal for transformers with the same settings that have learned the same."""
    state = io.BytesIO()
    pickler = _StatePickler(state)
    pickler.fast = True  # equal values give equal bytes, whether or not they are one object
    try:
        pickler.dump(transformer)
    except Exception:  # whatever can't be compared is not shared
        return id(transformer)
    return sha256(state.getbuffer()).digest()
