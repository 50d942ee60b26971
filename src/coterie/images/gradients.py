"""Gradient features: stroke directions of the digit, upright and at a standard size."""

import numpy as np

from coterie.core import Array
from coterie.core.compiled import kernel

_SIDE, _GRID, _DIRECTIONS = 32, 6, 8
SIZE = _DIRECTIONS * _GRID**2

_SPAN = 4.4  # standard deviations of ink that the normalised frame covers
_CELL = _SIDE / _GRID
_CENTRES = (np.arange(_GRID) + 0.5) * _CELL - 0.5
_POOLING = np.exp(-((np.pi * (np.arange(_SIDE)[:, None] - _CENTRES) / (2 * _CELL)) ** 2))


@kernel
def _normalise(image: Array) -> Array:
    """Remove slant and size by moments. The result has a blank border one pixel wide."""
    height, width = image.shape
    mass = y = x = yy = xx = xy = 0.0
    for row in range(height):
        for column in range(width):
            ink = image[row, column]
            mass, y, x = mass + ink, y + ink * row, x + ink * column
            yy, xx, xy = yy + ink * row**2, xx + ink * column**2, xy + ink * row * column
    frame = np.zeros((_SIDE + 2, _SIDE + 2))
    if mass == 0:
        return frame
    y, x = y / mass, x / mass
    yy, xx, xy = yy / mass - y * y + 1 / 12, xx / mass - x * x + 1 / 12, xy / mass - x * y
    slant = xy / yy
    tall, wide = np.sqrt(yy), np.sqrt(xx - slant * xy)
    # A narrow digit is widened only part of the way, or a 1 would become a block.
    shape = np.sqrt(np.sin(np.pi / 2 * min(tall, wide) / max(tall, wide)))
    down = _SPAN / _SIDE * tall / (shape if tall < wide else 1.0)
    across = _SPAN / _SIDE * wide / (shape if wide < tall else 1.0)
    samples = max(2, int(np.ceil(max(down, across))))
    offsets = (np.arange(_SIDE * samples) + 0.5) / samples - _SIDE / 2
    for i, offset in enumerate(offsets):
        row = int(np.floor(y + offset * down + 0.5))
        if 0 <= row < height:
            centre = x + slant * offset * down + 0.5
            for j in range(_SIDE):
                for part in range(j * samples, (j + 1) * samples):
                    column = int(np.floor(centre + offsets[part] * across))
                    if 0 <= column < width:
                        frame[1 + i // samples, 1 + j] += image[row, column]
    return frame


@kernel
def describe(image: Array) -> Array:
    """The features of a grey image, as a vector of unit length."""
    frame = _normalise(image)
    pooled = np.zeros((_DIRECTIONS, _GRID, _GRID))
    for row in range(_SIDE):
        line = np.zeros((_DIRECTIONS, _GRID))
        for column in range(_SIDE):
            dx = dy = 0.0
            for at, weight in enumerate((1.0, 2.0, 1.0)):  # Sobel
                dx += weight * (frame[row + at, column + 2] - frame[row + at, column])
                dy += weight * (frame[row + 2, column + at] - frame[row, column + at])
            # The gradient is the sum of its parts along the nearest axis and nearest diagonal.
            axis = (dx < 0) if abs(dx) >= abs(dy) else 2 + (dy < 0)
            diagonal = 4 + (dx < 0) + 2 * (dy < 0)
            along, aslant = abs(abs(dx) - abs(dy)), np.sqrt(2) * min(abs(dx), abs(dy))
            for cell in range(_GRID):
                line[axis, cell] += along * _POOLING[column, cell]
                line[diagonal, cell] += aslant * _POOLING[column, cell]
        for direction, band, cell in np.ndindex(_DIRECTIONS, _GRID, _GRID):
            pooled[direction, band, cell] += line[direction, cell] * _POOLING[row, band]
    return np.sqrt(pooled.ravel() / max(pooled.sum(), 1e-300))
