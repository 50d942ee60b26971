"""Asking one trained model, and laying its answers out on the classes of the whole pool.

Members may know different classes, call them by other names, or have no probabilities at all. An
`Asker` hides those differences. Decision trees and our nearest neighbours have faster askers of
their own.
"""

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
from coterie.predictor.inputs import Inputs
from coterie.predictor.member import CompiledMember
from coterie.predictor.program import Program, Stage

_MARGIN = 1e-9  # by which a member's own label wins, where its probabilities favour another
_ROUNDING = 1e-4  # how far a probability may lie outside 0 to 1


class NotProbabilitiesError(ValueError):
    """A model's `predict_proba` returned something else than probabilities."""


def checked_probabilities(answer: Any, n_classes: int) -> Array:
    """What `predict_proba` returned, as floats, if it is a probability for each row and class."""
    values = np.asarray(answer, float)
    lowest, highest = values.min(initial=1), values.max(initial=0)
    if values.shape[1:] == (n_classes,) and lowest >= -_ROUNDING and highest <= 1 + _ROUNDING:
        return values
    if not np.isfinite(values).all():
        raise NotProbabilitiesError("it gave probabilities that are NaN or infinite")
    raise NotProbabilitiesError(
        f"it gave values from {lowest:.3g} to {highest:.3g} in the shape {values.shape}, "
        f"not probabilities of {n_classes} classes. A booster needs an objective that gives them"
    )


@dataclass(frozen=True)
class Conversion:
    """Checks rows and turns them into floats. Models with equal conversions share the result."""

    dtype: type
    allow_nan: bool = False
    allow_sparse: bool = False

    def __call__(self, X: Any) -> Any:
        is_ready = type(X) is np.ndarray and X.dtype == self.dtype and X.ndim == 2 and X.size
        if is_ready and np.isfinite(X).all():  # scikit-learn takes far longer to see that
            return X
        return check_array(
            X,
            accept_sparse="csr" if self.allow_sparse else False,
            accept_large_sparse=False,
            dtype=self.dtype,
            ensure_all_finite="allow-nan" if self.allow_nan and not sparse.issparse(X) else True,
            input_name="X",
        )


class Asker:
    """Asks any classifier through its public methods.

    Parameters
    ----------
    model : classifier
        The trained model.
    labels : array
        The user's label for each of the model's own `classes_`.
    classes : array
        The sorted classes of the whole pool.

    Attributes
    ----------
    conversion : Conversion or None
        What must be done to the rows before they are given to this asker.
    """

    conversion: Conversion | None = None

    def __init__(self, model: Any, labels: Array, classes: Array) -> None:
        self.model = model
        self.classes = classes
        self.places = positions_in(classes, labels)  # of the model's columns among the classes
        self._has_all_classes = np.array_equal(self.places, np.arange(len(classes)))
        self._model_classes = np.asarray(getattr(model, "classes_", labels))
        self._is_renamed = self._model_classes.tolist() != np.asarray(labels).tolist()

    @cached_property
    def votes_only(self) -> bool:
        """Whether the model's probabilities can say no more than its labels."""
        return not hasattr(self.model, "predict_proba")

    def codes(self, X: Any) -> Array:
        """The positions in `classes` of the labels that the model's own `predict` gives."""
        predicted = self.model.predict(X)
        if self._is_renamed:
            return self.places[positions_in(self._model_classes, predicted)]
        return positions_in(self.classes, predicted)

    def probabilities(self, X: Any) -> Array:
        """A column for each of `classes`, with zeros for those that the model doesn't know."""
        if self.votes_only:
            return self.votes(X)
        known = self._model_probabilities(X)
        if self._has_all_classes:
            return known
        probabilities = np.zeros((len(known), len(self.classes)))
        probabilities[:, self.places] = known
        return probabilities

    def votes(self, X: Any) -> Array:
        """The model's labels, one-hot."""
        return (self.codes(X)[:, None] == np.arange(len(self.classes))).astype(float)

    def decisions(self, X: Any) -> Array:
        """The probabilities, moved just enough that the model's own label is the most probable.

        They have to be moved if the model has a threshold of its own, for example.
        """
        probabilities = self.probabilities(X)
        if self.votes_only or self.conversion:  # trees and neighbours have no threshold
            return probabilities
        codes = self.codes(X)
        overruled = np.flatnonzero(probabilities.argmax(axis=1) != codes)
        moved = probabilities.copy()
        moved[overruled, codes[overruled]] = moved[overruled].max(axis=1) + _MARGIN
        moved[overruled] /= moved[overruled].sum(axis=1, keepdims=True)
        return moved

    def _model_probabilities(self, X: Any) -> Array:
        return checked_probabilities(self.model.predict_proba(X), len(self.places))


class _TreeAsker(Asker):
    """Looks the leaves up itself, as the checks in a tree's `predict` take longer than a row."""

    def __init__(self, model: Any, labels: Array, classes: Array) -> None:
        super().__init__(model, labels, classes)
        allow_nan = get_tags(model).input_tags.allow_nan
        self.conversion = Conversion(np.float32, allow_nan, allow_sparse=True)
        self._tree = model.tree_
        self._node_probabilities = model.tree_.value[:, 0]

    @cached_property
    def votes_only(self) -> bool:
        in_leaves = self._node_probabilities[self._tree.children_left < 0]
        return bool((in_leaves.max(axis=1) == 1).all())

    @cached_property
    def _node_codes(self) -> Array:
        return self.places[self._node_probabilities.argmax(axis=1)].astype(CODE)

    def codes(self, X: Any) -> Array:
        return self._node_codes.take(self._leaves(X))

    def _model_probabilities(self, X: Any) -> Array:
        return self._node_probabilities.take(self._leaves(X), axis=0)

    def _leaves(self, X: Any) -> Array:
        if X.shape[1] != (width := self._tree.n_features):
            raise ValueError(f"X has {X.shape[1]} features, but a tree is expecting {width}")
        return self._tree.apply(X)


class _NeighbourAsker(Asker):
    """Searches the neighbours of rows that were checked once for all such members."""

    conversion = Conversion(np.float64)

    @cached_property
    def votes_only(self) -> bool:
        return bool(self.model.neighbours_.count == 1)

    def codes(self, X: Any) -> Array:
        return self.places[self.model.neighbours_.vote(X, self.model.codes_)[:, 0]]

    def _model_probabilities(self, X: Any) -> Array:
        return self.model.vote_fractions(X)


class CompiledAsker(Asker):
    """Runs a compiled member on the matrix that `inputs` have read for all such members."""

    def __init__(self, member: CompiledMember, inputs: Inputs) -> None:
        super().__init__(member, member.classes, member.classes)
        self._inputs = inputs

    @cached_property
    def votes_only(self) -> bool:
        return bool(self.model.votes_only)

    @cached_property
    def program(self) -> Program:
        if self._inputs.in_place:  # then the member's own program reads the same matrix
            return self.model.program
        return Program([Stage(self.model.expression)], self._inputs)

    def codes(self, X: Any) -> Array:
        return self.probabilities(X).argmax(axis=1).astype(CODE)

    def probabilities(self, X: Any) -> Array:
        return self.program.run(np.asarray(X, float))

    decisions = probabilities


def asker_of(model: Any, labels: Array, classes: Array) -> Asker:
    """The fastest asker for the model. A subclass may predict differently, so it gets `Asker`."""
    if type(model) in (DecisionTreeClassifier, ExtraTreeClassifier):
        return _TreeAsker(model, labels, classes)
    if type(model) is NeighbourClassifier:
        return _NeighbourAsker(model, labels, classes)
    return Asker(model, labels, classes)
