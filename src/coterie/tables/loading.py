"""A user's table as features and classes, with an account of what became of each column."""

import re
import shlex
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from coterie.core import Array
from coterie.core.sources import SCIKIT_LEARN_TABLES, locate
from coterie.tables import kinds
from coterie.tables.categories import MIN_ROWS_PER_VALUE
from coterie.tables.cells import number_of, written
from coterie.tables.columns import find_numbers, read_column, with_spellings
from coterie.tables.files import read_cells
from coterie.tables.headers import find_column
from coterie.tables.kinds import MANY_VALUES, Reading, sample_of
from coterie.tables.roles import read_groups, read_labels, read_times, read_weights
from coterie.tables.schema import TableSchema, with_examples
from coterie.tables.screening import named_id, reason_to_leave_out, sorted_by_class, split_hints

# The kinds of column, as the user is told them.
KIND_NAMES = {
    "number": "number",
    "code": "whole number, also tried as a code",
    "quantity": "number with a unit",
    "mixed": "numbers mixed with codes",
    "category": "category",
    "date": "date",
    "text": "free text",
}
GIVEN_TEXT = "text"  # which trained models read in their own way
LEFT_OUT = "left out"

_PADDED = re.compile(r"0\d+")
_NAMES_SHOWN = 40  # on a line, besides those with a note


class ColumnUse(NamedTuple):
    """What one column was taken for."""

    name: str
    use: str  # one of `KIND_NAMES`' values, or target, group, time, weight, or left out
    note: str  # why it was left out, or what was merged or guessed; often empty


@dataclass
class Table:
    """A table that is ready to learn from."""

    features: pd.DataFrame  # floats and text
    labels: Array
    columns: list[str]  # all of the file's, in order
    target: str
    notes: list[str]  # on lines and rows that were left out, and on the classes and groups
    hints: list[str]  # on columns that may make a score on random rows too good
    schema: TableSchema  # reads new rows in the same way
    groups: Array | None = None
    times: Array | None = None
    weights: Array | None = None
    uses: tuple[ColumnUse, ...] = ()  # one for each of `columns`

    def named(self, role: str) -> str | None:
        """The name of the column that is the "group", the "time" or the "weight"."""
        return next((use.name for use in self.uses if use.use == role), None)


