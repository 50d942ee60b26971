"""The two stages that run the pool's members.

The stage `predict` trains them, and stores their answers on rows that they were not trained on.
The stage `measure` times them. Its timings are stored, so that what follows can be repeated.
"""

import warnings
from typing import Any

import numpy as np

from coterie.core import Array
from coterie.core.parallel import Map
from coterie.core.rows import take_rows
from coterie.members import listing
from coterie.members.latency import member_milliseconds
from coterie.members.matching import warn_if_worse_than_chance
from coterie.members.members import Kind, Members
from coterie.study.artifacts.catalogue import Dataset, SavedMember, SavedPool, ScoredSets
from coterie.study.pool import StudyPool, saved_member
from coterie.study.settings import Settings
from coterie.tables.encoding import MAX_CELLS


def train_pool(
    settings: Settings, data: Dataset, map_tasks: Map, sweep: SavedPool | None = None
) -> tuple[ScoredSets, list[SavedMember]]:
    """The members' held-out answers, and the members that answered for the test rows."""
    study_pool, saved = StudyPool(settings, data, map_tasks), []
    if sweep:
        names, answers = _ask_sweep(study_pool, sweep)
    elif study_pool.kind == "subspaces":
        names = study_pool.names
        _require_within_limit(data, len(names))
        answers = study_pool.untrained.held_out(Members.codes)
    else:
        pool, names = study_pool.untrained, study_pool.names
        _require_within_limit(data, len(names) * len(pool.classes))
        answers = pool.held_out(_probabilities, share_steps=True, keep_members=True)
        saved = [saved_member(name, member) for name, member in pool.judged.estimators.items()]
    sets = study_pool.by_set(answers)
    if sweep:
        warn_if_worse_than_chance(names, sets["optimization"].answers, sets["optimization"].truth)
    return ScoredSets(names, sets, data.about.get("in_time_order", False)), saved


def measure_costs(
    settings: Settings,
    data: Dataset,
    predictions: ScoredSets,
    pool: SavedPool,
    map_tasks: Map,
    sweep: SavedPool | None = None,
) -> dict[str, Any]:
    """Each member's milliseconds for one row; or the costs in the settings, if there are any."""
    if not settings.search.timed:
        return {"unit": None, "members": settings.search.costs}
    study_pool = StudyPool(settings, data, map_tasks)
    members = study_pool.judged(sweep or pool, predictions.names)
    kind: Kind = "codes" if study_pool.kind == "subspaces" else "probabilities"
    costs = member_milliseconds(members, study_pool.X, kind)
    return {"unit": "ms", "members": dict(zip(predictions.names, costs.tolist(), strict=True))}


def _probabilities(members: Members, X: Any) -> Array:
    return members.probabilities(X).astype(np.float32)


def _ask_sweep(study_pool: StudyPool, sweep: SavedPool) -> tuple[list[str], Array]:
    """The names and answers of the models that can answer. One is in memory at a time."""
    data, classes = study_pool.data, study_pool.classes
    _require_within_limit(data, len(sweep.entries) * len(classes))
    X, answers = take_rows(study_pool.X, data.scored_indices), {}
    for name in sweep.entries:
        try:
            if not listing.is_dropped(member := study_pool.load(sweep, name)):
                answers[name] = _probabilities(Members({name: member}, classes), X)
        except Exception as error:  # a user's model may raise anything
            warnings.warn(f"member {name!r} is left out: {error}", stacklevel=1)
    if not answers:
        raise ValueError("none of the sweep's models can predict this table")
    return list(answers), np.hstack(list(answers.values()))


def _require_within_limit(data: Dataset, cells_per_row: int) -> None:
    if (cells := len(data.scored_indices) * cells_per_row) > MAX_CELLS:
        raise ValueError(
            f"the members' answers would take {cells:,} cells, over the limit of "
            f"{MAX_CELLS:,}; use fewer members, or smaller sets in data.split"
        )
