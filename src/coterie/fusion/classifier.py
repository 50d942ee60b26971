"""`FusionClassifier`, the scikit-learn estimator that combines a whole pool by a fusion rule.

It trains the members, collects their held-out answers, fits the rule on those, and at prediction
lets the rule ask the members.

A local rule measures distances only in the columns that the members read. An id or a leaked column
that they ignore must not decide which of them is trusted.
"""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import Tags, check_array
from sklearn.utils.metaestimators import available_if

from coterie.core import Array
from coterie.core.answers import as_probabilities
from coterie.core.checks import require_choice, require_count
from coterie.core.rows import as_table, by_name, column_names, count_rows, like, take_rows
from coterie.fusion.base import Options, Validation, normalised
from coterie.fusion.instability import STEP, instabilities, scales_of
from coterie.fusion.rules import RULES
from coterie.fusion.stabilizer import FORMS
from coterie.members.estimator import PoolClassifier
from coterie.members.fitting import without_autologging
from coterie.members.members import Members, Query
from coterie.members.routes import names_read, parts_of
from coterie.members.training import Pool
from coterie.models.adapters import unfrozen
from coterie.models.subspaces import Subspace
from coterie.tables.encoding import TableEncoder

_BATCH_CELLS = 2**24  # probabilities held at once
_MAX_COPIES = 4  # of a row, on average
_PROBED_ROWS = 200


