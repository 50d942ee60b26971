"""One trained model's answers, laid out on the pool's classes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier
from sklearn.utils import check_array, get_tags

from coterie.core import Array
from coterie.core.labels import CODE, positions_in
from coterie.models.neighbours import NeighbourClassifier

_LEAD = 1e-9  # of a member's own label, where its probabilities favour another


@dataclass(frozen=True)
class Conversion:
    """Checks rows and turns them into floats, once for all the models that take the same."""

    dtype: type
    allow_nan: bool = False
    allow_sparse: bool = False

    def __call__(self, X: Any) -> Any:
        return check_array(
            X,
            accept_sparse="csr" if self.allow_sparse else False,
            accept_large_sparse=False,
            dtype=self.dtype,
            ensure_all_finite="allow-nan" if self.allow_nan and not sparse.issparse(X) else True,
            input_name="X",
        )


class Asker:
    """Asks any classifier. `labels` are the user's names for the model's own `classes_`."""

    conversion: Conversion | None = None

    def __init__(self, model: Any, labels: Array, classes: Array) -> None:
        self.model, self.classes = model, classes
        self.places = positions_in(classes, labels)
        self.aligned = np.array_equal(self.places, np.arange(len(classes)))
        self.own_classes = np.asarray(getattr(model, "classes_", labels))
        self.renamed = self.own_classes.tolist() != np.asarray(labels).tolist()

    @cached_property
    def votes_only(self) -> bool:
        """Whether its probabilities can say no more than its labels."""
        return not hasattr(self.model, "predict_proba")

    def codes(self, X: Any) -> Array:
        """The positions in `classes` of what the model's own `predict` says."""
        said = self.model.predict(X)
        if self.renamed:
            return self.places[positions_in(self.own_classes, said)]
        return positions_in(self.classes, said)

    def probabilities(self, X: Any) -> Array:
        """With zeros for the classes that the model doesn't know."""
        if self.votes_only:
            return self.votes(X)
        own = self._own_probabilities(X)
        if self.aligned:
            return own
        probabilities = np.zeros((len(own), len(self.classes)))
        probabilities[:, self.places] = own
        return probabilities

    def votes(self, X: Any) -> Array:
        """The labels, one-hot."""
        return (self.codes(X)[:, None] == np.arange(len(self.classes))).astype(float)

    def decisions(self, X: Any) -> Array:
        """The probabilities, moved just enough that the model's own label is the most probable.

        They differ for a model with a threshold of its own, for one.
        """
        probabilities = self.probabilities(X)
        if self.votes_only or self.conversion:
            return probabilities
        codes, probabilities = self.codes(X), probabilities.copy()
        rows = np.flatnonzero(probabilities.argmax(axis=1) != codes)
        probabilities[rows, codes[rows]] = probabilities[rows].max(axis=1) + _LEAD
        probabilities[rows] /= probabilities[rows].sum(axis=1, keepdims=True)
        return probabilities

    def _own_probabilities(self, X: Any) -> Array:
        own = np.asarray(self.model.predict_proba(X), float)
        if not np.isfinite(own.sum()):
            raise ValueError(f"{self.model!r} gave probabilities that are NaN or infinite")
        return own


class _TreeAsker(Asker):
    """Looks the leaves up: the checks in a tree's `predict` take far longer than one row does."""

    def __init__(self, model: Any, labels: Array, classes: Array) -> None:
        super().__init__(model, labels, classes)
        self.conversion = Conversion(np.float32, get_tags(model).input_tags.allow_nan, True)
        self.tree, self.shares = model.tree_, model.tree_.value[:, 0]

    @cached_property
    def votes_only(self) -> bool:
        return bool((self.shares[self.tree.children_left < 0].max(axis=1) == 1).all())

    @cached_property
    def _node_codes(self) -> Array:
        return self.places[self.shares.argmax(axis=1)].astype(CODE)

    def codes(self, X: Any) -> Array:
        return self._node_codes.take(self._leaves(X))

    def _own_probabilities(self, X: Any) -> Array:
        return self.shares.take(self._leaves(X), axis=0)

    def _leaves(self, X: Any) -> Array:
        if X.shape[1] != (width := self.tree.n_features):
            raise ValueError(f"X has {X.shape[1]} features, but a tree is expecting {width}")
        return self.tree.apply(X)


class _NeighbourAsker(Asker):
    conversion = Conversion(np.float64)

    @cached_property
    def votes_only(self) -> bool:
        return bool(self.model.neighbours_.count == 1)

    def codes(self, X: Any) -> Array:
        return self.places[self.model.neighbours_.vote(X, self.model.codes_)[:, 0]]

    def _own_probabilities(self, X: Any) -> Array:
        return self.model.vote_shares(X)


def asker_of(model: Any, labels: Array, classes: Array) -> Asker:
    # Subclasses may predict in their own way, so they are asked as any other model is.
    if type(model) in (DecisionTreeClassifier, ExtraTreeClassifier):
        return _TreeAsker(model, labels, classes)
    kind = _NeighbourAsker if type(model) is NeighbourClassifier else Asker
    return kind(model, labels, classes)
