"""The blend's likelihood: Newton's method for a few members, and an estimate for all the others.

A blend is a multinomial regression with one coefficient per member and one bias per class. Scores
are taken relative to the first class, so two classes cost one number per row and member.

Platt scaling is the blend of one member. It calibrates a vote or a mean, so that thresholds and
early exit can treat every combiner as they treat a blend.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from coterie.core import Array
from coterie.core.answers import MemberAnswers, are_codes, as_probabilities
from coterie.selection.combiners import softmax

RIDGE = 1.0  # on each coefficient
BIAS_RIDGE = 5.0  # members are mostly near calibrated
MIN_COEFFICIENT = 1e-6  # above 0, so that a blend of useless members has weights
_CLOSE_ENOUGH = 0.01  # of log-likelihood left to gain
_MAX_STEPS = 50
_CELLS_AT_ONCE = 2**17  # stay in the processor's cache

# For Platt scaling:
_FLOOR = 1e-30  # of probabilities in a calibration
_ZERO_FLOORS = (0.5, 0.05, 0.002)  # tried for a probability of zero, times the smallest other one
_MAX_SPREADS = 10  # from the centre; further out, a probability would round to 0 or 1


class Fit(NamedTuple):
    """The fitted blend of some members, and how well it fits the rows."""

    members: tuple[int, ...]
    values: Array  # the members' coefficients, then the biases of all classes but the first
    loss: float  # minus the log-likelihood, plus the ridge
    row_losses: Array
    probabilities: Array  # (classes - 1, rows)

    @property
    def coefficients(self) -> Array:
        return self.values[: len(self.members)]

    @property
    def biases(self) -> Array:
        return np.r_[0.0, self.values[len(self.members) :]]


class Likelihood:
    """Fits blends to the rows' true classes, or else to (rows, classes) `targets`."""

    def __init__(self, rows: MemberAnswers, floors: Array, targets: Array | None = None) -> None:
        if targets is None:
            targets = rows.truth[:, None] == np.arange(rows.n_classes)
        self.floors, self.features = floors, _log_odds(rows, floors.astype(np.float32))
        self.targets = np.ascontiguousarray(targets[:, 1:].T, np.float32)
        self.weights = rows.row_weights.astype(np.float32)
        self.groups = rows.groups
        # The ridge is on the biases less their mean, so that the first class is like any other.
        self._bias_ridge = BIAS_RIDGE * (np.eye(rows.n_classes - 1) - 1 / rows.n_classes)

    def fit(self, members: tuple[int, ...], start: Array | None = None) -> Fit:
        """The most likely blend of these members. `start` is a guess at its values."""
        size, features = len(members), self.features[list(members)]
        if start is None:
            start = np.r_[np.ones(size) / max(size, 1), np.zeros(len(self.targets))]
        lowest = np.r_[np.full(size, MIN_COEFFICIENT), np.full(len(self.targets), -np.inf)]
        ridge = self._ridge(size)
        fit = self._evaluate(members, features, np.maximum(start, lowest), ridge)
        for _ in range(_MAX_STEPS):
            residuals = self._residuals(fit)
            slope = np.r_[_flat(features) @ residuals.ravel(), residuals.sum(axis=1)]
            slope = slope - ridge @ fit.values
            free = (fit.values > lowest) | (slope > 0)
            step = np.zeros(len(slope))
            step[free] = np.linalg.solve(self._curvature(features, fit)[free][:, free], slope[free])
            for length in 0.25 ** np.arange(8):
                values = np.maximum(fit.values + length * step, lowest)
                trial = self._evaluate(members, features, values, ridge)
                if trial.loss < fit.loss or slope @ step < 2 * _CLOSE_ENOUGH:
                    break
            before, fit = fit.loss, trial if trial.loss < fit.loss else fit
            if before - fit.loss < _CLOSE_ENOUGH:
                break
        return fit

    def additions(self, fit: Fit) -> tuple[Array, Array]:
        """For every member, by one Newton step: the gain from adding it, and the values then."""
        kept = self.features[list(fit.members)]
        cross = np.empty((len(self.features), len(fit.values)))
        diagonal = np.empty(len(self.features))
        for some in self._chunks():
            features = self.features[some]
            weighed = self._weigh(features, fit.probabilities)
            cross[some] = np.hstack([_flat(weighed) @ _flat(kept).T, weighed.sum(axis=2)])
            diagonal[some] = np.vecdot(_flat(weighed), _flat(features))
        # What the kept members and the biases can already do of a newcomer's work is no gain.
        overlap = np.linalg.solve(self._curvature(kept, fit), cross.T).T
        novelty = np.maximum(diagonal - np.vecdot(overlap, cross), 0) + RIDGE
        slopes = np.maximum(_flat(self.features) @ self._residuals(fit).ravel(), 0)
        steps = slopes / novelty
        values = np.insert(fit.values - steps[:, None] * overlap, len(kept), steps, axis=1)
        return slopes * steps / 2, values

    def removals(self, fit: Fit) -> tuple[Array, Array]:
        """For each kept member, by one Newton step: the loss from dropping it, and the values."""
        spread = np.linalg.inv(self._curvature(self.features[list(fit.members)], fit))
        steps = fit.coefficients / spread.diagonal()[: len(fit.members)]
        values = fit.values - steps[:, None] * spread[: len(steps)]
        others = np.eye(len(steps), len(fit.values)) == 0
        return steps * fit.coefficients / 2, values[others].reshape(len(steps), -1)

    def single_losses(self) -> Array:
        """Each member's loss as it stands, alone and uncalibrated."""
        return np.array([self._softmax(member)[0] @ self.weights for member in self.features])

    def design_effect(self, fit: Fit, other: Fit) -> float:
        """How many times weights and groups inflate the chance difference between two fits."""
        differences = (fit.row_losses - other.row_losses).astype(float)
        weighted = self.weights * differences
        totals = weighted if self.groups is None else np.bincount(self.groups, weighted)
        return float(totals @ totals / (weighted @ differences)) if weighted.any() else 1.0

    def _evaluate(
        self, members: tuple[int, ...], features: Array, values: Array, ridge: Array
    ) -> Fit:
        coefficients, biases = np.split(values.astype(np.float32), [len(members)])
        scores = np.einsum("m,mcr->cr", coefficients, features) + biases[:, None]
        row_losses, probabilities = self._softmax(scores)
        loss = (row_losses * self.weights).sum(dtype=float) + values @ ridge @ values / 2
        return Fit(members, values, loss, row_losses, probabilities)

    def _softmax(self, scores: Array) -> tuple[Array, Array]:
        """Each row's log loss and probabilities, from (classes - 1, rows) scores."""
        top = scores.max(axis=0, initial=0)
        probabilities = np.exp(scores - top)
        total = probabilities.sum(axis=0) + np.exp(-top)
        row_losses = np.log(total) + (top - np.einsum("cr,cr->r", self.targets, scores))
        return row_losses, probabilities / total

    def _residuals(self, fit: Fit) -> Array:
        return self.weights * (self.targets - fit.probabilities)

    def _weigh(self, features: Array, probabilities: Array) -> Array:
        """The features times each row's covariance of the classes."""
        if len(probabilities) == 1:
            return features * (self.weights * probabilities * (1 - probabilities))
        means = np.einsum("mcr,cr->mr", features, probabilities)
        return (features - means[:, None]) * (self.weights * probabilities)

    def _curvature(self, features: Array, fit: Fit) -> Array:
        size, weighed = len(features), self._weigh(features, fit.probabilities)
        weighted = self.weights * fit.probabilities
        matrix = self._ridge(size)
        matrix[:size, :size] += _flat(weighed) @ _flat(features).T
        matrix[:size, size:] = weighed.sum(axis=2)
        matrix[size:, :size] = matrix[:size, size:].T
        matrix[size:, size:] += np.diag(weighted.sum(axis=1)) - weighted @ fit.probabilities.T
        return matrix + 1e-5 * np.diag(matrix.diagonal())  # outweighs float32's rounding

    def _ridge(self, size: int) -> Array:
        matrix = RIDGE * np.eye(size + len(self.targets))
        matrix[size:, size:] = self._bias_ridge
        return matrix

    def _chunks(self) -> list[slice]:
        step = _CELLS_AT_ONCE // (self.targets.size + 1) + 1
        return [slice(start, start + step) for start in range(0, len(self.features), step)]


