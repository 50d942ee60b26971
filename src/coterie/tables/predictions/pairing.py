"""Reading the test predictions of the models whose out-of-fold predictions were read.

A model is found again by its name without the words that any prediction file may have, so `oof_xgb`
pairs with `test_xgb` or `submission_xgb`. If it has test predictions from each fold, such as
`test_xgb_fold0` and `test_xgb_fold1`, they are averaged.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.tables.predictions.joining import ids_of, matching_rows
from coterie.tables.predictions.layouts import find_models
from coterie.tables.predictions.models import Clue, Model
from coterie.tables.predictions.names import class_named_by, model_key, split_fold
from coterie.tables.predictions.reading import PredictionFiles
from coterie.tables.predictions.sources import (
    PredictionTable,
    list_files,
    read_table,
    split_by_model,
)

_FEW_ROWS = 30  # so few logits may all lie between 0 and 1 by chance

Names = tuple[str, ...]  # of a model's file, of its part of a long file, and of its columns


@dataclass
class _Candidate:
    """Test predictions that may be a model's: one set of columns, or one for each fold."""

    names: Names
    keys: list[str]
    parts: list[Model]
    is_folds: bool = False


def read_test_predictions(
    path: str | Path,
    fitted: PredictionFiles,
    needed: list[str],
    notes: list[str],
    sheet: str | None = None,
) -> tuple[dict[str, Array], Array | None]:
    """Read the test predictions of some of the models.

    Parameters
    ----------
    path : str or Path
        A table, or a folder of them. It may be the folder of the out-of-fold predictions.
    fitted : PredictionFiles
        The out-of-fold predictions.
    needed : list of str
        The names of the models to find.
    notes : list of str
        Notes are added on folds that were averaged, and on rows that were matched by position.
    sheet : str, optional
        The sheet to read of each workbook that has several.

    Returns
    -------
    answers : dict of str to ndarray
        Each model's answers, in the form that it has in `fitted`.
    ids : ndarray or None
        The ids of the test rows, if the files have any.
    """
    found = _test_models(Path(path), fitted, sheet)
    candidates = _candidates(found, fitted)
    paired = {name: _pair(name, fitted, candidates, path) for name in needed}
    tables = [part.table for parts in paired.values() for part in parts]
    orders, ids = _row_orders(tables, found, fitted.id_name, notes)
    answers = {}
    for name, parts in paired.items():
        folds = [_answers_of(part, name, fitted)[orders[part.table]] for part in parts]
        if len(folds) > 1 or fitted.models[name].table.n_folds > 1:
            notes.append(f"model {name!r}: averaged its {len(folds)} sets of test predictions")
        answers[name] = _average(folds)
    return answers, ids


def _test_models(path: Path, fitted: PredictionFiles, sheet: str | None) -> list[Model]:
    """Find every model in the test files."""
    id, target = fitted.id_name, fitted.target
    known = [target, *(model.columns[0] for model in fitted.models.values()), *filter(None, [id])]
    header = fitted.header or None  # --no-header may be meant for the true classes alone
    out_of_fold_files = {file.resolve() for file in fitted.files}
    found = []
    for file, name in list_files(path).items():
        if name and file.resolve() in out_of_fold_files:
            continue
        for whole in split_by_model(read_table(file, name, known, header, sheet), target, id):
            for table in _split_by_fold(whole, id):
                skip = [table.column(id) or ""]
                found += find_models(table, fitted.true_classes, target, skip, fitted.logits, [])
    return found


def _split_by_fold(table: PredictionTable, id: str | None) -> list[PredictionTable]:
    """Split a table that has each test row once for every fold."""
    id_column = table.id_column(id)
    if not table.fold_columns or not id_column or table.cells[id_column].is_unique:
        return [table]
    return [
        replace(table, name=f"{table.name}_fold{number}", cells=part.reset_index(drop=True))
        for number, (_, part) in enumerate(table.cells.groupby(table.fold_columns, dropna=False))
    ]


def _names_of(model: Model) -> Names:
    return model.table.name, model.table.model, model.stem


def _keys_of(names: Names, target: str) -> list[str]:
    """Return what a model may be known by, the fullest first. A nameless model is known by ""."""
    file, part, stem = names
    spellings = [f"{file} {part} {stem}", f"{file} {part}", f"{part} {stem}", part]
    return [key for spelling in spellings if (key := model_key(spelling, target))] or [""]


