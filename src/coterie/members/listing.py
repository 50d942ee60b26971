"""Turning whatever the user gives as a pool into members by name.

A pool may be a list, a mapping, a forest or bagging model, or one of our own estimators. Members
that come trained are also screened here: they must answer on the user's rows, in the user's labels.
"""

import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.ensemble import BaggingClassifier, ExtraTreesClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator

from coterie.core import Array
from coterie.core.labels import encode_labels
from coterie.members.matching import NoEvidenceError, match_classes, needs_matching
from coterie.members.wrappers import TrainedElsewhere, as_classifier
from coterie.models.adapters import Coded, final_step, unfrozen
from coterie.models.subspaces import RandomSubspacePool, Subspace, inherit_columns

BAGS = (BaggingClassifier, RandomForestClassifier, ExtraTreesClassifier)


def named(pool: Any) -> list[tuple[Any, Any]]:
    """The (name, member) pairs of a list or mapping. A member without a name has its position."""
    if isinstance(pool, Mapping):
        return list(pool.items())
    listed = enumerate(pool) if isinstance(pool, list | tuple) else ()
    return [tuple(item) if _is_pair(item) else (position, item) for position, item in listed]


def _is_pair(item: Any) -> bool:
    return isinstance(item, list | tuple) and len(item) == 2


def is_dropped(member: Any) -> bool:
    """Whether the word "drop" stands in the member's place, as in a `VotingClassifier`."""
    return isinstance(member, str) and member == "drop"


def members_of(pool: Any) -> dict[Any, Any]:
    """The members of a list, a mapping, or a trained model that consists of members."""
    if isinstance(pool, RandomSubspacePool):
        pool = [pool.member(index) for index in range(len(pool.subspaces_))]
    elif isinstance(pool, BAGS):
        pool = _members_of_bag(pool)
    elif hasattr(pool, "members_"):
        pool = pool.members_.estimators
    pairs = named(pool)
    if all(is_dropped(member) for _, member in pairs):
        raise ValueError(
            "pool must be a non-empty list of classifiers, a RandomSubspacePool, or a bagging or "
            f"forest model, not {pool!r}"
        )
    for name, _ in pairs:
        if not isinstance(name, str | Real) or isinstance(name, bool):
            raise ValueError(f"a member's name must be text or a number, not {name!r}")
    if min(len(dict(pairs)), len({str(name) for name, _ in pairs})) < len(pairs):
        raise ValueError("the pool's members need different names, also when written as text")
    return {name: _as_member(name, member) for name, member in pairs}


def _members_of_bag(bag: Any) -> list[Any]:
    """A bag trains its members on class codes, and perhaps on some of the columns."""
    all_columns = [np.arange(bag.n_features_in_)] * len(bag.estimators_)
    members = map(
        Subspace, bag.estimators_, getattr(bag, "estimators_features_", all_columns), strict=False
    )
    return [inherit_columns(member.as_trained(bag.classes_), bag) for member in members]


def _as_member(name: Any, member: Any) -> Any:
    """Check that a member is a classifier. A function or a native booster becomes a frozen one."""
    try:
        model = as_classifier(unfrozen(member))
    except ValueError as error:
        raise ValueError(f"member {name!r} is not a classifier: {error}") from error
    if isinstance(model, TrainedElsewhere):
        return FrozenEstimator(model)
    # Some classifiers, such as a StackingClassifier, have `predict` only once they are fitted.
    can_predict = hasattr(model, "predict") or isinstance(final_step(model), ClassifierMixin)
    if not (can_predict or is_dropped(member)):
        raise ValueError(f"member {name!r} is not a classifier: {member!r}")
    return member


def frozen(members: Mapping[Any, Any]) -> dict[Any, Any]:
    """Trained members, each in one `FrozenEstimator`."""
    return {name: FrozenEstimator(unfrozen(member)) for name, member in members.items()}


def screened(name: Any, member: Any, X: Any, y: Array, skippable: bool = False) -> Any:
    """Make sure that a frozen member answers in the labels of y. Others are returned as they are.

    Parameters
    ----------
    name : str or number
        The member's name, for messages.
    member : classifier
        One of the members that `members_of` lists.
    X : rows
        Held-out rows that may inform the choice of members.
    y : array
        Their labels.
    skippable : bool
        Whether a member that can't be used is left out with a warning, instead of being an error.
        Those from `from_mlflow` always are, because a sweep holds whatever was logged.

    Returns
    -------
    classifier or "drop"
    """
    model = unfrozen(member)
    skippable = skippable or _is_stored(model)
    if not isinstance(member, FrozenEstimator) or not (skippable or needs_matching(model, y)):
        return member
    try:
        return FrozenEstimator(match_classes(name, model, X, y))
    except Exception as error:  # a user's model may raise anything
        if not skippable and not isinstance(error, NoEvidenceError):
            raise ValueError(f"member {name!r} can't be used: {error}") from error
        warnings.warn(f"member {name!r} is left out: {error}", stacklevel=2)
        return "drop"


def classes_with(y: Array, members: list[Any]) -> tuple[Array, Array]:
    """The classes of y and of the trained members together, and y as positions in them."""
    known = [np.asarray(member.classes_) for member in members if hasattr(member, "classes_")]
    labels = set(y.tolist())
    known_labels = {label for classes in known for label in classes.tolist()}
    # A forest's trees have their codes as floats, whatever else is in the pool.
    of_trees = [set(classes.tolist()) for classes in known if classes.dtype.kind == "f"]
    for codes in (known_labels, *of_trees):
        if codes == set(range(len(codes))) and codes - labels and labels - codes:
            raise ValueError(
                f"trained members predict the codes 0 to {len(codes) - 1}, but y has the label "
                f"{min(labels - codes, key=str)!r}. The members of a forest or bagging model are "
                "trained on codes: pass the forest itself, as FrozenEstimator(forest). For other "
                "models, give y the labels that they were trained on."
            )
    classes, (truth, *_) = encode_labels(y, *known)
    if known_labels and not known_labels & labels:
        raise ValueError("the trained members and y have no label in common")
    if len(classes) < 2:
        raise ValueError("y has only one class; at least two are needed")
    return classes, truth


def loaded(member: Any) -> Any:
    """Read a member that is still in MLflow's store into memory. Others stay as they are."""
    model = unfrozen(member)
    if type(model) is Coded and _is_stored(model.estimator_):
        return FrozenEstimator(Coded(model.estimator_.load()).as_trained(model.classes_))
    return FrozenEstimator(model.load()) if _is_stored(model) else member


def _is_stored(model: Any) -> bool:
    return getattr(model, "is_stored", False)
