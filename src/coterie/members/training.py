"""A pool of classifiers with the rows to judge it on: out-of-fold answers, and the final training.

The estimators and the study both train their members through `Pool`.
"""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from coterie.core import Array
from coterie.core.answers import MemberAnswers
from coterie.core.checks import require_pool_size
from coterie.core.parallel import Map
from coterie.core.splits import Fold, Splitter
from coterie.members import listing
from coterie.members.fitting import fit_on_labels, weight_parameter
from coterie.members.folds import LabelledRows, Measure, Outcome, Round, train_in_rounds
from coterie.members.matching import warn_if_worse_than_chance
from coterie.members.members import Members
from coterie.models.adapters import final_step, unfrozen
from coterie.models.subspaces import RandomSubspacePool


class Pool:
    """Trains the members as often as judging them needs. What is frozen stays as it was trained.

    Parameters
    ----------
    pool : object
        The members, in any form that `EnsembleSelector` takes.
    X, y : the rows and their labels
    splitter : Splitter
        Gives the folds, and knows the rows' weights, groups and times.
    map_tasks : Map
        Runs the trainings.

    Attributes
    ----------
    listed : list
        The names of all members, in the user's order.
    names : list
        Those of them that are still in use.
    classes, truth : arrays
        The labels of y and of the frozen members, sorted; and y as positions in them.
    judged : Members
        The members of the last fold, if `held_out` was told to keep them.
    """

    def __init__(self, pool: Any, X: Any, y: Array, splitter: Splitter, map_tasks: Map) -> None:
        self.X, self.y, self.weights, self.splitter = X, y, splitter.weights, splitter
        self._map_tasks = map_tasks
        self._maker: Any = None  # a forest or the like, whose members exist only once it is fitted
        self._members = self._open(pool)
        self.listed = list(self._members)
        self.names = [name for name in self.listed if not listing.is_dropped(self._members[name])]
        if not self.names:
            raise ValueError("none of the pool's members can answer on these rows")
        frozen = [unfrozen(member) for member in self._frozen(self.names).values()]
        self.classes, self.truth = listing.classes_with(y, frozen)
        if not frozen and len(np.unique(self.truth[splitter.used])) < 2:
            raise ValueError("only one class has rows with any weight; at least two are needed")
        if self.weights is not None:
            self._warn_of_unweighted()

    @cached_property
    def folds(self) -> list[Fold]:
        """The splitter's folds, with each row tested only by the first fold that would test it."""
        if not self._untrained(self.names):
            return [(self.splitter.used[:0], self.splitter.used)]
        # A refitted forest has other trees, so it gets one fold, and the judged trees are kept.
        folds = self.splitter.folds[-1:] if self._is_forest else self.splitter.folds
        is_untested, usable = np.ones(len(self.y), bool), []
        for train, test in folds:
            if len(test := test[is_untested[test]]):
                usable.append((train, test))
                is_untested[test] = False
        return usable

    @cached_property
    def tested(self) -> Array:
        """The indices of the rows that get held-out answers, in order."""
        return np.sort(np.concatenate([test for _, test in self.folds]))

    @property
    def votes_only(self) -> bool:
        """Whether it is known, without asking, that the members give no more than labels."""
        if isinstance(self._maker, RandomSubspacePool):
            return self._maker.n_neighbors == 1
        is_trained_once = self._is_forest or not self._untrained(self.names)
        return is_trained_once and self.train(on=self.folds[0][0], load=False).votes_only

    def held_out(
        self, measure: Measure, *, share_steps: bool = False, keep_members: bool = False
    ) -> Array:
        """`measure` on the `tested` rows, each by members that were not trained on it.

        With `share_steps`, the measure may get a pipeline's later steps, with preprocessed rows.
        """
        rounds = [Round(train, test) for train, test in self.folds]
        rounds[-1] = rounds[-1]._replace(keep_members=keep_members)
        outcomes = self._run(self.names, rounds, measure, share_steps)
        if keep_members:
            self.judged = Members(outcomes[-1].members, self.classes)
        parts = [outcome.measured for outcome in outcomes]
        measured = parts[0] if len(parts) == 1 else np.concatenate(parts)
        order = np.concatenate([test for _, test in self.folds]).argsort()
        return measured if (np.diff(order) > 0).all() else measured[order]

    def with_truth(self, answers: Array) -> MemberAnswers:
        """Answers on the `tested` rows, with all else that is known about those rows."""
        if frozen := self._frozen(self.names):
            columns = [at for at, name in enumerate(self.names) if name in frozen]
            of_frozen = answers if len(frozen) == len(self.names) else answers[:, columns]
            warn_if_worse_than_chance(list(frozen), of_frozen, self.truth[self.tested])
        about_rows = MemberAnswers(
            np.empty((len(self.y), 0)),
            self.truth.astype(np.intp),
            len(self.classes),
            self.weights,
            self.splitter.inseparable,
        )
        return about_rows[self.tested].with_answers(answers)

    def train(
        self, names: list[Any] | None = None, *, on: Array | None = None, load: bool = True
    ) -> Members:
        """The members to predict with, trained on all the rows, or `on` those at some indices.

        With `load`, members that are stored elsewhere are read into memory.
        """
        final = Round(self.splitter.used if on is None else on, keep_members=True)
        members = Members(self._run(names or self.names, [final])[0].members, self.classes)
        return members.loaded() if load else members

    def over_listed(self, values: Array) -> Array:
        """A number for each of `names`, spread over `listed` with NaN for the others."""
        known = dict(zip(self.names, values, strict=True))
        return np.array([known.get(name, np.nan) for name in self.listed])

    def _run(
        self,
        names: list[Any],
        rounds: list[Round],
        measure: Measure = Members.probabilities,
        share_steps: bool = True,
    ) -> list[Outcome]:
        untrained = self._untrained(names)
        if self._maker is not None or not untrained:
            return [self._as_a_whole(names, round_, measure) for round_ in rounds]
        outcomes = train_in_rounds(
            untrained, self._rows, rounds, self._map_tasks, measure, share_steps=share_steps
        )
        if not (frozen := self._frozen(names)):
            return outcomes
        order = np.argsort([names.index(name) for name in (*untrained, *frozen)])
        for at, (measured, members) in enumerate(outcomes):
            of_frozen = self._as_a_whole([*frozen], rounds[at], measure).measured
            measured = None if measured is None else np.hstack([measured, of_frozen])[:, order]
            outcomes[at] = Outcome(measured, {name: (members | frozen).get(name) for name in names})
        return outcomes

    def _as_a_whole(self, names: list[Any], round_: Round, measure: Measure) -> Outcome:
        """One round for members that are frozen, or that are all made by one fit."""
        members = self._members
        if self._untrained(names):
            weights = None if self.weights is None else self.weights[round_.train]
            X, y = self._rows.features(round_.train), self.y[round_.train]
            members = listing.members_of(fit_on_labels(self._maker, X, y, weights, self.classes))
            if self._is_forest:
                self._members = members = listing.frozen(members)
        members = {name: members[name] for name in names}
        if round_.test is None:
            return Outcome(None, members)
        measured = measure(Members(members, self.classes), self._rows.features(round_.test))
        return Outcome(measured, members if round_.keep_members else {})

    def _open(self, pool: Any) -> dict[Any, Any]:
        if isinstance(pool, (RandomSubspacePool, *listing.BAGS)):
            self._maker = clone(pool)
            if pool.random_state is None:  # member i must be the same member in every fold
                self._maker.set_params(random_state=int(self.splitter.rng.integers(2**31)))
            size = pool.n_members if isinstance(pool, RandomSubspacePool) else pool.n_estimators
            require_pool_size(size)
            return dict.fromkeys(range(max(size, 1)), self._maker)
        members = listing.members_of(unfrozen(pool))
        require_pool_size(len(members))
        members = listing.frozen(members) if isinstance(pool, FrozenEstimator) else members
        return {
            name: listing.screened(name, member, self.X, self.y) for name, member in members.items()
        }

    @cached_property
    def _rows(self) -> LabelledRows:
        groups = self.splitter.inseparable if self._untrained(self.names) else None
        return LabelledRows(self.X, self.y, self.classes, self.weights, groups, self.splitter.times)

    @property
    def _is_forest(self) -> bool:
        return isinstance(self._maker, listing.BAGS)

    def _frozen(self, names: list[Any]) -> dict[Any, Any]:
        members = {name: self._members[name] for name in names}
        return {name: each for name, each in members.items() if isinstance(each, FrozenEstimator)}

    def _untrained(self, names: list[Any]) -> dict[Any, Any]:
        frozen = self._frozen(names)
        return {name: self._members[name] for name in names if name not in frozen}

    def _warn_of_unweighted(self) -> None:
        untrained = self._untrained(self.names).values()
        kinds = {
            type(final_step(each)).__name__ for each in untrained if not weight_parameter(each)
        }
        if kinds:
            warnings.warn(
                f"sample_weight can't be given to {', '.join(sorted(kinds))}: these members "
                "are trained without the weights, and judged with them",
                stacklevel=2,
            )
