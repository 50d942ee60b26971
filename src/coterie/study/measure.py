"""The `measure` stage: the members' costs. Timings are stored, so what follows is repeatable."""

from typing import Any

from coterie.study.artifacts.catalogue import Dataset, SavedPool, ScoredSets
from coterie.study.settings import Settings


def measure(
    settings: Settings,
    data: Dataset,
    predictions: ScoredSets,
    pool: SavedPool,
    sweep: SavedPool | None = None,
) -> dict[str, Any]:
    if not settings.search.timed:
        return {"unit": None, "overhead": 0, "members": settings.search.costs}
    from coterie.study.timing import timed_costs  # slow to load, and seldom wanted

    overhead, costs = timed_costs(settings, data, sweep or pool, predictions.names)
    return {"unit": "ms", "overhead": overhead, "members": costs}
