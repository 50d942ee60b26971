"""The `prepare` stage: read the main data set, split it, and describe it."""

from typing import Any

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.core.labels import encode_labels, positive_class
from coterie.core.sources import holds_images, locate, short_name
from coterie.images.features import FAMILIES
from coterie.images.reading import open_digits
from coterie.study.artifacts.catalogue import SCORED_SETS, Dataset
from coterie.study.artifacts.formats import digest_of
from coterie.study.digits import digit_sets, distorted_features, features_of
from coterie.study.settings import Settings
from coterie.study.tables import set_sizes, split_table, splitter_for, study_table


def prepare(settings: Settings) -> Dataset:
    dataset = (_images if holds_images(settings.data.source) else _table)(settings)
    about = dataset.about
    # Options that don't suit these classes are refused now, before the long work.
    positive_class(about["classes"], about["class_counts"], settings.search.positive)
    if settings.search.decision and len(about["classes"]) != 2:
        raise ValueError(f"a threshold needs two classes, but there are {len(about['classes'])}")
    about["name"] = short_name(settings.data.source)
    return dataset


def _images(settings: Settings) -> Dataset:
    data, seed = settings.data, settings.seed
    digits = open_digits(locate(data.source))
    rows = digit_sets(digits, data, seed)
    features, hashes = {}, {}
    for name, indices in rows.items():
        features[name], hashes[name] = features_of(digits, indices, data, seed)
    if data.distorted_copies:
        rows["distorted"] = np.tile(rows["training"], data.distorted_copies)
        features["distorted"] = distorted_features(digits, rows["distorted"], data, seed)
    names = [f"{kind} {at}" for kind in data.features for at in range(FAMILIES[kind].size)]
    used = np.concatenate(list(rows.values()))
    cuts = np.cumsum([len(indices) for indices in rows.values()])[:-1]
    side = "x".join(map(str, digits.images(used[:1]).shape[1:]))
    notes = [f"{side} images"]
    if data.damaged_contours:
        notes.append("contours damaged on purpose (a simulation)")
    return _dataset(
        pd.DataFrame(np.concatenate(list(features.values())), columns=names),
        digits.labels[used],
        dict(zip(rows, np.split(np.arange(len(used)), cuts), strict=True)),
        {"source_rows": used},
        {"families": data.features, "notes": notes, "cross_fitted": False},
        hashes["test"],
    )


def _table(settings: Settings) -> Dataset:
    table = study_table(settings)
    splitter = splitter_for(table, np.random.default_rng(settings.seed))
    sizes = set_sizes(settings, table, len(splitter.used))
    sets = dict(zip(sizes, split_table(splitter, [*sizes.values()]), strict=True))
    notes = list(table.notes)
    if table.times is not None:
        notes.append("each set is later in time than the one before")
        lost = round(sum(sizes.values())) - sum(map(len, sets.values()))
        if splitter.inseparable is not None and lost > 0:
            notes.append(f"{lost:,} rows are in no set: their group or a copy is in another period")
    if n_weightless := len(table.labels) - len(splitter.used):
        notes.append(f"{n_weightless:,} rows are in no set, since their weight is 0")
    if cross_fitted := "training" not in sets and not settings.pool.from_mlflow:
        searched = [sets[name] for name in SCORED_SETS[:-1] if name in sets]
        sets = {"training": np.concatenate(searched)} | sets
    about = {
        "columns": table.columns,
        "target": table.target,
        "group": table.named("group"),
        "weight": table.named("weight"),
        "column_uses": [use._asdict() for use in table.uses],
        "schema": table.schema.as_dict(),
        "notes": notes,
        "hints": table.hints,
        "cross_fitted": cross_fitted,
        "in_time_order": table.times is not None,
    }
    groups = splitter.inseparable
    by_row = {
        "source_rows": np.arange(len(table.labels)),
        "groups": None if groups is None or len(set(groups)) == len(groups) else groups,
        "times": table.times,
        "weights": table.weights,
    }
    tested = table.features.iloc[sets["test"]]
    hashes = pd.util.hash_pandas_object(tested, index=False).tolist()
    dataset = _dataset(table.features, table.labels, sets, by_row, about, hashes)
    # The same rows of the same file, whichever of its columns are used.
    dataset.about["test_lines"] = digest_of([sets["test"].tolist(), table.labels.tolist()])
    return dataset


def _dataset(
    features: pd.DataFrame,
    labels: Array,
    sets: dict[str, Array],
    by_row: dict[str, Any],
    about: dict[str, Any],
    test_content: Any,
) -> Dataset:
    classes, (truth,) = encode_labels(labels)
    if len(classes) < 2:
        raise ValueError("the data has a single class; at least two are needed")
    about = about | {
        "classes": classes.tolist(),
        "class_counts": np.bincount(truth).tolist(),
        "sizes": {name: len(rows) for name, rows in sets.items()},
        "test_rows": digest_of([test_content, labels[sets["test"]].tolist()]),
    }
    by_row = {name: values for name, values in by_row.items() if values is not None}
    return Dataset(features, {"truth": truth, **by_row, **sets}, about)
