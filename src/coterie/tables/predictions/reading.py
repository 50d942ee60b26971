"""Reading models' out-of-fold predictions, row for row beside the true classes.

One table is the reference: the file of true classes if the user gave one, or else the first
prediction file that has them. Every model's answers are put in the order of its rows.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.core.checks import require_pool_size
from coterie.tables.headers import find_column
from coterie.tables.predictions.checking import check_classes
from coterie.tables.predictions.joining import ids_of, join_folds, matching_rows, require_unique
from coterie.tables.predictions.layouts import find_models
from coterie.tables.predictions.models import Model, by_name
from coterie.tables.predictions.names import names_for_test_rows, names_prediction, split_fold
from coterie.tables.predictions.sources import (
    PredictionTable,
    list_files,
    read_table,
    split_by_model,
)
from coterie.tables.roles import read_groups, read_labels, read_weights

_TRUTH = re.compile(r"(?i)(.*[\W_])?(true|truth|actual|observed)([\W_](label|class|y|target))?")
_MAYBE_TRUTH = re.compile(r"(?i)(train_|oof_)?(y|labels?|targets?|class)(_train|_true|_oof)?")

_MOST_DESCRIBED = 12


@dataclass
class PredictionFiles:
    """What `read_predictions` found. All arrays have the same rows, in the same order."""

    answers: dict[str, Array]  # by model: labels (rows,), or probabilities (rows, classes)
    labels: Array  # the true class of each row
    classes: Array  # sorted, with any that only some model's labels name
    true_classes: Array  # those that occur in `labels`
    ids: Array | None  # as text
    groups: Array | None
    weights: Array | None
    target: str  # the name of the column of true classes
    id_name: str | None
    header: bool | None  # as the user gave it
    logits: bool  # whether the user said that the files may hold logits
    notes: list[str]  # on which columns are which models, and on what was left out
    warnings: list[str]  # on models that do worse than chance
    models: dict[str, Model] = field(repr=False)  # where the answers came from
    files: set[Path] = field(repr=False)  # those that hold out-of-fold rows

    def class_of_column(self) -> dict[str, int]:
        """Return the class of each column, as a code, where all models with that column agree."""
        codes: dict[str, set[int]] = {}
        for model in self.models.values():
            if len(model.column_classes) > 1:
                in_classes = self.classes.searchsorted(self.true_classes[model.column_classes])
                for column, code in zip(model.columns, in_classes.tolist(), strict=True):
                    codes.setdefault(column, set()).add(code)
        return {column: found.pop() for column, found in codes.items() if len(found) == 1}


@dataclass
class _Truth:
    """The reference table, and the true classes in it."""

    table: PredictionTable
    target: str
    labels: Array
    classes: Array
    is_labelled: Array  # for each row of the table


def read_predictions(
    path: str | Path,
    target: str,
    header: bool | None = None,
    *,
    truth: str | Path | None = None,
    id: str | None = None,
    group: str | None = None,
    weight: str | None = None,
    sheet: str | None = None,
    logits: bool = False,
    positive: str | None = None,
) -> PredictionFiles:
    """Read a table of out-of-fold predictions, or a folder of them.

    Parameters
    ----------
    path : str or Path
        The table or the folder.
    target : str
        The column of true classes.
    header : bool, optional
        Whether the tables have a header. By default their cells must show it.
    truth : str or Path, optional
        The file that has the `target`, if the prediction files don't.
    id : str, optional
        The column to join the files on. By default it is one that is named like an id.
    group, weight : str, optional
        Columns beside the `target` with each row's group and weight.
    sheet : str, optional
        The sheet to read of each workbook that has several.
    logits : bool, default=False
        Whether numbers that can't be probabilities are logits.
    positive : str, optional
        The class that a lone probability is for, where neither its name nor the rows show that.
    """
    notes: list[str] = []
    known = [name for name in (target, id) if name]
    files = _out_of_fold_files(Path(path), truth, notes)
    reference = read_table(Path(truth), "", known, header, sheet) if truth else None
    tables = []
    for file, name in files.items():
        table = read_table(file, name, known, header, sheet)
        notes += table.cells.attrs["notes"]
        tables += split_by_model(table, target, id)
    notes += reference.cells.attrs["notes"] if reference else []
    tables = join_folds(tables, id, len(reference.cells) if reference else None, notes)
    reference = reference or next((table for table in tables if table.column(target)), tables[0])

    is_bare_list = bool(truth) and reference.cells.shape[1] == 1 and not reference.has_header
    try:
        target_column = find_column(reference.cells, "first" if is_bare_list else target)
        id_name = find_column(reference.cells, id) if id else reference.id_column()
        group = group and find_column(reference.cells, group)
        weight = weight and find_column(reference.cells, weight)
    except ValueError as error:
        remedy = "" if truth else ". If another file has it, name that with --truth"
        raise ValueError(f"{reference.path}: {error}{remedy}") from None
    if id:
        require_unique(ids_of(reference.cells[id_name]), reference)
    labels, is_labelled = read_labels(reference.cells[target_column], notes)
    if tables == [reference]:  # a row without a class may hold anything, such as totals
        reference.cells = reference.cells[is_labelled].reset_index(drop=True)
        is_labelled = is_labelled[is_labelled]
    classes = np.unique(labels)
    target = target if is_bare_list else target_column
    true = _Truth(reference, target, labels, classes, is_labelled)

    found = []
    for table in tables:
        skip = {table.column(name) for name in (id, group, weight)}
        if truth and table.has_header and table.path != reference.path:
            skip |= {name for name in table.cells if reference.column(name)}  # they are features
        skip -= {table.column(target)}
        found += _models_in_order(table, true, id, set(filter(None, skip)), logits, notes)
    notes += [
        f"left out column {model.stem!r}: {model.why_left_out}"
        for model in found
        if model.why_left_out
    ]
    models = by_name([model for model in found if not model.why_left_out])
    require_pool_size(len(models))
    if not models:
        raise ValueError(
            f"no column of {path} holds predicted classes or probabilities of {target!r}: "
            + "; ".join(dict.fromkeys(notes))
        )

    is_answered = _drop_unanswered_rows(models, notes)
    cells = reference.cells[is_labelled][is_answered]
    labels = labels[is_answered]
    models = _usable(models, notes)
    warnings = check_classes(models, labels, classes, positive)
    models = _usable(models, notes)
    notes += _descriptions(models, classes)
    predicted = [model.answers(classes, classes) for model in models.values() if model.gives_labels]
    all_classes = np.unique(np.concatenate([classes, *map(np.unique, predicted)]))
    return PredictionFiles(
        answers={name: model.answers(classes, all_classes) for name, model in models.items()},
        labels=labels,
        classes=all_classes,
        true_classes=classes,
        ids=ids_of(cells[id_name]).to_numpy(object) if id_name else None,
        groups=read_groups(cells[group], notes) if group else None,
        weights=read_weights(cells, weight) if weight else None,
        target=target,
        id_name=id_name,
        header=header,
        logits=logits,
        notes=list(dict.fromkeys(notes)),
        warnings=warnings,
        models=models,
        files={reference.path, *files},
    )


def _out_of_fold_files(path: Path, truth: str | Path | None, notes: list[str]) -> dict[Path, str]:
    """List the files to read, each with its name. Too many are refused before any is opened."""
    files = list_files(path)
    for_test = names_for_test_rows(files.values())
    if for_test and for_test != set(files.values()):  # the test rows may be the ones to choose on
        left_out = [file for file, name in files.items() if name in for_test]
        others = f" and {len(left_out) - 1:,} more" if len(left_out) > 1 else ""
        notes.append(f"left out {left_out[0]}{others}, named as predictions for the test rows")
        files = {file: name for file, name in files.items() if name not in for_test}
    if truth and path.is_dir():
        truth_file = Path(truth).resolve()
        files = {file: name for file, name in files.items() if file.resolve() != truth_file}
    if not files:
        raise ValueError(f"{path} has no files of predictions beside {truth}")
    require_pool_size(len({split_fold(name)[0] for name in files.values()}))
    return files


def _descriptions(models: dict[str, Model], classes: Array) -> list[str]:
    """What each model's columns were taken for. Of many that read alike, a few stand for all."""
    notes, alike = [], Counter[str]()
    for name, model in models.items():
        alike[meaning := model.meaning(classes)] += 1
        if alike[meaning] <= _MOST_DESCRIBED:
            notes.append(f"model {name!r}: {model.description(classes)}")
    return notes + [
        f"likewise took the columns of {count - _MOST_DESCRIBED:,} more for {meaning}"
        for meaning, count in alike.items()
        if count > _MOST_DESCRIBED
    ]