class FusionClassifier(PoolClassifier):
    """Combines the members of a pool by one of many rules.

    Parameters
    ----------
    pool : list of classifiers, RandomSubspacePool, a bagging or forest model, or EnsembleSelector
        What is wrapped in `FrozenEstimator` is used as trained, and all rows given to `fit` count
        as held out. Anything else is cloned, judged on out-of-fold predictions, and refitted on
        all rows. A member without `predict_proba` gives its label as a one-hot vote.
    rule : str, default="auto"
        How the members' answers are combined. "auto" averages a calibrated blend with stacking.

        - Fixed: "majority", "mean", "median", "min", "max", "product".
        - Learned from held-out answers: "single_best", "naive_bayes", "templates", "blend",
          "stacking", "auto".
        - Dependent on where a row lies: "local_accuracy", "local_class_accuracy", "clustering",
          "knora_eliminate", "knora_union", "stabilizer", "shrunk_stabilizer".
    n_neighbors : int, default=7
        On how many nearby held-out rows the local accuracy and KNORA rules judge a member.
    n_clusters : int, default=8
        Into how many regions "clustering" divides the rows. Each region gets its best member.
    form : {"correct", "stable", "nearest"}, default="correct"
        Which member a held-out row backs in the stabilizers. With "correct" it is the most stable
        of those that get the row right, and with "stable" the most stable of all. "nearest" is
        like "correct", but only the nearest row counts.
    step : float, default=0.1
        How far the stabilizers move each column to measure a member's instability, as a share of
        the column's standard deviation.
    max_features : int, optional
        Move only this many random columns of each row, which is quicker on wide data.
    cv : int, splitter or iterable of splits, default=5
        The folds of the out-of-fold predictions. A number of folds keeps groups and repeated rows
        together.
    n_jobs : int, optional
        How many members are fitted at once. -1 uses all cores.
    random_state : int, optional
        Seeds the folds and the clusters.

    Attributes
    ----------
    classes_ : array
        The labels of the columns of `predict_proba`.
    estimators_ : list of classifiers
        The trained members.
    rule_ : Rule
        The fitted rule.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> pool = [GaussianNB(), DecisionTreeClassifier(random_state=0)]
    >>> model = FusionClassifier(pool, rule="stabilizer", random_state=0).fit(X, y)
    >>> model.predict(X[:2]), model.member_weights(X[:2]).shape
    (array([0, 0]), (2, 2))
    """

    columns_: Array | None  # those that a local rule measures distances in
    encoder_: TableEncoder | None

    def __init__(
        self,
        pool: Any,
        rule: str = "auto",
        *,
        n_neighbors: int = Options.n_neighbors,
        n_clusters: int = Options.n_clusters,
        form: str = Options.form,
        step: float = STEP,
        max_features: int | None = None,
        cv: Any = 5,
        n_jobs: int | None = None,
        random_state: int | None = None,
    ) -> None:
        self.pool = pool
        self.rule = rule
        self.n_neighbors = n_neighbors
        self.n_clusters = n_clusters
        self.form = form
        self.step = step
        self.max_features = max_features
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    @without_autologging()
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train the members and the rule.

        Parameters
        ----------
        X : array, DataFrame, or any rows that the members take
            The training rows. For frozen members, rows that they were not trained on.
        y : array of shape (samples,)
            The true labels.
        sample_weight : array of shape (samples,), optional
            How much each row counts, for the members and for the rule.
        groups : array of shape (samples,), optional
            A label for each row, such as its customer. A group stays on one side of every split.
        """
        return self._fit(X, y, sample_weight, groups)

    @without_autologging()
    def fit_answers(
        self,
        members: Mapping[Any, Any],
        classes: ArrayLike,
        X: Any,
        truth: Array,
        answers: Array,
        *,
        sample_weight: Any = None,
    ) -> Self:
        """Make trained members the pool, and train the rule on held-out answers already known.

        Parameters
        ----------
        members : mapping
            The trained members, by name.
        classes : array
            All labels, in sorted order.
        X : array or DataFrame
            Rows that the members were not trained on.
        truth : (rows,) integers
            Their classes, as positions in `classes`.
        answers : array
            The members' answers for them: such positions, or probabilities.
        sample_weight : (rows,) numbers, optional
            How much each row counts.
        """
        trained = Members.of(members, classes)
        self.pool = trained.estimators
        return self._fit(X, trained.classes[truth], sample_weight, None, (answers, trained.classes))

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, known: Any = None) -> Self:
        require_choice("rule", self.rule, RULES)
        require_choice("form", self.form, FORMS)
        require_count("n_neighbors", self.n_neighbors, 1)
        require_count("n_clusters", self.n_clusters, 1)
        rng = np.random.default_rng(self.random_state)
        pool = self._open_pool(X, y, sample_weight, groups, rng)
        options = Options(self.n_neighbors, self.n_clusters, self.form, int(rng.integers(2**31)))
        rule = RULES[self.rule](len(pool.names), len(pool.classes), options)
        if rule.local and as_table(pool.X) is None:
            raise ValueError(f"rule {self.rule!r} needs a dense table, not sparse or 1D input")
        self.reads_ = rule.reads
        measured = self._measured(pool, rule.stabilizing, known) if rule.trained else None
        self.members_ = pool.train()
        self.encoder_ = self.columns_ = None
        if measured is None:
            self.members_.codes(take_rows(pool.X, np.arange(1)))  # fails now, if it ever would
        else:
            rule.fit(self._validation(pool, measured, rule.local))
        self.rule_ = rule
        self.members_ = self.members_.compile(pool.X)
        return self

    def predict_proba(self, X: Any) -> Array:
        """(rows, classes) probabilities, in the order of `classes_`."""
        X = self._checked(X)
        if isinstance(X, np.ndarray) and X.dtype.kind == "f" and np.isnan(X).any():
            # Whether missing cells are refused must not depend on which members get asked.
            self.members_.probabilities(X[[np.argwhere(np.isnan(X))[0, 0]]])
        size = count_rows(X)
        batch = _BATCH_CELLS // (len(self.members_) * len(self.classes_)) + 1
        if size <= batch:
            return self._fuse(X)
        batches = np.split(np.arange(size), range(batch, size, batch))
        return np.concatenate([self._fuse(take_rows(X, indices)) for indices in batches])

    @available_if(lambda self: hasattr(RULES.get(self.rule), "weights_at"))
    def member_weights(self, X: Any) -> Array:
        """Each member's share in each prediction, (samples, members), for rules that weigh them."""
        points = self._points(self._checked(X))
        return normalised(self.rule_.weights_at(points))  # type: ignore[attr-defined]

    def _measured(self, pool: Pool, stabilizing: bool, known: Any) -> Array:
        """The held-out answers, and for a stabilizer their instabilities as one more column."""
        options = {"step": self.step, "max_features": self.max_features}
        scale = scales_of(as_table(pool.X)) if stabilizing else None

        def measure(members: Members, X: Any) -> Array:
            if known is None:
                answers = members.answers(X, self.reads_)
            else:
                given = as_probabilities(known[0][pool.tested], len(known[1]))
                answers = given[..., np.isin(known[1], pool.classes)]
            if not stabilizing:
                return answers
            return np.dstack([answers, instabilities(members, X, scale=scale, **options)])

        return pool.held_out(measure)

    def _validation(self, pool: Pool, measured: Array, local: bool) -> Validation:
        indices, weights = pool.tested, None
        if pool.weights is not None:
            copies, weights = _copies_and_weights(pool.weights[indices])
            indices, measured = indices[copies], measured[copies]
        points = np.empty((len(indices), 0))
        if local:
            X = take_rows(pool.X, indices)
            self.columns_ = _columns_read(self.members_, X)
            self.encoder_ = TableEncoder().fit(self._columns(X))
            points = self._points(X)
        answers = measured[..., : len(pool.classes)]
        return Validation(
            answers,
            pool.truth[indices],
            len(pool.classes),
            weights,
            points=points,
            instability=measured[..., -1],
        )

    def _fuse(self, X: Any) -> Array:
        ask = Query(self.members_, X, self.reads_)
        return self.rule_.predict_proba(ask, ask.n_rows, self._points(X))

    def _points(self, X: Any) -> Array:
        """The rows as a local rule sees them; with no columns for any other rule."""
        if self.encoder_ is None:
            return np.empty((count_rows(X), 0))
        return self.encoder_.transform(self._columns(X))

    def _columns(self, X: Any) -> Any:
        columns = slice(None) if self.columns_ is None else self.columns_
        if hasattr(self, "feature_names_in_"):
            return as_table(by_name(X, self.feature_names_in_[columns].tolist()))
        if (table := as_table(X)) is None:
            check_array(X)  # says what is wrong with it
        return table.iloc[:, columns] if isinstance(table, pd.DataFrame) else table[:, columns]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse &= not (self.rule in RULES and RULES[self.rule].local)
        return tags