def _candidates(found: list[Model], fitted: PredictionFiles) -> list[_Candidate]:
    """Return each test model by itself, and each group of them whose names differ in a fold."""
    folds: dict[Names, list[Model]] = {}
    numbered: dict[Names, list[Model]] = {}
    for model in found:
        names = _names_of(model)
        without_fold = tuple(split_fold(name)[0] for name in names)
        file, number = split_fold(model.table.name, bare_number=True)
        if without_fold != names:
            folds.setdefault(without_fold, []).append(model)
        elif number is not None:
            numbered.setdefault((file, *names[1:]), []).append(model)
    # `xgb_2` may be another model than `xgb`, so it takes as many such files as there were folds.
    fold_counts = {model.table.n_folds for model in fitted.models.values()} - {1}
    folds |= {names: parts for names, parts in numbered.items() if len(parts) in fold_counts}

    def candidate(names: Names, parts: list[Model], is_folds: bool) -> _Candidate:
        return _Candidate(names, _keys_of(names, fitted.target), parts, is_folds)

    return [
        *(candidate(_names_of(model), [model], is_folds=False) for model in found),
        *(candidate(names, parts, is_folds=True) for names, parts in folds.items()),
    ]


def _pair(
    name: str, fitted: PredictionFiles, candidates: list[_Candidate], path: str | Path
) -> list[Model]:
    """Return a model's test predictions: one set of columns, or one for each fold."""
    model = fitted.models[name]
    keys = _keys_of(_names_of(model), fitted.target)
    others = [
        _keys_of(_names_of(other), fitted.target)
        for other in fitted.models.values()
        if other is not model
    ]
    others_keys = {key for other in others for key in other}
    # A key that another model has too says nothing, unless it is the fullest of this model alone.
    telling = [key for key in keys[1:] if key not in others_keys]
    if all(keys[0] != other[0] for other in others):
        telling.insert(0, keys[0])
    # Nor may a file that is named after another model stand in for this one.
    foreign = others_keys - set(keys)
    free = [candidate for candidate in candidates if foreign.isdisjoint(candidate.keys[:2])]

    attempts = [[candidate for candidate in candidates if candidate.names == _names_of(model)]]
    attempts += [[candidate for candidate in free if key in candidate.keys] for key in telling]
    # Models may differ only in words of the target's name, as `oof_churn` and `oof_pred` do.
    plain_key = model_key(" ".join(_names_of(model)))
    plain_keys = (model_key(" ".join(_names_of(each))) for each in fitted.models.values())
    if keys == [""] and [""] in others and list(plain_keys).count(plain_key) == 1:
        attempts.append([each for each in free if model_key(" ".join(each.names)) == plain_key])
    if not others:  # the only model needs no name on one of the two sides
        attempts.append([candidate for candidate in free if [""] in (keys, candidate.keys)])
    if matches := next(filter(None, attempts), None):
        return _only_match(name, model, matches, fitted.true_classes)
    raise ValueError(
        f"{path} has no test predictions for model {name!r} of {model.table.path}; "
        "name them alike, such as oof_xgb and test_xgb"
    )


def _only_match(name: str, model: Model, matches: list[_Candidate], classes: Array) -> list[Model]:
    """Return the one match that answers in the model's form, or say why there isn't one."""
    fitting = [match for match in matches if match.parts[0].gives_labels == model.gives_labels]
    # A deep tree's probabilities are mostly 0 or 1, so its test rows may look like labels.
    may_look_like_labels = model.has_lone_probability and classes.tolist() == [0, 1]
    if not fitting and may_look_like_labels and np.isin(model.values, (0, 1)).mean() > 0.5:
        fitting = matches
    if not fitting:
        form = "labels" if model.gives_labels else "probabilities"
        raise ValueError(f"model {name!r} gave {form}, but {matches[0].parts[0].table} doesn't")
    fitting = [match for match in fitting if not match.parts[0].why_left_out] or fitting
    in_folds = {part for match in fitting if match.is_folds for part in match.parts}
    whole = [match for match in fitting if match.parts[0] not in in_folds]
    fitting = whole or [match for match in fitting if match.is_folds]
    if len(fitting) > 1:
        first, second = (match.parts[0] for match in fitting[:2])
        raise ValueError(
            f"both {first.stem!r} of {first.table} and {second.stem!r} of {second.table} may be "
            f"the test predictions of model {name!r}"
        )
    return fitting[0].parts


