"""Distorted copies of digits, as another hand might have written them."""

import numpy as np
from scipy import ndimage

from coterie.arrays import Array

TURN = np.radians(7)  # a standard deviation
WARP = 0.5 / 28  # the same, as a share of the image's side
_WARP_WIDTH = 3 / 28
_INK_POWERS = (0.6, 1.6)  # of the grey values: thicker and thinner strokes


def distorted(images: Array, rng: np.random.Generator) -> Array:
    """Each of (n, height, width) images turned, smoothly warped, and with more or less ink."""
    grid = np.indices(images.shape[1:], dtype=float)
    side, copies = max(images.shape[1:]), np.zeros(images.shape, np.float32)
    for copy, image in zip(copies, images, strict=True):
        if not image.any():
            continue
        centre = np.reshape(ndimage.center_of_mass(image), (2, 1, 1))
        angle = rng.normal(0, TURN)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        warp = ndimage.gaussian_filter(rng.normal(size=grid.shape), _WARP_WIDTH * side, axes=(1, 2))
        places = np.tensordot(turn, grid - centre, 1) + centre + warp * (WARP * side / warp.std())
        moved = ndimage.map_coordinates(image / image.max(), places, order=3).clip(0)
        copy[:] = np.where(moved > 0.02, moved, 0) ** np.exp(rng.uniform(*np.log(_INK_POWERS)))
    return copies
