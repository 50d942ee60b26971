"""The way from the user's rows to each member's answer, with the steps that members share."""

import io
import pickle
from collections.abc import Callable, Hashable, Iterable, Iterator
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
from coterie.members.asking import Asker, asker_of
from coterie.models.adapters import Coded, unfrozen
from coterie.models.subspaces import Subspace, as_matrix

Work = tuple[Hashable, Callable[[Any], Any]]  # equal keys do the same to the same rows


@dataclass(eq=False)
class Step:
    """Something done to the rows that come out of the step `before`, or to the user's rows."""

    before: "Step | None"
    apply: Callable[[Any], Any]
    members: int = 0  # how many need it


@dataclass(frozen=True)
class Route:
    last: Step | None
    asker: Asker


def plan_routes(members: Iterable[Any], classes: Array) -> list[Route]:
    """A route per member. Members that begin by doing the same go through the same steps."""
    steps: dict[Hashable, Step] = {}
    routes = []
    for member in map(unfrozen, members):
        *parts, model = parts_of(member)
        asker = asker_of(model, getattr(member, "classes_", classes), classes)
        last = None
        for key, apply in _work(parts, asker, names_read(member)):
            last = steps.setdefault((last, key), Step(last, apply))
            last.members += 1
        routes.append(Route(last, asker))
    return routes


def parts_of(member: Any) -> list[Any]:
    """The subspaces and transformers that rows pass through, and last the model that answers."""
    member = unfrozen(member)
    if isinstance(member, Coded):
        return [member] * isinstance(member, Subspace) + parts_of(member.estimator_)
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
    names = getattr(first, "feature_names_in_", None)
    return None if names is None else list(map(str, names))


def finds_columns_by_name(member: Any) -> bool:
    return hasattr(parts_of(member)[0], "feature_names_in_")


def _work(parts: list[Any], asker: Asker, names: list[str] | None) -> Iterator[Work]:
    if names is not None:
        yield ("names", *names), partial(by_name, names=names)
    convert, shared = asker.conversion, False
    for part in parts:
        if not isinstance(part, Subspace):
            yield _fingerprint(part), partial(_transform_copy, part) if shared else part.transform
        else:
            width = getattr(part, "n_features_in_", None)
            yield ("matrix", width), partial(as_matrix, width=width)
            if convert and part is parts[-1]:  # once for all columns, not once a subspace
                yield convert, convert
                convert = None
            if not np.array_equal(part.columns, np.arange(width or 0)):
                yield ("columns", *part.columns), partial(_take_columns, columns=part.columns)
        shared = True
    if convert:
        yield convert, convert


def _transform_copy(transformer: Any, X: Any) -> Any:
    """Other members may need X too, and some transformers write into their input."""
    return transformer.transform(X.copy() if hasattr(X, "copy") else X)


def _take_columns(X: Any, columns: Array) -> Any:
    return X[:, columns]


class _StatePickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> int | None:
        """Code counts by identity, so lambdas and local classes need not be picklable."""
        return id(value) if isinstance(value, type | FunctionType) else None


def _fingerprint(transformer: Any) -> Hashable:
    """Equal for transformers with the same settings that have learned the same."""
    pickler = _StatePickler(state := io.BytesIO())
    pickler.fast = True  # equal values give equal bytes, whether or not they are one object
    try:
        pickler.dump(transformer)
    except Exception:  # whatever can't be compared is not shared
        return id(transformer)
    return sha256(state.getbuffer()).digest()
