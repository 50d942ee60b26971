"""The `prepare` stage: read the main data set, split it, and describe it."""

from typing import Any

import numpy as np
import pandas as pd

from coterie.arrays import Array
from coterie.data.features import FAMILIES
from coterie.data.images import open_digits
from coterie.data.labels import encode_labels
from coterie.data.sources import holds_images, locate, short_name
from coterie.data.splits import repeat_groups, stratified_parts
from coterie.data.tables import Table, load_table
from coterie.study import sizing
from coterie.study.dataset import SCORED_SETS, Dataset
from coterie.study.digits import digit_sets, features_of
from coterie.study.running.files import digest_of
from coterie.study.running.job import Job
from coterie.study.settings import Data


def prepare(job: Job) -> None:
    data = job.settings.data
    dataset = (_images if holds_images(data.source) else _table)(data, job.settings.seed)
    about = dataset.about
    sizes = ", ".join(f"{size:,} {name}" for name, size in about["sizes"].items())
    print(f"{about['name']}: {len(about['classes'])} classes; {sizes}", *about["notes"], sep="\n  ")
    job.write(dataset.files())


def _images(data: Data, seed: int) -> Dataset:
    digits = open_digits(locate(data.source))
    rows = digit_sets(digits, data, seed)
    parts = {name: features_of(digits, own, data, seed) for name, own in rows.items()}
    names = [f"{kind} {at}" for kind in data.features for at in range(FAMILIES[kind].size)]
    features = pd.DataFrame(np.concatenate([part for part, _ in parts.values()]), columns=names)
    used = np.concatenate(list(rows.values()))
    cuts = np.cumsum([len(own) for own in rows.values()])[:-1]
    sets = dict(zip(rows, np.split(np.arange(len(used)), cuts), strict=True))
    side = "x".join(map(str, digits.images(used[:1]).shape[1:]))
    notes = [f"{side} images"] + [
        "contours damaged on purpose (a simulation)"
    ] * data.damaged_contours
    about = {"families": data.features, "notes": notes, "cross_fitted": False}
    return _dataset(data, features, digits.labels[used], sets, used, parts["test"][1], about)


def _table(data: Data, seed: int) -> Dataset:
    table = load_table(data.source, data.target, data.header)
    _require_workable(table)
    groups, rows = repeat_groups(table.features), np.arange(len(table.labels))
    sizes, rng = _table_sizes(data, len(rows)), np.random.default_rng(seed)
    if cross_fitted := sizes[0] == 0:
        parts = stratified_parts(table.labels, sizes[1:], rng, groups)
        parts.insert(0, np.concatenate(parts[:2]))
    else:
        parts = stratified_parts(table.labels, sizes, rng, groups)
    if min(map(len, parts)) == 0:
        raise ValueError(
            "the split leaves a set empty: too many rows repeat, or classes are too rare"
        )
    sets = dict(zip(("training", *SCORED_SETS), parts, strict=True))
    tested = pd.util.hash_pandas_object(table.features.iloc[sets["test"]], index=False)
    about = {
        "columns": table.columns,
        "target": table.target,
        "notes": [f"the classes are in column {table.target!r}", *table.notes],
        "cross_fitted": cross_fitted,
    }
    return _dataset(data, table.features, table.labels, sets, rows, tested.tolist(), about)


def _table_sizes(data: Data, rows: int) -> list[float]:
    if (split := data.split) == "auto":
        return [share * rows for share in sizing.table_shares(rows)]
    if split.test == "hsf_7":
        raise ValueError("test: hsf_7 needs SD19's images, but the data is a table")
    sizes = [split.training, split.optimization, split.validation]
    test = max(rows - sum(sizes), 1) if split.test == "rest" else split.test
    if sum(sizes) + test > rows:
        raise ValueError(
            f"the split asks for {sum(sizes) + test:,} rows, but the table has {rows:,}"
        )
    return [*sizes, test]


def _require_workable(table: Table) -> None:
    rows = len(table.labels)
    if not sizing.MIN_ROWS <= rows <= sizing.MAX_ROWS or table.features.size > sizing.MAX_CELLS:
        raise ValueError(
            f"the table has {rows:,} rows and {table.features.size:,} cells; a study takes "
            f"{sizing.MIN_ROWS} to {sizing.MAX_ROWS:,} rows, "
            f"up to the limit of {sizing.MAX_CELLS:,} cells"
        )
    if (np.unique(table.labels, return_counts=True)[1] >= 5).sum() < 2:
        raise ValueError(f"{table.target!r} needs at least two classes with five rows or more")


def _dataset(
    data: Data,
    features: pd.DataFrame,
    labels: Array,
    sets: dict[str, Array],
    source_rows: Array,
    test_content: Any,
    about: dict[str, Any],
) -> Dataset:
    classes, (truth,) = encode_labels(labels)
    if len(classes) < 2:
        raise ValueError("the data has a single class; at least two are needed")
    about = about | {
        "name": short_name(data.source),
        "classes": classes.tolist(),
        "sizes": {name: len(rows) for name, rows in sets.items()},
        "test_rows": digest_of([test_content, labels[sets["test"]].tolist()]),
    }
    return Dataset(features, truth, sets, source_rows, about)
