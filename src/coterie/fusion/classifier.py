"""Fusion as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags, gen_batches
from sklearn.utils.metaestimators import available_if

from coterie.arrays import Array
from coterie.checks import require_choice, require_count
from coterie.data.encoding import TableEncoder
from coterie.fusion.base import Options, Validation, WeightingRule, normalised
from coterie.fusion.instability import STEP, instabilities, scales_of
from coterie.fusion.rules import RULES
from coterie.fusion.stabilizer import FORMS
from coterie.pool.estimator import PoolClassifier
from coterie.pool.members import Members, Pool, take_rows

_BATCH_CELLS = 2**24  # probabilities held at once


class FusionClassifier(PoolClassifier):
    """Combines the members of a pool by one of many rules.

    Parameters
    ----------
    pool : list of classifiers, RandomSubspacePool, a bagging or forest model, or EnsembleSelector
        What is wrapped in `FrozenEstimator` is used as trained, and all rows given to `fit` count
        as held out. Anything else is cloned, judged on out-of-fold predictions, and refitted on
        all rows. A member without `predict_proba` gives its label as a one-hot vote.
    rule : str
        One of `coterie.fusion.rules.RULES`.
    n_neighbors : int
        For the local accuracy and KNORA rules.
    n_clusters : int
        For `clustering`.
    form : {"correct", "stable", "nearest"}
        The stabilizer of the paper's equations 6-7, of 5-6, or with nearest-neighbour weights.
    step, max_features
        As in `instability`.
    cv : int
        Folds for the out-of-fold predictions.
    n_jobs : int, optional
        Members fitted at once.
    random_state : int, optional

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
        cv: int = 5,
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

    def fit(self, X: Any, y: Any) -> Self:
        require_choice("rule", self.rule, RULES)
        require_choice("form", self.form, FORMS)
        require_count("n_neighbors", self.n_neighbors, 1)
        require_count("n_clusters", self.n_clusters, 1)
        rng = np.random.default_rng(self.random_state)
        pool = self._open_pool(X, y, rng)
        options = Options(self.n_neighbors, self.n_clusters, self.form, int(rng.integers(2**31)))
        rule = RULES[self.rule](options)
        is_table = not sparse.issparse(pool.X) and pool.X.ndim == 2
        if rule.local and not is_table:
            raise ValueError(f"rule {self.rule!r} needs a dense table, not sparse or 1D input")
        self.encoder_ = TableEncoder().fit(pool.X) if rule.uses_points and is_table else None
        self.rule_ = rule.fit(self._validation(pool, rule.stabilizing)) if rule.trained else rule
        self.members_ = pool.train()
        return self

    def predict_proba(self, X: Any) -> Array:
        X = self._checked(X)
        if isinstance(X, np.ndarray) and X.dtype.kind == "f" and np.isnan(X).any():
            # Whether missing cells are refused must not depend on which members get asked.
            self.members_.probabilities(X[[np.argwhere(np.isnan(X))[0, 0]]])
        batch = _BATCH_CELLS // (len(self.members_) * len(self.classes_)) + 1
        if X.shape[0] <= batch:
            return self._fuse(X)
        return np.concatenate([self._fuse(X[rows]) for rows in gen_batches(X.shape[0], batch)])

    @available_if(lambda self: issubclass(RULES.get(self.rule, object), WeightingRule))
    def member_weights(self, X: Any) -> Array:
        """Each member's share in each prediction, (samples, members), for rules that weigh them."""
        points = self._points(self._checked(X))
        return normalised(self.rule_.weights(points))  # type: ignore[attr-defined]

    def _validation(self, pool: Pool, stabilizing: bool) -> Validation:
        options = {"step": self.step, "max_features": self.max_features}
        scale = scales_of(pool.X) if stabilizing else None

        def measure(members: Members, X: Any) -> Array:
            answers = members.probabilities(X)
            if not stabilizing:
                return answers
            return np.dstack([answers, instabilities(members, X, scale=scale, **options)])

        measured, width = pool.held_out(measure, self.cv), len(pool.classes)
        return Validation(
            measured[..., :width], pool.truth, self._points(pool.X), measured[..., -1]
        )

    def _fuse(self, X: Any) -> Array:
        estimators = self.estimators_

        def ask(member: int, rows: Any) -> Array:
            asked = X if isinstance(rows, slice) else take_rows(X, rows)
            return self.members_.ask(estimators[member], asked)

        return self.rule_.fuse(ask, len(estimators), self._points(X))

    def _points(self, X: Any) -> Array:
        return self.encoder_.transform(X) if self.encoder_ else np.empty((X.shape[0], 0))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse &= not (self.rule in RULES and RULES[self.rule].local)
        return tags