def _copies_and_weights(weights: Array) -> tuple[Array | slice, Array | None]:
    """Small whole numbers count copies of a row. The scale of other weights means nothing."""
    if (weights % 1 == 0).all() and weights.mean() <= _MAX_COPIES:
        return np.repeat(np.arange(len(weights)), weights.astype(int)), None
    return slice(None), weights / weights.mean()


def _columns_read(members: Members, X: Any) -> Array:
    """The positions of the columns of the table X that some member reads.

    A pipeline or other composite may pick columns in any way, so it is shown rows with one column
    at a time shuffled: it reads those that change its answers.
    """
    table = as_table(X)
    read = np.zeros(table.shape[1], bool)
    composites = {
        name: member for name, member in members.estimators.items() if _is_composite(member)
    }
    for name in members.estimators.keys() - composites.keys():
        names = names_read(members.estimators[name])
        if names is None or column_names(table) is None:
            return np.arange(len(read))
        read |= table.columns.isin(by_name(table, names).columns)
    if not read.all() and composites:
        probed, rng = Members(composites, members.classes), np.random.default_rng(0)
        sample = take_rows(X, rng.permutation(len(X))[:_PROBED_ROWS])
        usual, order = probed.probabilities(sample), rng.permutation(len(sample))
        for column in np.flatnonzero(~read).tolist():
            moved = probed.probabilities(_shuffled(sample, column, order))
            read[column] = not np.allclose(moved, usual, rtol=1e-9, atol=0)
    return np.flatnonzero(read if read.any() else ~read)


def _is_composite(member: Any) -> bool:
    *transformers, model = parts_of(member)
    settings = model.get_params(deep=False) if hasattr(model, "get_params") else {}
    wraps = any(
        isinstance(value, list) or hasattr(unfrozen(value), "fit") for value in settings.values()
    )
    return wraps or not all(isinstance(part, Subspace) for part in transformers)


def _shuffled(X: Any, column: int, order: Array) -> Any:
    table = as_table(X).copy()
    if isinstance(table, pd.DataFrame):
        table.isetitem(column, table.iloc[order, column].array)
    else:
        table[:, column] = table[order, column]
    return like(X, table)
