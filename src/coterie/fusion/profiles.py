"""Fusion rules that learn what the members' answers mean, wherever a row lies.

All members' probabilities for one row are its decision profile. These rules are classifiers of
that profile.
"""

from typing import Any, Self

import numpy as np
from sklearn.linear_model import LogisticRegression

from coterie.core import Array
from coterie.core.compiled import one_blas_thread
from coterie.fusion.base import Rule, Validation, WeightingRule, labels_of, one_hot
from coterie.selection.combiners import softmax

TOLERANCE = 1e-4  # of the mean gradient in logistic regression, as in scikit-learn


class SingleBest(WeightingRule):
    """The member that is most accurate on validation."""

    reads = "decisions"

    def fit(self, validation: Validation) -> Self:
        self.choice = one_hot(validation.by_accuracy[0], len(validation.by_accuracy))
        return self

    @property
    def weights(self) -> Array:
        return self.choice


class NaiveBayes(Rule):
    """The members' labels as independent evidence (Xu, Krzyzak and Suen, 1992)."""

    reads = "votes"

    def fit(self, validation: Validation) -> Self:
        validation = validation.with_every_class()
        _, n_members, n_classes = validation.answers.shape
        confusions = np.zeros((n_members, n_classes, n_classes))  # by member, said, true
        cells = np.arange(n_members), validation.codes, validation.truth[:, None]
        np.add.at(confusions, cells, validation.row_weights[:, None])
        self.log_priors = np.log(validation.class_totals)
        self.log_likelihoods = np.log((confusions + 1 / n_classes) / (validation.class_totals + 1))
        return self

    def supports(self, probabilities: Array, points: Any) -> Array:
        said = zip(self.log_likelihoods, labels_of(probabilities).T, strict=True)
        return softmax(sum(table[codes] for table, codes in said) + self.log_priors)


class Templates(Rule):
    """The nearest class-mean decision profile (Kuncheva, Bezdek and Duin, 2001)."""

    def fit(self, validation: Validation) -> Self:
        validation = validation.with_every_class()
        sizes = validation.class_totals
        averaging = one_hot(validation.truth, len(sizes)) * validation.row_weights[:, None] / sizes
        self.templates = averaging.T @ _flat(validation.answers)
        return self

    def supports(self, probabilities: Array, points: Any) -> Array:
        # Minus the squared distances, less the part that all classes share.
        closeness = 2 * _flat(probabilities) @ self.templates.T - (self.templates**2).sum(axis=1)
        return softmax(closeness)


class Stacking(Rule):
    """Logistic regression on the decision profile (Wolpert, 1992)."""

    def fit(self, validation: Validation, tolerance: float = TOLERANCE) -> Self:
        validation = validation.with_every_class()
        self.model = LogisticRegression(tol=tolerance, max_iter=1000)
        with one_blas_thread():  # NumPy's, SciPy's and the loss's threads would fight for cores
            self.model.fit(_flat(validation.answers), validation.truth, validation.weights)
        return self

    def supports(self, probabilities: Array, points: Any) -> Array:
        # The model's own `predict_proba` checks its input for longer than one row takes.
        scores = _flat(probabilities) @ self.model.coef_.T + self.model.intercept_
        return softmax(np.hstack([0 * scores, scores]) if scores.shape[1] == 1 else scores)


def _flat(probabilities: Array) -> Array:
    return probabilities.reshape(len(probabilities), -1)
