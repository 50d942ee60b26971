"""Every kind of pool as a plain list of trained classifiers with aligned outputs."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier, ExtraTreesClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing as take_rows  # public, despite its name
from sklearn.utils import check_array
from sklearn.utils.parallel import Parallel, delayed

from coterie.arrays import Array
from coterie.checks import require_count
from coterie.data.labels import CODE, encode_labels
from coterie.data.splits import repeat_groups, stratified_parts
from coterie.pool.neighbours import NeighbourClassifier
from coterie.pool.subspaces import RandomSubspacePool, Subspace, draw_subspaces, probabilities_of

_BAGS = (BaggingClassifier, RandomForestClassifier, ExtraTreesClassifier)


@dataclass
class Members:
    """Trained classifiers by name, whose answers are laid out on common `classes`."""

    estimators: dict[Any, Any]
    classes: Array

    def __len__(self) -> int:
        return len(self.estimators)

    def probabilities(self, X: Any) -> Array:
        """(samples, members, classes)."""
        return np.array([self.ask(member, X) for member in self.estimators.values()]).swapaxes(0, 1)

    def codes(self, X: Any) -> Array:
        """(samples, members) positions in `classes`."""
        labels = [np.ravel(unfrozen(member).predict(X)) for member in self.estimators.values()]
        return np.stack([self._positions(own) for own in labels], axis=1).astype(CODE)

    def ask(self, member: Any, X: Any) -> Array:
        """One member's probabilities, with zeros for the classes that it doesn't know."""
        member = unfrozen(member)  # going through the wrapper is slow
        if not hasattr(member, "predict_proba"):
            return np.eye(len(self.classes))[self._positions(member.predict(X))]
        own = probabilities_of(member, X)
        if not np.isfinite(own.sum()):
            raise ValueError(f"{member!r} gave probabilities that are NaN or infinite")
        if np.array_equal(member.classes_, self.classes):
            return own
        aligned = np.zeros((len(own), len(self.classes)))
        aligned[:, self._positions(member.classes_)] = own
        return aligned

    def _positions(self, labels: Any) -> Array:
        labels = np.ravel(labels)
        labels = labels.astype(str) if self.classes.dtype.kind == "U" else labels
        positions = np.searchsorted(self.classes, labels).clip(max=len(self.classes) - 1)
        if (unknown := labels[self.classes[positions] != labels]).size:
            raise ValueError(f"a member predicted {unknown[0]!r}, which is not among the classes")
        return positions


class Pool:
    """A user's pool, ready to be trained on any rows. What is frozen stays as it was trained."""

    def __init__(
        self, pool: Any, X: Any, y: Array, rng: np.random.Generator, n_jobs: int | None = None
    ) -> None:
        self.X, self.y, self._rng, self._n_jobs = X, y, rng, n_jobs
        self._recipe = _recipe(pool, X, y, int(rng.integers(2**31)))
        listed = self._recipe.values() if isinstance(self._recipe, dict) else [self._recipe]
        frozen = [member for member in listed if isinstance(member, FrozenEstimator)]
        self.all_frozen = len(frozen) == len(listed)
        known = [member.classes_ for member in frozen if hasattr(member, "classes_")]
        self.classes, (self.truth, *theirs) = encode_labels(y, *known)
        if theirs and not np.isin(np.concatenate(theirs), self.truth).any():
            raise ValueError("the trained members and y have no label in common")
        if len(self.classes) < 2:
            raise ValueError("y has only one class; at least two are needed")

    def train(self, rows: Array | None = None, keep: Iterable[int] | None = None) -> Members:
        """The members, or those at the positions `keep`, fitted on `rows` (by default, all)."""
        X, y = (self.X, self.y) if rows is None else (take_rows(self.X, rows), self.y[rows])
        listed = self._recipe
        if not isinstance(listed, dict):
            listed = _frozen(_members_of(clone(listed).fit(X, y)))
        names = list(listed)
        names = names if keep is None else [names[member] for member in keep]
        fitted = Parallel(self._n_jobs)(delayed(_fit)(listed[name], X, y) for name in names)
        return Members(dict(zip(names, fitted, strict=True)), self.classes)

    def held_out(self, measure: Callable[[Members, Any], Array], folds: int) -> Array:
        """`measure` on every row, by members that were not trained on that row."""
        if self.all_frozen:
            return measure(self.train(), self.X)
        require_count("cv", folds, 2)
        size = len(self.y)
        parts = stratified_parts(
            self.truth, [size / folds] * folds, self._rng, repeat_groups(self.X)
        )
        results = [
            measure(self.train(np.delete(np.arange(size), rows)), take_rows(self.X, rows))
            for rows in parts
            if len(rows)
        ]
        return np.concatenate(results)[np.concatenate(parts).argsort()]


def unfrozen(member: Any) -> Any:
    return unfrozen(member.estimator) if isinstance(member, FrozenEstimator) else member


def _fit(member: Any, X: Any, y: Array) -> Any:
    return member if isinstance(member, FrozenEstimator) else clone(member).fit(X, y)


def _recipe(pool: Any, X: Any, y: Array, seed: int) -> Any:
    """Members by name; or a bagging model, whose members exist only once it is fitted."""
    if isinstance(pool, FrozenEstimator):
        return _frozen(_members_of(unfrozen(pool)))
    if isinstance(pool, (RandomSubspacePool, *_BAGS)):
        pool = clone(pool)
        if pool.random_state is None:  # member i must be the same member in every fold
            pool.set_params(random_state=seed)
        if isinstance(pool, _BAGS):
            return pool
        width = check_array(X).shape[1]
        draws = draw_subspaces(pool.n_members, pool.n_features, width, pool.random_state)
        pool = [Subspace(NeighbourClassifier(pool.n_neighbors), columns) for columns in draws]
    elif hasattr(pool, "pool"):  # an EnsembleSelector stands for the members that it chooses
        pool = clone(pool).fit(X, y)
    return _members_of(pool)


def _members_of(pool: Any) -> dict[Any, Any]:
    if isinstance(pool, RandomSubspacePool):
        pool = [pool.member(index) for index in range(len(pool.subspaces_))]
    elif isinstance(pool, _BAGS):
        every = [np.arange(pool.n_features_in_)] * len(pool.estimators_)
        pairs = zip(pool.estimators_, getattr(pool, "estimators_features_", every), strict=True)
        pool = [Subspace.trained(member, columns, pool.classes_) for member, columns in pairs]
    elif hasattr(pool, "members_"):
        pool = pool.members_.estimators
    if not isinstance(pool, Mapping | list | tuple) or not pool:
        raise ValueError(
            "pool must be a non-empty list of classifiers, a RandomSubspacePool, or a bagging or "
            f"forest model, not {pool!r}"
        )
    if isinstance(pool, Mapping):
        return dict(pool)
    named: dict[Any, Any] = dict(
        item if isinstance(item, tuple) else (at, item) for at, item in enumerate(pool)
    )
    if len(named) < len(pool):
        raise ValueError("the pool's members need different names")
    return named


def _frozen(members: dict[Any, Any]) -> dict[Any, Any]:
    return {name: FrozenEstimator(unfrozen(member)) for name, member in members.items()}
