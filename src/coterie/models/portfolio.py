"""The pool that `coterie fit` trains on a table: a few strong, unlike models, sized to the table.

Each member is a pipeline of three steps. All share one `FeatureEncoder`, and those of a kind share
one `MemberInputs`, so a fold fits each of these once.
"""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline

from coterie.core import Array
from coterie.models.catalogue import PairwiseSVM, make_model
from coterie.models.stopping import StoppedBooster, StoppedNetwork
from coterie.tables.columns import TEXT_KINDS
from coterie.tables.features import FeatureEncoder
from coterie.tables.inputs import MemberInputs

SMALL_ROWS = 1_500
LARGE_ROWS = 100_000
MANY_CLASSES = 10

_PROBE_ROWS = 3_000


def portfolio(X: Any, y: Array, features: FeatureEncoder | None, seed: int) -> dict[str, Any]:
    """The untrained members by name, the slowest first.

    Parameters
    ----------
    X, y : the training rows and their classes
        They decide which members are worth their time, and how large each is.
    features : FeatureEncoder or None
        The members' first step. With None, the members are bare models, for features of images.
    seed : int
        Seeds every member.
    """
    n_rows, n_classes = len(y), len(np.unique(y))
    kinds = list(features.kinds.values()) if features else ["number"] * X.shape[1]
    is_numeric = "text" not in kinds and np.isin(kinds, TEXT_KINDS).mean() <= 0.2
    raw, scaled = MemberInputs(), MemberInputs(ranks=0.5, max_values=32)
    every_value = MemberInputs(ranks=0.5, max_values=None) if n_classes <= MANY_CLASSES else scaled

    members: dict[str, tuple[MemberInputs, Any]] = {}
    if is_numeric and _suits_kernels(X, y, features, seed):
        members["svm"] = MemberInputs(ranks=0, max_values=32), PairwiseSVM()
        if n_rows < SMALL_ROWS:
            members["svm-smooth"] = scaled, PairwiseSVM(C=1.5, sharpness=3)
    if n_rows < LARGE_ROWS:
        members["extra-trees"] = scaled, _extra_trees(n_rows, len(kinds), is_numeric, seed)
    for name, booster in _boosters(n_rows, n_classes, seed).items():
        members[name] = raw, booster
    members["mlp"] = scaled, _network(n_rows, seed)
    strength = 0.6 if n_rows < SMALL_ROWS else 0.2
    members["logistic"] = every_value, LogisticRegression(C=strength, tol=5e-4, max_iter=500)
    if features is None:
        return {name: model for name, (_, model) in members.items()}
    return {
        name: Pipeline([("features", features), ("inputs", inputs), ("model", model)])
        for name, (inputs, model) in members.items()
    }


def behind_dense_inputs(models: dict[str, Any], features: FeatureEncoder) -> dict[str, Any]:
    """Classifiers that take a matrix of standardised numbers, as members for a table."""
    inputs = MemberInputs(ranks=0, max_values=32)
    return {
        name: Pipeline([("features", features), ("inputs", inputs), ("model", model)])
        for name, model in models.items()
    }


def _boosters(n_rows: int, n_classes: int, seed: int) -> dict[str, Any]:
    def booster(offset: int, **settings: Any) -> Any:
        usual = {"n_estimators": 500, "min_child_samples": 20, "reg_lambda": 1.0}
        return make_model("lightgbm", seed + offset).set_params(**usual | settings)

    def stopped(offset: int, **settings: Any) -> StoppedBooster:
        return StoppedBooster(booster(offset, **settings), seed + offset)

    if n_classes > MANY_CLASSES:  # every class has trees of its own
        quick = {"n_estimators": 150, "learning_rate": 0.12, "min_child_samples": 10}
        return {"lightgbm": stopped(0, num_leaves=16, **quick)}
    if n_rows >= LARGE_ROWS:
        return {
            "lightgbm-deep": stopped(0, num_leaves=63, learning_rate=0.1, max_bin=255),
            "lightgbm-shallow": stopped(1, num_leaves=8, learning_rate=0.2, max_bin=255),
        }
    shallow = stopped(1, num_leaves=6, learning_rate=0.12, max_bin=255)
    if n_rows < SMALL_ROWS:  # so few rows can't say when to stop, so one booster doesn't ask
        slow = {"n_estimators": 200, "learning_rate": 0.04, "min_child_samples": 5}
        sampled = {"colsample_bytree": 0.3, "subsample": 0.7, "subsample_freq": 1}
        return {
            "lightgbm-slow": booster(0, num_leaves=6, **slow, **sampled),
            "lightgbm-shallow": shallow,
        }
    deep = {"num_leaves": 31, "min_child_samples": 10, "n_estimators": 400}
    return {
        "lightgbm-deep": stopped(0, learning_rate=0.07, path_smooth=10, max_bin=127, **deep),
        "lightgbm-random": stopped(2, extra_trees=True, colsample_bytree=0.8, **deep),
        "lightgbm-shallow": shallow,
    }


def _extra_trees(n_rows: int, n_columns: int, is_numeric: bool, seed: int) -> Any:
    is_small = n_rows < SMALL_ROWS
    return ExtraTreesClassifier(
        80 if is_small else 64 if is_numeric else 40,
        criterion="entropy" if is_small else "gini",
        max_features=min(0.4 if is_numeric else 0.3, 3 / np.sqrt(n_columns)),
        min_samples_leaf=(1 if is_numeric else 3) + n_rows // 20_000,
        random_state=seed,
    )


def _network(n_rows: int, seed: int) -> StoppedNetwork:
    batch_size = int(np.clip(n_rows // 100, 128, 512))
    network = MLPClassifier(
        (128, 64),
        alpha=8 * batch_size / max(n_rows, 200),  # scikit-learn divides it by the batch size
        batch_size=batch_size,
        learning_rate_init=0.005,
        shuffle=False,
        random_state=seed,
    )
    return StoppedNetwork(network, seed + 3)


def _suits_kernels(X: Any, y: Array, features: FeatureEncoder | None, seed: int) -> bool:
    """Whether an SVM is worth its time, which grows with the rows both to train and to predict.

    Past small tables it is so only where it clearly beats a linear model on a sample.
    """
    if len(y) ** 2 * max(X.shape[1], 30) > 7e9:
        return False
    if len(y) < SMALL_ROWS or features is None:
        return True
    sample = np.random.default_rng(seed).permutation(len(y))[:_PROBE_ROWS]
    learned, tested = np.split(sample, [2 * len(sample) // 3])
    if len(np.unique(y[learned])) < 2:
        return False
    encode = Pipeline([("features", clone(features)), ("inputs", MemberInputs(ranks=0))])
    matrices = encode.fit_transform(X.iloc[learned], y[learned]), encode.transform(X.iloc[tested])
    svm_errors, linear_errors = (
        (model.fit(matrices[0], y[learned]).predict(matrices[1]) != y[tested]).sum()
        for model in (PairwiseSVM(), LogisticRegression(tol=1e-3, max_iter=500))
    )
    return bool(svm_errors < 0.8 * linear_errors)
