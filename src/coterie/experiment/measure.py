"""The `measure` stage: the members' costs. Timings are stored, so what follows is repeatable."""

from typing import Any

from coterie.experiment.artifacts.dataset import Dataset
from coterie.experiment.artifacts.pool import SavedPool
from coterie.experiment.artifacts.predictions import Predictions
from coterie.experiment.settings.schema import Settings


def measure(
    settings: Settings,
    data: Dataset,
    predictions: Predictions,
    pool: SavedPool,
    sweep: SavedPool | None = None,
) -> dict[str, Any]:
    if not settings.search.timed:
        return {"unit": None, "overhead": 0, "members": settings.search.costs}
    from coterie.experiment.timing import timed_costs  # slow to load, and seldom wanted

    overhead, costs = timed_costs(settings, data, sweep or pool, predictions.names)
    return {"unit": "ms", "overhead": overhead, "members": costs}
