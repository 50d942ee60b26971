"""Fusion rules that learn from held-out answers how to combine the members.

All members' probabilities for one row are its *decision profile*. `NaiveBayes`, `Templates` and
`Stacking` are classifiers of that profile. `LeastSquares`, the rule named "blend", takes a weighted
mean; few rows give noisy weights, so they are shrunk toward equal ones. `Auto`, the default,
averages stacking with the log-linear blend that `select` fits.

Only `ShrunkStabilizer` looks at where a row lies.
"""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls
from sklearn.linear_model import LogisticRegression

from coterie.core import Array
from coterie.core.budget import Budget
from coterie.core.compiled import one_blas_thread
from coterie.fusion.base import Rule, Validation, WeightingRule, labels_of, one_hot
from coterie.fusion.stabilizer import Stabilizer
from coterie.selection.blending.blender import Blender
from coterie.selection.combiners import Blend, softmax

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


class LeastSquares(WeightingRule):
    """Non-negative weights that minimise the squared error plus a pull toward equal weights."""

    pull: ClassVar[float] = 3.0
    shares: Array  # each member's weight in the mean; model files store it under this name

    def fit(self, validation: Validation) -> Self:
        outputs, targets = _columns(validation)
        self.shares, _ = _shrunk_weights(outputs @ outputs.T, outputs @ targets, self.pull)
        return self

    @property
    def weights(self) -> Array:
        return self.shares


class ShrunkStabilizer(LeastSquares):
    """The same with the stabilizer as one more member, judged with each row left out of it."""

    local = True
    stabilizing = True

    def fit(self, validation: Validation) -> Self:
        stabilizer = Stabilizer(validation.n_members, self.n_classes, self.options).fit(validation)
        self.influence = stabilizer.influence
        variances = stabilizer.variance * 0.5 ** np.arange(10)
        outputs, targets = _columns(validation)
        products = np.pad(outputs @ outputs.T, (0, 1))
        fits = []
        for weights in self.influence.weights(validation.points, variances, leave_out=True):
            extra = np.einsum("sm,smc->sc", weights, validation.answers)
            extra = (extra * np.sqrt(validation.row_weights)[:, None]).ravel()
            products[-1] = products[:, -1] = np.append(outputs @ extra, extra @ extra)
            fits.append(
                _shrunk_weights(products, np.append(outputs @ targets, extra @ targets), self.pull)
            )
        best = int(np.argmin([loss for _, loss in fits]))
        weights, _ = fits[best]
        self.shares = weights[:-1]
        self.stabilizer_share = float(weights[-1])
        self.variance = float(variances[best])
        return self

    def weights_at(self, points: Array) -> Array:
        local_weights = self.influence.weights(points, [self.variance])[0]
        return self.shares + self.stabilizer_share * local_weights


def _shrunk_weights(products: Array, hits: Array, pull: float) -> tuple[Array, float]:
    """The weights, scaled to sum to 1, and their loss up to a constant.

    `products` holds the members' outputs times each other, `hits` times the one-hot labels.
    """
    size = len(hits)
    matrix, vector = products + pull * np.eye(size), hits + pull / size
    root = cholesky(matrix)
    weights, _ = nnls(root, solve_triangular(root, vector, trans="T"))
    return weights / weights.sum(), weights @ matrix @ weights - 2 * weights @ vector


def _columns(validation: Validation) -> tuple[Array, Array]:
    """Each member's probabilities as one long vector, and the one-hot classes as another."""
    outputs = validation.answers.swapaxes(0, 1)
    targets = one_hot(validation.truth, validation.n_classes)
    if validation.weights is not None:
        roots = np.sqrt(validation.row_weights)[:, None]
        outputs, targets = outputs * roots, targets * roots
    return outputs.reshape(validation.n_members, -1), targets.ravel()


class Auto(Rule):
    """The geometric mean of a log-linear blend and of logistic stacking.

    The blend is calibrated and has few weights to learn; stacking also learns which classes a
    member confuses. Choosing between rules overfits a small validation set, so they are averaged.
    For the same reason the blend is itself the average of two: that of all the members, and that
    of their weighted mean alone. The rule sees the members' answers, and never the rows.
    """

    def fit(self, validation: Validation) -> Self:
        validation = validation.with_every_class()
        shape = validation.n_members, validation.n_classes
        self.shares = LeastSquares(*shape).fit(validation).shares
        tolerance = max(0.5 / len(validation.truth), TOLERANCE)  # the gradient of half a row
        self.stacking = Stacking(*shape).fit(validation, tolerance)
        answers = self._with_mean(validation.answers)
        _, size, n_classes = answers.shape
        blender = Blender(validation.with_answers(answers), Budget(np.ones(size), size))
        likelihood = blender.forward.likelihood
        members = likelihood.fit(tuple(range(size - 1)))
        mean = likelihood.fit((size - 1,))
        coefficients = np.r_[members.coefficients, mean.coefficients][None] / 2
        biases = (members.biases + mean.biases)[None] / 2
        self.blend = Blend(np.arange(size), n_classes, likelihood.floors, coefficients, biases)
        return self

    def supports(self, probabilities: Array, points: Any) -> Array:
        blended = self.blend.apply(self._with_mean(probabilities))
        return np.sqrt(blended * self.stacking.supports(probabilities, points))

    @property
    def weights(self) -> Array:
        """The members' shares of the blend, directly and through their mean."""
        weights = self.blend.weights
        return weights[:-1] + weights[-1] * self.shares

    def weights_at(self, points: Array) -> Array:
        return np.tile(self.weights, (len(points), 1))

    def _with_mean(self, probabilities: Array) -> Array:
        mean = np.einsum("m,smc->sc", self.shares, probabilities)
        return np.concatenate([probabilities.swapaxes(0, 1), mean[None]]).swapaxes(0, 1)