def _row_orders(
    tables: list[PredictionTable], found: list[Model], id: str | None, notes: list[str]
) -> tuple[dict[PredictionTable, Array], Array | None]:
    """Return the order that lines up each of the tables with the others, and the rows' ids."""
    witnesses = []
    if without_ids := [table for table in tables if not table.id_column(id)]:
        # Their rows go by position, so the files of models that were not chosen have a say too.
        witnesses = [
            model.table
            for model in found
            if len(model.table.cells) == len(without_ids[0].cells)
            and (model.table.column(id) if id else model.table.id_columns)
        ]
    tables = list(dict.fromkeys([*tables, *witnesses]))
    reference = max(tables, key=lambda table: (bool(table.column(id)), bool(table.id_column(id))))
    id = reference.id_column(id)
    orders = {table: matching_rows(table, reference, id) for table in tables}
    by_position = [table for table in tables if orders[table] is None and table is not reference]
    same_order = np.arange(len(reference.cells))
    full_orders = {table: same_order if order is None else order for table, order in orders.items()}
    if by_position and any((order != same_order).any() for order in full_orders.values()):
        raise ValueError(f"{by_position[0]} has no ids, and the other files differ in order")
    if by_position:
        others = f" and {len(by_position) - 1:,} more" if len(by_position) > 1 else ""
        notes.append(
            f"matched the rows of {by_position[0]}{others} to those of {reference} by position"
        )
    return full_orders, ids_of(reference.cells[id]).to_numpy(object) if id else None


def _answers_of(test: Model, name: str, fitted: PredictionFiles) -> Array:
    """Read a model's test columns in the way that its out-of-fold columns were read."""
    model = fitted.models[name]
    if pd.isna(test.values).any():
        raise ValueError(f"model {name!r} has no prediction in some rows of {test.table}")
    if not model.gives_labels:
        if test.gives_labels:
            test = replace(test, values=test.values.astype(float)[:, None], column_classes=[1])
        is_logits = test.is_logits or (model.is_logits and len(test.values) < _FEW_ROWS)
        column_classes = _column_classes(test, model, name, fitted.true_classes)
        test = replace(test, column_classes=column_classes, is_logits=is_logits)
    return test.answers(fitted.true_classes, fitted.classes)


def _column_classes(test: Model, model: Model, name: str, classes: Array) -> list[int]:
    """Return the class of each test column. No test row can confirm it, so it is never guessed."""
    class_of = dict(zip(model.columns, model.column_classes, strict=True))
    if set(test.columns) == set(model.columns):
        return [class_of[column] for column in test.columns]
    # In `cat_pred` for the model `oof_cat`, "cat" is CatBoost, even if it is a class too.
    in_model_name = class_named_by(f"{model.table.name} {model.table.model}", classes)
    names_model = model.clue is not Clue.NAMES and test.column_classes == [in_model_name]
    if test.clue is Clue.NAMES and not names_model:
        if model.clue is not Clue.NAMES or len(model.columns) != len(test.columns):
            return test.column_classes
        # If the rows showed the model's names to be mixed up, these are mixed up in the same way.
        meant = dict(zip(model.stated_classes, model.column_classes, strict=True))
        if model.has_lone_probability:
            meant[1 - model.stated_classes[0]] = 1 - model.column_classes[0]
        return [meant[code] for code in test.column_classes]
    if test.has_lone_probability and model.has_lone_probability:
        return model.column_classes
    if test.clue is model.clue is Clue.ORDER:
        return model.column_classes
    # Columns without class names follow the sorted classes if the out-of-fold columns did.
    in_file_order = [class_of[column] for column in model.table.cells if column in class_of]
    was_usual = in_file_order == ([1] if model.has_lone_probability else sorted(in_file_order))
    if was_usual and test.clue is Clue.ORDER:
        return test.column_classes
    raise ValueError(
        f"can't tell which class is meant by {', '.join(test.columns[:10])} of {test.table}, since "
        f"model {name!r} has {', '.join(model.columns[:10])} in {model.table}; name the columns "
        "alike, or after their classes"
    )


def _average(folds: list[Array]) -> Array:
    """Return the mean of the folds' probabilities, or the label that most folds give."""
    if len(folds) == 1:
        return folds[0]
    if folds[0].ndim == 2:
        return np.mean(folds, axis=0)
    labels = np.array(folds)
    n_agreeing = sum(labels == fold for fold in folds)
    return labels[np.argmax(n_agreeing, axis=0), np.arange(labels.shape[1])]
