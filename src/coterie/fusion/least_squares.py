"""Fusion rules that take a weighted mean of the members, with weights fitted by least squares.

Few validation rows give noisy weights, so they are shrunk toward equal ones. `LeastSquares` is the
rule named "blend". It is not the log-linear blend that `select` fits.
"""

from typing import ClassVar, Self

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from coterie.core import Array
from coterie.fusion.base import Validation, WeightingRule, one_hot
from coterie.fusion.stabilizer import Stabilizer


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
