"""Checking saved models, so that a damaged file is an error and never a crash.

Compiled code follows the indices in trees, support vector machines and sparse matrices without
checking them. So each such class has a check here, which is given an object's saved attributes
before the object is built, and says whether they fit together.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from coterie.core import Array
from coterie.core.checks import require
from coterie.storage.boosters import is_whole_lightgbm, leads_down, within

State = dict[str, Any]
_LEAF = -1
_MOST_THREADS = 4_096


def check(maker: Any, args: tuple[Any, ...], state: Any) -> None:
    """Run the checks of a class and of all that it inherits from. A failure is a `ValueError`."""
    for ancestor in getattr(maker, "__mro__", ()):
        key = f"{ancestor.__module__.partition('.')[0]}.{ancestor.__name__}"
        if key == "sklearn.Tree":
            require(_tree(state, *args), "a tree's nodes don't fit together")
        elif key in _CHECKS:
            require(_CHECKS[key](state), f"the parts of a {maker.__name__} don't fit together")


def _threads(state: Any) -> bool:
    """OpenMP ends the process if it can't start them."""
    n_jobs = state.get("n_jobs") if isinstance(state, dict) else None
    return not isinstance(n_jobs, int) or n_jobs <= _MOST_THREADS


def _tree(
    state: State, n_features: int, n_classes: Array, n_outputs: int, n_categories: Array
) -> bool:
    nodes = state["nodes"]
    splits = np.flatnonzero(nodes["left_child"] != _LEAF)
    return (
        0 < len(nodes) == state["node_count"]
        and 0 < n_outputs == len(n_classes)
        and n_classes.min() > 0
        and n_categories.shape == (n_features,)
        and within(nodes["feature"][splits], n_features)
        and leads_down(splits, nodes["left_child"][splits], len(nodes))
        and leads_down(splits, nodes["right_child"][splits], len(nodes))
    )


def _decision_tree(state: State) -> bool:
    return "tree_" not in state or state["tree_"].n_features == state["n_features_in_"]


def _gradient_boosting(state: State) -> bool:
    if "estimators_" not in state:
        return True
    trees = state["estimators_"]
    width = state["n_features_in_"]
    start = state["init_"]
    scores = {state["n_trees_per_iteration_"]}
    if start != "zero":  # the trees add their scores into its answer
        is_multiclass = state["_loss"].is_multiclass
        scores.add(start.predict_proba(np.zeros((1, width))).shape[1] if is_multiclass else 1)
    return scores == {trees.shape[1]} and all(
        type(tree.tree_).__name__ == "Tree" and tree.tree_.n_features == width
        for tree in trees.flat
    )


def _histogram_tree(state: State) -> bool:
    nodes, bitsets = state["nodes"], state["raw_left_cat_bitsets"]
    splits = np.flatnonzero(nodes["is_leaf"] == 0)
    return (
        len(nodes) > 0
        and bitsets.shape[1:] == (8,)
        and within(nodes["bitset_idx"][splits][nodes["is_categorical"][splits] > 0], len(bitsets))
        and leads_down(splits, nodes["left"][splits], len(nodes))
        and leads_down(splits, nodes["right"][splits], len(nodes))
    )


def _histogram_boosting(state: State) -> bool:
    if "_predictors" not in state:
        return True
    nodes = np.concatenate([tree.nodes for trees in state["_predictors"] for tree in trees])
    splits = nodes[nodes["is_leaf"] == 0]
    bins = state["_bin_mapper"]
    categorical = np.flatnonzero(bins.is_categorical_)
    return (
        len(bins.is_categorical_) == len(bins.bin_thresholds_) == state["n_features_in_"]
        and within(splits["feature_idx"], state["n_features_in_"])
        and bool(np.isin(splits["feature_idx"][splits["is_categorical"] > 0], categorical).all())
        and all(within(bins.bin_thresholds_[column], 256) for column in categorical)
    )


