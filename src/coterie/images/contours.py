"""The selection paper's 132 features of a binary digit: concavities, contour steps and ink.

The digit's bounding box is cut into six zones, three rows of two. Each zone has 22 counts:

- 13 kinds of *concavity*. A paper pixel looks north, east, south and west. If it sees no ink on
  one side, or on two adjacent sides, that gives 8 kinds. If it sees ink on all four, it tries four
  ways to escape around the ink (4 kinds), and is *enclosed* if all of them fail.
- 8 directions of the steps along the digit's longest outer contour.
- 1 count of the ink pixels.

Each of these three groups is divided by its total over the whole digit.
"""

import numpy as np

from coterie.core import Array
from coterie.core.compiled import bare_kernel, inlined, kernel

_N_ZONES, _PER_ZONE = 6, 22
SIZE = _N_ZONES * _PER_ZONE
_ENCLOSED, _FIRST_STEP, _INK = 4, 13, 21  # positions among a zone's counts

_NORTH, _EAST, _SOUTH, _WEST = range(4)  # the sides; side s is the heading 2 * s
_ROW_STEP = np.array([-1, -1, 0, 1, 1, 1, 0, -1])  # of the headings, clockwise from north
_COLUMN_STEP = np.array([0, 1, 1, 1, 0, -1, -1, -1])
_ESCAPES = np.array([(_WEST, _NORTH), (_EAST, _NORTH), (_SOUTH, _WEST), (_SOUTH, _EAST)])
_NO_INK = -(2**30)  # a gap that ends at no ink; it stays negative as the gap grows

# The count that a pixel adds to, by its pattern: paper's has a bit for each side that sees no ink.
_INK_PATTERN = 16
_FEATURE_OF = np.full(17, _PER_ZONE, np.uint8)  # those not listed go to a spare count
_FEATURE_OF[0] = _ENCLOSED  # unless it escapes
_FEATURE_OF[[0b0001, 0b0010, 0b0100, 0b1000, 0b0011, 0b0110, 0b1100, 0b1001]] = range(5, 13)
_FEATURE_OF[_INK_PATTERN] = _INK


