"""How long one row takes."""

from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from coterie.core import Array
from coterie.core.rows import as_rows, take_rows
from coterie.members.members import Kind, Members, Query

_AIM = 0.8  # of a limit; the rest allows for timings that vary
_BLOCKS, _CALLS = 5, 5
_PATIENCE = 0.25  # seconds per call timed, after which no further block begins


def milliseconds(call: Callable[[], object]) -> float:
    """The usual time of a call, without the spells in which the machine is busy with other work."""
    return float(_milliseconds_of([call])[0])


def member_milliseconds(members: Members, X: Any, kind: Kind = "probabilities") -> Array:
    """What each member adds to the time of one row, the first of X.

    Steps that all the members share, such as checking the row, are left out: they are paid once.
    """
    row = take_rows(as_rows(X), np.arange(1))
    common = members.routes[0].last
    while common and (common.members < len(members) or len(members) == 1):
        common = common.before
    query = Query(members, row, kind)
    prepared = query.after(common)

    def ask(member: int) -> None:
        Query(members, prepared, kind, past=common)(member)

    return _milliseconds_of([partial(ask, member) for member in range(len(members))])


def within_latency(
    choose: Callable[[float], Any],
    timing: Callable[[], float],
    costs: dict[Any, float],
    limit: float,
    max_cost: float | None = None,
) -> tuple[Any, float]:
    """Lower the members' budget until the finished model meets the limit; its choice, and its time.

    `choose(budget)` builds a model, and returns its selection. `timing()` times the last one built.
    """
    name = min(costs, key=costs.__getitem__)
    cheapest, budget = costs[name], min(_AIM * limit, max_cost or np.inf)
    while True:
        found, taken = choose(max(budget, cheapest)), timing()
        spent = np.extract(found.support, list(costs.values())).sum()
        if taken <= _AIM * limit or (spent <= cheapest and taken <= limit):
            return found, taken
        if spent <= cheapest:
            raise ValueError(
                f"no member fits in max_latency_ms={limit:g}: the cheapest, "
                f"{name!r}, takes {taken:.3g} ms"
            )
        # The time beyond the members' own is part fixed, and part grows with their number.
        budget = spent * min(0.95, _AIM * limit / taken)


def _milliseconds_of(calls: Sequence[Callable[[], object]]) -> Array:
    """Each call's median in its quietest block. The calls take turns, so noise hits all alike."""
    for call in calls:
        call()  # the first loads kernels and fills caches
    medians: list[Array] = []
    deadline = perf_counter() + _PATIENCE * len(calls)
    while len(medians) < 2 or (len(medians) < _BLOCKS and perf_counter() < deadline):
        medians.append(np.median([[*map(_seconds, calls)] for _ in range(_CALLS)], axis=0))
    return 1000 * np.min(medians, axis=0)


def _seconds(call: Callable[[], object]) -> float:
    start = perf_counter()
    call()
    return perf_counter() - start
