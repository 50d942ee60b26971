"""The tables of a study, read as the settings say, and split into its sets."""

from typing import Any

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.core.splits import joined_groups, repeat_groups, stratified_parts
from coterie.study.defaults import table_shares
from coterie.study.settings import Settings, Task
from coterie.tables.encoding import MAX_CELLS
from coterie.tables.loading import Table, load_table

MIN_ROWS, MAX_ROWS = 20, 2_000_000
_READING = {"header", "drop", "keep", "group", "time", "weight"}


def study_table(settings: Settings) -> Table:
    data, as_given = settings.data, bool(settings.pool.from_mlflow)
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


def task_table(settings: Settings, task: Task) -> Table:
    return load_table(task.source, task.target, **reading_options(settings, task))


def reading_options(settings: Settings, task: Task) -> dict[str, Any]:
    """Those under `data` are for the run's own table."""
    return settings.data.model_dump(
        include=_READING if task.source == settings.data.source else set()
    )


def set_sizes(settings: Settings, rows: int) -> dict[str, float]:
    if (split := settings.data.split) == "auto":
        return {name: share * rows for name, share in table_shares(settings, rows).items()}
    if split.test == "hsf_7":
        raise ValueError("test: hsf_7 needs SD19's images, but the data is a table")
    sizes = split.model_dump(exclude={"test"})
    sizes["test"] = max(rows - sum(sizes.values()), 1) if split.test == "rest" else split.test
    if (asked := sum(sizes.values())) > rows:
        raise ValueError(f"the split asks for {asked:,} rows, but the table has {rows:,}")
    return sizes


def inseparable(table: Table) -> Array | None:
    """Group numbers for rows that no random split may part: those of a group, and copies."""
    return joined_groups(table.groups, repeat_groups(table.features))


def split_table(table: Table, sizes: list[float], rng: np.random.Generator) -> list[Array]:
    """Stratified parts; or with a time column, periods that follow each other."""
    if table.times is None:
        parts = stratified_parts(table.labels, sizes, rng, inseparable(table))
    else:
        parts = _periods(table.times, sizes, table.groups, rng)
    if any(size and not len(part) for size, part in zip(sizes, parts, strict=True)):
        raise ValueError(
            "the split leaves a set empty: there are too few groups or times, too many rows "
            "repeat, or the classes are too rare"
        )
    return parts


def _periods(
    times: Array, sizes: list[float], groups: Array | None, rng: np.random.Generator
) -> list[Array]:
    """The latest rows, in order of time. Rows of one moment stay together.

    A group that spans several periods keeps its rows in one of them, and loses the others.
    """
    order = times.argsort(kind="stable")
    _, moment, counts = np.unique(times, return_inverse=True, return_counts=True)
    middles = np.cumsum(counts) - counts / 2
    period = (
        np.searchsorted(len(times) - sum(sizes) + np.cumsum([0, *sizes[:-1]]), middles)[moment] - 1
    )
    if groups is not None:
        shuffled = rng.permutation(len(times))
        home = pd.Series(period[shuffled]).groupby(groups[shuffled]).first()
        period[period != home[groups].to_numpy()] = -1
    return [order[period[order] == at] for at in range(len(sizes))]
