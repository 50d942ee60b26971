"""Every kind of pool as members by name."""

import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from sklearn.ensemble import BaggingClassifier, ExtraTreesClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator

from coterie.core import Array
from coterie.core.labels import encode_labels
from coterie.core.rows import take_rows
from coterie.models.adapters import Coded, unfrozen
from coterie.models.subspaces import RandomSubspacePool, Subspace, inherit_columns

BAGS = (BaggingClassifier, RandomForestClassifier, ExtraTreesClassifier)


def named(pool: Any) -> list[tuple[Any, Any]]:
    """The (name, member) pairs of a list or mapping; a member without a name has its position."""
    if isinstance(pool, Mapping):
        return list(pool.items())
    listed = enumerate(pool) if isinstance(pool, list | tuple) else ()
    return [tuple(item) if _is_pair(item) else (at, item) for at, item in listed]


def _is_pair(item: Any) -> bool:
    return isinstance(item, list | tuple) and len(item) == 2


def is_dropped(member: Any) -> bool:
    return isinstance(member, str) and member == "drop"


def members_of(pool: Any) -> dict[Any, Any]:
    """The members of a list, a mapping, or a trained model that consists of members."""
    if isinstance(pool, RandomSubspacePool):
        pool = [pool.member(index) for index in range(len(pool.subspaces_))]
    elif isinstance(pool, BAGS):
        every = [np.arange(pool.n_features_in_)] * len(pool.estimators_)
        subspaces = map(Subspace, pool.estimators_, getattr(pool, "estimators_features_", every))
        pool = [inherit_columns(member.as_trained(pool.classes_), pool) for member in subspaces]
    elif hasattr(pool, "members_"):
        pool = pool.members_.estimators
    pairs = named(pool)
    if all(is_dropped(member) for _, member in pairs):
        raise ValueError(
            "pool must be a non-empty list of classifiers, a RandomSubspacePool, or a bagging or "
            f"forest model, not {pool!r}"
        )
    for name, member in pairs:
        if not isinstance(name, str | Real) or isinstance(name, bool):
            raise ValueError(f"a member's name must be text or a number, not {name!r}")
        if not is_dropped(member) and not hasattr(unfrozen(member), "predict"):
            raise ValueError(f"member {name!r} is not a classifier: {member!r}")
    if min(len(dict(pairs)), len({str(name) for name, _ in pairs})) < len(pairs):
        raise ValueError("the pool's members need different names, also when written as text")
    return dict(pairs)


def frozen(members: Mapping[Any, Any]) -> dict[Any, Any]:
    return {name: FrozenEstimator(unfrozen(member)) for name, member in members.items()}


def classes_with(y: Array, members: list[Any]) -> tuple[Array, Array]:
    """The classes of y and of the trained members together, and y as positions in them."""
    known = [np.asarray(member.classes_) for member in members if hasattr(member, "classes_")]
    labels = set(y.tolist())
    together = {label for own in known for label in own.tolist()}
    # A forest's trees have their codes as floats, whatever else is in the pool.
    for own in (together, *({*own.tolist()} for own in known if own.dtype.kind == "f")):
        if own == set(range(len(own))) and own - labels and labels - own:
            raise ValueError(
                f"trained members predict the codes 0 to {len(own) - 1}, but y has the label "
                f"{min(labels - own, key=str)!r}. The members of a forest or bagging model are "
                "trained on codes: pass the forest itself, as FrozenEstimator(forest). For other "
                "models, give y the labels that they were trained on."
            )
    classes, (truth, *_) = encode_labels(y, *known)
    if together and not together & labels:
        raise ValueError("the trained members and y have no label in common")
    if len(classes) < 2:
        raise ValueError("y has only one class; at least two are needed")
    return classes, truth


def screened(name: Any, member: Any, X: Any, y: Array) -> Any:
    """A stored model that can answer on these rows, in y's classes, or else "drop".

    A sweep holds whatever was logged, so its models are `skippable`. Others pass as they are.
    """
    model = unfrozen(member)
    if not getattr(model, "skippable", False):
        return member
    labels = encode_labels(y)[0]
    try:
        model.predict(take_rows(X, np.arange(min(len(y), 5))))
        model = in_labels(model, labels)
        if not set(np.asarray(model.classes_).tolist()) & set(labels.tolist()):
            raise ValueError("it has no class in common with y")
    except Exception as error:
        warnings.warn(f"member {name!r} is left out: {error}", stacklevel=2)
        return "drop"
    return FrozenEstimator(model)


def in_labels(model: Any, labels: Array) -> Any:
    """A stored model that knows its classes only by number, made to answer in y's sorted labels."""
    if not getattr(model, "numbered_classes", False) or len(model.classes_) != len(labels):
        return model
    ordered = model.labels_among(labels) if hasattr(model, "labels_among") else labels
    same = ordered.tolist() == np.asarray(model.classes_).tolist()
    return model if same else Coded(model).as_trained(ordered)


def loaded(member: Any) -> Any:
    """A stored model, read into memory to stay. Other members pass as they are."""
    model = unfrozen(member)
    if type(model) is Coded and getattr(model.estimator_, "skippable", False):
        return FrozenEstimator(Coded(model.estimator_.load()).as_trained(model.classes_))
    return FrozenEstimator(model.load()) if getattr(model, "skippable", False) else member