def load_table(
    source: str | Path,
    target: str | None,
    header: bool | None = None,
    *,
    sheet: str | None = None,
    drop: Collection[str] = (),
    keep: Collection[str] = (),
    group: str | None = None,
    time: str | None = None,
    weight: str | None = None,
    as_given: bool = False,
) -> Table:
    """Read a file or a named table, and decide what each column is.

    Rows without a class are left out, and so are ids, counters and constant columns.

    Parameters
    ----------
    source : str or Path
        A file, or the name of one of scikit-learn's tables.
    target : str or None
        The column of classes. Only scikit-learn's tables need none.
    header : bool, optional
        Whether the first row names the columns. By default the file shows it.
    sheet : str, optional
        The sheet of a workbook. By default, the one that has the target in its header.
    drop : collection of str
        Columns to leave out.
    keep : collection of str
        Columns to learn from, whatever they look like and whatever other role they have.
    group : str, optional
        The column whose rows must stay together in a split. It is no feature.
    time : str, optional
        The column that orders the rows. If it holds dates, it is a feature too.
    weight : str, optional
        The column that says how much each row counts. It is no feature.
    as_given : bool
        For models that are trained already: columns are numbers or text, as pandas reads them,
        and nothing is left out or merged unasked.
    """
    cells, target = _cells(str(source), target, header, sheet)
    columns, notes = list(cells.columns), list(cells.attrs["notes"])
    labels, labelled = read_labels(cells[target], notes, merge=not as_given)
    if labels.dtype.kind == "U" and set(pd.unique(labels)) == {"False", "True"}:
        labels = labels == "True"  # as pandas reads them
    cells = cells if labelled.all() else cells[labelled].reset_index(drop=True)
    group, time, weight = (name and find_column(cells, name) for name in (group, time, weight))
    drop, keep = ({find_column(cells, name) for name in names} for names in (drop, keep))
    if target in {*drop, *keep, group, time, weight}:
        raise ValueError(f"column {target!r} is the target, and can't have another role")
    if both := sorted(drop & keep):
        raise ValueError(f"column {both[0]!r} is both dropped and kept")
    roles = {time: "time", group: "group", weight: "weight", target: "target"}
    names = [name for name in columns if name in keep or not (name in roles or name in drop)]
    if (
        time
        and time not in {*names, *drop}
        and not as_given
        and kinds.as_dates(time, cells[time][:999])
    ):
        names = sorted([*names, time], key=columns.index)
    readings = _as_given(cells, names, keep) if as_given else _readings(cells, names, keep)
    reasons = {name: "you dropped it" for name in drop if name not in roles}
    if not as_given and "curated" not in cells.attrs:
        reasons |= _screened(readings, labels, keep, cells.attrs["header"])
    used = {name: reading for name, reading in readings.items() if name not in reasons}
    kind_names = KIND_NAMES | {"text": GIVEN_TEXT} if as_given else KIND_NAMES
    uses = tuple(
        _use(name, roles.get(name), used.get(name), reasons.get(name, ""), kind_names)
        for name in columns
    )
    if not used:
        described = "; ".join(describe_columns(uses))
        raise ValueError(f"{source} has no usable column beside the target. {described}")
    features = pd.DataFrame({name: reading.values for name, reading in used.items()}, copy=False)
    hows = [with_spellings(used[name].how, cells[name], MIN_ROWS_PER_VALUE) for name in used]
    return Table(
        features,
        labels,
        columns,
        target,
        notes,
        [] if group or time else split_hints(readings, labels),
        TableSchema(columns, target, with_examples(hows, features), cells.attrs["header"]),
        read_groups(cells[group], notes) if group else None,
        read_times(cells[time], notes) if time else None,
        read_weights(cells, weight) if weight else None,
        uses,
    )


def describe_columns(uses: Iterable[ColumnUse]) -> list[str]:
    """A line for each use, with its columns and their notes, as a terminal shows them."""
    by_use: dict[str, list[tuple[str, str]]] = {}
    for name, use, note in uses:
        by_use.setdefault(use, []).append((name, note))
    lines = []
    for use in ("target", "group", "time", "weight", *KIND_NAMES.values(), GIVEN_TEXT, LEFT_OUT):
        if columns := by_use.get(use):
            shown = [
                f"{name} ({note})" if note else name
                for at, (name, note) in enumerate(columns)
                if note or at < _NAMES_SHOWN
            ]
            if len(shown) < len(columns):
                shown.append(f"and {len(columns) - len(shown):,} more")
            lines.append(f"{use}: {', '.join(shown)}")
    return lines


def _use(
    name: str, role: str | None, reading: Reading | None, reason: str, kind_names: dict[str, str]
) -> ColumnUse:
    if reading is None:
        return ColumnUse(name, role, "") if role else ColumnUse(name, LEFT_OUT, reason)
    kind = kind_names[reading.how["kind"]]
    remarks = [f"also a feature: {kind}", *reading.remarks] if role else reading.remarks
    return ColumnUse(name, role or kind, "; ".join(remarks))


def _cells(
    source: str, target: str | None, header: bool | None, sheet: str | None
) -> tuple[pd.DataFrame, str]:
    if source in SCIKIT_LEARN_TABLES:
        from sklearn import datasets

        cells = getattr(datasets, f"load_{source}")(as_frame=True).frame
        cells.attrs = {"header": True, "notes": [], "curated": True}
        return cells, "target"
    if target is None:
        raise ValueError(
            f"name the class column of {source} with --target, or target in the settings"
        )
    cells = read_cells(locate(source), [target], header, sheet=sheet)
    return cells, find_column(cells, target)


