"""Selection as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np

from coterie.arrays import Array
from coterie.checks import require_choice
from coterie.pool.estimator import PoolClassifier
from coterie.pool.members import Members
from coterie.search.selection import check_options, select
from coterie.voting.votes import weighted_votes


class EnsembleSelector(PoolClassifier):
    """Keeps the few members of a pool that are enough, and predicts with them.

    Parameters
    ----------
    pool : list of classifiers, RandomSubspacePool, or a bagging or forest model
        What is wrapped in `FrozenEstimator` is used as trained, and all rows given to `fit` count
        as held out. Anything else is cloned and judged on out-of-fold predictions, and the members
        kept are refitted on all rows. A list may hold (name, classifier) pairs.
    voting : {"hard", "soft"}
        Count the members' labels, or average their probabilities. Log loss always averages.
    cv : int
        Folds for the out-of-fold predictions.
    n_jobs : int, optional
        Members fitted at once.
    method, objective, max_members, metric, population_size, generations, random_state
        As in `select`.

    Attributes
    ----------
    support_ : (members,) booleans
    names_, estimators_, weights_
        The members kept, and their shares of the vote.
    candidates_ : dict of arrays
        The sizes and scores of the ensembles that the choice was made from.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> forest = RandomForestClassifier(30, random_state=0)
    >>> len(EnsembleSelector(forest, max_members=5).fit(X, y).estimators_) <= 5
    True
    """

    def __init__(
        self,
        pool: Any,
        *,
        method: str = "margin",
        objective: str = "cardinality",
        max_members: int | None = None,
        metric: str = "accuracy",
        voting: str = "hard",
        population_size: int = 128,
        generations: int = 1000,
        cv: int = 5,
        n_jobs: int | None = None,
        random_state: int | None = None,
    ) -> None:
        self.pool = pool
        self.method = method
        self.objective = objective
        self.max_members = max_members
        self.metric = metric
        self.voting = voting
        self.population_size = population_size
        self.generations = generations
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        passed = ("method", "objective", "max_members", "metric", "population_size", "generations")
        options = {name: getattr(self, name) for name in passed}
        check_options(**options)
        require_choice("voting", self.voting, ("hard", "soft"))
        rng = np.random.default_rng(self.random_state)
        pool = self._open_pool(X, y, rng)
        answers = pool.held_out(Members.probabilities if self._soft else Members.codes, self.cv)
        classes = np.arange(len(pool.classes))
        selection = select(answers, pool.truth, classes=classes, random_state=rng, **options)
        self.support_, self.weights_ = selection.support, selection.weights[selection.support]
        self._votes = selection.ensembles[selection.candidates["chosen"]][0, selection.support]
        scores = selection.candidates.drop(columns=["members", "names"])
        self.candidates_ = {name: scores[name].to_numpy() for name in scores}
        self.members_ = pool.train(keep=np.flatnonzero(self.support_))
        self.names_ = list(self.members_.estimators)
        return self

    def predict_proba(self, X: Any) -> Array:
        """The share of the votes for each class, or the mean probabilities."""
        X = self._checked(X)
        if self._soft:
            return self.weights_ @ self.members_.probabilities(X)
        votes = weighted_votes(self.members_.codes(X), self._votes, len(self.classes_))
        return votes / self._votes.sum()  # whole numbers first, so that ties stay ties

    @property
    def _soft(self) -> bool:
        return self.voting == "soft" or self.metric == "log_loss"
