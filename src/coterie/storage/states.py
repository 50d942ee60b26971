"""Taking one object apart for saving, and building it again.

This follows the protocol of `pickle`, with two differences. Records of the training that play no
part in predicting are left out, and the parts are checked before an object is built from them.
"""

import copyreg
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from coterie.core.checks import require
from coterie.models.adapters import nested_parts
from coterie.storage import boosters
from coterie.storage.integrity import check
from coterie.storage.names import CALLABLE, is_stock, name_of

ORIGIN = "mlflow_origin"  # the attribute in which a member from a sweep has its run's id and URI

# What scikit-learn keeps of its training. Some of it is large, or holds times, ids or code.
_TRAINING_RECORDS = {
    "BaseForest": ["_sample_weight", "oob_decision_function_"],
    "BaseBagging": ["_sample_weight", "oob_decision_function_"],
    "BaseMultilayerPerceptron": ["_optimizer"],
    "BaseSearchCV": ["cv_results_", "refit_time_", "scorer_"],
    "_CatBoostBase": ["_test_evals"],
    "_VectorizerMixin": ["_stop_words_id"],
}
# Options that only training reads, and that may hold the user's code, with what replaces them.
_TRAINING_OPTIONS: dict[str, dict[str, Any]] = {
    "BaseSearchCV": {"param_distributions": {}, "scoring": None}
}


class Parts(NamedTuple):
    """An object is `maker(*args)` if `called`, else `maker.__new__(maker, *args)`; then filled."""

    called: bool
    maker: Any
    args: tuple[Any, ...] = ()
    state: Any = None
    items: list[Any] | None = None
    pairs: list[tuple[Any, Any]] | None = None


def take_apart(thing: Any) -> Parts:
    """The parts from which `build` makes an object that predicts the same."""
    if parts := _by_constructor(thing):
        return Parts(True, *parts)
    kind = type(thing)
    if name_of(kind) == "xgboost.core:Booster":
        return Parts(False, kind, (), boosters.xgboost_state(thing))
    reducer = copyreg.dispatch_table.get(kind)
    reduced: Any = reducer(thing) if reducer else thing.__reduce_ex__(4)
    maker, args, *rest = reduced
    state, items, pairs = (*rest, None, None, None)[:3]
    items, pairs = items and list(items), pairs and list(pairs)
    if getattr(maker, "__name__", "") != "__newobj__":
        return Parts(True, maker, args, state, items, pairs)
    if isinstance(state, dict):
        state = _what_predicts(kind, state)
        if ORIGIN in getattr(thing, "__dict__", {}):  # CatBoost leaves it out of its state
            state[ORIGIN] = getattr(thing, ORIGIN)
    return Parts(False, args[0], args[1:], state, items, pairs)


def build(parts: Parts) -> Any:
    """Check an object's parts, and build it."""
    called, maker, args, state, items, pairs = parts
    name = name_of(maker)
    require(not called or name in CALLABLE or not is_stock(name), f"it calls {name}")
    check(maker, args, state)
    if name == "xgboost.core:Booster":
        return boosters.xgboost_from(state)
    thing = maker(*args) if called else maker.__new__(maker, *args)
    for item in items or ():
        thing.append(item)
    for key, value in pairs or ():
        thing[key] = value
    if state is not None:
        _set_state(thing, state)
    if "NeighborsBase" in _ancestors(type(thing)):
        _rebuild_search_tree(thing)
    return thing


def _set_state(thing: Any, state: Any) -> None:
    if hasattr(type(thing), "__setstate__"):
        if isinstance(state, dict) and ORIGIN in state:
            vars(thing)[ORIGIN] = state.pop(ORIGIN)
        thing.__setstate__(state)
        return
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    if attributes:
        vars(thing).update(attributes)
    for name, value in slots.items():
        setattr(thing, name, value)


