"""LightGBM's and XGBoost's own boosters as scikit-learn classifiers."""

import json
import re
from typing import Any, Self

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags

from coterie.core import Array

_AFFIXES = re.compile(r"(?i)^((p|prob\w*?|pred\w*?|score|class)[_ (])+|(\)|_prob\w*)$")
_LIGHTGBM_OBJECTIVES = ("binary", "cross_entropy", "multiclass", "multiclassova")
_XGBOOST_OBJECTIVES = (
    "binary:logistic",
    "binary:logitraw",
    "multi:softmax",
    "multi:softprob",
    "reg:logistic",
)


class TrainedElsewhere(ClassifierMixin, BaseEstimator):
    """A classifier that comes trained, and is known only by its probabilities."""

    numbered_classes = True  # its `classes_` are places among the sorted labels

    def fit(self, X: Any, y: Any) -> Self:
        raise ValueError(f"a {type(self).__name__} can't be trained: wrap it in FrozenEstimator")

    def predict(self, X: Any) -> Array:
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winners]

    def labels_among(self, labels: Array) -> Array:
        """The user's sorted labels in the order of its columns, as far as their names tell."""
        places = {str(label): at for at, label in enumerate(labels.tolist())}
        names = getattr(self, "column_names_", [])
        for written in (names, [_AFFIXES.sub("", name) for name in names]):
            if sorted(written) == sorted(places):
                return labels[[places[name] for name in written]]
        return labels

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


class BoosterClassifier(TrainedElsewhere):
    """What `lightgbm.train` or `xgboost.train` returns. It knows its classes only by number."""

    def __init__(self, booster: Any) -> None:
        self.booster = booster
        if self._is_lightgbm:
            objective, scores = booster.params.get("objective"), booster.num_model_per_iteration()
            names = booster.feature_name()
            names = None if names == [f"Column_{at}" for at in range(len(names))] else names
        else:
            learner = json.loads(booster.save_config())["learner"]
            objective, names = learner["objective"]["name"], booster.feature_names
            scores = int(learner["learner_model_param"]["num_class"])
        if objective not in _LIGHTGBM_OBJECTIVES + _XGBOOST_OBJECTIVES:
            raise ValueError(f"its objective is {objective}, which gives no class probabilities")
        self.classes_ = np.arange(max(scores, 2))
        if names:
            self.feature_names_in_ = np.array(names, object)

    def predict_proba(self, X: Any) -> Array:
        if self._is_lightgbm:
            return as_probabilities(self.booster.predict(X))
        from xgboost import DMatrix

        rows, named = DMatrix(X, enable_categorical=True), hasattr(X, "columns")
        scores = self.booster.predict(rows, output_margin=True, validate_features=named)
        scores = scores.astype(float)
        return as_probabilities(expit(scores) if scores.ndim == 1 else softmax(scores, axis=1))

    @property
    def _is_lightgbm(self) -> bool:
        return hasattr(self.booster, "num_model_per_iteration")


def as_probabilities(shares: Array) -> Array:
    """A column per class, from that or from the second class's probability alone."""
    shares = shares.reshape(len(shares), -1)
    if shares.shape[1] == 1:
        return np.hstack([1 - shares, shares])
    return shares / shares.sum(axis=1, keepdims=True)
