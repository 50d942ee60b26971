"""Helpers that let any classifier be treated like any other.

`Coded` translates between the user's labels and the codes 0, 1, 2, ... that some models need. The
functions look inside wrappers such as `Pipeline` and `FrozenEstimator`.
"""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.frozen import FrozenEstimator

from coterie.core import Array
from coterie.core.labels import encode_labels

# Code from these places leaves its input as it is, unless an option such as `copy` is turned off.
_READ_ONLY_CODE = (
    "catboost.",
    "coterie.images.",
    "coterie.models.",
    "coterie.tables.",
    "lightgbm.",
    "sklearn.",
    "xgboost.",
)


class Coded(ClassifierMixin, BaseEstimator):
    """Train a classifier on the codes 0, 1, 2, ..., and answer in the user's labels.

    Parameters
    ----------
    estimator : classifier
        The classifier that sees only codes.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: ArrayLike, **options: Any) -> Self:
        classes, (codes,) = encode_labels(y)
        estimator = untrained_copy(self.estimator)
        self.estimator_ = estimator.fit(self._estimator_rows(X), codes.astype(int), **options)
        self.classes_ = classes
        return self

    def as_trained(self, classes: Array) -> Self:
        """Take `estimator` as it is, since it was already trained on positions in `classes`."""
        self.estimator_ = self.estimator
        self.classes_ = classes[np.asarray(self.estimator.classes_, int)]
        return self

    def predict_proba(self, X: Any) -> Array:
        return probabilities_of(self.estimator_, self._estimator_rows(X))

    def predict(self, X: Any) -> Array:
        codes = np.ravel(self.estimator_.predict(self._estimator_rows(X)))
        return self.classes_[np.searchsorted(self.estimator_.classes_, codes)]

    def _estimator_rows(self, X: Any) -> Any:
        """The rows as `estimator` takes them. A subclass may pick some of their columns."""
        return X


def probabilities_of(classifier: Any, X: Any) -> Array:
    """Call `predict_proba`. A classifier that has none gives its label as a one-hot vote."""
    if hasattr(classifier, "predict_proba"):
        return np.asarray(classifier.predict_proba(X), float)
    labels = np.asarray(classifier.predict(X))
    return (labels.reshape(-1, 1) == np.asarray(classifier.classes_)).astype(float)


def final_step(model: Any) -> Any:
    """A pipeline's classifier, or the model itself."""
    return model[-1] if hasattr(model, "steps") else model


def unfrozen(member: Any) -> Any:
    """The model inside any number of `FrozenEstimator` wrappers."""
    return unfrozen(member.estimator) if isinstance(member, FrozenEstimator) else member


def nested_parts(value: Any) -> Iterator[Any]:
    """An estimator, and all the estimators and functions among its parameters, at any depth."""
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from nested_parts(item)
    elif isinstance(value, type):
        return
    elif hasattr(value, "get_params"):
        yield value
        yield from nested_parts(value.get_params(deep=False))
    elif callable(value) or hasattr(value, "predict") or hasattr(value, "transform"):
        yield value


def comes_from(estimator: Any, package: str) -> bool:
    """Whether the estimator's class, or one that it inherits from, belongs to the package."""
    return any(kind.__module__.partition(".")[0] == package for kind in type(estimator).__mro__)


def untrained_copy(estimator: Any) -> Any:
    """Like `clone`, which refuses CatBoost's models when a parameter is a list."""
    if any(comes_from(part, "catboost") for part in nested_parts(estimator)):
        return deepcopy(estimator)
    return clone(estimator)


def may_change_rows(estimator: Any) -> bool:
    """Whether the estimator could write into its input, as `StandardScaler(copy=False)` does."""
    for part in nested_parts(estimator):
        if not str(getattr(part, "__module__", "")).startswith(_READ_ONLY_CODE):
            return True
        options = getattr(part, "__dict__", {})
        if any(options.get(name) is False for name in ("copy", "copy_X", "copy_x")):
            return True
    return False


def copy_rows(X: Any) -> Any:
    """A copy of the rows. Those that have no `copy` method can't be changed in place."""
    return X.copy() if hasattr(X, "copy") else X


def protected_rows(X: Any, estimator: Any) -> Any:
    """The rows to give to an estimator when others need them too: a copy, if it may change them."""
    return copy_rows(X) if may_change_rows(estimator) else X
