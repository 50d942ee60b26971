"""The default rule: the blend that `select` fits, in partnership with stacking."""

from typing import Any, Self

import numpy as np

from coterie.core import Array
from coterie.core.answers import MemberAnswers
from coterie.core.budget import Budget
from coterie.fusion.base import Rule, Validation
from coterie.fusion.least_squares import LeastSquares
from coterie.fusion.profiles import TOLERANCE, Stacking
from coterie.selection.blending.blender import Blender
from coterie.selection.combiners import Blend


class Auto(Rule):
    """The geometric mean of a log-linear blend and of logistic stacking.

    The blend is calibrated and has few weights to learn; stacking also learns which classes a
    member confuses. Choosing between rules overfits a small validation set, so they are averaged.
    For the same reason the blend is itself the average of two: that of all the members, and that
    of their weighted mean alone. The rule sees the members' answers, and never the rows.
    """

    def fit(self, validation: Validation) -> Self:
        validation = validation.with_every_class()
        self.shares = LeastSquares(self.options).fit(validation).shares
        tolerance = max(0.5 / len(validation.truth), TOLERANCE)  # half a row's worth
        self.stacking = Stacking(self.options).fit(validation, tolerance)
        answers = self._with_mean(validation.probabilities)
        _, size, n_classes = answers.shape
        rows = MemberAnswers(answers, validation.truth, n_classes, validation.weights)
        blender = Blender(rows, Budget(np.ones(size), size))
        likelihood = blender.forward.likelihood
        members, mean = likelihood.fit(tuple(range(size - 1))), likelihood.fit((size - 1,))
        coefficients = np.r_[members.coefficients, mean.coefficients][None] / 2
        biases = (members.biases + mean.biases)[None] / 2
        self.blend = Blend(np.arange(size), n_classes, likelihood.floors, coefficients, biases)
        return self

    def supports(self, probabilities: Array, points: Any) -> Array:
        blended = self.blend.apply(self._with_mean(probabilities))
        return np.sqrt(blended * self.stacking.supports(probabilities, points))

    def weights(self, points: Array) -> Array:
        """The members' shares of the blend, directly and through their mean."""
        weights = self.blend.weights
        return np.tile(weights[:-1] + weights[-1] * self.shares, (len(points), 1))

    def _with_mean(self, probabilities: Array) -> Array:
        mean = np.einsum("m,smc->sc", self.shares, probabilities)
        return np.concatenate([probabilities.swapaxes(0, 1), mean[None]]).swapaxes(0, 1)
