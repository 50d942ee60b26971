"""What the estimators that take a pool have in common."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_consistent_length, column_or_1d, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from coterie.arrays import Array
from coterie.pool.members import Members, Pool, unfrozen
from coterie.pool.subspaces import RandomSubspacePool


class PoolClassifier(ClassifierMixin, BaseEstimator):
    """Passes X to the members as it is, so they may take text columns or pick columns by name."""

    pool: Any
    n_jobs: int | None
    members_: Members

    def predict_proba(self, X: Any) -> Array:
        raise NotImplementedError

    def predict(self, X: Any) -> Array:
        """The most probable class; the first in sorted order wins a tie."""
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winners]

    @property
    def estimators_(self) -> list[Any]:
        """The trained members that predictions use."""
        return list(self.members_.estimators.values())

    def _open_pool(self, X: Any, y: Any, rng: np.random.Generator) -> Pool:
        X, y = validate_data(self, _indexable(X), y, skip_check_array=True)
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
        check_consistent_length(X, y)
        pool = Pool(self.pool, X, y, rng, self.n_jobs)
        self.classes_ = pool.classes
        return pool

    def _checked(self, X: Any) -> Any:
        if isinstance(unfrozen(self.pool), RandomSubspacePool):
            check_array(X)  # as the pool does, also in columns that no kept member reads
        width = getattr(self, "n_features_in_", None)
        plain = type(X) is np.ndarray and X.shape[1:] == (width,) and len(X) > 0
        if plain and hasattr(self, "members_") and not hasattr(self, "feature_names_in_"):
            return (
                X  # scikit-learn's checks copy every member's tags, which outlasts one prediction
            )
        check_is_fitted(self, "members_")
        expected, given = list(getattr(self, "feature_names_in_", [])), getattr(X, "columns", [])
        if expected and len(given) and expected != list(given) and set(expected) == set(given):
            raise ValueError(
                "The feature names should match those that were passed during fit.\n"
                "Feature names must be in the same order as they were in fit.\n"
                f"Expected {expected}, but got {list(given)}."
            )
        return validate_data(self, _indexable(X), reset=False, skip_check_array=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        listed = self.pool.values() if isinstance(self.pool, dict) else self.pool
        listed = listed if isinstance(self.pool, dict | list | tuple) else [self.pool]
        members = [member[1] if isinstance(member, tuple) else member for member in listed]
        if all(hasattr(member, "__sklearn_tags__") for member in members):
            inputs = [get_tags(member).input_tags for member in members]
            tags.input_tags.allow_nan = all(own.allow_nan for own in inputs)
            tags.input_tags.sparse = all(own.sparse for own in inputs)
        return tags


def _indexable(X: Any) -> Any:
    if sparse.issparse(X):
        return X.tocsr()
    if hasattr(X, "columns"):
        return X
    array = np.asarray(X, object if isinstance(X, list | tuple) else None)
    if array.dtype == object and not any(isinstance(cell, str) for cell in array.flat):
        array = np.asarray(X)
    if array.ndim == 1 and array.dtype.kind in "buif":
        check_array(array)  # says how to reshape it
    return array
