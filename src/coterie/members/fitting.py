"""Training one member of a pool on the user's rows.

A member may be any classifier, so this module works out what each one can be given: the user's
labels or their codes, and which of the rows' weights, groups and times.
"""

import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from coterie.core import Array
from coterie.models.adapters import (
    Coded,
    comes_from,
    nested_parts,
    protected_rows,
    untrained_copy,
)

Metadata = Mapping[str, Array | None]  # a value per row, by the name that `fit` has for it


def fit_member(
    member: Any,
    X: Any,
    y: Array,
    weights: Array | None = None,
    classes: Array | None = None,
    groups: Array | None = None,
    times: Array | None = None,
) -> Any:
    """Train a copy of a member. Neither the member nor the rows are changed.

    Parameters
    ----------
    member : classifier
        The untrained classifier.
    X : rows
        The training rows, in any form that the member takes.
    y : array
        Their labels.
    weights, groups, times : array, optional
        A value for each row. They reach the parts of the member that can use them.
    classes : array, optional
        All the classes, sorted, if the rows may lack some.

    Returns
    -------
    classifier
        The trained copy, which answers in the labels of `y`.
    """
    present = np.unique(y).tolist()
    with without_autologging():
        if len(present) == 1:  # many classifiers refuse this, and all would answer alike
            return DummyClassifier().fit(X, y)
        model = _copy_for_labels(member, present, present if classes is None else classes.tolist())
        metadata = {"sample_weight": weights, "groups": groups, "times": times}
        with config_context(enable_metadata_routing=_uses_routing(member)):
            return model.fit(protected_rows(X, member), y, **fit_arguments(model, metadata))


def fit_step(
    step: Any,
    X: Any,
    y: Array,
    weights: Array | None = None,
    groups: Array | None = None,
    times: Array | None = None,
) -> tuple[Any, Any]:
    """Fit a copy of one leading step of a pipeline, as `fit_member` would inside the pipeline.

    Returns the fitted copy, and the rows as the next step is trained on them.
    """
    fitted, X = untrained_copy(step), protected_rows(X, step)
    arguments = _step_arguments(step, {"sample_weight": weights, "groups": groups, "times": times})
    with without_autologging(), config_context(enable_metadata_routing=_uses_routing(step)):
        if hasattr(fitted, "fit_transform"):
            return fitted, fitted.fit_transform(X, y, **arguments)
        return fitted, fitted.fit(X, y, **arguments).transform(X)


def fit_on_labels(member: Any, X: Any, y: Array, weights: Array | None, classes: Array) -> Any:
    """Train a copy of a forest or of another model whose members will be the pool."""
    model = _copy_for_labels(member, np.unique(y).tolist(), classes.tolist())
    if isinstance(model, Coded):  # such a model gives its members codes by itself
        model = untrained_copy(member)
    with without_autologging(), config_context(enable_metadata_routing=False):
        return model.fit(X, y, **fit_arguments(model, {"sample_weight": weights}))


def weight_parameter(member: Any) -> str | None:
    """The argument of the member's `fit` that gives weights to its classifier, if there is one."""
    arguments = fit_arguments(member, {"sample_weight": np.ones(1)})
    if isinstance(member, Pipeline) and not _uses_routing(member):
        last_step = f"{member.steps[-1][0]}__"
        return next((name for name in arguments if name.startswith(last_step)), None)
    return next(iter(arguments), None)


def fit_arguments(estimator: Any, metadata: Metadata) -> dict[str, Array]:
    """The keyword arguments of `estimator.fit` that carry the metadata to where it is used."""
    given = {name: values for name, values in metadata.items() if values is not None}
    if isinstance(estimator, Coded):
        return fit_arguments(estimator.estimator, given)
    if given and _uses_routing(estimator):
        requested = get_routing_for_object(estimator).consumes("fit", given)
        return {name: given[name] for name in requested}
    return _arguments_by_name(estimator, given)


def _step_arguments(step: Any, metadata: Metadata) -> dict[str, Array]:
    """The same as `fit_arguments`, for a step that prepares the rows in a pipeline.

    As in scikit-learn, its own transformers get the weights only if they request them.
    """
    if type(step).__module__.startswith("sklearn.") and not _uses_routing(step):
        metadata = {**metadata, "sample_weight": None}
    return fit_arguments(step, metadata)