def _models_in_order(
    table: PredictionTable,
    true: _Truth,
    id: str | None,
    skip: set[str],
    logits: bool,
    notes: list[str],
) -> list[Model]:
    """Return a table's models, with their values in the order of the true labels."""
    reference = true.table
    target_column = table.column(true.target)
    column_notes: list[str] = []
    found = find_models(table, true.classes, true.target, skip, logits, column_notes)

    def is_truth(model: Model) -> bool:
        # A submission names its only column after the target, though that holds predictions.
        is_submission = len(found) == 1 and table is not reference
        is_target = model.stem == target_column and not is_submission
        return model.gives_labels and (is_target or bool(_TRUTH.fullmatch(model.stem)))

    truths = [model for model in found if is_truth(model)]
    models = [model for model in found if not is_truth(model)]
    if not models or (not truths and _is_about_something_else(table, reference, id)):
        if table.name:
            notes.append(f"left out {table}: it has no predictions")
        if len(table.cells) == len(reference.cells):  # then it was probably meant to have some
            notes += column_notes
        return []

    order = matching_rows(table, reference, id, has_truth=bool(truths))
    if order is None and table is not reference:
        notes.append(f"matched the rows of {table} to those of {reference} by position")
    for model in found:
        model.values = (model.values if order is None else model.values[order])[true.is_labelled]
    for model in truths:
        if table is not reference and (n_wrong := (model.values != true.labels).sum()):
            raise ValueError(
                f"column {model.stem!r} of {table} differs from the classes in {reference} in "
                f"{n_wrong:,} rows; if the rows are in another order, name their id with --id"
            )
    for model in models:
        names = [model.stem, Path(table.name).name] if len(models) == 1 else [model.stem]
        is_named_as_truth = any(
            name == target_column or _TRUTH.fullmatch(name) or _MAYBE_TRUTH.fullmatch(name)
            for name in names
        )
        if is_named_as_truth and _equals_truth(model, true):
            model.why_left_out = "it repeats the true classes"
    notes += column_notes
    return models


