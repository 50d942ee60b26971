"""Users' predictions, in any of their forms, as one array of answers.

Predictions come as arrays, tables or mappings, and hold labels or probabilities. `layout_of` works
out once which they are, and the `Layout` then reads all rows, old and new, in the same way.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.core.answers import MemberAnswers, are_codes, as_probabilities, only_votes
from coterie.core.checks import require_pool_size
from coterie.core.labels import CODE, encode_labels

_FORMS = (
    "predictions must be (samples, members) labels or probabilities of the second class, "
    "(samples, members, classes) probabilities, or a mapping from each member's name to its own"
)


@dataclass(frozen=True)
class Layout:
    """How a pool's predictions are read. It is settled once, so that new rows are read alike.

    Attributes
    ----------
    names : list
        The members' names; their positions, unless `named`.
    named : bool
        Whether the user named the members.
    classes : array
        The label of each class code.
    give_labels : (members,) booleans
        False for the members that give probabilities.
    """

    names: list[Any]
    named: bool
    classes: Array
    give_labels: Array

    @classmethod
    def of(cls, rows: MemberAnswers, names: list[Any], classes: Array) -> Layout:
        """The layout of answers that are in one of our own forms already."""
        return cls(names, True, classes, np.full(len(names), are_codes(rows.answers)))

    def answers(
        self, predictions: Any, members: Array | None = None, what: str = "predictions"
    ) -> Array:
        """The answers of all members, or of those at some positions."""
        wanted = slice(None) if members is None else members
        table, labels = self._picked(predictions, wanted, what), self.give_labels[wanted]
        if isinstance(table, list):
            return self._joined(table, labels)
        if labels.all():
            return self.codes(table, what)
        if labels.any():
            return self._joined(list(table.swapaxes(0, 1)), labels)
        return self._probabilities(table)

    def codes(self, labels: Any, what: str) -> Array:
        found, (codes,) = encode_labels(labels)
        places = {label: at for at, label in enumerate(self.classes.tolist())}
        if unknown := [label for label in found.tolist() if label not in places]:
            raise ValueError(f"{what} has labels that are none of the classes: {unknown[:5]}")
        known = [places[label] for label in found.tolist()]
        return codes if known == list(range(len(known))) else np.array(known, CODE)[codes]

    def _picked(self, predictions: Any, wanted: Array | slice, what: str) -> Array | list[Any]:
        """The wanted members' predictions, as one array or one by one. Names go before order."""
        names = _names(predictions)
        if names is None:
            table = np.asarray(predictions)
            if table.ndim not in (2, 3) or table.shape[1] != len(self.names):
                raise ValueError(f"{what} has shape {table.shape}, for {len(self.names)} members")
            return table[:, wanted]
        if not self.named and len(names) != len(self.names):
            raise ValueError(f"{what} has {len(names)} members, not {len(self.names)}")
        keys = [
            (self.names if self.named else names)[at] for at in np.arange(len(self.names))[wanted]
        ]
        if missing := set(keys) - set(names):
            raise ValueError(f"{what} has nothing from the members {sorted(missing, key=str)}")
        if isinstance(predictions, pd.DataFrame) and predictions[keys].dtypes.nunique() == 1:
            return predictions[keys].to_numpy()
        columns = {key: predictions[key] for key in keys}
        _require_one_order(columns)
        return list(columns.values())

    def _probabilities(self, table: Array) -> Array:
        n_classes = len(self.classes)
        if (table.shape[2] if table.ndim == 3 else 2) != n_classes:
            raise ValueError(
                f"there are {n_classes} classes, but probabilities of shape {table.shape[1:]} per "
                "row; continuous values need a column per class, unless there are two classes"
            )
        table = table if table.dtype.kind == "f" else np.where(pd.isna(table), np.nan, table)
        table = table if table.dtype.kind == "f" else table.astype(float)
        if table.size and not (table.min() >= 0 and table.max() <= 1 + 1e-6):
            raise ValueError("probabilities must lie between 0 and 1, with no missing values")
        return table

    def _joined(self, columns: list[Any], labels: Array) -> Array:
        parts = [
            self._part(column, gives_labels)
            for column, gives_labels in zip(columns, labels, strict=True)
        ]
        if len(lengths := {len(part) for part in parts}) > 1:
            raise ValueError(f"the members have different numbers of rows: {sorted(lengths)}")
        # Labels need one number per row. So do two classes, where a code is a probability too.
        if any(part.ndim == 3 for part in parts):
            parts = [as_probabilities(part, len(self.classes)) for part in parts]
        return np.concatenate(parts, axis=1)

    def _part(self, column: Any, gives_labels: bool) -> Array:
        if isinstance(column, pd.DataFrame) and set(column.columns) == set(self.classes.tolist()):
            column = column[self.classes.tolist()]
        part = _column(column)[:, None]
        return self.codes(part, "predictions") if gives_labels else self._probabilities(part)


