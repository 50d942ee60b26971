"""Out-of-fold predictions beside their true classes.

What each model costs to run.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from ruamel.yaml import YAML, YAMLError

from coterie.core import Array
from coterie.tables.cells import number_of, text_of
from coterie.tables.columns import read_numbers
from coterie.tables.files import read_cells, read_text
from coterie.tables.headers import find_column
from coterie.tables.predictions.layouts import models_in
from coterie.tables.predictions.models import (
    Model,
    by_name,
    positive_class,
    typed_answers,
    widened,
    without_gaps,
)
from coterie.tables.predictions.names import for_test_rows, is_marked, model_key
from coterie.tables.predictions.sheets import (
    Sheet,
    by_model,
    files_in,
    ids_of,
    matching_rows,
    read_sheet,
    require_unique,
)
from coterie.tables.roles import read_groups, read_labels, read_weights

_TRUTH = re.compile(r"(?i)(.*[\W_])?(true|truth|actual|observed)([\W_](label|class|y|target))?")
_MAYBE_TRUTH = re.compile(r"(?i)(train_|oof_)?(y|labels?|targets?|class)(_train|_true|_oof)?")


@dataclass
class PredictionFiles:
    answers: dict[str, Array]  # by model: (rows,) labels or (rows, classes) probabilities
    labels: Array
    classes: Array  # sorted
    ids: Array | None  # text, as written
    groups: Array | None
    weights: Array | None
    notes: list[str]  # on which columns are which models, and what was left out
    target: str
    id_name: str | None
    positive: int  # of two classes, the place of the one that a lone probability is for
    true_classes: Array  # without those that only a model's labels name
    models: dict[str, Model] = field(repr=False)  # where the answers came from
    files: set[Path] = field(repr=False)


def read_predictions(
    path: str | Path,
    target: str,
    header: bool | None = None,
    *,
    truth: str | Path | None = None,
    id: str | None = None,
    group: str | None = None,
    weight: str | None = None,
) -> PredictionFiles:
    """Read a table of predictions, or a folder of them.

    The true classes are the column `target` of the file `truth`, or else of the predictions' own
    files. Rows are joined on the column `id`, by default one that is named like an id.
    """
    notes: list[str] = []
    known = [name for name in (target, id) if name]
    sheets = _training_sheets(Path(path), truth, target, id, header, notes)
    if truth:
        reference = read_sheet(Path(truth), "", known, header)
    else:
        reference = next((sheet for sheet in sheets if sheet.column(target)), sheets[0])
    cells = reference.cells
    try:
        lone = truth and cells.shape[1] == 1 and not cells.attrs["header"]
        column = cells.columns[0] if lone else find_column(cells, target)
        id_name = find_column(cells, id) if id else reference.id_column()
        group, weight = (name and find_column(cells, name) for name in (group, weight))
    except ValueError as error:
        remedy = "" if truth else ". If another file has it, name that with --truth"
        raise ValueError(f"{reference.path}: {error}{remedy}") from None
    target = target if lone else column
    if id:
        require_unique(ids_of(cells[id_name]), reference)
    labels, rows = read_labels(cells[column], notes)
    classes = np.unique(labels)
    if len(sheets) == 1 and not truth:  # a row without a class may hold anything, such as totals
        reference.cells = cells = cells[rows].reset_index(drop=True)
        rows = rows[rows]

    found = []
    for sheet in sheets:
        roles = [sheet.column(name) for name in (id, group, weight)]
        features = [name for name in sheet.cells if truth and reference.column(name)]
        features = features if sheet.cells.attrs["header"] and sheet.path != reference.path else []
        skip = {name for name in (*roles, *features) if name} - {sheet.column(target)}
        found += _aligned_models(sheet, reference, target, id, skip, labels, rows, classes, notes)
    models = by_name(found, notes)
    if not models:
        raise ValueError(
            f"no column of {path} holds predicted classes or probabilities of {target!r}: "
            + "; ".join(notes)
        )
    answered = without_gaps(models, notes)
    kept, labels = cells[rows][answered], labels[answered]
    positive = positive_class(list(models.values()), labels == classes[-1])
    for name, model in models.items():
        if model.one_sided:
            model.answers = model.answers if positive else model.answers[:, ::-1]
            model.reading = f"the probability of {classes.tolist()[positive]!r}"
        place = f" of {model.sheet.path}" * bool(model.sheet.name)
        taken = "column " * model.columns[0].isdigit() + ", ".join(model.columns)
        notes.append(f"model {name!r}: took {taken}{place} for {model.reading}")
    answers = {name: typed_answers(model, classes) for name, model in models.items()}
    every = np.unique(
        np.concatenate([classes, *(np.unique(own) for own in answers.values() if own.ndim == 1)])
    )
    return PredictionFiles(
        {name: widened(own, classes, every) for name, own in answers.items()},
        labels,
        every,
        ids_of(kept[id_name]).to_numpy(object) if id_name else None,
        read_groups(kept[group], notes) if group else None,
        read_weights(kept, weight) if weight else None,
        list(dict.fromkeys(notes)),
        target,
        id_name,
        positive,
        classes,
        models,
        {reference.path, *(model.sheet.path for model in found)},
    )


def _training_sheets(
    path: Path,
    truth: str | Path | None,
    target: str,
    id: str | None,
    header: bool | None,
    notes: list[str],
) -> list[Sheet]:
    files = files_in(path)
    tests = [file for file, name in files.items() if for_test_rows(name, files.values())]
    tests = tests if len(tests) < len(files) else []
    notes += [f"left out {file}: its name says that it is for the test rows" for file in tests]
    sheets = []
    for file, name in files.items():
        if file not in tests and not (name and truth and file.resolve() == Path(truth).resolve()):
            sheet = read_sheet(file, name, [own for own in (target, id) if own], header)
            notes += sheet.cells.attrs["notes"]
            sheets += by_model(sheet, target, id)
    if not sheets:
        raise ValueError(f"{path} has no files of predictions beside {truth}")
    return sheets


def _aligned_models(
    sheet: Sheet,
    reference: Sheet,
    target: str,
    id: str | None,
    skip: set[str],
    labels: Array,
    rows: Array,
    classes: Array,
    notes: list[str],
) -> list[Model]:
    """A sheet's models, with their answers in the order of the reference's labelled `rows`."""
    own_notes: list[str] = []
    models = models_in(sheet, classes, skip, own_notes)
    truths = [
        model
        for model in models
        if model.answers.ndim == 1
        and (
            _TRUTH.fullmatch(model.stem)
            or (model.stem == sheet.column(target) and (len(models) > 1 or sheet is reference))
        )
    ]
    models = [model for model in models if model not in truths]
    # Such as feature importances, or a leaderboard.
    marked = is_marked(" ".join([sheet.name, *sheet.cells])) or truths or sheet.column(id or "id")
    aside = sheet.name and not marked and len(sheet.cells) < len(reference.cells) / 2
    if not models or (aside and sheet.cells.attrs["header"] and not sheet.id_columns()):
        notes += own_notes if not sheet.name else [f"left out {sheet}: it has no predictions"]
        return []
    order = matching_rows(sheet, reference, id, checked=bool(truths))
    if order is None and sheet is not reference:
        notes.append(f"matched the rows of {sheet} to those of {reference} by position")
    for model in (*truths, *models):
        model.answers = (model.answers if order is None else model.answers[order])[rows]
    for model in truths if sheet is not reference else ():
        if wrong := int((model.answers != labels).sum()):
            raise ValueError(
                f"column {model.stem!r} of {sheet} differs from the classes in {reference} in "
                f"{wrong:,} rows; if the rows are in another order, name their id with --id"
            )
    for model in models:
        names = (model.stem, sheet.path.stem * (len(models) == 1))
        copy = model.stem == sheet.column(target) or any(map(_MAYBE_TRUTH.fullmatch, names))
        if copy and np.array_equal(model.answers, labels):
            model.doubt = "it repeats the true classes"
    notes += own_notes
    return models


def read_costs(path: str | Path, names: Iterable[str]) -> dict[str, float]:
    """The named models' costs, from a table of name and cost or a JSON or YAML mapping.

    The file may say xgb for a model named oof_xgb.
    """
    listed, costs = _listed(Path(path)), {}
    for name in names:
        alike = [cost for own, cost in listed if own == name] or [
            cost for own, cost in listed if model_key(own) == model_key(name) != ""
        ]
        if len(alike) != 1:
            raise ValueError(f"{path} has {'several costs' if alike else 'no cost'} for {name!r}")
        if (cost := number_of(alike[0])) is None or not 0 <= cost < float("inf"):
            raise ValueError(f"in {path}, the cost of {name!r} must be a number, 0 or more")
        costs[name] = cost
    return costs


def _listed(path: Path) -> list[tuple[str, object]]:
    if path.suffix.lower() in (".json", ".yaml", ".yml") and path.is_file():
        try:  # JSON is YAML but for its tabs; the base loader leaves a name such as "no" as text
            mapping = YAML(typ="base").load(read_text(path).replace("\t", " "))
        except YAMLError as error:
            raise ValueError(f"can't read {path}: {error}") from None
        if not isinstance(mapping, dict):
            raise ValueError(f"{path} should map each model's name to its cost")
        return list(mapping.items())
    cells = read_cells(path, ["model", "name", "cost"])
    numbers = read_numbers(cells, [])
    if cells.shape[1] != 2 or not numbers:
        raise ValueError(
            f"{path} should have two columns: a model's name, and its cost as a number"
        )
    column = [name for name in cells if name in numbers][-1]
    models = cells.drop(columns=column).iloc[:, 0]
    return list(zip(map(text_of, models), numbers[column][1].tolist(), strict=True))
