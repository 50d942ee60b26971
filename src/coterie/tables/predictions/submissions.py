"""An ensemble's test predictions as the table to hand in."""

from pathlib import Path

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.tables.cells import MISSING, number_of, spelling_key, text_of
from coterie.tables.predictions.names import class_columns
from coterie.tables.predictions.sheets import ids_of, join, read_sheet


def submission(
    ids: Array | None,
    classes: Array,
    probabilities: Array,
    like: str | Path | None = None,
    id_name: str | None = None,
    probabilities_wanted: bool = False,
    positive: int = 1,
) -> pd.DataFrame:
    """The id, the label and each class's probability, or the columns and row order of `like`.

    A sample of nothing but 0 and 1 may want labels or a probability: `probabilities_wanted`
    settles that. A lone probability is that of `classes[positive]`.
    """
    classes = np.asarray(classes)
    if like is None:
        columns = {} if ids is None else {id_name or "id": ids}
        columns["label"] = classes[probabilities.argmax(axis=1)]
        shares = zip(classes.tolist(), probabilities.T, strict=True)
        return pd.DataFrame(columns | {f"p({label})": own for label, own in shares})
    sample = read_sheet(Path(like), "", [id_name or "id", *map(str, classes)], None)
    table, names = sample.cells.copy(), list(sample.cells)
    per_class = next((own for _, own, _ in class_columns(names, classes)), [])
    rest = [name for name in names if name not in per_class]
    key = sample.id_column(id_name) or next(iter(rest[: len(names) - 1]), None)
    if ids is not None and key:
        order = join(ids_of(pd.Series(ids)), "the test set", ids_of(table[key]), like)
        probabilities = probabilities[order]
    elif len(table) != len(probabilities):
        raise ValueError(f"{like} has {len(table):,} rows, and the test set {len(probabilities):,}")
    for name, own in zip(per_class, probabilities.T, strict=False):
        table[name] = own
    for name in [name for name in rest if name != key][-1:]:
        shown = {*map(text_of, table[name].unique())} - MISSING
        if not per_class and _wants_probability(shown, classes, probabilities_wanted):
            if len(classes) != 2:
                raise ValueError(
                    f"{like} wants one probability, but there are {len(classes)} classes"
                )
            table[name] = probabilities[:, positive]
        elif not per_class or _are_classes(shown, classes):
            table[name] = _spelled(classes, shown)[probabilities.argmax(axis=1)]
    return table


def _are_classes(shown: set[str], classes: Array) -> bool:
    return {*map(spelling_key, shown)} <= {spelling_key(str(label)) for label in classes}


def _wants_probability(shown: set[str], classes: Array, hint: bool) -> bool:
    numbers = [number_of(text) for text in shown if not text.isalpha()]
    if len(numbers) < len(shown) or None in numbers:
        return False
    if not _are_classes(shown, classes):
        return any(own and own % 1 for own in numbers) or (
            len(classes) == 2 and (hint or classes.dtype.kind != "i")
        )
    return hint and len(classes) == 2 and set(numbers) <= {0, 1}


def _spelled(classes: Array, shown: set[str]) -> Array:
    """The classes as the sample writes them, where it has 1 and 0 for True and False or back."""
    keys = [spelling_key(str(label)) for label in classes]
    if keys != ["0", "1"] or not shown or not _are_classes(shown, classes):
        return classes
    return np.array([False, True] if min(shown).isalpha() else [0, 1])
