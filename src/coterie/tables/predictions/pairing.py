"""The test predictions of models whose out-of-fold predictions have been read."""

from pathlib import Path

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.tables.predictions.layouts import models_in
from coterie.tables.predictions.models import Model, typed_answers, widened
from coterie.tables.predictions.reading import PredictionFiles
from coterie.tables.predictions.sheets import by_model, files_in, ids_of, matching_rows, read_sheet


def read_test_predictions(
    path: str | Path, fitted: PredictionFiles, needed: list[str], notes: list[str]
) -> tuple[dict[str, Array], Array | None]:
    """The `needed` models' answers in a table or folder, and the rows' ids if it has any.

    Files and columns pair by the rest of their names: oof_xgb with test_xgb or submission_xgb.
    """
    id, target = fitted.id_name, fitted.target
    known = [target, *([id] if id else []), *(own.columns[0] for own in fitted.models.values())]
    used = {file.resolve() for file in fitted.files}
    found = []
    for file, name in files_in(Path(path)).items():
        if file.resolve() not in used or not name:
            for sheet in by_model(read_sheet(file, name, known, None), target, id):
                found += models_in(sheet, fitted.true_classes, [sheet.column(id) or ""], [])
    pairs = {name: _pair(name, fitted, found, path) for name in needed}
    sheets = [model.sheet for model in pairs.values()]
    if bare := [sheet for sheet in sheets if not sheet.id_column(id)]:
        # Their rows go by position, so the models that were not chosen have a say in the order.
        alike = [own.sheet for own in found if len(own.sheet.cells) == len(bare[0].cells)]
        sheets += [sheet for sheet in alike if sheet.column(id) or (not id and sheet.id_columns())]
    reference = max(sheets, key=lambda sheet: (bool(sheet.column(id)), bool(sheet.id_column(id))))
    id = reference.id_column(id)
    orders = [matching_rows(sheet, reference, id, False) for sheet in sheets]
    answers, blind = {}, []
    for (name, model), order in zip(pairs.items(), orders, strict=False):
        if pd.isna(model.answers).any():
            raise ValueError(f"model {name!r} has no prediction in some rows of {model.sheet}")
        columns = fitted.models[name].columns
        if columns != model.columns and set(columns) == set(model.columns):
            model.answers = model.answers[:, [model.columns.index(own) for own in columns]]
            model.columns = columns
        own = widened(typed_answers(model, fitted.classes), fitted.true_classes, fitted.classes)
        own = own[:, ::-1] if model.one_sided and not fitted.positive else own
        answers[name] = own if order is None else own[order]
        if order is None and model.sheet is not reference:
            blind.append(model.sheet)
    if blind and any(own is not None and (np.diff(own) != 1).any() for own in orders):
        raise ValueError(f"{blind[0]} has no ids, and the other files differ in order")
    notes += [f"matched the rows of {own} to those of {reference} by position" for own in blind]
    return answers, ids_of(reference.cells[id]).to_numpy(object) if id else None


def _pair(name: str, fitted: PredictionFiles, found: list[Model], path: str | Path) -> Model:
    model, target = fitted.models[name], fitted.target
    others = [own for own in fitted.models.values() if own is not model]
    taken = {key for own in others for key in own.keys(target)}
    fullest = {key for own in others for key in own.keys(target)[:1]}
    # A name that another model has too says nothing, unless it is this one's fullest.
    keys = [
        key for at, key in enumerate(model.keys(target)) if key not in (taken if at else fullest)
    ]
    # Nor may a file that is named after another model stand in for this one.
    free = [
        own for own in found if {*own.keys(target)[:2]}.isdisjoint(taken - {*model.keys(target)})
    ]
    same = [own for own in found if own.names == model.names]
    for alike in (same, *([own for own in free if key in own.keys(target)] for key in keys)):
        fitting = [own for own in alike if own.answers.ndim == model.answers.ndim]
        fitting = [own for own in fitting if not own.doubt] or fitting
        if len(fitting) == 1:
            return fitting[0]
        if fitting:
            places = " and ".join(f"{own.stem!r} of {own.sheet}" for own in fitting[:2])
            raise ValueError(f"both {places} may be the test predictions of model {name!r}")
        if alike:
            kind = "probabilities" if model.answers.ndim == 2 else "labels"
            raise ValueError(f"model {name!r} gave {kind}, but {alike[0].sheet} doesn't")
    raise ValueError(
        f"{path} has no test predictions for model {name!r} of {model.sheet.path}; "
        "name them alike, such as oof_xgb and test_xgb"
    )
