"""Bringing the estimators that scikit-learn 1.9 trained up to date, so that they predict the same.

Files of formats 1 and 2 hold such estimators whole. scikit-learn 1.10 can't read them by itself:
its trees gained splits on categories, several classes gained parameters, and its calibrators read
other scores.
"""

from inspect import Parameter, signature
from typing import Any

import numpy as np
import sklearn
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.tree._tree import NODE_DTYPE, Tree

from coterie.core import Array
from coterie.storage.states import Parts

_LEAF, _NUMERIC = -1, 0  # kinds of split
_NO_CATEGORIES = dict.fromkeys(
    ["is_categorical_", "_categorical_encoder", "_preprocessor", "_categorical_counts"]
)


def upgraded_estimator(parts: Parts) -> Parts:
    """The parts of a tree or an estimator as 1.10 has them. Any other parts pass unchanged."""
    if parts.maker is Tree and len(parts.args) == 3:
        return _tree(parts)
    state = parts.state
    if not (isinstance(state, dict) and state.get("_sklearn_version", "").startswith("1.9.")):
        return parts
    parameters = signature(parts.maker).parameters.values()
    added = {each.name: each.default for each in parameters if each.default is not Parameter.empty}
    if parts.maker.__module__ in ("sklearn.tree._classes", "sklearn.ensemble._forest"):
        added |= _NO_CATEGORIES
    if "bsplines_" in state:
        added["_unique_knot_mask"] = np.zeros(len(state["bsplines_"]), bool)
    for calibrated in state.get("calibrated_classifiers_", ()):
        calibrated.estimator = UncalibratedScores(calibrated.estimator, calibrated.method)
    # A later scikit-learn may need more than this, so it is left to warn.
    is_current = sklearn.__version__.startswith("1.10.")
    version = {"_sklearn_version": sklearn.__version__} if is_current else {}
    return parts._replace(state=added | state | version)


class UncalibratedScores(ClassifierMixin, BaseEstimator):
    """Hands a calibrator the scores that it was fitted on. Now it would ask for log odds."""

    def __init__(self, classifier: Any, method: str) -> None:
        self.classifier = classifier
        self.method = method

    @property
    def classes_(self) -> Array:
        return self.classifier.classes_

    def decision_function(self, X: Any) -> Array:
        if hasattr(self.classifier, "decision_function"):
            return self.classifier.decision_function(X)
        probabilities = self.classifier.predict_proba(X)
        if self.method == "temperature":
            return np.log(probabilities + 1e-12)
        return probabilities[:, 1] if len(self.classes_) == 2 else probabilities


def _tree(parts: Parts) -> Parts:
    old: Any = parts.state["nodes"]
    nodes = np.zeros(len(old), NODE_DTYPE)
    for name in old.dtype.names:
        nodes[name] = old[name]
    nodes["split_kind"] = np.where(old["left_child"] == _LEAF, _LEAF, _NUMERIC)
    n_categories = np.full(parts.args[0], -1, np.intp)  # for each column; -1 is a number
    return parts._replace(args=(*parts.args, n_categories), state=parts.state | {"nodes": nodes})