def _arguments_by_name(estimator: Any, given: dict[str, Array]) -> dict[str, Array]:
    """Follow the ways in which meta-estimators pass arguments on without metadata routing."""
    if not given or not hasattr(estimator, "fit"):  # a step may be "passthrough"
        return {}
    if isinstance(estimator, Pipeline):
        *transformers, (last_name, last) = estimator.steps
        by_step = {name: _step_arguments(step, given) for name, step in transformers}
        by_step[last_name] = fit_arguments(last, given)
        return {
            f"{step}__{name}": values
            for step, arguments in by_step.items()
            for name, values in arguments.items()
        }
    if _is_search(estimator):
        arguments = fit_arguments(estimator.estimator, given)
        if "groups" in given and _splits_by_group(estimator.cv):
            arguments["groups"] = given["groups"]
        return arguments
    if isinstance(estimator, VotingClassifier | StackingClassifier):
        return _weights_for_all(estimator, given)
    return {name: values for name, values in given.items() if has_fit_parameter(estimator, name)}


def _weights_for_all(ensemble: Any, given: dict[str, Array]) -> dict[str, Array]:
    """Voting and stacking give the weights to all their estimators, and fail if one refuses."""
    estimators = [estimator for _, estimator in ensemble.estimators if estimator != "drop"]
    if getattr(ensemble, "final_estimator", None) is not None:
        estimators.append(ensemble.final_estimator)
    if all("sample_weight" in fit_arguments(estimator, given) for estimator in estimators):
        return {"sample_weight": given["sample_weight"]}
    return {}


def _uses_routing(estimator: Any) -> bool:
    """Whether the user called `set_fit_request`, or only routing brings a splitter its groups."""
    for part in nested_parts(estimator):
        if hasattr(part, "_metadata_request"):
            return True
        if not _is_search(part) and _requests_groups(getattr(part, "cv", None)):
            return True
    return False


def _is_search(estimator: Any) -> bool:
    return any(kind.__name__ == "BaseSearchCV" for kind in type(estimator).__mro__)


def _requests_groups(cv: Any) -> bool:
    return hasattr(cv, "split") and bool(get_routing_for_object(cv).consumes("split", ["groups"]))


def _splits_by_group(cv: Any) -> bool:
    """A user's own splitter may read the groups without saying so."""
    is_custom = hasattr(cv, "split") and not type(cv).__module__.startswith("sklearn.")
    return is_custom or _requests_groups(cv)


def _copy_for_labels(member: Any, present: list[Any], labels: list[Any]) -> Any:
    """An untrained copy that can learn the `present` labels, which may be fewer than `labels`.

    XGBoost learns only the codes 0, 1, 2, ..., and so does a member whose `class_weight` names the
    classes by position. These are wrapped in `Coded`. A `class_weight` loses the absent classes.
    """
    model = untrained_copy(member)
    class_weights = {
        name: weights
        for name, weights in model.get_params().items()
        if name.endswith("class_weight") and isinstance(weights, dict)
    }
    positions = set(range(len(labels)))
    by_position = {
        name: {labels[position]: weight for position, weight in weights.items()}
        for name, weights in class_weights.items()
        if not weights.keys() <= set(labels) and weights.keys() <= positions
    }
    has_xgboost = any(comes_from(part, "xgboost") for part in nested_parts(model))
    needs_codes = bool(by_position) or (has_xgboost and present != list(range(len(present))))
    new_keys = {label: code if needs_codes else label for code, label in enumerate(present)}
    for name, weights in (class_weights | by_position).items():
        if weights.keys() <= set(labels):
            kept = {new_keys[label]: weights[label] for label in present if label in weights}
            model.set_params(**{name: kept})
    return Coded(model) if needs_codes else model


_autologging_lock = threading.Lock()
_autologging_pause = ExitStack()
_running_fits = 0


@contextmanager
def without_autologging() -> Iterator[None]:
    """Keep our inner fits out of the user's experiment, if MLflow's autolog is on.

    MLflow has one switch for the whole process, so it stays off until the last fit has ended.
    """
    global _running_fits
    autologging = sys.modules.get("mlflow.utils.autologging_utils")  # absent unless it is in use
    with _autologging_lock:
        if autologging and not _running_fits:
            _autologging_pause.enter_context(autologging.disable_autologging())
        _running_fits += 1
    try:
        yield
    finally:
        with _autologging_lock:
            _running_fits -= 1
            if not _running_fits:
                _autologging_pause.close()