def _readings(cells: pd.DataFrame, names: list[str], keep: Collection[str]) -> dict[str, Reading]:
    """Each column, read as the first kind that fits it."""
    codes, remarks = _declared_codes(cells, names)
    numbers, number_remarks = find_numbers(cells, skip={*cells.columns.difference(names), *codes})
    readings = {}
    for name in names:
        column = cells[name]
        if name in numbers:
            how, values = numbers[name]
            may_be_date = not values[0] < 30_000  # which spares most columns the closer look
            reading = (may_be_date and kinds.as_dates(name, column)) or kinds.as_numbers(
                how, values, _is_labelled_code(name, column)
            )
        elif name in codes or column.dtype == "category":
            reading = (
                kinds.as_dates(name, column)
                or kinds.as_text(name, column)
                or kinds.as_categories(name, column)
            )
        else:
            reading = (
                kinds.as_dates(name, column)
                or kinds.as_quantities(name, column)
                or kinds.as_mixed(name, column)
                or kinds.as_text(name, column, however_short=name in keep or len(names) == 1)
                or kinds.as_categories(name, column)
            )
        reading.remarks += [*remarks.get(name, []), *number_remarks.get(name, [])]
        readings[name] = reading
    return readings


def _is_labelled_code(name: str, column: pd.Series) -> bool:
    """Whether a name such as "area_id", or a value such as 007, marks numbers as codes."""
    return named_id(name) or any(map(_PADDED.fullmatch, sample_of(column[:100])))


def _screened(
    readings: dict[str, Reading], labels: Array, keep: Collection[str], has_header: bool
) -> dict[str, str]:
    """The columns that no model should learn from, with the reasons."""
    by_class = sorted_by_class(labels)
    reasons = {
        name: reason_to_leave_out(reading, by_class, unnamed=name == "0" and not has_header)
        for name, reading in readings.items()
        if name not in keep
    }
    return {name: reason for name, reason in reasons.items() if reason}


def _declared_codes(
    cells: pd.DataFrame, names: list[str]
) -> tuple[list[str], dict[str, list[str]]]:
    """The columns that a typed file declares as text or categories, though they look numeric."""
    codes = []
    for name in names if "separator" not in cells.attrs else ():
        sample = sample_of(cells[name]) if cells[name].dtype in ("str", "category") else []
        if any(map(str.isdigit, "".join(sample))) and None not in map(number_of, sample):
            codes.append(name)
    texts = [name for name in codes if cells[name].dtype == "str"]
    # A file that stores even measurements as text declares nothing by it. But 007 is a code.
    varied = [cells[name] for name in texts if cells[name].nunique() > MANY_VALUES]
    if any(not column.str.match(r"0\d").any() for column in varied):
        codes = [name for name in codes if name not in texts]
    return codes, {name: ["numbers stored as text"] for name in texts}


def _as_given(cells: pd.DataFrame, names: list[str], keep: Collection[str]) -> dict[str, Reading]:
    """Each column as numbers or as text, which is how pandas gave it to a trained model."""
    if "separator" in cells.attrs:
        padded = [name for name in names if any(map(_PADDED.fullmatch, sample_of(cells[name])))]
        texts = [name for name in padded if name in keep]
    else:
        padded = []
        texts = [name for name in names if cells[name].dtype in ("str", "category")]
    numbers, remarks = find_numbers(cells, skip={*cells.columns.difference(names), *texts})
    readings = {}
    for name in names:
        if name in numbers:
            readings[name] = Reading(*numbers[name], remarks.get(name, []))
            if name in padded:
                readings[name].remarks.append(
                    "its leading zeros are lost, as in pandas.read_csv; for text, add "
                    f"--keep {shlex.quote(name)}"
                )
            continue
        how: dict[str, object] = {"name": name, "kind": "text"}
        if cells[name].dtype == "category":
            how["categories"] = [*map(written, cells[name].cat.categories)]
        readings[name] = Reading(how, read_column(how, cells[name]))
    return readings
