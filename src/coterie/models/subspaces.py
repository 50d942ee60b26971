"""The random subspace method: classifiers that differ in which features they see.

`RandomSubspacePool` is the papers' pool, of nearest-neighbour classifiers that share one copy of
the training rows. `Subspace` restricts any other classifier to some of the columns.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from coterie.core import Array
from coterie.core.checks import require_count
from coterie.core.labels import encode_labels
from coterie.core.rows import as_array, by_name
from coterie.models.adapters import Coded
from coterie.models.neighbours import NeighbourClassifier, Neighbours, count_votes


class RandomSubspacePool(ClassifierMixin, BaseEstimator):
    """Nearest-neighbour classifiers, each on its own random features (Ho, 1998).

    Parameters
    ----------
    n_members : int
        The number of classifiers in the pool.
    n_features : int, optional
        Features per member. By default 32, or half of the features if that is fewer.
    n_neighbors : int
        The number of nearest training rows that vote on a member's label.
    random_state : int, optional
        Seeds the choice of each member's features.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    subspaces_ : array of shape (n_members, n_features)
        Each member's columns.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> pool = RandomSubspacePool(n_members=20, random_state=0).fit(X[:900], y[:900])
    >>> pool.predict_members(X[900:]).shape
    (897, 20)
    """

    def __init__(
        self,
        n_members: int = 100,
        *,
        n_features: int | None = None,
        n_neighbors: int = 1,
        random_state: int | None = None,
    ) -> None:
        self.n_members = n_members
        self.n_features = n_features
        self.n_neighbors = n_neighbors
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Draw the members' features, and index the rows of X in each member's subspace."""
        points, labels = validate_data(self, X, y, dtype=np.float64, order="C", copy=True)
        check_classification_targets(labels)
        self.classes_, (self.codes_,) = encode_labels(labels)
        self.subspaces_ = draw_subspaces(
            self.n_members, self.n_features, points.shape[1], self.random_state
        )
        self.neighbours_ = Neighbours(points, self.n_neighbors, self.subspaces_)
        return self

    def predict_members(self, X: ArrayLike) -> Array:
        """Every member's label, (samples, members)."""
        codes = self._votes(X)
        return self.classes_[codes]

    def predict_proba(self, X: ArrayLike) -> Array:
        """The fraction of the members that vote for each class."""
        return count_votes(self._votes(X), len(self.classes_)) / len(self.subspaces_)

    def predict(self, X: ArrayLike) -> Array:
        """The class with the most votes; the first in sorted order wins a tie."""
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winners]

    def member(self, index: int) -> NeighbourClassifier:
        """One member as a fitted classifier of its own. All share one set of prototypes."""
        member = NeighbourClassifier(self.n_neighbors, self.subspaces_[index])
        member.classes_, member.codes_ = self.classes_, self.codes_
        member.neighbours_ = self.neighbours_.only(index)
        return inherit_columns(member, self)

    def _votes(self, X: ArrayLike) -> Array:
        """Every member's label as a position in `classes_`, (samples, members)."""
        check_is_fitted(self)
        if hasattr(self, "feature_names_in_"):
            X = by_name(X, self.feature_names_in_)
        return self.neighbours_.vote(validate_data(self, X, reset=False), self.codes_)


def draw_subspaces(n_members: int, size: int | None, width: int, random_state: Any) -> Array:
    """For each member, `size` of the `width` columns at random: (n_members, size), sorted."""
    size = min(32, (width + 1) // 2) if size is None else size
    require_count("n_members", n_members, 1)
    if not 1 <= size <= width:
        raise ValueError(f"subspaces of {size} features don't fit data with n_features={width}")
    draws = check_random_state(random_state).random_sample((n_members, width))
    return np.sort(draws.argsort(axis=1)[:, :size])


class Subspace(Coded):
    """A classifier that sees only some of the columns.

    Parameters
    ----------
    estimator : classifier
        The classifier to train on those columns.
    columns : array of int
        Their positions.
    """

    def __init__(self, estimator: Any, columns: Array) -> None:
        self.estimator = estimator
        self.columns = columns

    def fit(self, X: Any, y: ArrayLike, **options: Any) -> Self:
        validate_data(self, X, skip_check_array=True)
        return super().fit(X, y, **options)

    def _estimator_rows(self, X: Any) -> Any:
        if hasattr(self, "feature_names_in_"):
            X = by_name(X, self.feature_names_in_)
        return as_matrix(X, getattr(self, "n_features_in_", None))[:, self.columns]


def as_matrix(X: Any, width: int | None) -> Any:
    """X in a form whose columns can be taken by position. Checks its `width`, if one is given."""
    matrix = X.tocsr() if sparse.issparse(X) else as_array(X)
    if matrix.ndim != 2:
        check_array(matrix)  # says how to reshape it
    if width not in (None, matrix.shape[1]):
        raise ValueError(f"X has {matrix.shape[1]} features, but a member is expecting {width}")
    return matrix


def inherit_columns(member: Any, pool: Any) -> Any:
    """Tell a member of a trained pool which columns the pool was trained on."""
    for attribute in ("n_features_in_", "feature_names_in_"):
        if hasattr(pool, attribute):
            setattr(member, attribute, getattr(pool, attribute))
    return member
