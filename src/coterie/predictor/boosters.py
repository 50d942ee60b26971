"""LightGBM's and XGBoost's models as expressions, read from the text in which they save them."""

import json
import re
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import logit

from coterie.core import Array
from coterie.predictor.expressions import (
    Expression,
    NotCompilable,
    codes_among,
    hstack,
    lookup,
    probabilities_from,
    require,
    sum_of_trees,
)
from coterie.predictor.trees import Nodes, Trees, single_precision

_ZERO = float(np.float32(1e-35))  # LightGBM reads any smaller magnitude as zero
_NOTHING_MISSING, _ZERO_MISSING = 0, 1  # kinds of split in LightGBM


def lightgbm_classifier(model: Any, x: Expression) -> Expression:
    return lightgbm_booster(model.booster_, x)


def lightgbm_booster(booster: Any, x: Expression) -> Expression:
    text = booster.model_to_string().partition("end of trees")[0]  # up to the best iteration
    head, *parts = re.split(r"^Tree=\d+$", text, flags=re.MULTILINE)
    about, *fields = (dict(re.findall(r"(?m)^(\w+)=(.*)$", part)) for part in (head, *parts))
    objective, *options = about.get("objective", "custom").split()
    n_scores = int(about["num_tree_per_iteration"])
    if objective not in ("binary", "cross_entropy", "multiclass"):
        raise NotCompilable(f"its objective is {objective}")
    if any(tree.get("is_linear") == "1" for tree in fields):
        raise NotCompilable("it has linear models in its leaves")

    columns = x.columns()
    categorical = [at for at, column in enumerate(columns) if _categories_of(column) is not None]
    if len(categorical) != len(booster.pandas_categorical or ()):
        raise NotCompilable("its columns of categories are not known")
    for at, categories in zip(categorical, booster.pandas_categorical or (), strict=True):
        columns[at] = lookup(codes_among(categories, columns[at]), np.arange(len(categories)))
    trees = [_lightgbm_tree(tree, at % n_scores) for at, tree in enumerate(fields)]
    for at in {int(feature) for _, features in trees for feature in features}:
        columns[at] = np.where(abs(columns[at]) <= _ZERO, np.nan, columns[at])  # type: ignore[call-overload]

    scores = sum_of_trees(hstack(columns), Trees.of([nodes for nodes, _ in trees]))
    if "\naverage_output\n" in head:
        scores = scores / (len(trees) // n_scores)
    if (slope := float(dict(o.split(":") for o in options).get("sigmoid", 1))) != 1:
        scores = scores * slope
    return probabilities_from(scores)


def _lightgbm_tree(tree: dict[str, str], output: int) -> tuple[Nodes, Array]:
    """Also returns the features in which zero counts as missing."""

    def numbers(name: str, dtype: Any = int) -> Array:
        return np.array(tree.get(name, "").split(), dtype)

    kinds, features, values = (
        numbers("decision_type"),
        numbers("split_feature"),
        numbers("leaf_value", float),
    )
    has_set, missing = kinds & 1 == 1, kinds >> 2 & 3
    thresholds = numbers("threshold", float)
    bounds, words = numbers("cat_boundaries"), numbers("cat_threshold", "<u4")
    categories = {}
    for node in np.flatnonzero(has_set).tolist():
        start, stop = bounds[int(thresholds[node]) :][:2]
        bits = np.unpackbits(words[start:stop].view(np.uint8), bitorder="little")
        categories[node] = np.flatnonzero(bits)
    near_zero = np.where(thresholds < 0, np.nextafter(-_ZERO, -1), _ZERO)
    thresholds = np.where(abs(thresholds) <= _ZERO, near_zero, thresholds)
    missing_right = np.where(missing == _NOTHING_MISSING, thresholds < 0, kinds & 2 == 0) & ~has_set

    children = np.array([numbers("left_child"), numbers("right_child")])
    children = np.where(children < 0, len(kinds) + ~children, children)  # leaves follow the splits
    left, right = np.where(has_set, children[::-1], children)  # its sets go left
    at_leaves = np.full(len(values), -1)
    splits = (
        np.concatenate([a, at_leaves]) for a in (left, right, features, thresholds, missing_right)
    )
    nodes = Nodes(*splits, np.concatenate([np.zeros(len(kinds)), values]), categories, output)  # type: ignore[arg-type,call-arg]
    return nodes, features[(missing == _ZERO_MISSING) & ~has_set]


def xgboost_classifier(model: Any, x: Expression) -> Expression:
    booster = model.get_booster()
    if (best := booster.attr("best_iteration")) is not None:
        booster = booster[: int(best) + 1]
    if model.missing is not None and not np.isnan(model.missing):
        x = np.where(x.astype(np.float32) == np.float32(model.missing), np.nan, x)  # type: ignore[assignment]
    if model.objective == "binary:logitraw" or callable(model.objective):
        raise NotCompilable("its objective gives no probabilities")
    return xgboost_booster(booster, x)


def xgboost_booster(booster: Any, x: Expression) -> Expression:
    learner = json.loads(booster.save_raw("json").decode(errors="replace"))["learner"]
    objective, settings = learner["objective"]["name"], learner["learner_model_param"]
    grown = learner["gradient_booster"]
    model = grown.get("gbtree", grown)["model"]
    start = np.array(json.loads(settings["base_score"]), np.float32).astype(float)
    if objective in ("binary:logistic", "reg:logistic"):
        start = logit(start)
    elif objective not in ("binary:logitraw", "multi:softmax", "multi:softprob"):
        raise NotCompilable(f"its objective is {objective}")
    if "trees" not in model or int(settings["num_target"]) > 1:
        raise NotCompilable("it is linear, or has several targets")

    columns = x.columns()
    encodings = model.get("cats", {}).get("enc", [])
    for at, kind in enumerate(learner["feature_types"]):
        if kind == "c" and encodings and encodings[at]["values"]:
            categories = _xgboost_categories(encodings[at], _categories_of(columns[at]) or ())
            message = (
                f"column {learner['feature_names'][at]!r} has a category that XGBoost never saw"
            )
            codes = codes_among(categories, columns[at])
            columns[at] = require(codes, message, len(categories) - 1, allow_nan=True)
        elif kind == "c":
            columns[at] = np.where(columns[at] < 0, -1, columns[at])  # type: ignore[call-overload]
    # XGBoost 3.4 moved the weights of dropped trees from the booster to its model.
    weights = (grown | model).get("weight_drop", np.ones(len(model["trees"])))
    trees = [*map(_xgboost_tree, model["trees"], model["tree_info"], weights, strict=False)]
    return probabilities_from(sum_of_trees(hstack(columns), Trees.of(trees)) + start)


def _xgboost_tree(tree: dict[str, Any], output: int, weight: float) -> Nodes:
    if int(tree["tree_param"]["size_leaf_vector"]) > 1:
        raise NotCompilable("its leaves hold several values")
    conditions = np.array(tree["split_conditions"], np.float32)  # at a leaf, its value
    sets = zip(
        tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True
    )
    return Nodes(
        left=np.array(tree["left_children"]),
        right=np.array(tree["right_children"]),
        features=np.array(tree["split_indices"]),
        thresholds=single_precision(np.nextafter(conditions, np.float32(-np.inf))),  # it asks x < t
        missing_right=np.equal(tree["default_left"], 0),
        values=conditions.astype(float) * weight,
        categories={node: tree["categories"][start : start + size] for node, start, size in sets},
        output=output,
    )


def _xgboost_categories(encoding: dict[str, Any], given: tuple[Any, ...]) -> list[Any]:
    """Those of the training data. XGBoost garbles all but ASCII, so `given` may stand in."""
    if "offsets" not in encoding:
        return list(encoding["values"])
    text, offsets = bytes(byte % 256 for byte in encoding["values"]), encoding["offsets"]
    if text.isascii() and all(str(category).isascii() for category in given):
        return [text[start:stop].decode() for start, stop in pairwise(offsets)]
    if len(given) != len(offsets) - 1 or not "".join(given).encode().startswith(text):
        raise NotCompilable("its categories can't be read back")
    return list(given)


def _categories_of(column: Expression) -> tuple[Any, ...] | None:
    """Those of a column that has pandas' type for categories."""
    dtype: Any = column.data.dtype if column.op == "read" else None
    return tuple(dtype.categories.tolist()) if hasattr(dtype, "categories") else None
