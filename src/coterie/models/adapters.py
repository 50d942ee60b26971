"""Classifiers that work on class codes, or on some columns, made to answer as any other."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.frozen import FrozenEstimator

from coterie.core import Array
from coterie.core.labels import encode_labels


class Coded(ClassifierMixin, BaseEstimator):
    """Trains a classifier on the codes 0, 1, 2, ..., as XGBoost needs, and answers in labels."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: ArrayLike, **options: Any) -> Self:
        classes, (codes,) = encode_labels(y)
        trained = clone(self.estimator).fit(self._own(X), codes.astype(int), **options)
        self.estimator_, self.classes_ = trained, classes
        return self

    def as_trained(self, classes: Array) -> Self:
        """Take `estimator` as it is: it was trained on positions in `classes`."""
        self.estimator_ = self.estimator
        self.classes_ = classes[np.asarray(self.estimator.classes_, int)]
        return self

    def predict_proba(self, X: Any) -> Array:
        return probabilities_of(self.estimator_, self._own(X))

    def predict(self, X: Any) -> Array:
        codes = np.ravel(self.estimator_.predict(self._own(X)))
        return self.classes_[np.searchsorted(self.estimator_.classes_, codes)]

    def _own(self, X: Any) -> Any:
        return X


def probabilities_of(classifier: Any, X: Any) -> Array:
    """`predict_proba`, or the label as a one-hot vote from a classifier that has none."""
    if hasattr(classifier, "predict_proba"):
        return np.asarray(classifier.predict_proba(X), float)
    labels = np.asarray(classifier.predict(X))
    return (labels.reshape(-1, 1) == np.asarray(classifier.classes_)).astype(float)


def final_step(model: Any) -> Any:
    """A pipeline's classifier, or the model itself."""
    return model[-1] if hasattr(model, "steps") else model


def unfrozen(member: Any) -> Any:
    return unfrozen(member.estimator) if isinstance(member, FrozenEstimator) else member
