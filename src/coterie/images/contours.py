"""The selection paper's 132 features: concavities, contour steps and ink, in six zones."""

import numpy as np

from coterie.core import Array
from coterie.core.compiled import inlined, kernel

SIZE = 132

_N, _E, _S, _W = range(4)
_ROW_STEP = np.array([-1, -1, 0, 1, 1, 1, 0, -1])  # N, NE, ... NW
_COLUMN_STEP = np.array([0, 1, 1, 1, 0, -1, -1, -1])
_ESCAPES = np.array([(_W, _N), (_E, _N), (_S, _W), (_S, _E)])
_ENCLOSED, _FIRST_STEP, _INK, _PER_ZONE = 4, 13, 21, 22

# A paper pixel's feature, by its open sides as bits; other patterns count nowhere.
_CONCAVITY = np.full(16, -1)
_CONCAVITY[[0b0001, 0b0010, 0b0100, 0b1000, 0b0011, 0b0110, 0b1100, 0b1001]] = range(5, 13)


@inlined
def _zone(row: int, column: int, height: int, width: int) -> int:
    return 2 * ((row >= height // 3) + (row >= 2 * (height // 3))) + (column >= width // 2)


@kernel
def _room(ink: Array) -> Array:
    """Paper pixels between each pixel and the ink to its N, E, S and W; negative if none."""
    height, width = ink.shape
    room = np.full((4, height, width), -(2**30), np.int32)
    for row in range(1, height):
        low = height - 1 - row
        for column in range(width):
            above, below = room[_N, row - 1, column], room[_S, low + 1, column]
            room[_N, row, column] = 0 if ink[row - 1, column] else above + 1
            room[_S, low, column] = 0 if ink[low + 1, column] else below + 1
    for row in range(height):
        west = east = -(2**30)
        for column in range(1, width):
            west = 0 if ink[row, column - 1] else west + 1
            east = 0 if ink[row, width - column] else east + 1
            room[_W, row, column], room[_E, row, width - 1 - column] = west, east
    return room


@inlined
def _escape(room: Array, row: int, column: int) -> int:
    for way in range(4):
        walk, slide = _ESCAPES[way, 0], _ESCAPES[way, 1]
        for step in range(room[walk, row, column] + 1):
            r, c = row + step * _ROW_STEP[2 * walk], column + step * _COLUMN_STEP[2 * walk]
            run = room[slide, r, c]
            if run < 0:
                return way
            if room[walk, r + run * _ROW_STEP[2 * slide], c + run * _COLUMN_STEP[2 * slide]] < 0:
                return way
    return _ENCLOSED


@kernel
def _trace(ink: Array, row: int, column: int, traced: Array, steps: Array) -> int:
    """Follow the border with paper to its west clockwise, counting `steps` by zone and heading.

    Returns its length, or -1 for a hole's border, which encloses a negative area.
    """
    height, width = ink.shape
    r, c, look, first_heading, length, area = row, column, 6, -1, 0, 0
    while True:
        heading = -1
        for turn in range(8):
            way = (look + turn) & 7
            to_r, to_c = r + _ROW_STEP[way], c + _COLUMN_STEP[way]
            if 0 <= to_r < height and 0 <= to_c < width and ink[to_r, to_c]:
                heading = way
                break
            if way == 6:
                traced[r, c] = True
        if heading < 0 or (r == row and c == column and heading == first_heading):
            return length if area >= 0 else -1
        if length == 0:
            first_heading = heading
        steps[_zone(r, c, height, width), heading] += 1
        area += c * to_r - to_c * r
        r, c, look, length = to_r, to_c, (heading + 6 - (heading & 1)) & 7, length + 1


@kernel
def describe(ink: Array) -> Array:
    """The features of a binary image that is cropped to its ink."""
    height, width = ink.shape
    counts = np.zeros((6, _PER_ZONE))
    room = _room(ink)
    traced = np.zeros((height, width), np.bool_)
    longest = 0
    for row in range(height):
        for column in range(width):
            zone = _zone(row, column, height, width)
            if ink[row, column]:
                counts[zone, _INK] += 1
                if (column == 0 or not ink[row, column - 1]) and not traced[row, column]:
                    steps = np.zeros((6, 8))
                    length = _trace(ink, row, column, traced, steps)
                    if length > longest:
                        longest = length
                        for part, heading in np.ndindex(6, 8):
                            counts[part, _FIRST_STEP + heading] = steps[part, heading]
                continue
            sides = 0
            for side in range(4):
                sides |= (room[side, row, column] < 0) << side
            feature = _CONCAVITY[sides] if sides else _escape(room, row, column)
            if feature >= 0:
                counts[zone, feature] += 1
    for start, stop in ((0, _FIRST_STEP), (_FIRST_STEP, _INK), (_INK, _PER_ZONE)):
        total = max(counts[:, start:stop].sum(), 1.0)
        for zone, feature in np.ndindex(6, stop - start):
            counts[zone, start + feature] /= total
    return counts.ravel()
