"""A user's table as features and classes."""

import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.core.sources import SCIKIT_LEARN_TABLES, locate
from coterie.tables.cells import number_of, text_of, written
from coterie.tables.columns import Column, categories, date_column, read_column, read_numbers
from coterie.tables.encoding import MAX_CATEGORIES, require_moderate, require_room
from coterie.tables.files import read_cells
from coterie.tables.headers import find_column
from coterie.tables.roles import read_groups, read_labels, read_times, read_weights
from coterie.tables.schema import TableSchema
from coterie.tables.screening import holds_dates, judge, named_id, sample_of, sorted_by_class

_PADDED = re.compile(r"0\d+")
_DATE_HINT = (
    "Column {0!r} holds dates. If the model is for later rows, score it on later rows: --time {1}"
)
_GROUP_HINT = (
    "Rows share values of column {0!r}, as those of one customer or patient would. "
    "If the model is for new ones, score it on new ones: --group {1}"
)


@dataclass
class Table:
    features: pd.DataFrame  # floats and text
    labels: Array
    columns: list[str]  # all of the file's, in order
    target: str
    notes: list[str]  # on what was left out, merged or guessed
    hints: list[str]  # on columns that may make a score on random rows too good
    schema: TableSchema  # reads new rows in the same way
    groups: Array | None = None
    times: Array | None = None
    weights: Array | None = None


def load_table(
    source: str | Path,
    target: str | None,
    header: bool | None = None,
    *,
    drop: Collection[str] = (),
    keep: Collection[str] = (),
    group: str | None = None,
    time: str | None = None,
    weight: str | None = None,
    as_given: bool = False,
) -> Table:
    """Read a file or a named table, and decide what each column is.

    Rows without a class are left out, and so are ids, dates and constant columns; `drop` and
    `keep` overrule that. The `group`, `time` and `weight` columns are no features unless kept.
    `as_given` is for models that are trained already: it leaves out and merges nothing unasked.
    """
    cells, target = _cells(str(source), target, header)
    columns, notes = list(cells.columns), list(cells.attrs["notes"])
    labels, labelled = read_labels(cells[target], notes, merge=not as_given)
    if as_given and labels.dtype.kind == "U" and set(np.unique(labels)) == {"False", "True"}:
        labels = labels == "True"  # as pandas gave them to those models
    cells = cells if labelled.all() else cells[labelled].reset_index(drop=True)
    group, time, weight = (own and find_column(cells, own) for own in (group, time, weight))
    drop, keep = ({find_column(cells, name) for name in names} for names in (drop, keep))
    if target in {*drop, *keep, group, time, weight}:
        raise ValueError(f"column {target!r} is the target, and can't have another role")
    if both := sorted(drop & keep):
        raise ValueError(f"column {both[0]!r} is both dropped and kept")
    unused = {group: "it is the group", time: "it is the time", weight: "it is the weight"}
    unused |= dict.fromkeys(drop, "you dropped it")
    unused = {name: unused[name] for name in columns if name in unused and name not in keep}
    notes += [f"left out column {name!r}: {reason}" for name, reason in unused.items()]
    hints: list[str] = []
    names = [name for name in columns if name != target and name not in unused]
    found = _features(cells, names, labels, keep, as_given, notes, hints)
    if not found:
        raise ValueError(f"{source} has no usable column beside the target: {'; '.join(notes)}")
    if not as_given and any("values" in how for how, _ in found):
        widths = (min(len(how.get("values", "1")), MAX_CATEGORIES) for how, _ in found)
        require_room(len(cells), sum(widths))
    return Table(
        pd.DataFrame({how["name"]: values for how, values in found}, copy=False),
        labels,
        columns,
        target,
        notes,
        [] if group or time else hints,
        TableSchema(columns, target, [how for how, _ in found], cells.attrs["header"]),
        read_groups(cells[group], notes) if group else None,
        read_times(cells[time], notes) if time else None,
        read_weights(cells, weight) if weight else None,
    )


def _cells(source: str, target: str | None, header: bool | None) -> tuple[pd.DataFrame, str]:
    if source in SCIKIT_LEARN_TABLES:
        from sklearn import datasets

        cells = getattr(datasets, f"load_{source}")(as_frame=True).frame
        cells.attrs = {"header": True, "notes": [], "curated": True}
        return cells, "target"
    if target is None:
        raise ValueError(
            f"name the class column of {source} with --target, or target in the settings"
        )
    cells = read_cells(locate(source), [target], header)
    return cells, find_column(cells, target)