def _log_odds(rows: MemberAnswers, floors: Array) -> Array:
    """(members, classes - 1, rows): the log of each class's probability over the first's."""
    features = np.empty((rows.n_members, rows.n_classes - 1, len(rows)), np.float32)
    step = _CELLS_AT_ONCE // (rows.n_members * rows.n_classes + 1) + 1
    for start in range(0, len(rows), step):
        some = rows.answers[start : start + step]
        if some.ndim == 2 and not are_codes(some):
            second = np.minimum(some, 1, dtype=np.float32).T[:, None]
            odds = (second + floors[1]) / (1 - second + floors[0])
        else:
            given = as_probabilities(some, rows.n_classes, np.float32).transpose(1, 2, 0)
            odds = (given[:, 1:] + floors[1:, None]) / (given[:, :1] + floors[0])
        features[:, :, start : start + step] = np.log(odds)
    return features


def _flat(features: Array) -> Array:
    return features.reshape(len(features), features.shape[1] * features.shape[2])


def platt_scaling(probabilities: Array, rows: MemberAnswers) -> tuple[Array, float, Array]:
    """Calibrated scores, and the slope and offsets that give them from the log probabilities."""
    smallest = probabilities.min(where=probabilities > 0, initial=1)
    # How much rarer a class is where it gets no probability at all is fitted too.
    multiples = _ZERO_FLOORS if probabilities.min() == 0 else _ZERO_FLOORS[:1]
    prior = np.log(rows.class_totals + 1)
    fits = []
    for multiple in multiples:
        logs = np.log(np.maximum(probabilities, max(multiple * smallest, _FLOOR)))
        # Standardised, so that the fit's ridge treats timid and overconfident members alike.
        centre = logs.mean(axis=0)
        spreads = (logs - centre).std(axis=1)
        spread = max(np.sqrt(np.mean(spreads**2)), spreads.max() / _MAX_SPREADS, 1e-6)
        standard = replace(rows, answers=softmax((logs - centre) / spread + prior)[:, None])
        fit = Likelihood(standard, np.full(rows.n_classes, _FLOOR)).fit((0,))
        slope = fit.coefficients[0] / spread
        offsets = fit.biases + fit.coefficients[0] * prior - slope * centre
        fits.append((fit.loss, (slope * logs + offsets, slope, offsets)))
    return min(fits, key=lambda pair: pair[0])[1]