def _equals_truth(model: Model, true: _Truth) -> bool:
    """Tell whether columns hold the true classes, as labels or as a 0 or 1 for each class."""
    if model.gives_labels:
        return np.array_equal(model.values, true.labels)
    return np.array_equal(model.values, true.labels[:, None] == true.classes[model.column_classes])


def _is_about_something_else(
    table: PredictionTable, reference: PredictionTable, id: str | None
) -> bool:
    """Tell a short table in the folder, such as feature importances, from a model's file."""
    has_ids = bool(table.column(id or "id") or table.id_columns)
    names_predictions = names_prediction(" ".join([table.name, *table.cells]))
    is_short = len(table.cells) < len(reference.cells) / 2
    return bool(table.name) and table.has_header and is_short and not (has_ids or names_predictions)


def _drop_unanswered_rows(models: dict[str, Model], notes: list[str]) -> Array:
    """Drop the rows that no model answers, and mark the models with other gaps.

    Returns a mask of the rows that were kept.
    """
    gaps = {
        name: pd.isna(model.values).reshape(len(model.values), -1).any(axis=1)
        for name, model in models.items()
    }
    is_answered = ~np.all(list(gaps.values()), axis=0)
    if not is_answered.all():
        notes.append(f"left out {(~is_answered).sum():,} rows that no model has a prediction for")
    for name, model in models.items():
        model.values = model.values[is_answered]
        if n_missing := gaps[name][is_answered].sum():
            model.why_left_out = f"it has no prediction in {n_missing:,} rows"
            if model.gives_labels:
                raise ValueError(f"model {name!r} of {model.table}: {model.why_left_out}")
    return is_answered


def _usable(models: dict[str, Model], notes: list[str]) -> dict[str, Model]:
    """Return the models that are not marked as left out. If none remains, say why."""
    reasons = [
        f"model {name!r} of {model.table}: {model.why_left_out}"
        for name, model in models.items()
        if model.why_left_out
    ]
    if len(reasons) == len(models):
        raise ValueError(f"no model can be used; for example, {reasons[0]}")
    notes += [f"left out {reason}" for reason in reasons]
    return {name: model for name, model in models.items() if not model.why_left_out}