def _features(
    cells: pd.DataFrame,
    names: list[str],
    labels: Array,
    keep: Collection[str],
    as_given: bool,
    notes: list[str],
    hints: list[str],
) -> list[tuple[Column, Array]]:
    """Each column that a model should learn from: how it is read, and its values."""
    attrs, by_class, found = cells.attrs, sorted_by_class(labels), []
    codes = (
        _given_text(cells, names, keep, notes) if as_given else _declared_codes(cells, names, notes)
    )
    numbers = read_numbers(cells, notes, skip={*cells.columns.difference(names), *codes})
    for name in names:
        how, values = numbers.get(name, ({"name": name, "kind": "text"}, None))
        column = cells[name] if values is None else values
        reason, is_group = judge(name, column, by_class, name == "0" and not attrs["header"])
        hint = _GROUP_HINT if is_group else ""
        if dates := holds_dates(name, column):
            reason, hint = "it holds dates", _DATE_HINT
        if hint:
            hints.append(hint.format(name, shlex.quote(name)))
        settled = dates or as_given or name in keep or name in codes
        if values is None and not (settled or named_id(name)):
            _refuse_stray_words(name, column)
        if reason and not (as_given or name in keep or "curated" in attrs):
            notes.append(f"left out column {name!r}: {reason}")
            continue
        if values is None:
            if not as_given:
                how = date_column(name, column) if dates else categories(name, column, notes)
            elif column.dtype == "category":
                how = {**how, "categories": [*map(written, cells[name].cat.categories)]}
            values = read_column(how, column)
        if values.dtype.kind == "f" and not as_given:
            require_moderate(values[:, None], [name])
        if len(present := np.flatnonzero(pd.notna(values[:1000]))) and how["kind"] != "date":
            how["example"] = np.asarray(values[present[:1]]).item()
        found.append((how, values))
    return found


def _given_text(
    cells: pd.DataFrame, names: list[str], keep: Collection[str], notes: list[str]
) -> list[str]:
    """The columns that trained models get as text or categories, whatever they look like."""
    if "separator" not in cells.attrs:
        return [name for name in names if cells[name].dtype in ("str", "category")]
    padded = [name for name in names if any(map(_PADDED.fullmatch, sample_of(cells[name])))]
    notes += [
        f"column {name!r} has codes with leading zeros. If they are all numbers, the models get "
        f"numbers, as from pandas.read_csv; for text, add --keep {shlex.quote(name)}"
        for name in padded
        if name not in keep
    ]
    return [name for name in padded if name in keep]


def _declared_codes(cells: pd.DataFrame, names: list[str], notes: list[str]) -> list[str]:
    """The columns that a typed file declares as text or categories, though they look numeric."""
    codes = []
    for name in names if "separator" not in cells.attrs else ():
        sample = sample_of(cells[name]) if cells[name].dtype in ("str", "category") else []
        if any(map(str.isdigit, "".join(sample))) and None not in map(number_of, sample):
            codes.append(name)
    texts = [name for name in codes if cells[name].dtype == "str"]
    # A file that stores even measurements as text declares nothing by it.
    many = [cells[name] for name in texts if cells[name].nunique() > MAX_CATEGORIES]
    careless = any(not column.str.match(r"0\d").any() for column in many)  # 007 is a code
    kind = "numbers" if careless else "categories"
    notes += [f"column {name!r} has numbers stored as text; read them as {kind}" for name in texts]
    return [name for name in codes if not (careless and name in texts)]


def _refuse_stray_words(name: str, column: pd.Series) -> None:
    """Many numbers and a few words are a typing error or a code, and only the user knows which."""
    sample = [number_of(text) is not None for text in sample_of(column)]
    if column.dtype != "category" and sum(sample) > max(10, 0.8 * len(sample)):
        word = next((cell for cell in column.unique() if number_of(cell) is None), None)
        if word is None:
            raise ValueError(f"column {name!r} mixes decimal points and decimal commas")
        raise ValueError(
            f"column {name!r} holds numbers, but also {text_of(word)!r}; fix or empty that "
            "cell, or name the column in --keep to use it as categories, or in --drop"
        )
