"""Early exit: how far ahead a class must be for a stage to answer."""

import numpy as np

from coterie.core import Array

_TAIL_ROWS = 30
_CAUTION = 3.0  # times the fitted tail's scale, which few rows understate


def gaps_within(allowance: float, ahead: Array, changed: Array, shape: Array) -> Array:
    """The least multiple of `shape` that, as gaps, changes `allowance` of new rows' labels.

    `ahead` and `changed` are (stages, rows): the best class's lead, and whether it differs from
    the whole ensemble's. A new row is as likely as each of these n to need the widest gaps, so
    gaps that change k of them change (k + 1) / (n + 1) of new rows (conformal risk control). Where
    even k = 0 is too many, the gaps widen as an exponential tail would have it.
    """
    needs = _needs(ahead, changed, shape)
    expected = allowance * (len(needs) + 1)
    if expected >= 1:
        return shape * needs[int(expected) - 1] * (1 + 1e-9)
    return shape * (needs[0] - _CAUTION * _tail(needs, _TAIL_ROWS)[2] * np.log(expected))


def rough_gaps(allowance: float, ahead: Array, changed: Array, shape: Array) -> Array:
    """The same from a fitted tail, to compare plans by: the luck of one row would pick a plan."""
    needs = _needs(ahead, changed, shape)
    expected = allowance * (len(needs) + 1)
    count, start, scale = _tail(needs, max(_TAIL_ROWS, int(2 * expected)))
    return shape * max(start + scale * np.log((count + 1) / expected), 0)


def _needs(ahead: Array, changed: Array, shape: Array) -> Array:
    """For each row, falling: the multiple of `shape` that keeps its label."""
    return np.sort((ahead * changed / shape[:, None]).max(axis=0, initial=0))[::-1]


def _tail(needs: Array, most: int) -> tuple[int, float, float]:
    """How many of the greatest needs make the tail, where it starts, and their mean excess."""
    count = min(most, int(np.count_nonzero(needs)), len(needs) - 1)
    return count, needs[count], ((needs[:count] - needs[count]).sum() + 1) / (count + 1)


def exit_stages(ahead: Array, gaps: Array) -> Array:
    """Each row's first stage whose gap its lead exceeds; past the last, if there is none."""
    return np.vstack([ahead > gaps[:, None], np.ones(ahead.shape[1], bool)]).argmax(axis=0)
