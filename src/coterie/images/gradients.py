"""Gradient features: which way the edges of a grey digit's strokes face, and where.

The digit is set upright and scaled to a frame of 32 by 32 pixels. Each pixel's gradient is split
between the two nearest of eight directions. The strength of each direction is then pooled, with
Gaussian weights, around the points of a 6 by 6 grid. The features are the square roots of those
288 sums, scaled to unit length.
"""

import numpy as np

from coterie.core import Array
from coterie.core.compiled import inlined, kernel

_SIDE, _GRID, _DIRECTIONS = 32, 6, 8
SIZE = _DIRECTIONS * _GRID**2

_SPAN = 4.4  # standard deviations of ink that the normalised frame covers
_CELL = _SIDE / _GRID  # pixels between two points of the grid
_CENTRES = (np.arange(_GRID) + 0.5) * _CELL - 0.5
# The weight of each pixel at each point of the grid, along one axis.
_POOLING = np.exp(-((np.pi * (np.arange(_SIDE)[:, None] - _CENTRES) / (2 * _CELL)) ** 2))


@inlined
def _moments(image: Array) -> tuple[float, float, float, float, float, float]:
    """The sums over the ink of 1, y, x, y², x² and xy, where y is the row and x the column."""
    mass = y = x = yy = xx = xy = 0.0
    for row in range(len(image)):
        for column in range(image.shape[1]):
            ink = image[row, column]
            mass += ink
            y += ink * row
            x += ink * column
            yy += ink * row**2
            xx += ink * column**2
            xy += ink * row * column
    return mass, y, x, yy, xx, xy


@kernel
def _normalise(image: Array) -> Array:
    """Remove slant and size by moments. The result has a blank border one pixel wide."""
    height, width = image.shape
    frame = np.zeros((_SIDE + 2, _SIDE + 2))
    mass, y, x, yy, xx, xy = _moments(image)
    if mass == 0:
        return frame
    mean_y, mean_x = y / mass, x / mass
    variance_y = yy / mass - mean_y * mean_y + 1 / 12  # 1/12 is the variance within a pixel
    variance_x = xx / mass - mean_x * mean_x + 1 / 12
    covariance = xy / mass - mean_x * mean_y
    slant = covariance / variance_y
    spread_y, spread_x = np.sqrt(variance_y), np.sqrt(variance_x - slant * covariance)

    # A narrow digit is widened only part of the way, or a 1 would become a block.
    aspect = np.sqrt(np.sin(np.pi / 2 * min(spread_y, spread_x) / max(spread_y, spread_x)))
    step_y = _SPAN / _SIDE * spread_y / (aspect if spread_y < spread_x else 1.0)
    step_x = _SPAN / _SIDE * spread_x / (aspect if spread_x < spread_y else 1.0)

    # Each pixel of the frame sums a square of samples, close enough to miss no pixel of the image.
    n_samples = max(2, int(np.ceil(max(step_y, step_x))))
    offsets = (np.arange(_SIDE * n_samples) + 0.5) / n_samples - _SIDE / 2
    for sample_y, offset in enumerate(offsets):
        row = int(np.floor(mean_y + offset * step_y + 0.5))
        if 0 <= row < height:
            centre = mean_x + slant * offset * step_y + 0.5
            for frame_column in range(_SIDE):
                for sample_x in range(frame_column * n_samples, (frame_column + 1) * n_samples):
                    column = int(np.floor(centre + offsets[sample_x] * step_x))
                    if 0 <= column < width:
                        frame[1 + sample_y // n_samples, 1 + frame_column] += image[row, column]
    return frame


@kernel
def describe(image: Array) -> Array:
    """The features of a grey image, as a vector of unit length."""
    frame = _normalise(image)
    pooled = np.zeros((_DIRECTIONS, _GRID, _GRID))
    for row in range(_SIDE):
        line = np.zeros((_DIRECTIONS, _GRID))  # this row, pooled across
        for column in range(_SIDE):
            dx = dy = 0.0
            for shift, weight in enumerate((1.0, 2.0, 1.0)):  # Sobel
                dx += weight * (frame[row + shift, column + 2] - frame[row + shift, column])
                dy += weight * (frame[row + 2, column + shift] - frame[row, column + shift])
            # The gradient is the sum of its parts along the nearest axis and nearest diagonal.
            axis = (dx < 0) if abs(dx) >= abs(dy) else 2 + (dy < 0)
            diagonal = 4 + (dx < 0) + 2 * (dy < 0)
            along_axis = abs(abs(dx) - abs(dy))
            along_diagonal = np.sqrt(2) * min(abs(dx), abs(dy))
            for cell in range(_GRID):
                line[axis, cell] += along_axis * _POOLING[column, cell]
                line[diagonal, cell] += along_diagonal * _POOLING[column, cell]
        for direction, band, cell in np.ndindex(_DIRECTIONS, _GRID, _GRID):
            pooled[direction, band, cell] += line[direction, cell] * _POOLING[row, band]
    return np.sqrt(pooled.ravel() / max(pooled.sum(), 1e-300))
