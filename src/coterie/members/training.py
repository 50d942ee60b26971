"""A user's pool with the rows given to `fit`: its members, and their answers on unseen rows."""

import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.parallel import Parallel, delayed

from coterie.core import Array
from coterie.core.checks import require_pool_size
from coterie.core.rows import take_rows
from coterie.core.splits import Fold
from coterie.members import listing
from coterie.members.fitting import fit_member, fit_on_labels, weight_parameter
from coterie.members.members import Members
from coterie.members.splitting import Splits
from coterie.models.adapters import final_step, unfrozen
from coterie.models.subspaces import RandomSubspacePool


class Pool:
    """Trains the members as often as judging them needs. What is frozen stays as it was trained.

    Attributes
    ----------
    listed : list
        The names of all members, in the user's order.
    names : list
        Those of them that are still in use.
    judged : Members
        The members that gave the last held-out answers.
    """

    def __init__(
        self,
        pool: Any,
        X: Any,
        y: Array,
        rng: np.random.Generator,
        *,
        cv: Any = 5,
        weights: Array | None = None,
        groups: Array | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.X, self.y, self.weights, self._n_jobs = X, y, weights, n_jobs
        self.splits = Splits(cv, X, y, weights, groups, rng)
        self._maker: Any = None
        self._members = self._open(pool, seed=int(rng.integers(2**31)))
        self.listed = list(self._members)
        self.names = [name for name in self.listed if not listing.is_dropped(self._members[name])]
        if not self.names:
            raise ValueError("none of the pool's members can answer on these rows")
        members = [self._members[name] for name in self.names]
        trained = [unfrozen(member) for member in members if isinstance(member, FrozenEstimator)]
        self.all_frozen = len(trained) == len(members)
        self.classes, self.truth = listing.classes_with(y, trained)
        if not trained and len(np.unique(self.truth[self.splits.used])) < 2:
            raise ValueError("only one class has rows with any weight; at least two are needed")
        if weights is not None:
            self._warn_of_unweighted()

    def _open(self, pool: Any, seed: int) -> dict[Any, Any]:
        """Members by name. Those of a bagging model or the like exist only once it is fitted."""
        if isinstance(pool, (RandomSubspacePool, *listing.BAGS)):
            self._maker = clone(pool)
            if pool.random_state is None:  # member i must be the same member in every fold
                self._maker.set_params(random_state=seed)
            size = pool.n_members if isinstance(pool, RandomSubspacePool) else pool.n_estimators
            require_pool_size(size)
            return dict.fromkeys(range(max(size, 1)), self._maker)
        members = listing.members_of(unfrozen(pool))
        require_pool_size(len(members))
        members = listing.frozen(members) if isinstance(pool, FrozenEstimator) else members
        return {name: listing.screened(name, own, self.X, self.y) for name, own in members.items()}

    def _warn_of_unweighted(self) -> None:
        unweighted = {
            type(final_step(member)).__name__
            for member in (self._members[name] for name in self.names)
            if not isinstance(member, FrozenEstimator) and not weight_parameter(member)
        }
        if unweighted:
            warnings.warn(
                f"sample_weight can't be given to {', '.join(sorted(unweighted))}: these members "
                "are trained without the weights, and judged with them",
                stacklevel=2,
            )

    @cached_property
    def _folds(self) -> list[Fold]:
        if self.all_frozen:
            return [(self.splits.used[:0], self.splits.used)]
        # A refitted forest has other trees, so it gets one fold, and the judged trees are kept.
        return self.splits.testing_once(only_last=isinstance(self._maker, listing.BAGS))

    @cached_property
    def tested(self) -> Array:
        """The rows that have held-out answers, in order."""
        return np.sort(np.concatenate([test for _, test in self._folds]))

    @property
    def votes_only(self) -> bool:
        """Whether it is known, without asking, that the members give no more than labels."""
        if isinstance(self._maker, RandomSubspacePool):
            return self._maker.n_neighbors == 1
        trained_once = self.all_frozen or self._maker is not None
        return trained_once and self._trained_on(self._folds[0][0]).votes_only

    def held_out_rows(self) -> dict[str, Any]:
        """What `select` needs to know about the `tested` rows, by its arguments' names."""
        rows, groups = self.tested, self.splits.groups
        return {
            "y": self.truth[rows],
            "classes": np.arange(len(self.classes)),
            "sample_weight": None if self.weights is None else self.weights[rows],
            "groups": None if groups is None else groups[rows],
            "cv": self.splits.within(rows),
        }

    def over_listed(self, values: Array) -> Array:
        """A number for each of `names`, spread over `listed` with NaN for the others."""
        known = dict(zip(self.names, values, strict=True))
        return np.array([known.get(name, np.nan) for name in self.listed])

    def held_out(self, measure: Callable[[Members, Any], Array]) -> Array:
        """`measure` on the `tested` rows, by members that were not trained on them."""
        results = []
        for train, test in self._folds:
            self.judged = self._trained_on(train)
            results.append(measure(self.judged, self._rows(test)))
        order = np.concatenate([test for _, test in self._folds]).argsort()
        whole = results[0] if len(results) == 1 else np.concatenate(results)
        return whole if (np.diff(order) > 0).all() else whole[order]

    def train(self, names: list[Any] | None = None) -> Members:
        """The members to predict with: refitted on all rows, unless that would make them others."""
        return self._trained_on(self.splits.used, names).loaded()

    def _trained_on(self, rows: Array, names: list[Any] | None = None) -> Members:
        names, members = names or self.names, self._members
        if not self.all_frozen:
            weights = None if self.weights is None else self.weights[rows]
            data = self._rows(rows), self.y[rows], weights, self.classes
            if self._maker is None:
                fresh = [name for name in names if not isinstance(members[name], FrozenEstimator)]
                fits = (delayed(fit_member)(members[name], *data) for name in fresh)
                members = members | dict(zip(fresh, Parallel(self._n_jobs)(fits), strict=True))
            else:
                members = listing.members_of(fit_on_labels(self._maker, *data))
            if isinstance(self._maker, listing.BAGS):
                self._members = members = listing.frozen(members)
                self.all_frozen = True
        return Members({name: members[name] for name in names}, self.classes)

    def _rows(self, rows: Array) -> Any:
        whole = np.array_equal(rows, np.arange(len(self.y)))
        return self.X if whole else take_rows(self.X, rows)
