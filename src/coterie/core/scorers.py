"""A scikit-learn scorer as a metric."""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer, get_scorer_names

from coterie.core import Array
from coterie.core.metrics import Metric


class _Echo(ClassifierMixin, BaseEstimator):
    """The classifier that a scorer wants: its input is its probabilities."""

    def __init__(self, labels: Array) -> None:
        self.labels, self.classes_ = labels, np.sort(labels)  # scorers expect sorted classes

    def predict_proba(self, X: Array) -> Array:
        return X[:, self.labels.argsort()]

    def predict(self, X: Array) -> Array:
        return self.labels[X.argmax(axis=1)]


def from_scorer(scorer: Any, classes: ArrayLike | None, own_names: Collection[str]) -> Metric:
    """The metric of a scorer, or of a scorer's name. Its loss is minus the score."""
    if not callable(scorer) and scorer not in get_scorer_names():
        raise ValueError(
            f"unknown metric {scorer!r}; choose from {', '.join(own_names)}, "
            "or give a scikit-learn scorer"
        )
    if getattr(scorer, "__module__", "").startswith("sklearn.") and hasattr(scorer, "__name__"):
        raise ValueError(f"metric {scorer.__name__} is not a scorer; wrap it in make_scorer")
    name = scorer if isinstance(scorer, str) else "score"
    measure = partial(_measure, get_scorer(scorer), classes)
    return Metric(name, name.replace("_", " "), measure, perfect=0.0)


def _measure(
    scorer: Any, classes: ArrayLike | None, truth: Array, probabilities: Array, weights: Array
) -> float:
    labels = np.arange(probabilities.shape[1]) if classes is None else np.asarray(classes)
    weighted = {"sample_weight": weights} if (weights != 1).any() else {}
    return scorer(_Echo(labels), probabilities, labels[truth], **weighted)
