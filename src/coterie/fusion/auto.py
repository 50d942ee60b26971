"""The default fusion rule, which averages the blend that `select` fits with logistic stacking."""

from typing import Any, Self

import numpy as np

from coterie.core import Array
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
