"""The tables of a study, read as the settings say, and split into its sets."""

from functools import partial
from typing import Any

import numpy as np

from coterie.core import Array
from coterie.core.repeats import copies_in_features
from coterie.core.splits import Splitter
from coterie.study.defaults import affordable_folds, table_shares
from coterie.study.settings import FusionTask, Settings
from coterie.tables.encoding import MAX_CELLS
from coterie.tables.loading import Table, load_table

MIN_ROWS, MAX_ROWS = 20, 2_000_000
_READING = {"header", "sheet", "drop", "keep", "group", "time", "weight"}


def study_table(settings: Settings) -> Table:
    """The run's table, unless it is too small or too large for a study."""
    data = settings.data
    as_given = bool(settings.pool.from_mlflow)
    options = data.model_dump(include=_READING)
    table = load_table(data.source, data.target, as_given=as_given, **options)
    rows = len(table.labels)
    if not MIN_ROWS <= rows <= MAX_ROWS or table.features.size > MAX_CELLS:
        raise ValueError(
            f"the table has {rows:,} rows and {table.features.size:,} cells; a study takes "
            f"{MIN_ROWS} to {MAX_ROWS:,} rows, up to the limit of {MAX_CELLS:,} cells"
        )
    if (np.unique(table.labels, return_counts=True)[1] >= 5).sum() < 2:
        raise ValueError(f"{table.target!r} needs at least two classes with five rows or more")
    return table


def task_table(settings: Settings, task: FusionTask) -> Table:
    return load_table(task.source, task.target, **reading_options(settings, task))


def reading_options(settings: Settings, task: FusionTask) -> dict[str, Any]:
    """The arguments of `load_table` for a task. The settings' apply to the run's table only."""
    return settings.data.model_dump(
        include=_READING if task.source == settings.data.source else set()
    )


def set_sizes(settings: Settings, table: Table, rows: int) -> dict[str, float]:
    """How many of the table's usable `rows` each set should get."""
    if (split := settings.data.split) == "auto":
        n_folds = affordable_folds(rows, len(table.schema.features), len(np.unique(table.labels)))
        shares = table_shares(settings, rows, n_folds)
        return {name: share * rows for name, share in shares.items()}
    if split.test == "hsf_7":
        raise ValueError("test: hsf_7 needs SD19's images, but the data is a table")
    sizes = split.model_dump(exclude={"test"})
    sizes["test"] = max(rows - sum(sizes.values()), 1) if split.test == "rest" else split.test
    if (asked := sum(sizes.values())) > rows:
        raise ValueError(f"the split asks for {asked:,} rows, but the table has {rows:,}")
    return sizes


def splitter_for(table: Table, rng: np.random.Generator) -> Splitter:
    """The splitter that respects the table's groups, repeated rows, times and weights."""
    in_time_order = table.times is not None
    return Splitter(
        table.labels,
        rng,
        groups=table.groups,
        times=table.times,
        weights=table.weights,
        find_copies=partial(copies_in_features, table.features, table.labels, in_time_order),
    )


def split_table(splitter: Splitter, sizes: list[float]) -> list[Array]:
    """The splitter's parts, unless one that should have rows has none."""
    parts = splitter.parts(sizes)
    if any(size and not len(part) for size, part in zip(sizes, parts, strict=True)):
        raise ValueError(
            "the split leaves a set empty: there are too few groups or times, too many rows "
            "repeat, or the classes are too rare"
        )
    return parts
