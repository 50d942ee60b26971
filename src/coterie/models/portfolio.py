"""The short study's pool: a few strong, unlike models, sized to the table."""

from typing import Any, Self

import numpy as np
from lightgbm import early_stopping
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.neural_network import MLPClassifier

from coterie.core import Array
from coterie.models.catalogue import make_model

_STOPPING_SHARE, _PATIENCE = 0.12, 15


def portfolio(rows: int, width: int, seed: int) -> dict[str, Any]:
    """By name, the slowest first. Those that would take too long or too much room are left out."""

    def boosted(**settings: Any) -> StoppedBooster:
        deep = {"n_estimators": 500, "max_bin": 255, "reg_lambda": 1.0}
        return StoppedBooster(make_model("lightgbm", seed).set_params(**deep | settings), seed)

    models = {
        "lightgbm-deep": boosted(num_leaves=31, learning_rate=0.08, colsample_bytree=0.6),
        "lightgbm-random": boosted(num_leaves=48, extra_trees=True, colsample_bytree=1.0),
        "svm": make_model("svm", seed),
        "extra-trees": ExtraTreesClassifier(
            64,
            max_features=min(0.4, 3 / np.sqrt(width)),
            min_samples_leaf=1 + rows // 20_000,
            random_state=seed,
        ),
        "mlp": MLPClassifier(
            (64,) if rows < 4_000 else (128, 64),
            alpha=min(1, 200 / rows),
            batch_size=200 + rows // 500 if rows >= 500 else "auto",
            learning_rate_init=0.005,
            tol=2e-3,
            n_iter_no_change=3,
            max_iter=400,
            random_state=seed,
        ),
        "lightgbm": make_model("lightgbm", seed),
        "logistic": make_model("logistic", seed, C=0.5),
    }
    too_costly = {"svm": rows**2 * max(width, 30) > 7e9, "extra-trees": rows > 200_000}
    return {name: model for name, model in models.items() if not too_costly.get(name)}


class StoppedBooster(ClassifierMixin, BaseEstimator):
    """A LightGBM classifier that stops growing when rows that it holds back stop gaining."""

    def __init__(self, booster: Any, random_state: int = 0) -> None:
        self.booster = booster
        self.random_state = random_state

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        held = np.random.default_rng(self.random_state).random(len(y)) < _STOPPING_SHARE
        self.classes_, first = np.unique(y, return_index=True)
        held[first] = False  # every class is trained on
        stopping = {
            "eval_X": X[held],
            "eval_y": self.classes_.searchsorted(y[held]),
            "eval_sample_weight": [weights[held]],
            "callbacks": [early_stopping(_PATIENCE, verbose=False)],
        }
        rows = X[~held], y[~held], weights[~held]
        self.booster_ = clone(self.booster).fit(*rows, **stopping if held.any() else {})
        return self

    def predict_proba(self, X: Array) -> Array:
        return self.booster_.predict_proba(X)

    def predict(self, X: Array) -> Array:
        return self.booster_.predict(X)
