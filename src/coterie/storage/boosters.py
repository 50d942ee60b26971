"""Checking the saved trees of LightGBM and XGBoost before those libraries read them.

Both follow the indices in a saved model without checking them, so a damaged file would crash the
process. The three small checks at the top are also used for other models, in `integrity`.
"""

import json
import re
from typing import Any

import numpy as np

from coterie.core import Array
from coterie.core.checks import require

_FIELD = re.compile(r"^(\w+)=(.*)$", re.MULTILINE)
_PARAMETERS = re.compile(r"parameters:\n(\[\w+: [^\n]*\]\n)*\n*end of parameters\n")
_PER_NODE = """default_left left_children loss_changes parents right_children split_conditions
    split_indices split_type sum_hessian""".split()  # noqa: SIM905


def within(indices: Any, size: Any) -> bool:
    """Whether all the indices point into something of this size."""
    indices = np.asarray(indices)
    return not indices.size or bool(indices.min() >= 0 and indices.max() < size)


def leads_down(parents: Array, children: Array, size: int) -> bool:
    """Whether children are nodes that come after their parents, so that every path ends."""
    return bool(((parents < children) & (children < size)).all())


def is_whole_lightgbm(text: str) -> bool:
    """Whether the header and the trees in LightGBM's text format fit together."""
    body, ending = text.split("end of trees\n")
    head, *trees = re.split(r"^(?=Tree=\d+$)", body, flags=re.MULTILINE)
    about = _fields(head)
    scores = int(about["num_class"])
    width = int(about["max_feature_idx"]) + 1
    start = ending.find("\nparameters:") + 1
    declared = re.search(r"num_class:(\d+)", about.get("objective", ""))
    return (
        0 < scores == int(about["num_tree_per_iteration"])
        and (not declared or int(declared[1]) == scores)
        and (not start or bool(_PARAMETERS.match(ending, start)))
        and len(trees) % scores == 0
        and about["tree_sizes"].split() == [str(len(tree.encode())) for tree in trees]
        and all(_is_lightgbm_tree(_fields(tree), width) for tree in trees)
    )


def _fields(text: str) -> dict[str, str]:
    fields = dict(_FIELD.findall(text))
    require(len(fields) == len(re.findall("^[^\n]*=", text, re.MULTILINE)), "a line is garbled")
    return fields


def _is_lightgbm_tree(tree: dict[str, str], width: int) -> bool:
    """LightGBM parses trees in threads, where a line of the wrong length ends the process."""

    def numbers(name: str, size: int, kind: type = float) -> Array:
        """One line's values, which must be `size` many."""
        values = list(map(kind, tree[name].split()))
        require(len(values) == size, f"a tree's {name} has the wrong length")
        return np.array(values, kind)

    leaves = int(tree["num_leaves"])
    sets = int(tree["num_cat"])  # of categories, one for each categorical split
    numbers("leaf_value", leaves)
    numbers("shrinkage", 1)
    if int(tree.get("is_linear", 0)):
        terms = numbers("num_features", leaves, int)
        numbers("leaf_const", leaves)
        numbers("leaf_coeff", terms.sum())
        if terms.min() < 0 or not within(numbers("leaf_features", terms.sum(), int), width):
            return False
    if leaves <= 1:
        return leaves == 1
    for name in ("split_gain", "internal_value", "internal_weight", "internal_count"):
        numbers(name, leaves - 1)
    numbers("leaf_weight", leaves)
    numbers("leaf_count", leaves)
    bounds = numbers("cat_boundaries", sets + 1, int) if sets else np.zeros(1, int)
    if sets:
        numbers("cat_threshold", bounds[-1], int)
    on_sets = numbers("threshold", leaves - 1)[numbers("decision_type", leaves - 1, int) % 2 == 1]
    children = np.array([numbers(side, leaves - 1, int) for side in ("left_child", "right_child")])
    is_split = children >= 0  # a leaf is written as ~leaf
    return (
        within(numbers("split_feature", leaves - 1, int), width)
        and within(bounds, bounds[-1] + 1)
        and within(on_sets, sets)
        and within(~children[~is_split], leaves)
        and leads_down(np.nonzero(is_split)[1], children[is_split], leaves - 1)
    )


