"""How long a study's members, and the model around them, take for one row."""

from functools import partial

import numpy as np
from sklearn.pipeline import Pipeline

from coterie.members.latency import milliseconds
from coterie.selection.combiners import mean
from coterie.selection.selector import EnsembleSelector
from coterie.serving.rows import example_rows
from coterie.study.artifacts.catalogue import Dataset, SavedPool
from coterie.study.defaults import pool_kind
from coterie.study.encoded import Encoded
from coterie.study.pool import trained_members
from coterie.study.settings import Settings


def timed_costs(
    settings: Settings, data: Dataset, saved: SavedPool, names: list[str]
) -> tuple[float, dict[str, float]]:
    """Milliseconds: of preparing a row and passing it on, and of each member with its share."""
    encoded, costs = Encoded(data), {}
    row, coded = encoded.take(data.splits["optimization"][:1]), pool_kind(settings) != "sweep"
    batches = [names] if pool_kind(settings) == "subspaces" else [[name] for name in names]
    for batch in batches:  # one saved model in memory at a time
        for name, member in trained_members(settings, encoded, saved, batch).items():
            alone = mean(np.ones(1), len(encoded.classes))
            selector = EnsembleSelector.of({name: member}, alone, encoded.classes, coded=coded)
            costs[name] = milliseconds(partial(selector.predict_proba, row))
    preparing = Pipeline(encoded.steps)
    return milliseconds(partial(preparing.transform, example_rows(preparing))), costs
