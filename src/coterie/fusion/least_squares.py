"""Blends: least-squares weights, shrunk toward equal ones."""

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

    def fit(self, validation: Validation) -> Self:
        outputs, targets = _columns(validation)
        self.shares, _ = blend_weights(outputs @ outputs.T, outputs @ targets, self.pull)
        return self

    def weights(self, points: Array) -> Array:
        return np.tile(self.shares, (len(points), 1))


class ShrunkStabilizer(LeastSquares):
    """The blend with the stabilizer as one more member, judged with each object left out."""

    local = stabilizing = True

    def fit(self, validation: Validation) -> Self:
        stabilizer = Stabilizer(self.options).fit(validation)
        self.influence = stabilizer.influence
        variances = stabilizer.variance * 0.5 ** np.arange(10)
        outputs, targets = _columns(validation)
        products, fits = np.pad(outputs @ outputs.T, (0, 1)), []
        for weights in self.influence.shares(validation.points, variances, leave_out=True):
            extra = np.einsum("sm,smc->sc", weights, validation.probabilities)
            extra = (extra * np.sqrt(validation.counts)[:, None]).ravel()
            products[-1] = products[:, -1] = np.append(outputs @ extra, extra @ extra)
            fits.append(
                blend_weights(products, np.append(outputs @ targets, extra @ targets), self.pull)
            )
        best = int(np.argmin([loss for _, loss in fits]))
        self.shares, self.own_share = fits[best][0][:-1], float(fits[best][0][-1])
        self.variance = float(variances[best])
        return self

    def weights(self, points: Array) -> Array:
        return self.shares + self.own_share * self.influence.shares(points, [self.variance])[0]


def blend_weights(products: Array, hits: Array, pull: float) -> tuple[Array, float]:
    """The weights, scaled to sum to 1, and their loss up to a constant.

    `products` holds the members' outputs times each other, `hits` times the one-hot labels.
    """
    size = len(hits)
    matrix, vector = products + pull * np.eye(size), hits + pull / size
    root = cholesky(matrix)
    weights, _ = nnls(root, solve_triangular(root, vector, trans="T"))
    return weights / weights.sum(), weights @ matrix @ weights - 2 * weights @ vector


def _columns(validation: Validation) -> tuple[Array, Array]:
    _, n_members, n_classes = validation.probabilities.shape
    outputs, targets = validation.probabilities.swapaxes(0, 1), one_hot(validation.truth, n_classes)
    if validation.weights is not None:
        roots = np.sqrt(validation.counts)[:, None]
        outputs, targets = outputs * roots, targets * roots
    return outputs.reshape(n_members, -1), targets.ravel()
