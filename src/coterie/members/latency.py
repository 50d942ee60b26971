"""How long one row takes, and how an ensemble is made to meet a limit on that.

Timings are meant to be those of a quiet machine, even if other programs are busy while they are
taken. So each is the best of many short trials, less any time spent waiting for a free core.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from coterie.core import Array
from coterie.core.rows import as_rows, take_rows
from coterie.members.asking import CompiledAsker
from coterie.members.members import Kind, Members, Query

_AIM = 0.8  # the share of a limit that is aimed at; the rest allows for timings that vary
_FEWEST_TRIALS, _MOST_TRIALS = 5, 25
_TRIAL_SECONDS = 2e-4  # a quicker call is repeated, so that reading the clock doesn't count
_PATIENCE_SECONDS = 0.25  # for each call, after which no further trial begins
_SCHEDULER_STATISTICS = Path("/proc/thread-self/schedstat")


def milliseconds(call: Callable[[], object]) -> float:
    """The time that a call takes."""
    return float(_milliseconds_of([call])[0])


def member_milliseconds(members: Members, X: Any, kind: Kind = "probabilities") -> Array:
    """What each member, compiled if it can be, adds to the time of one row, the first of X.

    Steps that all the members share, such as checking the row, are left out: they are paid once.
    """
    members, row = members.compile(X), take_rows(as_rows(X), np.arange(1))
    common = members.routes[0].last
    while common and (common.members < len(members) or len(members) == 1):
        common = common.before
    prepared = Query(members, row, kind).after(common)

    def ask(member: int) -> None:
        Query(members, prepared, kind, past=common)(member)

    calls = [
        partial(route.asker.program.run, Query(members, row, kind).after(route.last))
        if isinstance(route.asker, CompiledAsker)
        else partial(ask, member)
        for member, route in enumerate(members.routes)
    ]
    return _milliseconds_of(calls)


@dataclass(frozen=True)
class LatencyLimit:
    """The most milliseconds that a finished model may take for one row.

    Attributes
    ----------
    limit : float
    costs : mapping
        Each member's milliseconds, by name.
    max_cost : float, optional
        A further limit on the members' total.
    """

    limit: float
    costs: Mapping[Any, float]
    max_cost: float | None = None

    @property
    def first_budget(self) -> float:
        """What the members may cost together, before a finished model has been timed."""
        cheapest = min(self.costs.values())
        if cheapest > self.limit:
            raise self._unreachable(cheapest)
        return max(min(_AIM * self.limit, self.max_cost or np.inf), cheapest)

    def meet[Model](
        self, build: Callable[[float], tuple[Model, list[Any]]], time: Callable[[Model], float]
    ) -> tuple[Model, float]:
        """Lower the members' budget until the finished model is quick enough.

        `build(budget)` chooses and trains a model, and returns it with its members' names.
        The result is the first such model that meets the limit, and its time.
        """
        budget, cheapest = self.first_budget, min(self.costs.values())
        while True:
            model, names = build(budget)
            taken, spent = time(model), sum(self.costs[name] for name in names)
            if taken <= (self.limit if spent <= cheapest else _AIM * self.limit):
                return model, taken
            if spent <= cheapest:
                raise self._unreachable(taken)
            # The time beyond the members' costs is partly fixed, and partly grows with them.
            budget = max(spent * min(0.95, _AIM * self.limit / taken), cheapest)

    def _unreachable(self, taken: float) -> ValueError:
        name = min(self.costs, key=self.costs.__getitem__)
        return ValueError(
            f"no member fits in max_latency_ms={self.limit:g}: the cheapest, "
            f"{name!r}, takes {taken:.3g} ms"
        )


def _milliseconds_of(calls: Sequence[Callable[[], object]]) -> Array:
    """The calls take turns, so that a busy spell hits them all alike."""
    for call in calls:
        call()  # the first loads kernels and fills caches
    repeats = [int(_TRIAL_SECONDS / max(_seconds(call, 1), 1e-6)) + 1 for call in calls]
    deadline = perf_counter() + _PATIENCE_SECONDS * len(calls)
    trials: list[list[float]] = []
    while len(trials) < (_MOST_TRIALS if perf_counter() < deadline else _FEWEST_TRIALS):
        trials.append(list(map(_seconds, calls, repeats, strict=False)))
    # Not the very best: a wait that began just before a trial may have been taken off it.
    return 1000 * np.quantile(trials, 0.25, axis=0)


def _seconds(call: Callable[[], object], repeats: int) -> float:
    """The mean time of a call, without the waits for a free core."""
    waited, start = _seconds_waited(), perf_counter()
    for _ in range(repeats):
        call()
    elapsed = perf_counter() - start
    waited = _seconds_waited() - waited
    return (elapsed - waited if waited < elapsed else elapsed) / repeats


def _seconds_waited() -> float:
    """How long this thread has been ready to run while others had the cores. Only Linux tells."""
    try:
        return int(_SCHEDULER_STATISTICS.read_bytes().split()[1]) / 1e9
    except OSError:
        return 0.0
