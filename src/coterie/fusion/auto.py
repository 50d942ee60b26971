"""The default rule: a blend, corrected where it erred on the validation objects nearby."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.utils import gen_batches

from coterie.arrays import Array
from coterie.fusion.base import Validation, normalised, one_hot
from coterie.fusion.blend import Blend

_NARROWNESS = (1.0, 4.0)  # of the kernel, relative to the mean squared distance between objects
_RIDGES = (0.1, 0.3, 1.0, 3.0, 10.0)
_MOST_LANDMARKS, _MOST_OBJECTS = 1_000, 20_000
_FLOOR = 0.05  # of the blend's probability, which a correction can't take away


class Auto(Blend):
    """Kernel ridge regression on the blend's errors.

    Choosing one kernel and ridge on a small validation set overfits. So all of them, and no
    correction at all, are averaged with weights that fall with their leave-one-out loss.
    """

    pull = 10.0

    def fit(self, validation: Validation) -> Self:
        super().fit(validation)
        self.corrections: list[tuple[float, Array]] = []
        rows = np.random.default_rng(self.options.seed).permutation(len(validation.truth))
        points = validation.points[rows[:_MOST_OBJECTS]]
        # Copies of an object would predict each other when one is left out.
        rows = rows[list({point.tobytes(): at for at, point in enumerate(points)}.values())]
        if len(rows) < 2:
            return self
        points, blended = validation.points[rows], self.shares @ validation.probabilities[rows]
        errors = one_hot(validation.truth[rows], blended.shape[1]) - blended
        self.landmarks = points[:_MOST_LANDMARKS].copy()
        distances = _squared_distances(points, self.landmarks)
        scales = [narrowness / max(distances.mean(), 1e-300) for narrowness in _NARROWNESS]
        fits = [list(_ridge_fits(_kernel(distances, scale), errors)) for scale in scales]
        losses = [loss for own in fits for loss, _ in own]
        trust = softmax(-np.array([*losses, (errors**2).sum()]))[:-1].reshape(len(scales), -1)
        self.corrections = [
            (float(scale), np.tensordot(weights, [coefficients for _, coefficients in own], 1))
            for scale, weights, own in zip(scales, trust, fits, strict=True)
        ]
        return self

    def fuse(self, ask: Callable[[int, Any], Array], n_members: int, points: Any) -> Array:
        blended = super().fuse(ask, n_members, points)
        corrected = blended.copy()
        for rows in gen_batches(len(points), 256) if self.corrections else ():
            distances = _squared_distances(points[rows], self.landmarks)
            for scale, coefficients in self.corrections:
                corrected[rows] += _kernel(distances, scale) @ coefficients
        return normalised(np.maximum(corrected, _FLOOR * blended))


def _squared_distances(points: Array, landmarks: Array) -> Array:
    distances = points @ (-2 * landmarks.T)
    distances += np.einsum("ij,ij->i", points, points)[:, None]
    distances += np.einsum("ij,ij->i", landmarks, landmarks)
    return distances.clip(0, out=distances)


def _kernel(distances: Array, scale: float) -> Array:
    """Cauchy's."""
    values = distances + 1 / scale
    return np.divide(1 / scale, values, out=values)


def _ridge_fits(kernel: Array, errors: Array) -> Iterator[tuple[float, Array]]:
    """Each ridge's leave-one-out loss and coefficients. The first rows are the landmarks."""
    spectrum, basis = np.linalg.eigh(kernel[: kernel.shape[1]])
    kept = spectrum > 1e-8 * spectrum[-1]
    spectrum, basis = spectrum[kept], basis[:, kept] / np.sqrt(spectrum[kept])
    features = kernel @ basis
    if len(kernel) > kernel.shape[1]:  # Nystrom features need turning to be orthogonal
        spectrum, turn = np.linalg.eigh(features.T @ features)
        features, basis = features @ turn, basis @ turn
    projected, squares = features.T @ errors, features**2
    for ridge in _RIDGES:
        coefficients = projected / (spectrum + ridge)[:, None]
        leverage = squares @ (1 / (spectrum + ridge))
        left_out = (errors - features @ coefficients) / (1 - leverage)[:, None]
        yield float((left_out**2).sum()), basis @ coefficients
