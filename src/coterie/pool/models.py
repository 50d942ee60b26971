"""The unlike models that pools are made of, and the ranges of their settings."""

from collections.abc import Callable
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from coterie.pool.neighbours import NeighbourClassifier
from coterie.pool.smooth import PairwiseSVM, QuadraticDiscriminant

Range = tuple[float, float, float]  # the default, the least and the most, on a log scale


def _mlp(hidden: int, alpha: float) -> Any:
    network = MLPClassifier((hidden,), alpha=alpha, learning_rate_init=0.005, tol=1e-3)
    return make_pipeline(StandardScaler(), network)


def _lightgbm(**settings: Any) -> Any:
    fixed: dict[str, Any] = {
        "colsample_bytree": 0.5,
        "max_bin": 63,
        "reg_lambda": 0.1,
        "deterministic": True,
    }
    return LGBMClassifier(n_jobs=1, verbose=-1, force_col_wise=True, **fixed, **settings)


MODELS: dict[str, tuple[Callable[..., Any], dict[str, Range]]] = {
    "mlp": (_mlp, {"hidden": (64, 16, 256), "alpha": (0.03, 1e-4, 3.0)}),
    "svm": (
        PairwiseSVM,
        {"C": (10.0, 0.3, 300.0), "width": (1.0, 0.05, 3.0), "sharpness": (4.0, 1.5, 6.0)},
    ),
    "lightgbm": (
        _lightgbm,
        {
            "learning_rate": (0.1, 0.03, 0.2),
            "num_leaves": (15, 4, 31),
            "min_child_samples": (10, 2, 30),
        },
    ),
    "forest": (
        RandomForestClassifier,
        {"max_features": (0.2, 0.05, 0.6), "min_samples_leaf": (1, 1, 4)},
    ),
    "tree": (DecisionTreeClassifier, {"min_samples_leaf": (3, 1, 20)}),
    "knn": (NeighbourClassifier, {"n_neighbors": (5, 1, 25)}),
    "lda": (
        lambda shrinkage: LinearDiscriminantAnalysis(solver="lsqr", shrinkage=shrinkage),
        {"shrinkage": (0.05, 1e-3, 0.9)},
    ),
    "qda": (QuadraticDiscriminant, {"shrinkage": (0.2, 1e-3, 0.9)}),
    "logistic": (lambda C: LogisticRegression(C=C, max_iter=300), {"C": (1.0, 0.01, 100.0)}),
    "naive_bayes": (GaussianNB, {"var_smoothing": (0.01, 1e-4, 3.0)}),
}


def make_model(name: str, seed: int, **settings: float) -> Any:
    """An untrained, seeded model; settings that aren't given take their defaults."""
    make, ranges = MODELS[name]
    model = make(**{key: default for key, (default, _, _) in ranges.items()} | settings)
    seeds = {key: seed for key in model.get_params() if key.endswith("random_state")}
    return model.set_params(**seeds)


def draw_settings(name: str, rng: np.random.Generator) -> dict[str, float]:
    settings = {}
    for key, (default, least, most) in MODELS[name][1].items():
        value = float(np.exp(rng.uniform(np.log(least), np.log(most))))
        settings[key] = round(value) if isinstance(default, int) else value
    return settings
