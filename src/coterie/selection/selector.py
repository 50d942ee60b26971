"""Selection as a scikit-learn classifier.

`fit` takes the same steps as a study: a `Pool` gives the members' out-of-fold answers, `choose`
picks the ensemble from them, and the pool trains the chosen members on all the rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from coterie.core import Array
from coterie.core.answers import as_codes, only_votes
from coterie.core.checks import require_choice
from coterie.core.rows import count_rows, take_rows
from coterie.members.estimator import PoolClassifier
from coterie.members.fitting import without_autologging
from coterie.members.latency import LatencyLimit, member_milliseconds, milliseconds
from coterie.members.members import Kind, Members
from coterie.members.training import Pool
from coterie.models.adapters import final_step
from coterie.predictor.expressions import Expression, columns_named
from coterie.predictor.program import Stage
from coterie.predictor.transformers import transformed
from coterie.selection.combiners import Combiner
from coterie.selection.compiled import CompiledEnsemble, stages_of
from coterie.selection.layout import Layout
from coterie.selection.result import Selection
from coterie.selection.selecting import choose
from coterie.selection.task import Options, budget_of, checked_costs


class EnsembleSelector(PoolClassifier):
    """Keeps the few members of a pool that are enough, and predicts with them.

    Parameters
    ----------
    pool : list or dict of classifiers, RandomSubspacePool, or a bagging or forest model
        The classifiers to choose from. What is wrapped in `FrozenEstimator` is used as trained,
        and all rows given to `fit` count as held out. Anything else is cloned and judged on
        out-of-fold predictions, and the members kept are refitted on all rows. A refitted forest
        or bagging model would have other members, so it is trained once, and judged on the last
        fold. A list may hold (name, classifier) pairs, and "drop" for a classifier.
    method : str
        How to find the ensemble. "auto" is "blend" if any member gives real probabilities, and
        else "margin". The others are "greedy", "ranked", "stochastic", "ga", "nsga", "nsga2" and
        "optuna". All but the blend combine labels by vote, and probabilities by their mean.
    objective : str
        The second goal of "nsga", "nsga2" and "optuna": "cardinality", "cost", "max_ambiguity",
        "min_ambiguity", or the name of a measure of `diversity`.
    max_members : int, optional
        The most members to keep.
    metric : str or scikit-learn scorer
        What the ensemble should be good at: "accuracy", "balanced_accuracy", "log_loss",
        "roc_auc", "average_precision", "f1", "mcc" or "brier". A blend's probabilities are
        calibrated under every metric. If the metric needs a threshold, `predict` applies it.
    positive : label, optional
        Which of two classes F1, average precision and the `decision` are about. By default it is
        the larger of two numbers, or true or yes. Of other names it is the one with under 40% of
        the rows, or else the second in sorted order.
    decision : dict, optional
        For two classes, the threshold that `predict` applies in place of the metric's. One of
        `{"miss_cost": 10}`, where a missed positive costs as much as ten false alarms,
        `{"min_precision": 0.8}` and `{"min_recall": 0.9}`.
    voting : {"auto", "hard", "soft"}
        Use the members' probabilities where they have any, or only their labels, or always their
        probabilities. A metric of probabilities always uses them.
    costs : a number per member, a mapping from their names, or "measure"
        What each member costs to run, in any unit. A costly member must add more than a cheap one
        to be kept. "measure" takes each member's milliseconds for one row.
    max_cost : float, optional
        The most that the members may cost together.
    max_latency_ms : float, optional
        The longest that the finished model may take for one row that needs all its members.
    early_exit : float, optional
        Ask later members only about the rows still in doubt. The number, such as 0.002, is the
        share of the labels that this may change, and about the most that it may cost the metric.
    population_size : int
        The number of ensembles in each generation of a random search.
    generations : int
        The number of generations of a random search.
    cv : int, splitter or iterable of splits
        The folds of the out-of-fold predictions. A number of folds keeps groups and repeated rows
        together. For rows in order of time, pass scikit-learn's `TimeSeriesSplit`.
    n_jobs : int, optional
        The number of members that are fitted at once; -1 uses every core.
    random_state : int, optional
        Seeds the folds and the random searches.

    Attributes
    ----------
    support_ : array of shape (members,)
        True for each member of the pool that was kept.
    names_ : list
        The names, or positions, of the members that were kept.
    estimators_ : list
        Those members, trained.
    weights_ : array
        Their shares of the ensemble.
    positive_class_ : label or None
        Of two classes, the positive one.
    candidates_ : dict of arrays
        The sizes and scores of the ensembles that the choice was made from. They are worked out
        when they are first read, or when the model is saved.
    costs_ : array of shape (members,), or None
        The costs that were given or measured.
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

    # Models that were saved before these existed lack them.
    positive = decision = None
    _labels_only = False

    def __init__(
        self,
        pool: Any,
        *,
        method: str = "auto",
        objective: str = "cardinality",
        max_members: int | None = None,
        metric: Any = "accuracy",
        positive: Any = None,
        decision: Mapping[str, float] | None = None,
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
        self.positive = positive
        self.decision = decision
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
    def of(cls, members: Members, combiner: Combiner) -> Self:
        """A fitted selector from trained members, and their combiner in the same order."""
        if len(members) != len(combiner.members):
            raise ValueError(
                f"the combiner has {len(combiner.members)} members, not {len(members)}"
            )
        selector = cls(members.estimators)
        selector._keep(members, combiner, list(members.estimators))
        selector.candidates_, selector.costs_ = {}, None
        return selector

    @without_autologging()
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the members, and train them.

        Parameters
        ----------
        X : array, data frame, sparse matrix or list
            The rows, in whatever form the members take.
        y : array of shape (samples,)
            Their labels.
        sample_weight : array of shape (samples,), optional
            How much each row counts, in the choice and for the members that take weights.
        groups : array of shape (samples,), optional
            A label for each row, such as its customer. Rows of one group stay on one side of
            every split.
        """
        options = self._checked_options()
        rng = np.random.default_rng(self.random_state)
        self._fit_pool(self._open_pool(X, y, sample_weight, groups, rng), options)
        return self

    @cached_property
    def candidates_(self) -> dict[str, Array]:
        check_is_fitted(self, "_selection")
        scores = self._selection.candidates.drop(columns=["members", "names"])
        del self._selection  # and with it, the answers of the whole pool
        return {name: scores[name].to_numpy() for name in scores}

    def predict_proba(self, X: Any) -> Array:
        """The blend's probabilities, the members' mean, or the shares of their votes."""
        if compiled := self._compiled():
            return compiled.predict_proba(X, self._checked)
        return self._combine("predict_proba", X)

    def predict(self, X: Any) -> Array:
        """The most probable class, unless the metric or the `decision` set another threshold."""
        if compiled := self._compiled():
            return compiled.predict(X, self._checked)
        codes = self._combine("predict", X)
        return self.classes_[codes]

    def decide(self, probabilities: Array) -> Array:
        """The labels that `predict` gives for the result of `predict_proba`."""
        return self.classes_[self.combiner_.decide(probabilities)]

    def asked(self, X: Any) -> Array:
        """Whose answers each row needed: (rows, members) booleans, laid out as `support_`."""
        return self._over_pool(self._combine("asked", X))

    def member_weights(self, X: Any) -> Array:
        """Each member's share in each prediction, (rows, members), laid out as `support_`."""
        return self._over_pool(self.combiner_.member_weights(self._combine("asked", X)))

    def _compiled(self, schema: Any = None) -> CompiledEnsemble | None:
        """The whole ensemble as one program, if all members are compiled.

        With a `TableSchema`, the program takes the rows that the schema takes.
        """
        key = self.__dict__.get("combiner_"), schema
        try:
            return self.members_.programs[key]
        except AttributeError:  # it isn't fitted
            return None
        except KeyError:
            pass
        members, compiled = self.members_, None
        if len(members.compiled) == len(members):
            stages = self._stages(transformed(schema, columns_named(members.columns)), ())
            compiled = CompiledEnsemble(stages, self.combiner_, self.classes_, members.columns)
        members.programs[key] = compiled
        return compiled

    def _stages(self, x: Expression, columns: Sequence[Any]) -> list[Stage]:
        return stages_of(self.combiner_, self.members_.expressions(x, columns), self._labels_only)

    def _combine(self, method: str, X: Any) -> Array:
        X = self._checked(X)
        shares: Kind = "votes" if self._labels_only else "probabilities"
        ask = self.members_.asking(X, shares if self.combiner_.needs_probabilities else "codes")
        return getattr(self.combiner_, method)(ask, count_rows(X))

    def _over_pool(self, values: Array) -> Array:
        spread = np.zeros((len(values), len(self.support_)), values.dtype)
        spread[:, self.support_] = values
        return spread

    def __getstate__(self) -> dict[str, Any]:
        if "_selection" in vars(self):
            self.candidates_  # noqa: B018  (is stored in place of the selection)
        return super().__getstate__()

    def _checked_options(self) -> Options:
        require_choice("voting", self.voting, ("auto", "hard", "soft"))
        if isinstance(self.costs, str):
            require_choice("costs", self.costs, ("measure",))
        if (limit := self.max_latency_ms) is not None:
            if not isinstance(limit, Real) or not float(limit) > 0:
                raise ValueError(f"max_latency_ms must be a number above 0, not {limit!r}")
            if not isinstance(self.costs, str | None):
                raise ValueError("max_latency_ms measures the costs itself: leave `costs` out")
        names = self.get_params(deep=False).keys() & {option.name for option in fields(Options)}
        return Options(**{name: getattr(self, name) for name in names})

    def _kept_names(self, pool: Pool) -> list[Any]:
        chooser = clone(self)
        chooser._learn_columns(pool.X)
        chooser._fit_pool(pool, self._checked_options())
        return chooser.names_

    def _fit_pool(self, pool: Pool, options: Options) -> None:
        classes = pool.classes
        options = options.for_classes(classes, np.bincount(pool.truth, minlength=len(classes)))
        costs = self._given_costs(pool, options)
        is_timed = isinstance(self.costs, str) or self.max_latency_ms is not None
        voting = "soft" if options.metric.needs_probabilities else self.voting
        rows = pool.with_truth(_held_out_answers(pool, voting, keep_members=is_timed))
        if is_timed:
            kind: Kind = "codes" if rows.answers.ndim == 2 else "probabilities"
            costs = member_milliseconds(pool.judged.loaded(), pool.X, kind)
        self.costs_ = None if costs is None else pool.over_listed(costs)
        self.positive_class_ = classes[options.metric.positive] if len(classes) == 2 else None
        self._labels_only = voting == "hard"
        layout, splitter = Layout.of(rows, pool.names, classes), pool.splitter.subset(pool.tested)

        def build(max_cost: float | None) -> tuple[Self, list[Any]]:
            found = choose(rows, layout, splitter, replace(options, max_cost=max_cost), costs=costs)
            self._keep(pool.train(found.names).compile(pool.X), found.combiner, pool.listed)
            self._selection: Selection = found
            self.__dict__.pop("candidates_", None)
            return self, found.names

        if self.max_latency_ms is None or costs is None:
            build(options.max_cost)
            return
        budget_of(pool.names, costs, options)
        by_name = dict(zip(pool.names, costs, strict=True))
        time = partial(worst_milliseconds, row=take_rows(pool.X, np.arange(1)))
        limit = LatencyLimit(self.max_latency_ms, by_name, options.max_cost)
        _, self.latency_ms_ = limit.meet(build, time)

    def _given_costs(self, pool: Pool, options: Options) -> Array | None:
        """Checked before any member is fitted. A list also has a number for a dropped member."""
        if isinstance(self.costs, str | None):
            return None
        names = pool.names if isinstance(self.costs, Mapping) else pool.listed
        by_name = dict(zip(names, checked_costs(self.costs, names), strict=True))
        return budget_of(pool.names, checked_costs(by_name, pool.names), options).costs

    def _keep(self, members: Members, combiner: Combiner, listed: list[Any]) -> None:
        self.members_, self.combiner_, self.classes_ = members, combiner, members.classes
        self.names_, self.weights_ = list(members.estimators), combiner.weights
        self.support_ = np.array([name in members.estimators for name in listed])


def worst_milliseconds(model: Any, row: Any) -> float:
    """Time one row in the worst case: turn early exit off, so that every member is asked.

    The model is a selector, or a pipeline that ends with one.
    """
    selector = final_step(model)
    usual = selector.combiner_
    selector.combiner_ = usual.without_exits()
    try:
        return milliseconds(partial(model.predict, row))
    finally:
        selector.combiner_ = usual
        selector.members_.programs.clear()


def _held_out_answers(pool: Pool, voting: str, keep_members: bool) -> Array:
    """Class codes if the members are to vote, and else their probabilities."""
    held_out = partial(pool.held_out, share_steps=True, keep_members=keep_members)
    if voting == "hard" or (voting == "auto" and pool.votes_only):
        return held_out(Members.codes)
    answers = held_out(Members.probabilities)
    return as_codes(answers) if voting == "auto" and only_votes(answers) else answers
