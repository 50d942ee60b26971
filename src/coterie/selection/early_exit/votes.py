"""Early exit for a vote or a mean: whom to ask first, when to stop, and how sure to be then.

The members are asked in a fixed order. A *stop* is a number of members after which a row may be
answered. The few votes cast by then are rough probabilities, so each stop also gets a *sharpness*:
the inverse of a temperature, which calibrates them.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import permutations

import numpy as np

from coterie.core import Array
from coterie.core.answers import MemberAnswers, as_codes
from coterie.core.metrics import Metric
from coterie.selection.combiners import Tally, softmax
from coterie.selection.early_exit.allowance import Allowance, StageAnswers, mean_cost

_GROWTH = 1.2  # of the number of members asked, from one stage to the next
_POWERS = (0.0, 0.25, 0.5)  # the gaps grow with one of these powers of the votes cast
_LOG_SHARPNESSES = np.linspace(-7, 3, 81)
_BORROWED_ROWS = 30  # in a stage's temperature, its neighbours count as this many rows
_MAX_ROWS = 5_000  # to fit one temperature


def with_stops(
    tally: Tally,
    rows: MemberAnswers,
    held: MemberAnswers,
    metrics: Sequence[Metric],
    costs: Array,
    tolerance: float,
) -> Tally:
    """The tally with early exit that costs the labels and the metrics at most `tolerance`.

    `held` are those of the rows that its members weren't found on.
    """
    allowance = Allowance(tolerance, tally, rows, metrics)
    costs = costs[tally.members]
    agrees = as_codes(rows.answers[:, tally.members]) == allowance.labels[:, None]
    order = _order(agrees, tally.votes, costs)
    steps = np.arange(np.log(len(order)) / np.log(_GROWTH))
    stops = np.setdiff1d((_GROWTH**steps).astype(np.intp), len(order))
    stages = _stages(tally, allowance, agrees, costs, stops)

    cast = tally.votes[order].cumsum()[stops - 1]
    left = tally.votes.sum() - cast
    spent = costs[order].cumsum()[[*stops - 1, -1]]
    unit = tally.votes.mean()
    candidates = [
        unit * (cast / unit) ** power * np.sqrt(left / (cast + left)) for power in _POWERS
    ]

    def cost_with(relative_gaps: Array) -> float:
        return mean_cost(stages, allowance.gaps(stages, relative_gaps, rough=True), spent)

    gaps = allowance.gaps(stages, min(candidates, key=cost_with))
    only_labels_count = not any(metric.needs_probabilities for metric in metrics)
    if only_labels_count:
        gaps = np.minimum(gaps, left)  # a lead beyond the votes that are left is always safe
    reachable = gaps < cast
    staged = replace(tally, order=order, stops=stops[reachable], gaps=gaps[reachable])
    # A temperature for each stage would upset a threshold, and the ranking across stages.
    if only_labels_count and tally.class_weights is None:
        return _calibrated(staged, rows, held)
    return staged


def _stages(
    tally: Tally, allowance: Allowance, agrees: Array, costs: Array, stops: Array
) -> list[StageAnswers]:
    """What each stop would say about every row.

    An order looks too good on the rows that it was found on. So each half of the rows is asked in
    the order that the other half gives.
    """
    rows = allowance.rows
    ask = tally.asking(rows.answers, tally.members)

    def answer(half: slice, at: int) -> Array:
        return ask(at, half)

    turns = [
        (half, np.split(_order(agrees[other], tally.votes, costs), stops))
        for half, other in permutations((slice(0, None, 2), slice(1, None, 2)))
    ]
    totals, stages = np.zeros((len(rows), rows.n_classes)), []
    for stage in range(len(stops)):
        for half, asked in turns:
            totals[half] += tally.totals(asked[stage], partial(answer, half))
        stages.append(allowance.stage(tally, totals))
    return stages


def _order(agrees: Array, votes: Array, costs: Array) -> Array:
    """First those that bring most votes for the ensemble's own labels, for what they cost."""
    useful = votes * (agrees.sum(axis=0) + 1)
    return np.lexsort((-useful, costs / useful))


def _calibrated(tally: Tally, rows: MemberAnswers, held: MemberAnswers) -> Tally:
    """The tally with a temperature for each stage.

    They are fitted on all rows. The members were chosen on most of those and look too good there,
    so the `held` rows then soften all the temperatures by one factor.
    """

    def settled(part: MemberAnswers) -> tuple[Array, Array]:
        ask = tally.asking(part.answers, tally.members)
        totals, stages = tally.run_stages(ask, len(part))
        return tally.evidence(totals), stages

    sharpness = _sharpness(*settled(rows), len(tally.stops) + 1, rows)
    evidence, stages = settled(held)
    scale = _sharpness(sharpness[stages, None] * evidence, np.zeros_like(stages), 1, held)
    return replace(tally, sharpness=sharpness * np.minimum(scale, 1))


def _sharpness(evidence: Array, stages: Array, n_stages: int, rows: MemberAnswers) -> Array:
    """Each stage's most likely inverse temperature, drawn toward that of the stages near it."""
    weights, losses = rows.row_weights, np.zeros((n_stages, len(_LOG_SHARPNESSES)))
    for stage in np.unique(stages):
        answered = np.flatnonzero(stages == stage)
        step = len(answered) // _MAX_ROWS + 1
        sample = answered[::step]
        for at, sharpness in enumerate(np.exp(_LOG_SHARPNESSES)):
            probabilities = softmax(sharpness * evidence[sample])
            of_truth = probabilities[np.arange(len(sample)), rows.truth[sample]]
            losses[stage, at] = -step * weights[sample] @ np.log(of_truth + 1e-300)
    sizes, places = np.bincount(stages, weights, n_stages), np.arange(n_stages)
    nearness = 0.5 ** np.abs(places[:, None] - places) / (sizes + _BORROWED_ROWS)
    borrowed = _BORROWED_ROWS * nearness @ losses / (nearness @ sizes)[:, None]
    return np.exp(_LOG_SHARPNESSES[(losses + borrowed + _LOG_SHARPNESSES**2 / 8).argmin(axis=1)])