def _libsvm(state: State) -> bool:
    if "support_" not in state:
        return True
    counts = state["_n_support"]
    vectors = state["support_vectors_"]
    rows, size = state["_dual_coef_"].shape  # a row for each class but one
    pairs = rows * (rows + 1) // 2
    if state["kernel"] == "precomputed" or callable(state["kernel"]):
        vectors_fit = within(state["support_"], state["shape_fit_"][0])
    else:
        vectors_fit = vectors.shape == (size, state["n_features_in_"])
    classifies = "classes_" in state
    return (
        vectors_fit
        and state["support_"].shape == (size,)
        and counts.shape == (rows + 1,)
        and within(counts, size + 1)
        and (not classifies or (counts.sum() == size and len(state["classes_"]) == rows + 1))
        and state["_intercept_"].shape == (pairs,)
        and state["_probA"].shape == state["_probB"].shape in [(0,), (pairs,)]
    )


def _nearest_neighbours(state: State) -> bool:
    if "_fit_X" not in state:
        return True
    rows, width = state["_fit_X"].shape
    codes = state.get("_y")
    return (
        (rows, width) == (state["n_samples_fit_"], state["n_features_in_"])
        and 0 < state["leaf_size"] < 2**30
        and (codes is None or len(codes) == rows)
        and (
            "classes_" not in state or state["outputs_2d_"] or within(codes, len(state["classes_"]))
        )
    )


def _k_means(state: State) -> bool:
    centres = state.get("cluster_centers_")
    return centres is None or (len(centres) > 0 and centres.shape[1] == state["n_features_in_"])


def _sparse_matrix(state: State, major: int) -> bool:
    starts, indices, shape = state["indptr"], state["indices"], state["_shape"]
    return (
        starts.shape == (shape[major] + 1,)
        and starts[0] == 0
        and bool((starts[1:] >= starts[:-1]).all())
        and starts[-1] <= len(indices) == len(state["data"])
        and within(indices[: starts[-1]], shape[1 - major])
    )


def _random_state(state: State) -> bool:
    return 0 <= state["state"].get("pos", 0) <= 624


def _neighbours(state: State) -> bool:
    """It checks its subspaces itself."""
    return bool(np.isfinite(state["prototypes"]).all())


def _neighbour_votes(state: State) -> bool:
    return "codes_" not in state or (
        state["codes_"].shape == (len(state["neighbours_"].prototypes),)
        and within(state["codes_"], len(state["classes_"]))
    )


def _influence(state: State) -> bool:
    objects, sizes = state["objects"], state["sizes"]
    return (
        objects.ndim == 2
        and sizes.ndim == 1
        and within(sizes, len(objects) + 1)
        and 0 < sizes.sum() == len(objects) == len(state["norms"])
    )


def _text_scorer(state: State) -> bool:
    return list(state["terms_"].values()) == list(range(1, len(state["idf_"]) + 1))


# By the package and the name of the class.
_CHECKS: dict[str, Callable[[Any], bool]] = {
    "coterie.Influence": _influence,
    "coterie.NeighbourClassifier": _neighbour_votes,
    "coterie.Neighbours": _neighbours,
    "coterie.RandomSubspacePool": _neighbour_votes,
    "coterie.TextScorer": _text_scorer,
    "lightgbm.Booster": lambda state: is_whole_lightgbm(state["_handle"]),
    "numpy.MT19937": _random_state,
    "numpy.RandomState": _random_state,
    "scipy._csc_base": lambda state: _sparse_matrix(state, 1),
    "scipy._csr_base": lambda state: _sparse_matrix(state, 0),
    "sklearn.BaseDecisionTree": _decision_tree,
    "sklearn.BaseEstimator": _threads,
    "sklearn.BaseGradientBoosting": _gradient_boosting,
    "sklearn.BaseHistGradientBoosting": _histogram_boosting,
    "sklearn.BaseLibSVM": _libsvm,
    "sklearn.NeighborsBase": _nearest_neighbours,
    "sklearn.TreePredictor": _histogram_tree,
    "sklearn._BaseKMeans": _k_means,
}
