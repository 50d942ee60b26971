"""Training one member on the user's labels and weights."""

from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from coterie.core import Array
from coterie.models.adapters import Coded


def fit_member(
    member: Any, X: Any, y: Array, weights: Array | None = None, classes: Array | None = None
) -> Any:
    """A trained copy, given the weights if it takes any. The rows may lack some of `classes`."""
    present = np.unique(y).tolist()
    classes = np.array(present) if classes is None else classes
    if len(present) == 1:  # many classifiers refuse this, and all would answer alike
        return DummyClassifier().fit(X, y)
    try:
        return fit_on_labels(member, X, y, weights, classes)
    except (ValueError, KeyError):
        if present == list(range(len(present))) and len(present) == len(classes):
            raise
    # Some learn only the labels 0, 1, 2, ..., and nothing in their interface says so.
    codes = {label: code for code, label in enumerate(present)}
    recoded = _with_class_weights(member, classes, codes, by_position=True)
    return _fit(Coded(recoded), X, y, weights)


def fit_on_labels(member: Any, X: Any, y: Array, weights: Array | None, classes: Array) -> Any:
    present = {label: label for label in np.unique(y).tolist()}
    return _fit(_with_class_weights(member, classes, present, by_position=False), X, y, weights)


def weight_parameter(member: Any) -> str | None:
    """The argument of the member's `fit` that takes the rows' weights, if it has one."""
    if isinstance(member, Pipeline):
        name, last = member.steps[-1]
        inner = weight_parameter(last)
        return inner and f"{name}__{inner}"
    if isinstance(member, Coded | GridSearchCV | RandomizedSearchCV):
        return weight_parameter(member.estimator)
    return "sample_weight" if has_fit_parameter(member, "sample_weight") else None


def _fit(member: Any, X: Any, y: Array, weights: Array | None) -> Any:
    if weights is None or not (name := weight_parameter(member)):
        return member.fit(X, y)
    with config_context(enable_metadata_routing=False):  # which would refuse a step's own name
        return member.fit(X, y, **{name: weights})


def _with_class_weights(
    member: Any, classes: Array, renamed: dict[Any, Any], *, by_position: bool
) -> Any:
    """A copy whose `class_weight` has only the classes in `renamed`, by their new names.

    With `by_position`, keys may also be positions in `classes`, as in a `VotingClassifier`.
    """
    copy, labels = clone(member), classes.tolist()
    for key, weights in copy.get_params().items():
        if not key.endswith("class_weight") or not isinstance(weights, dict):
            continue
        if (
            by_position
            and not set(weights) <= set(labels)
            and set(weights) <= {*range(len(labels))}
        ):
            weights = {labels[code]: weight for code, weight in weights.items()}
        if set(weights) <= set(labels):
            own = {new: weights[label] for label, new in renamed.items() if label in weights}
            copy.set_params(**{key: own})
    return copy
