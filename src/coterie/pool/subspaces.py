"""The random subspace method."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from coterie.arrays import Array
from coterie.checks import require_count
from coterie.data.labels import CODE
from coterie.pool.neighbours import NeighbourClassifier, Neighbours, count_votes


class RandomSubspacePool(ClassifierMixin, BaseEstimator):
    """Nearest-neighbour classifiers, each on its own random features (Ho, 1998).

    Parameters
    ----------
    n_members : int
    n_features : int, optional
        Features per member. By default 32, or half of the features if that is fewer.
    n_neighbors : int
    random_state : int, optional

    Attributes
    ----------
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
        points, labels = validate_data(self, X, y)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        self.codes_ = codes.astype(CODE)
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
        """The share of the members that vote for each class."""
        return count_votes(self._votes(X), len(self.classes_)) / len(self.subspaces_)

    def predict(self, X: ArrayLike) -> Array:
        """The class with the most votes; the first in sorted order wins a tie."""
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winners]

    def member(self, index: int) -> "Subspace":
        """One member as a fitted classifier of its own."""
        member = Subspace(NeighbourClassifier(self.n_neighbors), self.subspaces_[index])
        return member.fit(self.neighbours_.prototypes, self.classes_[self.codes_])

    def _votes(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return self.neighbours_.vote(validate_data(self, X, reset=False), self.codes_)


def draw_subspaces(n_members: int, size: int | None, width: int, random_state: Any) -> Array:
    """Sorted column indices, (n_members, size), out of `width` features."""
    size = min(32, (width + 1) // 2) if size is None else size
    require_count("n_members", n_members, 1)
    if not 1 <= size <= width:
        raise ValueError(f"subspaces of {size} features don't fit data with n_features={width}")
    draws = check_random_state(random_state).random_sample((n_members, width))
    return np.sort(draws.argsort(axis=1)[:, :size])


class Subspace(ClassifierMixin, BaseEstimator):
    """A classifier that sees only the given columns."""

    def __init__(self, estimator: Any, columns: Array) -> None:
        self.estimator = estimator
        self.columns = columns

    def fit(self, X: Any, y: ArrayLike) -> Self:
        self.estimator_ = clone(self.estimator).fit(self._own(X), y)
        self.classes_ = self.estimator_.classes_
        return self

    @classmethod
    def trained(cls, estimator: Any, columns: Array, classes: Array) -> Self:
        """Wrap a bagging or forest member, which was fitted on positions in `classes`."""
        member = cls(estimator, columns)
        member.estimator_, member.classes_ = estimator, classes[estimator.classes_.astype(int)]
        return member

    def predict_proba(self, X: Any) -> Array:
        return probabilities_of(self.estimator_, self._own(X))

    def predict(self, X: Any) -> Array:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def _own(self, X: Any) -> Any:
        return (X.tocsr() if hasattr(X, "tocsr") else np.asarray(X))[:, self.columns]


def probabilities_of(classifier: Any, X: Any) -> Array:
    """`predict_proba`, or the label as a one-hot vote from a classifier that has none."""
    if hasattr(classifier, "predict_proba"):
        return np.asarray(classifier.predict_proba(X), float)
    labels = np.asarray(classifier.predict(X))
    return (labels.reshape(-1, 1) == np.asarray(classifier.classes_)).astype(float)
