"""The pool that `coterie fit` trains on a table: a few strong, unlike models, sized to the table.

Each member is a pipeline of three steps. They share their `FeatureEncoder`, and those of a kind
share their `MemberInputs`, so a fold fits each of these once.
"""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline

from coterie.core import Array
from coterie.models.catalogue import PairwiseSVM, QuadraticDiscriminant, make_model
from coterie.models.stopping import StoppedBooster, StoppedNetwork
from coterie.tables.columns import TEXT_KINDS
from coterie.tables.features import FeatureEncoder
from coterie.tables.inputs import MemberInputs

SMALL_ROWS = 1_500
LARGE_ROWS = 100_000
MANY_CLASSES = 10

_PROBE_ROWS = 3_000
_MAX_KERNEL_WORK = 7e9  # rows x rows x columns
_MAX_COVARIANCE_CELLS = 200_000  # classes x columns x columns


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
    is_numeric = "text" not in kinds and float(np.isin(kinds, TEXT_KINDS).mean()) <= 0.2
    is_numbers_only = not {*kinds} & {*TEXT_KINDS, "date"}
    is_small = n_rows < SMALL_ROWS
    is_smooth = is_numeric and (features is None or is_small or _is_curved(X, y, features, seed))

    # On measurements, the class rates of whole numbers would drown the numbers themselves.
    plain = _without_codes(features) if features and is_numeric else features
    if is_smooth and not is_small:
        features = plain
    raw, scaled = MemberInputs(), MemberInputs(ranks=0.5, max_values=32)
    standard = MemberInputs(ranks=0, max_values=32)
    every_value = MemberInputs(ranks=0.5, max_values=None) if n_classes <= MANY_CLASSES else scaled

    members: dict[str, tuple[Any, ...]] = {}
    if is_smooth and n_rows**2 * max(len(kinds), 30) <= _MAX_KERNEL_WORK:
        members["svm"] = plain, standard, PairwiseSVM()
        if is_small:
            members["svm-smooth"] = plain, scaled, PairwiseSVM(C=1.5, sharpness=3)
    if n_rows < LARGE_ROWS:
        forest = _extra_trees(n_rows, len(kinds), is_numeric, seed)
        members["extra-trees"] = plain if is_smooth else features, scaled, forest
    for name, booster in _boosters(n_rows, n_classes, seed).items():
        members[name] = features, raw, booster
    if is_numbers_only and n_rows < LARGE_ROWS:
        if n_classes <= MANY_CLASSES:  # it never stops early, so it learns from all its rows
            members["lightgbm"] = plain, raw, make_model("lightgbm", seed + 4)
        if n_classes * len(kinds) ** 2 <= _MAX_COVARIANCE_CELLS:
            members["qda"] = plain, standard, QuadraticDiscriminant(shrinkage=0.03)
    if is_smooth and not is_small:
        members["mlp"] = plain, standard, _network((256, 128), 3, n_rows, seed)
    else:
        members["mlp"] = plain, scaled, _network((128, 64), 8, n_rows, seed)
    linear = LogisticRegression(alpha=1.7 if is_small else 5, tol=5e-4, max_iter=500)
    members["logistic"] = features, every_value, linear
    return {name: _member(*steps) for name, steps in members.items()}


def _member(features: FeatureEncoder | None, inputs: MemberInputs, model: Any) -> Any:
    if features is None:
        return model
    return Pipeline([("features", features), ("inputs", inputs), ("model", model)])


def _without_codes(features: FeatureEncoder) -> FeatureEncoder:
    """An encoder that takes all whole numbers for numbers only."""
    if "code" not in features.kinds.values():
        return features
    kinds = {name: "number" if kind == "code" else kind for name, kind in features.kinds.items()}
    return FeatureEncoder(kinds, features.random_state)


def behind_dense_inputs(models: dict[str, Any], features: FeatureEncoder) -> dict[str, Any]:
    """Classifiers that take a matrix of standardised numbers, as members for a table."""
    inputs = MemberInputs(ranks=0, max_values=32)
    return {name: _member(features, inputs, model) for name, model in models.items()}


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


def _network(layers: tuple[int, int], penalty: float, n_rows: int, seed: int) -> StoppedNetwork:
    batch_size = int(np.clip(n_rows // 100, 128, 512))
    network = MLPClassifier(
        layers,
        alpha=penalty * batch_size / max(n_rows, 200),  # which scikit-learn divides by the batch
        batch_size=batch_size,
        learning_rate_init=0.005,
        shuffle=False,
        random_state=seed,
    )
    return StoppedNetwork(network, seed + 3)


def _is_curved(X: Any, y: Array, features: FeatureEncoder, seed: int) -> bool:
    """Whether an SVM on the plain numbers clearly beats a linear model, on a sample of the rows.

    Only then is it worth its time, which grows with the rows both to train and to predict.
    """
    sample = np.random.default_rng(seed).permutation(len(y))[:_PROBE_ROWS]
    learned, tested = np.split(sample, [2 * len(sample) // 3])
    if len(np.unique(y[learned])) < 2:
        return False

    def errors(encoder: FeatureEncoder, model: Any) -> int:
        member = _member(clone(encoder), MemberInputs(ranks=0), model)
        member.fit(X.iloc[learned], y[learned])
        return int((member.predict(X.iloc[tested]) != y[tested]).sum())

    linear = LogisticRegression(tol=1e-3, max_iter=500)
    return errors(_without_codes(features), PairwiseSVM()) < 0.8 * errors(features, linear)