@inlined
def _zone(row: int, column: int, height: int, width: int) -> int:
    """The zone of a pixel, numbered row by row."""
    band = (row >= height // 3) + (row >= 2 * (height // 3))
    return 2 * band + (column >= width // 2)


@kernel
def _gaps_to_ink(ink: Array) -> Array:
    """(sides, height, width): the paper pixels between each pixel and the ink on each side."""
    height, width = ink.shape
    gaps = np.full((4, height, width), _NO_INK, np.int32)
    for row in range(1, height):
        mirrored = height - 1 - row
        for column in range(width):
            above, below = gaps[_NORTH, row - 1, column], gaps[_SOUTH, mirrored + 1, column]
            gaps[_NORTH, row, column] = 0 if ink[row - 1, column] else above + 1
            gaps[_SOUTH, mirrored, column] = 0 if ink[mirrored + 1, column] else below + 1
    for row in range(height):
        west = east = _NO_INK
        for column in range(1, width):
            west = 0 if ink[row, column - 1] else west + 1
            east = 0 if ink[row, width - column] else east + 1
            gaps[_WEST, row, column] = west
            gaps[_EAST, row, width - 1 - column] = east
    return gaps


@inlined
def _escapes(gaps: Array, row: int, column: int, walk: int, slide: int) -> bool:
    """Whether a pixel gets out, on its way to the ink on the side `walk`, by turning to `slide`.

    It does if it meets no ink after that turn, or none after turning back where it meets some.
    """
    for step in range(gaps[walk, row, column] + 1):
        turn_row = row + step * _ROW_STEP[2 * walk]
        turn_column = column + step * _COLUMN_STEP[2 * walk]
        gap = gaps[slide, np.uint64(turn_row), np.uint64(turn_column)]
        if gap < 0:
            return True
        end_row = turn_row + gap * _ROW_STEP[2 * slide]
        end_column = turn_column + gap * _COLUMN_STEP[2 * slide]
        if gaps[walk, np.uint64(end_row), np.uint64(end_column)] < 0:
            return True
    return False


@inlined
def _first_escape(gaps: Array, row: int, column: int) -> int:
    """The first way by which a pixel with ink on all four sides escapes, or else `_ENCLOSED`."""
    for way in range(len(_ESCAPES)):
        if _escapes(gaps, row, column, _ESCAPES[way, 0], _ESCAPES[way, 1]):
            return way
    return _ENCLOSED


@kernel
def _count_pixels(ink: Array, gaps: Array, counts: Array) -> None:
    """Count each zone's ink pixels, and its paper pixels by their kind of concavity."""
    height, width = ink.shape
    patterns = np.empty(width, np.uint8)
    latest = np.full(width, _INK, np.uint8)  # the feature of the last pixel counted in each column
    for row in range(height):
        for column in range(width):  # a loop of its own, so that it is vectorised
            open_sides = 0
            for side in range(4):
                open_sides |= (gaps[side, row, column] < 0) << side
            patterns[column] = _INK_PATTERN if ink[row, column] else open_sides
        for start, stop in ((0, width // 2), (width // 2, width)):
            zone_counts = counts[_zone(row, start, height, width)]
            for column in range(start, stop):
                feature = _FEATURE_OF[patterns[np.uint64(column)]]
                # The enclosed pixels to its north and west have tried all of this one's ways.
                if feature == _ENCLOSED and not latest[column] == latest[column - 1] == _ENCLOSED:
                    feature = np.uint8(_first_escape(gaps, row, column))
                latest[np.uint64(column)] = feature
                zone_counts[feature] += 1


@bare_kernel
def _trace(ink: Array, first_row: int, first_column: int, traced: Array, steps: Array) -> int:
    """Follow a contour clockwise, from an ink pixel with paper to its west (Moore's tracing).

    Counts its `steps` by zone and heading, and marks as `traced` each pixel that would start the
    same contour again. Returns its length, or -1 for a hole's contour, whose area is negative.
    """
    height, width = ink.shape
    row, column = first_row, first_column
    look_from = 2 * _WEST
    first_heading = -1
    length = area = 0
    while True:
        heading = -1
        for turn in range(8):
            direction = (look_from + turn) & 7
            next_row, next_column = row + _ROW_STEP[direction], column + _COLUMN_STEP[direction]
            if 0 <= next_row < height and 0 <= next_column < width and ink[next_row, next_column]:
                heading = direction
                break
            if direction == 2 * _WEST:
                traced[row, column] = True
        is_closed = row == first_row and column == first_column and heading == first_heading
        if heading < 0 or is_closed:
            return length if area >= 0 else -1
        if length == 0:
            first_heading = heading
        steps[_zone(row, column, height, width), heading] += 1
        length += 1
        area += column * next_row - next_column * row  # the shoelace formula
        row, column = next_row, next_column
        look_from = (heading + 6 - (heading & 1)) & 7  # the last paper pixel that was passed


@kernel
def _count_steps(ink: Array, counts: Array) -> None:
    """Count the steps of the longest outer contour, by zone and heading."""
    traced = np.zeros(ink.shape, np.bool_)
    longest = 0
    for row in range(len(ink)):
        was_ink = False
        for column in range(ink.shape[1]):
            if ink[row, column] and not was_ink and not traced[row, column]:
                steps = np.zeros((_N_ZONES, 8), np.int64)
                length = _trace(ink, row, column, traced, steps)
                if length > longest:
                    longest = length
                    for zone in range(_N_ZONES):
                        for heading in range(8):
                            counts[zone, _FIRST_STEP + heading] = steps[zone, heading]
            was_ink = ink[row, column]


@kernel
def describe(ink: Array) -> Array:
    """The features of a binary image that is cropped to its ink."""
    counts = np.zeros((_N_ZONES, _PER_ZONE + 1), np.int64)
    _count_pixels(ink, _gaps_to_ink(ink), counts)
    _count_steps(ink, counts)
    features = np.empty(SIZE)
    for start, stop in ((0, _FIRST_STEP), (_FIRST_STEP, _INK), (_INK, _PER_ZONE)):
        total = 0
        for zone in range(_N_ZONES):
            for feature in range(start, stop):
                total += counts[zone, feature]
        for zone in range(_N_ZONES):
            for feature in range(start, stop):
                features[zone * _PER_ZONE + feature] = counts[zone, feature] / max(total, 1)
    return features
