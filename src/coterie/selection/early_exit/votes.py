"""Early exit for a vote or a mean: whom to ask first, when to stop, and how sure to be then."""

from dataclasses import replace
from functools import partial
from itertools import permutations

import numpy as np

from coterie.core import Array
from coterie.core.answers import MemberAnswers, as_codes
from coterie.selection.combiners import Tally, leads, softmax
from coterie.selection.early_exit import exit_stages, gaps_within, rough_gaps

_GROWTH = 1.2  # of the number of members asked, from one stage to the next
_POWERS = (0.0, 0.25, 0.5)  # tried, of the votes cast, to which the gaps are proportional
_LOG_SHARPNESSES = np.linspace(-7, 3, 81)
_BORROWED_ROWS = 30  # what the stages near one count for in its temperature
_MOST_ROWS = 5_000  # to fit one temperature


def with_stops(
    tally: Tally, rows: MemberAnswers, held: MemberAnswers, costs: Array, allowance: float
) -> Tally:
    """The tally with early exit. `held` are those of the rows that its members weren't found on."""
    costs, labels = costs[tally.members], tally.decide(tally.apply(rows.answers))
    agrees = as_codes(rows.answers[:, tally.members]) == labels[:, None]
    order = _order(agrees, tally.votes, costs)
    steps = np.arange(np.log(len(order)) / np.log(_GROWTH))
    stops = np.setdiff1d((_GROWTH**steps).astype(np.intp), len(order))

    # An order flatters the rows that it was found on, so each half is asked in the other's.
    ask = tally.asking(rows.answers, tally.members)
    ahead, changed = np.empty((len(stops), len(rows))), np.empty((len(stops), len(rows)), bool)
    for half, other in permutations((slice(0, None, 2), slice(1, None, 2))):
        totals = np.zeros((len(labels[half]), rows.n_classes))
        turns = np.split(_order(agrees[other], tally.votes, costs), stops)
        for stage, some in enumerate(turns[:-1]):
            totals += tally.totals(some, partial(ask, rows=half))
            ahead[stage, half] = leads(tally.weighted(totals))
            changed[stage, half] = tally.weighted(totals).argmax(axis=1) != labels[half]

    cast, spent = tally.votes[order].cumsum()[stops - 1], costs[order].cumsum()[[*stops - 1, -1]]
    left, unit = tally.votes.sum() - cast, tally.votes.mean()

    def mean_cost(shape: Array) -> float:
        return spent[exit_stages(ahead, rough_gaps(allowance, ahead, changed, shape))].mean()

    shapes = (unit * (cast / unit) ** power * np.sqrt(left / (cast + left)) for power in _POWERS)
    # A lead beyond the votes that are left is safe whatever the rows say.
    gaps = np.minimum(gaps_within(allowance, ahead, changed, min(shapes, key=mean_cost)), left)
    reached = gaps < cast
    staged = replace(tally, order=order, stops=stops[reached], gaps=gaps[reached])
    # A threshold was set on the plain mean, so it would not fit recalibrated probabilities.
    return _calibrated(staged, rows, held) if tally.class_weights is None else staged


def _order(agrees: Array, votes: Array, costs: Array) -> Array:
    """First those that bring most votes for the ensemble's own labels, for what they cost."""
    useful = votes * (agrees.sum(axis=0) + 1)
    return np.lexsort((-useful, costs / useful))


def _calibrated(tally: Tally, rows: MemberAnswers, held: MemberAnswers) -> Tally:
    """All rows set the stages' temperatures. Most flatter the members, so `held` rescales them."""

    def settled(own: MemberAnswers) -> tuple[Array, Array]:
        ask = tally.asking(own.answers, tally.members)
        totals, stages = tally.run_stages(ask, len(own))
        return tally.evidence(totals), stages

    sharpness = _sharpness(*settled(rows), len(tally.stops) + 1, rows)
    evidence, stages = settled(held)
    scale = _sharpness(sharpness[stages, None] * evidence, np.zeros_like(stages), 1, held)
    return replace(tally, sharpness=sharpness * np.minimum(scale, 1))


def _sharpness(evidence: Array, stages: Array, n_stages: int, rows: MemberAnswers) -> Array:
    """Each stage's most likely inverse temperature, drawn toward that of the stages near it."""
    weights, losses = rows.row_weights, np.zeros((n_stages, len(_LOG_SHARPNESSES)))
    for stage in np.unique(stages):
        own = np.flatnonzero(stages == stage)
        step = len(own) // _MOST_ROWS + 1
        own = own[::step]
        for at, sharpness in enumerate(np.exp(_LOG_SHARPNESSES)):
            chances = softmax(sharpness * evidence[own])[np.arange(len(own)), rows.truth[own]]
            losses[stage, at] = -step * weights[own] @ np.log(chances + 1e-300)
    sizes, places = np.bincount(stages, weights, n_stages), np.arange(n_stages)
    nearness = 0.5 ** np.abs(places[:, None] - places) / (sizes + _BORROWED_ROWS)
    borrowed = _BORROWED_ROWS * nearness @ losses / (nearness @ sizes)[:, None]
    return np.exp(_LOG_SHARPNESSES[(losses + borrowed + _LOG_SHARPNESSES**2 / 8).argmin(axis=1)])