def layout_of(sets: Sequence[tuple[Any, Any]], classes: Any) -> Layout:
    """The layout of the first of some (predictions, y) pairs, with the classes of all."""
    predictions, names = sets[0][0], _names(sets[0][0])
    if names is None:
        predictions = np.asarray(predictions)
        if predictions.ndim not in (2, 3):
            raise ValueError(f"{_FORMS}, not of shape {predictions.shape}")
    n_members = predictions.shape[1] if names is None else len(names)
    require_pool_size(n_members)
    tables = [predictions] if names is None else [_column(predictions[n])[:, None] for n in names]
    if not tables or any(0 in table.shape or table.ndim > 3 for table in tables):
        raise ValueError(f"{_FORMS}, with a member and a row at least")
    found, _ = encode_labels(*(y for _, y in sets))
    labels = [_are_labels(table, found if classes is None else classes) for table in tables]
    if all(labels):
        voted, _ = encode_labels(*tables)
        if not np.isin(voted, encode_labels(sets[0][1])[0]).any():
            raise ValueError("the predictions and y have no label in common")
        others = [] if classes is None else [classes]
        for more, _ in sets[1:]:
            others += more.values() if isinstance(more, Mapping) else [more]
        classes, _ = encode_labels(found, voted, *others)
    else:
        classes = _columns(found, classes, [table.shape[2] for table in tables if table.ndim == 3])
        # Beside probabilities, a tree's 0.0 and 1.0 are some too: on new rows it may give 0.4.
        labels = [
            is_labels and not (len(classes) == 2 and table.dtype.kind == "f" and only_votes(table))
            for is_labels, table in zip(labels, tables, strict=True)
        ]
    give_labels = np.resize(labels, n_members)
    return Layout(names or list(range(n_members)), names is not None, classes, give_labels)


def _names(predictions: Any) -> list[Any] | None:
    if not isinstance(predictions, Mapping) and not hasattr(predictions, "columns"):
        return None
    names = list(predictions if isinstance(predictions, Mapping) else predictions.columns)
    if len(set(names)) < len(names):
        repeated = [name for name in dict.fromkeys(names) if names.count(name) > 1]
        raise ValueError(f"members need different names, but these repeat: {repeated}")
    return names


def _require_one_order(columns: Mapping[Any, Any]) -> None:
    """Rows pair by position, which pandas indexes may show to be wrong."""
    indexes = {
        name: column.index
        for name, column in columns.items()
        if isinstance(column, pd.Series | pd.DataFrame)
    }
    for (first, one), (second, other) in pairwise(indexes.items()):
        if len(one) == len(other) and not one.equals(other) and one.isin(other).all():
            raise ValueError(
                f"the indexes of {first!r} and {second!r} have the same rows in different orders; "
                "put them in the order of y, or pass arrays if they are in it already"
            )


def _column(values: Any) -> Array:
    """One member's (rows,) or (rows, classes) predictions."""
    array = np.atleast_1d(values)
    return array[:, 0] if array.shape[1:] == (1,) else array


def _are_labels(table: Array, classes: Any) -> bool:
    """Floats are labels only if whole, and 0.0 and 1.0 only if the classes allow it."""
    if table.ndim == 3 or table.dtype.kind != "f":
        return table.ndim == 2
    if any((some % 1 > 0).any() for some in (table[:64], table)):
        return False
    known = set(np.asarray(classes).tolist())
    return len(known) > 2 or not only_votes(table) or set(np.unique(table).tolist()) <= known


def _columns(found: Array, classes: Any, widths: list[int]) -> Array:
    """The label of each column of probabilities."""
    n_columns = widths[0] if widths else 2
    if classes is None:
        counted_from_zero = found.dtype.kind in "iu" and found[0] == 0 and found[-1] < n_columns
        classes = np.arange(n_columns) if counted_from_zero else found
    labels = np.asarray(classes).tolist()
    if len(set(labels)) != n_columns or not set(found.tolist()) <= set(labels):
        raise ValueError(
            f"can't match y's {len(found)} classes to {n_columns} columns of probabilities; "
            "name the columns with classes="
            if widths or len(found) <= 2
            else f"the predictions are continuous values, but y has {len(found)} classes: "
            "one probability per member is enough only for two"
        )
    return np.asarray(classes)
