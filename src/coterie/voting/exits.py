"""Early exit: how far ahead a class must be, and the stages of a vote or a mean."""

from dataclasses import replace
from itertools import permutations

import numpy as np

from coterie.arrays import Array
from coterie.voting.answers import Rows, as_codes
from coterie.voting.combiners import Tally
from coterie.voting.combiners.base import leads, softmax

_GROWTH = 1.2  # of the number of members asked, from one stage to the next
_POWERS = (0.0, 0.25, 0.5)  # tried, of the votes cast, to which the gaps are proportional
_LOG_SHARPNESSES = np.linspace(-7, 3, 51)
_TAIL_ROWS = 30
_MOST_ROWS = 5_000  # to fit one temperature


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
    return shape * (needs[0] - _tail(needs, _TAIL_ROWS)[2] * np.log(expected))


def rough_gaps(allowance: float, ahead: Array, changed: Array, shape: Array) -> Array:
    """The same from a fitted tail, to compare plans by: the luck of one row would pick a plan."""
    needs = _needs(ahead, changed, shape)
    expected = allowance * (len(needs) + 1)
    count, start, scale = _tail(needs, max(_TAIL_ROWS, int(2 * expected)))
    return shape * max(start + scale * np.log((count + 1) / expected), 0)


def _needs(ahead: Array, changed: Array, shape: Array) -> Array:
    """For each row, falling: the multiple of `shape` that keeps its label."""
    return np.sort((ahead * changed / shape[:, None]).max(axis=0))[::-1]


def _tail(needs: Array, most: int) -> tuple[int, float, float]:
    """How many of the greatest needs make the tail, where it starts, and their mean excess."""
    count = min(most, np.count_nonzero(needs), len(needs) - 1)
    return count, needs[count], ((needs[:count] - needs[count]).sum() + 1) / (count + 1)


def exit_stages(ahead: Array, gaps: Array) -> Array:
    """Each row's first stage whose gap its lead exceeds; past the last, if there is none."""
    return np.vstack([ahead > gaps[:, None], np.ones(ahead.shape[1], bool)]).argmax(axis=0)


def with_stops(tally: Tally, rows: Rows, costs: Array, allowance: float) -> Tally:
    """A vote or a mean that stops early, with calibrated probabilities."""
    ask, costs = tally.asking(rows.answers, tally.members), costs[tally.members]
    labels = tally.predict(ask, len(rows))
    agrees = as_codes(rows.answers[:, tally.members]) == labels[:, None]
    order = _order(agrees, tally.votes, costs)
    steps = np.arange(np.log(len(order)) / np.log(_GROWTH))
    stops = np.setdiff1d((_GROWTH**steps).astype(np.intp), len(order))

    # An order flatters the rows that it was found on, so each half is asked in the other's.
    ahead, changed = np.empty((len(stops), len(rows))), np.empty((len(stops), len(rows)), bool)
    for half, other in permutations((slice(0, None, 2), slice(1, None, 2))):
        totals = np.zeros((len(labels[half]), rows.n_classes))
        for stage, some in enumerate(
            np.split(_order(agrees[other], tally.votes, costs), stops)[:-1]
        ):
            totals += tally.totals(ask, some, half, len(totals))
            ahead[stage, half] = leads(totals)
            changed[stage, half] = totals.argmax(axis=1) != labels[half]

    gaps = np.zeros(0)
    if len(stops):
        cast = tally.votes[order].cumsum()[stops - 1]
        left, spent = tally.votes.sum() - cast, costs[order].cumsum()[np.r_[stops, 0] - 1]
        unit = tally.votes.mean()
        shapes = (
            unit * (cast / unit) ** power * np.sqrt(left / (cast + left)) for power in _POWERS
        )
        # A lead beyond the votes that are left is safe whatever the rows say.
        options = [np.minimum(gaps_within(allowance, ahead, changed, own), left) for own in shapes]
        gaps = min(options, key=lambda own: spent[exit_stages(ahead, own)].mean())
        stops, gaps = stops[gaps < cast], gaps[gaps < cast]

    totals, stages = tally.count(ask, len(rows), order, stops, gaps)
    sharpness = _sharpness(tally.evidence(totals), stages, len(stops) + 1, rows)
    return replace(tally, order=order, stops=stops, gaps=gaps, sharpness=sharpness)


def _order(agrees: Array, votes: Array, costs: Array) -> Array:
    """First those that bring most votes for the ensemble's own labels, for what they cost."""
    useful = votes * (agrees.sum(axis=0) + 1)
    return np.lexsort((-useful, costs / useful))


def _sharpness(evidence: Array, stages: Array, n_stages: int, rows: Rows) -> Array:
    """Each stage's most likely inverse temperature, drawn toward that of the stages near it."""
    weights = rows.row_weights
    losses = np.zeros((n_stages, len(_LOG_SHARPNESSES)))
    for stage in np.unique(stages):
        own = np.flatnonzero(stages == stage)
        step = len(own) // _MOST_ROWS + 1
        own = own[::step]
        for at, sharpness in enumerate(np.exp(_LOG_SHARPNESSES)):
            chances = softmax(sharpness * evidence[own])[np.arange(len(own)), rows.truth[own]]
            losses[stage, at] = -step * weights[own] @ np.log(chances + 1e-300)
    nearness = 0.2 ** np.abs(np.subtract.outer(np.arange(n_stages), np.arange(n_stages)))
    return np.exp(_LOG_SHARPNESSES[(nearness @ losses + _LOG_SHARPNESSES**2 / 8).argmin(axis=1)])
