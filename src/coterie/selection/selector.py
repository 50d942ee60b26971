"""Selection as a scikit-learn classifier."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from coterie.core import Array
from coterie.core.answers import as_codes, only_votes
from coterie.core.checks import require_choice
from coterie.core.metrics import metric_of
from coterie.core.rows import take_rows
from coterie.members.estimator import PoolClassifier
from coterie.members.latency import member_milliseconds, milliseconds, within_latency
from coterie.members.members import Kind, Members, Query
from coterie.members.training import Pool
from coterie.selection.combiners import Combiner
from coterie.selection.selecting import Selection, check_options, select
from coterie.selection.task import budget_of

_PASSED = (
    "method",
    "objective",
    "metric",
    "max_members",
    "early_exit",
    "population_size",
    "generations",
)


class EnsembleSelector(PoolClassifier):
    """Keeps the few members of a pool that are enough, and predicts with them.

    Parameters
    ----------
    pool : list of classifiers, RandomSubspacePool, or a bagging or forest model
        What is wrapped in `FrozenEstimator` is used as trained, and all rows given to `fit` count
        as held out. Anything else is cloned and judged on out-of-fold predictions, and the members
        kept are refitted on all rows. A refitted forest or bagging model would have other members,
        so it is trained once, and judged on the last fold. A list may hold (name, classifier)
        pairs, and "drop" for a classifier.
    voting : {"auto", "hard", "soft"}
        Use the members' probabilities where they have any, or only their labels, or always their
        probabilities. A metric of probabilities always uses them.
    cv : int, splitter or iterable of splits
        For the out-of-fold predictions. A number of folds keeps groups and repeated rows together.
    costs : a number per member, a mapping from their names, or "measure"
        "measure" takes each member's milliseconds for one row.
    max_latency_ms : float, optional
        The longest that the finished model may take for one row that needs all its members.
    n_jobs : int, optional
        Members fitted at once.
    method, objective, max_members, metric, max_cost, early_exit : as in `select`
    population_size, generations, random_state : as in `select`

    Attributes
    ----------
    support_ : (members,) booleans
    names_, estimators_, weights_
        The members kept, and their shares of the ensemble.
    candidates_ : dict of arrays
        The sizes and scores of the ensembles that the choice was made from.
    costs_ : (members,) floats, or None
    latency_ms_ : float
        What one row took, if there is a `max_latency_ms`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> forest = RandomForestClassifier(30, random_state=0)
    >>> len(EnsembleSelector(forest, max_members=5).fit(X, y).estimators_) <= 5
    True
    """

    _labels_only = False

    def __init__(
        self,
        pool: Any,
        *,
        method: str = "auto",
        objective: str = "cardinality",
        max_members: int | None = None,
        metric: Any = "accuracy",
        voting: str = "auto",
        costs: Any = None,
        max_cost: float | None = None,
        max_latency_ms: float | None = None,
        early_exit: float | None = None,
        population_size: int = 128,
        generations: int = 1000,
        cv: Any = 5,
        n_jobs: int | None = None,
        random_state: int | None = None,
    ) -> None:
        self.pool = pool
        self.method = method
        self.objective = objective
        self.max_members = max_members
        self.metric = metric
        self.voting = voting
        self.costs = costs
        self.max_cost = max_cost
        self.max_latency_ms = max_latency_ms
        self.early_exit = early_exit
        self.population_size = population_size
        self.generations = generations
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    @classmethod
    def of(
        cls, members: Mapping[Any, Any], combiner: Combiner, classes: ArrayLike, coded: bool = False
    ) -> Self:
        """A fitted selector from a choice already made: trained members, in the combiner's order.

        With `coded`, the members were trained on positions in `classes`, not on the labels.
        """
        if len(members) != len(combiner.members):
            raise ValueError(
                f"the combiner has {len(combiner.members)} members, not {len(members)}"
            )
        trained = Members.of(members, classes, coded)
        selector = cls(trained.estimators)
        selector._keep(trained, combiner, list(members))
        selector.candidates_, selector.costs_ = {}, None
        return selector

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the members. Rows of one group stay on one side of every split."""
        self._check_settings()
        rng = np.random.default_rng(self.random_state)
        found = self._choose(self._open_pool(X, y, sample_weight, groups, rng), rng)
        scores = found.candidates.drop(columns=["members", "names"])
        self.candidates_ = {name: scores[name].to_numpy() for name in scores}
        return self

    def predict_proba(self, X: Any) -> Array:
        """The blend's probabilities, the members' mean, or the shares of their votes."""
        return self._combine("predict_proba", X)

    def predict(self, X: Any) -> Array:
        """The most probable class; the first in sorted order wins a tie."""
        winners = self._combine("predict", X)
        return self.classes_[winners]

    def asked(self, X: Any) -> Array:
        """Whose answers each row needed: (rows, members) booleans, laid out as `support_`."""
        return self._over_pool(self._combine("asked", X))

    def member_weights(self, X: Any) -> Array:
        """Each member's share in each prediction, (rows, members), laid out as `support_`."""
        asked = self._combine("asked", X)
        stages = getattr(self.combiner_, "coefficients", self.weights_[None])
        sizes = np.logical_or.accumulate(stages > 0).sum(axis=1)  # asked by the end of each stage
        shares = asked * stages[sizes.searchsorted(asked.sum(axis=1))]
        return self._over_pool(shares / shares.sum(axis=1, keepdims=True))

    def _combine(self, method: str, X: Any) -> Array:
        X = self._checked(X)
        shares: Kind = "votes" if self._labels_only else "probabilities"
        query = Query(self.members_, X, shares if self.combiner_.needs_probabilities else "codes")
        return getattr(self.combiner_, method)(query, query.n_rows)

    def _over_pool(self, values: Array) -> Array:
        spread = np.zeros((len(values), len(self.support_)), values.dtype)
        spread[:, self.support_] = values
        return spread

    def _check_settings(self) -> None:
        check_options(**{name: getattr(self, name) for name in _PASSED}, max_cost=self.max_cost)
        require_choice("voting", self.voting, ("auto", "hard", "soft"))
        if isinstance(self.costs, str):
            require_choice("costs", self.costs, ("measure",))
        if (limit := self.max_latency_ms) is not None:
            if not isinstance(limit, Real) or not float(limit) > 0:
                raise ValueError(f"max_latency_ms must be a number above 0, not {limit!r}")
            if not isinstance(self.costs, str | None):
                raise ValueError("max_latency_ms measures the costs itself: leave `costs` out")

    def _kept_names(self, pool: Pool, rng: np.random.Generator) -> list[Any]:
        self._check_settings()
        chooser = copy(self)
        chooser._learn_columns(pool.X)
        seed = rng if self.random_state is None else self.random_state
        chooser._choose(pool, np.random.default_rng(seed))
        return chooser.names_

    def _choose(self, pool: Pool, rng: np.random.Generator) -> Selection:
        options = {name: getattr(self, name) for name in _PASSED}
        options["metric"] = metric = metric_of(self.metric, pool.classes)
        costs = None if isinstance(self.costs, str | None) else self._given_costs(pool)
        voting = "soft" if metric.needs_probabilities else self.voting
        self._labels_only = voting == "hard"
        answers = _held_out_answers(pool, voting)
        if isinstance(self.costs, str) or self.max_latency_ms is not None:
            kind: Kind = "codes" if answers.ndim == 2 else "probabilities"
            costs = member_milliseconds(pool.judged.loaded(), pool.X, kind)
            budget_of(pool.names, costs, None, self.max_cost)
        self.costs_ = None if costs is None else pool.over_listed(costs)
        options |= pool.held_out_rows() | {"costs": costs, "random_state": rng}

        def choose(max_cost: float | None) -> Selection:
            found = select(answers, max_cost=max_cost, **options)
            kept = pool.train([pool.names[at] for at in found.combiner.members])
            self._keep(kept, found.combiner, pool.listed)
            return found

        if self.max_latency_ms is None or costs is None:
            return choose(self.max_cost)
        timing = partial(self._slowest_row_ms, take_rows(pool.X, np.arange(1)))
        named = dict(zip(pool.names, costs, strict=True))
        found, self.latency_ms_ = within_latency(
            choose, timing, named, self.max_latency_ms, self.max_cost
        )
        return found

    def _given_costs(self, pool: Pool) -> Array:
        """Checked before any member is fitted. A list also has a number for a dropped member."""
        names = pool.names if isinstance(self.costs, Mapping) else pool.listed
        costs = dict(zip(names, budget_of(names, self.costs, None, None).costs, strict=True))
        return budget_of(pool.names, costs, None, self.max_cost).costs

    def _slowest_row_ms(self, row: Any) -> float:
        """With gaps that no lead can pass, any row goes through every stage."""
        combiner: Any = self.combiner_
        thorough = copy(self)
        thorough.combiner_ = replace(combiner, gaps=np.full(len(combiner.gaps), np.inf))
        return milliseconds(partial(thorough.predict, row))

    def _keep(self, members: Members, combiner: Combiner, listed: list[Any]) -> None:
        self.members_, self.combiner_, self.classes_ = members, combiner, members.classes
        self.names_, self.weights_ = list(members.estimators), combiner.weights
        self.support_ = np.array([name in members.estimators for name in listed])


def _held_out_answers(pool: Pool, voting: str) -> Array:
    """Class codes if the members are to vote, and else their probabilities."""
    if voting == "hard" or (voting == "auto" and pool.votes_only):
        return pool.held_out(Members.codes)
    answers = pool.held_out(Members.probabilities)
    return as_codes(answers) if voting == "auto" and only_votes(answers) else answers
