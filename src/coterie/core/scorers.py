"""Lets a scikit-learn scorer serve as a metric.

A scorer calls an estimator, while we have only probabilities and labels. So it is given a
stand-in estimator that repeats them.
"""

from collections.abc import Collection
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer, get_scorer_names

from coterie.core import Array
from coterie.core.metrics import Metric


class _StandIn(ClassifierMixin, BaseEstimator):
    """A classifier whose input is its probabilities, and whose class codes are known already."""

    def __init__(self, labels: Array, predicted: Array) -> None:
        self.labels = labels
        self.predicted = predicted
        self.classes_ = np.sort(labels)  # scorers expect sorted classes

    def predict_proba(self, X: Array) -> Array:
        return X[:, self.labels.argsort()]

    def predict(self, X: Array) -> Array:
        return self.labels[self.predicted]


def from_scorer(scorer: Any, classes: ArrayLike | None, our_names: Collection[str]) -> Metric:
    """The metric of a scorer, or of a scorer's name. Its loss is minus the score."""
    if not callable(scorer) and scorer not in get_scorer_names():
        raise ValueError(
            f"unknown metric {scorer!r}; choose from {', '.join(our_names)}, "
            "or give a scikit-learn scorer"
        )
    if callable(scorer) and _is_bare_function(scorer):
        raise ValueError(
            f"metric {getattr(scorer, '__name__', scorer)} is not a scorer, which takes "
            "(estimator, X, y); wrap it in sklearn.metrics.make_scorer"
        )
    name = scorer if isinstance(scorer, str) else "score"
    scorer = get_scorer(scorer)
    # A scorer that `make_scorer` did not build has no such attribute, and may call either method.
    responses = np.atleast_1d(getattr(scorer, "_response_method", "predict"))
    follows_positive = _follows_positive(scorer) and (classes is None or np.size(classes) == 2)
    return Metric(
        name,
        name.replace("_", " "),
        partial(_measure, scorer, None if follows_positive else classes),
        needs_probabilities="predict" not in responses,
        of_positive_class=follows_positive,
        perfect=0.0,
        takes_weights="sample_weight"
        in signature(getattr(scorer, "_score_func", scorer)).parameters,
    )


def _is_bare_function(function: Any) -> bool:
    """Whether it takes (y_true, y_pred), rather than a scorer's (estimator, X, y)."""
    try:
        arguments = signature(function).bind("estimator", "X", "y").arguments
    except TypeError:
        return True
    return next(iter(arguments)) in ("y", "y_true", "y1", "truth", "labels", "actual")


def _follows_positive(scorer: Any) -> bool:
    """Whether it scores a positive class, and leaves open which that is."""
    function, options = getattr(scorer, "_score_func", None), getattr(scorer, "_kwargs", {})
    if function is None or options.keys() & {"pos_label", "labels"}:
        return False
    return "pos_label" in signature(function).parameters or function.__name__ in (
        "class_likelihood_ratios",
        "positive_likelihood_ratio",
        "negative_likelihood_ratio",
    )


def _measure(
    scorer: Any,
    classes: ArrayLike | None,
    truth: Array,
    probabilities: Array,
    weights: Array,
    predicted: Array,
) -> float:
    labels = np.arange(probabilities.shape[1]) if classes is None else np.asarray(classes)
    weighted = {"sample_weight": weights} if (weights != 1).any() else {}
    return scorer(_StandIn(labels, predicted), probabilities, labels[truth], **weighted)
