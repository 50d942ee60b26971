"""Native boosters and plain functions, wrapped as trained scikit-learn classifiers.

Such a model gives a column of probabilities for each class, but it doesn't know the user's labels.
Its `classes_` only number its columns, and `members.matching` finds out which class each one is.
"""

import json
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags

from coterie.core import Array
from coterie.models.adapters import probabilities_of

_ROUNDING = 1e-2  # how far a row of rounded probabilities may be from adding up to 1
_LIGHTGBM_OBJECTIVES = ("binary", "cross_entropy", "multiclass", "multiclassova")
_XGBOOST_OBJECTIVES = (
    "binary:logistic",
    "binary:logitraw",
    "multi:softmax",
    "multi:softprob",
    "reg:logistic",
)


class TrainedElsewhere(ClassifierMixin, BaseEstimator):
    """The base of classifiers that come trained, and are known only by their probabilities."""

    numbered_classes = True  # its `classes_` are the numbers of its columns, not labels

    def fit(self, X: Any, y: Any) -> Self:
        raise ValueError(f"a {type(self).__name__} can't be trained: wrap it in FrozenEstimator")

    def predict(self, X: Any) -> Array:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def inspect(self, X: Any) -> Array:
        """Answer on a sample of rows, and learn from that whatever is unknown about the columns."""
        return probabilities_of(self, X)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


class BoosterClassifier(TrainedElsewhere):
    """What `lightgbm.train` or `xgboost.train` returns, as a classifier.

    Parameters
    ----------
    booster : lightgbm.Booster or xgboost.Booster
        If it was stopped early, it predicts with its best iteration.
    """

    def __init__(self, booster: Any) -> None:
        self.booster = booster
        if self._is_lightgbm:
            objective = booster.params.get("objective")
            n_outputs = booster.num_model_per_iteration()
            names = booster.feature_name()
            if names == [f"Column_{index}" for index in range(len(names))]:
                names = None
        else:
            learner = json.loads(booster.save_config())["learner"]
            objective = learner["objective"]["name"]
            n_outputs = int(learner["learner_model_param"]["num_class"])
            names = booster.feature_names
            has_trees = learner["gradient_booster"]["name"] != "gblinear"
            if has_trees and hasattr(booster, "best_iteration"):
                self.booster = booster[: booster.best_iteration + 1]
        if objective not in _LIGHTGBM_OBJECTIVES + _XGBOOST_OBJECTIVES:
            raise ValueError(f"its objective is {objective}, which gives no class probabilities")
        self.classes_ = np.arange(max(n_outputs, 2))
        if names:
            self.feature_names_in_ = np.array(names, object)

    def predict_proba(self, X: Any) -> Array:
        if self._is_lightgbm:
            return _column_per_class(self.booster.predict(X))
        from xgboost import DMatrix

        margins = self.booster.predict(
            DMatrix(X, enable_categorical=True),
            output_margin=True,
            validate_features=hasattr(X, "columns"),
        ).astype(float)
        return _column_per_class(expit(margins) if margins.ndim == 1 else softmax(margins, axis=1))

    @property
    def _is_lightgbm(self) -> bool:
        return hasattr(self.booster, "num_model_per_iteration")


class BlackBoxClassifier(TrainedElsewhere):
    """The base of models that show how many classes they have only by answering.

    An answer has a column per class, or one column for two classes. It may be a data frame, whose
    columns may name the classes, and in which a label may stand beside the probabilities.
    """

    def answer(self, X: Any) -> Any:
        """Whatever the model returns for the rows."""
        raise NotImplementedError

    def predict_proba(self, X: Any) -> Array:
        return _probabilities_in(self.answer(X))

    def inspect(self, X: Any) -> Array:
        answer = pd.DataFrame(_as_table(self.answer(X)))
        probabilities = _probabilities_in(answer)
        columns = _probability_columns(answer).columns
        if len(columns) == 1 < answer.shape[1] and probabilities[:, 1].min() >= 0.5:
            raise ValueError(
                "it gives a label and what may be that label's score. Return a column of "
                "probabilities for each class instead"
            )
        self.classes_ = np.arange(probabilities.shape[1])
        is_unnamed = columns.tolist() == list(range(len(columns)))
        self.column_names_ = [] if is_unnamed else [str(name) for name in columns]
        return probabilities


class FunctionClassifier(BlackBoxClassifier):
    """A plain function in a pool.

    Parameters
    ----------
    function : callable
        It takes rows, and returns their probabilities with a column per class.
    """

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function

    def answer(self, X: Any) -> Any:
        return self.function(X)


def as_classifier(model: Any) -> Any:
    """Wrap a native booster or a plain function. Anything else is returned as it is."""
    if type(model).__name__ == "Booster":
        return BoosterClassifier(model)
    is_estimator = isinstance(model, type) or hasattr(model, "predict") or hasattr(model, "fit")
    return FunctionClassifier(model) if callable(model) and not is_estimator else model


def inspected(model: Any, X: Any) -> Array:
    """Any trained model's probabilities for a sample of rows, after which it knows its classes."""
    return model.inspect(X) if isinstance(model, TrainedElsewhere) else probabilities_of(model, X)


def _as_table(answer: Any) -> pd.DataFrame | Array:
    """A data frame if the columns may have names or differ in type, and else an array."""
    if hasattr(answer, "to_pandas"):
        answer = answer.to_pandas()
    if isinstance(answer, pd.DataFrame | pd.Series | dict | list):
        return pd.DataFrame(answer)
    return np.asarray(answer)


def _probability_columns(answer: pd.DataFrame) -> pd.DataFrame:
    return answer.select_dtypes("floating")


def _probabilities_in(answer: Any) -> Array:
    """The probabilities in a model's answer, with a column for each class."""
    table = _as_table(answer)
    values = (
        _probability_columns(table).to_numpy(float) if isinstance(table, pd.DataFrame) else table
    )
    if values.dtype.kind != "f" or not values.size:
        raise ValueError("its predictions are labels, not probabilities")
    values = values.astype(float).reshape(len(values), -1)
    adds_up = values.shape[1] == 1 or np.abs(values.sum(axis=1) - 1).max() <= _ROUNDING
    if not (adds_up and values.min() >= 0 and values.max() <= 1):
        raise ValueError(
            "its predictions are not probabilities. If they are logits, apply a softmax to them"
        )
    return _column_per_class(values)


def _column_per_class(values: Array) -> Array:
    """Complete a single column of probabilities to two, and make each row add up to 1."""
    values = values.reshape(len(values), -1)
    if values.shape[1] == 1:
        return np.hstack([1 - values, values])
    return values / values.sum(axis=1, keepdims=True)