def xgboost_state(booster: Any) -> dict[str, str]:
    """An XGBoost booster as JSON, which can be checked, unlike its pickle."""
    return {"json": booster.save_raw("json").decode(errors="surrogateescape")}


def xgboost_from(state: dict[str, str]) -> Any:
    """Check what `xgboost_state` gave, and build the booster again."""
    from xgboost import Booster

    require(_is_whole_xgboost(json.loads(state["json"])["learner"]), "a booster is garbled")
    return Booster(model_file=bytearray(state["json"].encode(errors="surrogateescape")))


def _is_whole_xgboost(learner: dict[str, Any]) -> bool:
    sizes, booster = learner["learner_model_param"], learner["gradient_booster"]
    width = int(sizes["num_feature"])
    scores = max(int(sizes["num_class"]), int(sizes["num_target"]))
    model = booster.get("gbtree", booster)["model"]
    if booster["name"] == "gblinear":
        return len(model["weights"]) == (width + 1) * scores
    trees, rounds = model["trees"], model["iteration_indptr"]
    return (
        [tree["id"] for tree in trees] == list(range(int(model["gbtree_model_param"]["num_trees"])))
        and len(trees)
        == len(model["tree_info"])
        == len((booster | model).get("weight_drop", trees))
        and within(model["tree_info"], scores)
        and _are_bounds(rounds, len(trees))
        and _are_categories(model.get("cats"), width)
        and all(_is_xgboost_tree(tree, width) and _has_leaves(tree, scores) for tree in trees)
    )


def _is_xgboost_tree(tree: dict[str, Any], width: int) -> bool:
    size = int(tree["tree_param"]["num_nodes"])
    left = np.array(tree["left_children"])
    splits = np.flatnonzero(left != -1)
    children = np.array([left, tree["right_children"]])[:, splits]
    on_sets = np.flatnonzero(tree["split_type"]).tolist()
    return (
        size > 0
        and all(len(tree[name]) == size for name in _PER_NODE)
        and within(np.array(tree["split_indices"])[splits], width)
        and within(tree["parents"][1:], size)
        and leads_down(splits, children, size)
        and bool((children[1] == children[0] + 1).all())
        and tree["categories_nodes"] == on_sets
        and len(tree["categories_sizes"]) == len(on_sets)
        and np.diff([*tree["categories_segments"], len(tree["categories"])]).tolist()
        == tree["categories_sizes"]
        and _are_bounds([*tree["categories_segments"], len(tree["categories"])], None)
        and within(tree["categories"], 2**24)
    )


def _has_leaves(tree: dict[str, Any], scores: int) -> bool:
    """A multi-output tree has a score per class in each leaf, to which its right child points."""
    size = len(tree["left_children"])
    if tree["tree_param"]["size_leaf_vector"] in ("0", "1"):
        return len(tree["base_weights"]) == size
    leaves = np.array(tree["right_children"])[np.array(tree["left_children"]) == -1]
    return (
        int(tree["tree_param"]["size_leaf_vector"]) == scores
        and len(tree["base_weights"]) == size * scores
        and len(tree["leaf_weights"]) == len(leaves) * scores
        and within(leaves, len(leaves))
    )


def _are_categories(categories: dict[str, Any] | None, width: int) -> bool:
    """Whether the names of each column's categories fit their offsets and their order."""
    if not categories or not categories["enc"]:
        return True
    columns, order = categories["enc"], categories["sorted_idx"]
    counts = [
        len(column["offsets"][1:] if "offsets" in column else column["values"])
        for column in columns
    ]
    text_columns = [column for column in columns if column.get("offsets")]
    return (
        len(columns) == width
        and categories["feature_segments"] == [0, *np.cumsum(counts).tolist()]
        and len(order) == sum(counts)
        and bool(((np.array(order) >= 0) & (order < np.repeat(counts, counts))).all())
        and all(_are_bounds(column["offsets"], len(column["values"])) for column in text_columns)
    )


def _are_bounds(bounds: list[int], end: int | None) -> bool:
    """Whether they cut a list into consecutive parts."""
    return bounds[0] == 0 and bounds == sorted(bounds) and end in (None, bounds[-1])