def _by_constructor(thing: Any) -> tuple[Any, ...] | None:
    """Public constructors, for what pickles itself through its library's private functions."""
    match thing:
        case np.random.RandomState():
            return np.random.RandomState, (), thing.get_state(legacy=False)
        case np.random.Generator():
            return np.random.Generator, (thing.bit_generator,)
        case np.random.BitGenerator():
            return type(thing), (), thing.state
        case np.ma.MaskedArray():
            return np.ma.MaskedArray, (thing.data, thing.mask)
        case pd.CategoricalDtype():
            return pd.CategoricalDtype, (thing.categories, thing.ordered)
        case pd.api.extensions.ExtensionDtype():
            return pd.api.types.pandas_dtype, (str(thing),)
        case pd.Timestamp():
            return pd.Timestamp, (thing.isoformat(),)
        case pd.Index() if thing.nlevels == 1:
            return pd.Index, (thing.to_numpy(), thing.dtype, False, thing.name)
        case pd.Series():
            return pd.Series, (thing.to_numpy(), thing.index, thing.dtype, thing.name)
        case pd.DataFrame() if thing.columns.is_unique:
            return pd.DataFrame, (dict(thing.items()), thing.index, thing.columns)
    return (type(thing), ()) if type(thing).__name__ == "CyHalfMultinomialLoss" else None


def _what_predicts(kind: type, state: dict[str, Any]) -> dict[str, Any]:
    """An object's attributes, without those that only its training needed."""
    state = dict(state)
    ancestors = _ancestors(kind)
    for ancestor in ancestors:
        for record in _TRAINING_RECORDS.get(ancestor, ()):
            state.pop(record, None)
        for option, replacement in _TRAINING_OPTIONS.get(ancestor, {}).items():
            if option in state:
                state[option] = replacement
    if name_of(kind) == "lightgbm.basic:Booster":
        state["_handle"] = _without_extremes(state["_handle"])
    if "NeighborsBase" in ancestors and "_tree" in state:
        state["_tree"] = None
    if name_of(kind) == "coterie:Members" and state["compiled"]:
        state["estimators"] = state["estimators"] | _compiled_members(state)
    if "PoolClassifier" in ancestors and "members_" in state:
        state |= _options_that_predict(state)
    return state


def _compiled_members(state: dict[str, Any]) -> dict[Any, Any]:
    """They stand in for the members themselves, and keep the record of where those came from."""
    for name, compiled in state["compiled"].items():
        for part in nested_parts(state["estimators"][name]):
            if ORIGIN in getattr(part, "__dict__", ()):
                vars(compiled)[ORIGIN] = vars(part)[ORIGIN]
    return dict(state["compiled"])


def _without_extremes(text: str) -> str:
    """LightGBM notes each column's smallest and largest value, which are single rows' values."""
    head, marker, rest = text.partition("\ntree_sizes=")
    return re.sub(r"\[[-+.\de]+:[-+.\de]+\]", "[-1e+300:1e+300]", head) + marker + rest


def _options_that_predict(state: dict[str, Any]) -> dict[str, Any]:
    """Replace those options of a fitted ensemble that hold other members, rows or users' code."""
    pool = state["pool"]
    is_model = hasattr(pool, "fit") and not hasattr(pool, "pool")
    makes_members = is_model and not isinstance(pool, FrozenEstimator)  # as a forest does
    options = {"pool": clone(pool) if makes_members else dict(state["members_"].estimators)}
    if state["members_"].compiled:  # which can't be trained again
        options["pool"] = None
    for name in state.keys() & {"costs", "cv", "metric"}:
        value = state[name]
        is_splitter = type(value).__module__.startswith("sklearn.model_selection")
        if not isinstance(value, str | int) and (not is_splitter or hasattr(value, "test_fold")):
            options[name] = None
    return options | {"n_jobs": None}


def _rebuild_search_tree(model: Any) -> None:
    """A neighbour search's tree is not stored, so that a damaged file can't misdirect it."""
    from sklearn.neighbors import BallTree, KDTree

    state = vars(model)
    if kind := {"kd_tree": KDTree, "ball_tree": BallTree}.get(state.get("_fit_method", "")):
        metric, options = model.effective_metric_, model.effective_metric_params_
        state["_tree"] = kind(state["_fit_X"], model.leaf_size, metric=metric, **options)


def _ancestors(kind: type) -> list[str]:
    return [ancestor.__name__ for ancestor in kind.__mro__]
