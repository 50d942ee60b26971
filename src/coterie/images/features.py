"""Turns images of handwritten digits into feature vectors.

Each image is cropped to its ink, enlarged to the size of an SD19 scan if it is a small grey one,
and binarised. A *family* of features then describes it: `contours` the binary digit, or
`gradients` the grey one.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from coterie.core import Array
from coterie.core.checks import require_choice
from coterie.core.compiled import in_threads, kernel
from coterie.images import contours, gradients


class Family(NamedTuple):
    """A kind of features: how many there are, and the function that computes them."""

    size: int
    describe: Callable[[Array, Array], Array]  # from the grey digit and its cropped ink


FAMILIES = {
    "contour": Family(contours.SIZE, lambda grey, ink: contours.describe(ink)),
    "root_contour": Family(contours.SIZE, lambda grey, ink: np.sqrt(contours.describe(ink) / 3)),
    "gradient": Family(gradients.SIZE, lambda grey, ink: gradients.describe(grey)),
}

_FRAME = 128  # the side of an SD19 image
_INK_LEVEL = 96 / 255  # of an image's strongest ink


def digit_features(images: ArrayLike, kind: str = "contour") -> Array:
    """Describe images of handwritten digits.

    Parameters
    ----------
    images : array of shape (n, height, width)
        Ink is high and paper is 0, on any scale. A grey image smaller than 128 pixels is enlarged
        first. A blank image gives zeros.
    kind : {"contour", "root_contour", "gradient"}
        The selection paper's 132 features; their square roots; or 288 gradient directions. The
        last two have unit length, so they can be joined.

    Returns
    -------
    features : array of shape (n, 132) or (n, 288)

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> digit_features(load_digits().images[:5]).shape
    (5, 132)
    """
    require_choice("kind", kind, FAMILIES)
    stack = np.asarray(images)
    if stack.ndim != 3 or 0 in stack.shape[1:] or stack.dtype.kind not in "buif":
        raise ValueError(f"images must be numbers of shape (n, height, width), not {stack.shape}")
    may_be_invalid = stack.dtype.kind in "if" and stack.size > 0
    if may_be_invalid and not (stack.min() >= 0 and stack.max() < np.inf):
        raise ValueError("images hold NaN, infinite or negative pixels")
    family = FAMILIES[kind]
    down, across = _enlarging_weights(*stack.shape[1:])
    features = np.empty((len(stack), family.size))

    def describe(part: slice) -> None:
        for number in range(part.start, part.stop):
            grey, ink = _prepare(stack[number].astype(np.float32, order="C"), down, across)
            features[number] = family.describe(grey, ink)

    in_threads(describe, len(stack), grain=64)
    return features


@cache
def _enlarging_weights(height: int, width: int) -> tuple[Array, Array]:
    """The matrices that bring an image to full size, down its columns and across its rows."""
    zoom = max(1.0, _FRAME / max(height, width))
    return _lanczos(height, round(height * zoom)), _lanczos(width, round(width * zoom))


def _lanczos(old: int, new: int) -> Array:
    """The (old, new) matrix of Lanczos weights that enlarges one axis from `old` pixels."""
    gaps = np.arange(old)[:, None] + 0.5 - (np.arange(new) + 0.5) * old / new
    weights = np.where(abs(gaps) < 3, np.sinc(gaps) * np.sinc(gaps / 3), 0)
    return (weights / weights.sum(axis=0)).astype(np.float32)


@kernel
def _bounds(image: Array, level: np.float32) -> tuple[int, int, int, int]:
    """The box around the pixels above `level`: top, bottom, left, right."""
    height, width = image.shape
    top, bottom = height, 0
    column_has_ink = np.zeros(width, np.int32)
    for row in range(height):
        row_has_ink = 0
        for column in range(width):
            is_ink = image[row, column] > level
            column_has_ink[column] |= is_ink
            row_has_ink |= is_ink
        if row_has_ink:
            top, bottom = min(top, row), row + 1
    left, right = width, 0
    for column in range(width):
        if column_has_ink[column]:
            left, right = min(left, column), column + 1
    return top, max(top, bottom), left, max(left, right)


@kernel
def _stretch(image: Array, weights: Array) -> Array:
    """`weights.T @ image`, skipping the many zero weights."""
    result = np.zeros((weights.shape[1], image.shape[1]), np.float32)
    for new in range(weights.shape[1]):
        for old in range(len(weights)):
            weight = weights[old, new]
            if weight != 0:
                for column in range(image.shape[1]):
                    result[new, column] += weight * image[old, column]
    return result


@kernel
def _crop_weights(weights: Array, start: int, stop: int) -> Array:
    """The weights of the old pixels `start:stop`, for the new pixels within one of them."""
    zoom = weights.shape[1] / len(weights)
    new_start, new_stop = max(0, int((start - 1) * zoom)), int((stop + 1) * zoom)
    return weights[start:stop, new_start:new_stop].copy()


@kernel
def _prepare(image: Array, down: Array, across: Array) -> tuple[Array, Array]:
    """The digit at full size: in grey from 0 to 1, and binarised and cropped."""
    top, bottom, left, right = _bounds(image, np.float32(0))
    grey = image[top:bottom, left:right].copy()
    peak, faintest = np.float32(0), np.float32(np.inf)
    for value in grey.ravel():
        peak = max(peak, value)
        faintest = min(faintest, value if value > 0 else faintest)
    has_shades = faintest < peak  # enlarging a binary image would add nothing
    if has_shades and down.shape[1] > len(down):
        grey = _stretch(grey.T.copy(), _crop_weights(across, left, right))
        grey = _stretch(grey.T.copy(), _crop_weights(down, top, bottom))
    pixels = grey.ravel()
    for pixel in range(len(pixels)):
        pixels[pixel] = min(max(pixels[pixel] / peak, np.float32(0)), np.float32(1))

    top, bottom, left, right = _bounds(grey, np.float32(_INK_LEVEL))
    ink = np.empty((bottom - top, right - left), np.bool_)
    for row in range(len(ink)):
        line = grey[top + row, left:right]
        for column in range(len(line)):
            ink[row, column] = line[column] > np.float32(_INK_LEVEL)
    return grey, ink
