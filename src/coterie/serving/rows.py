"""Reading a user's file as the rows that a saved model takes, and its predictions as a table.

A run's model begins with a step that reads a table's cells, or images. A model that was fitted in
Python has no such step, so the types of its columns are worked out from its members.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from coterie.images.encoding import DigitEncoder
from coterie.models.adapters import comes_from, final_step, probabilities_of, unfrozen
from coterie.storage.packing import objects_in
from coterie.tables.schema import TableSchema

_DIGIT_SIDE = 28


def predictions(model: Any, rows: Any) -> pd.DataFrame:
    """A line for each row, with its `label` and then each class's probability as `p(CLASS)`."""
    probabilities = probabilities_of(model, rows)
    classifier = final_step(unfrozen(model))
    # Our ensembles decide from their probabilities, so that the members are asked only once.
    is_ours = hasattr(classifier, "members_") and hasattr(classifier, "decide")
    labels = classifier.decide(probabilities) if is_ours else model.predict(rows)
    columns = [f"p({label})" for label in np.asarray(model.classes_).tolist()]
    table = pd.DataFrame(probabilities, columns=columns)
    table.insert(0, "label", np.ravel(labels))
    return table


def takes_images(model: Any) -> bool:
    """Whether the model takes images, as that of a study of digits does."""
    return isinstance(first_step(model), DigitEncoder)


def takes_cells(model: Any) -> bool:
    """Whether the model reads a table's cells itself, as that of a study of a table does."""
    return isinstance(first_step(model), TableSchema)


def first_step(model: Any) -> Any:
    """The estimator that gets the rows first, inside any pipelines and wrappers."""
    if hasattr(model, "steps"):
        return first_step(model.steps[0][1])
    for name in ("best_estimator_", "estimator_", "estimator"):
        if (inner := getattr(model, name, None)) is not None:
            return first_step(inner)
    return model


def example_rows(model: Any) -> Any:
    """One made-up row that a run's model takes."""
    if takes_cells(model):
        return first_step(model).example()
    if not takes_images(model):
        raise ValueError("this model was not saved by a run, so it needs an example of its rows")
    digit_one = np.zeros((1, _DIGIT_SIDE, _DIGIT_SIDE), np.uint8)
    digit_one[0, 4:-4, 12:16] = 255
    return digit_one


def row_to_time(model: Any) -> Any:
    """The example row as a dict, where the model takes one: pandas would take most of the time."""
    row = example_rows(model)
    takes_dicts = takes_cells(model) and type(model).__name__ == "StudyModel"
    return row.to_dict("records")[0] if takes_dicts else row


def read_rows(
    model: Any, path: str | Path, header: bool | None = None, sheet: str | None = None
) -> Any:
    """Read a file as the rows that a model takes.

    Parameters
    ----------
    model : classifier
        A run's model, or one that was fitted in Python.
    path : str or Path
        A table, or images if the model takes those.
    header : bool, optional
        Whether the table's first line names its columns. By default that is detected.
    sheet : str, optional
        The sheet to read, if the file is a workbook.
    """
    if takes_images(model):
        from coterie.images.reading import read_images

        return read_images(Path(path))
    if takes_cells(model):
        return first_step(model).read(path, header, sheet=sheet)
    from coterie.members.routes import names_read
    from coterie.tables.files import read_cells

    names = [str(name) for name in getattr(model, "feature_names_in_", names_read(model) or [])]
    cells = read_cells(Path(path), names, header, every_row=True, sheet=sheet)
    return _named_columns(model, cells, names) if names else _numbers(model, cells, path)


def _numbers(model: Any, cells: pd.DataFrame, path: str | Path) -> Any:
    """All the columns as an array of numbers, for a model that knows no column names."""
    from coterie.tables.columns import number_column

    width = getattr(model, "n_features_in_", None) or cells.shape[1]
    if cells.shape[1] != width:
        raise ValueError(
            f"the model knows no column names, so {path} must hold just its {width} columns, "
            f"in order, not {cells.shape[1]}"
        )
    features = [number_column(name) for name in cells.columns]
    return TableSchema([*cells.columns], "", features).transform(cells).to_numpy()


def _named_columns(model: Any, cells: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """The model's columns. They are numbers, unless the model or the cells show them to be text."""
    from coterie.tables.cells import number_of
    from coterie.tables.columns import number_column

    parts = [part for part in objects_in(model) if not isinstance(part, type)]
    texts = {name for part in parts for name in _columns_seen_as_text(part)}
    for name, column in cells.items():
        filled = [cell for cell in column.dropna().unique() if cell]
        if filled and all(number_of(cell) is None for cell in filled):
            texts.add(name)
    features = [
        {"name": name, "kind": "text"} if name in texts else number_column(name) for name in names
    ]
    table = TableSchema(names, "", features).transform(cells)
    if any(type(part).__name__ == "Booster" for part in parts):  # it takes text only as categories
        return table.astype(dict.fromkeys(texts.intersection(names), "category"))
    return table


def _columns_seen_as_text(part: Any) -> list[str]:
    """The columns in which an encoder or an imputer saw text, or CatBoost's categorical ones."""
    if type(part).__name__ == "CategoryReader":  # of a compiled member
        return [part.column] if any(isinstance(value, str) for value in part.categories) else []
    if comes_from(part, "catboost"):
        return [part.feature_names_[index] for index in part.get_cat_feature_indices()]
    state = getattr(part, "__dict__", {})
    seen = state.get("categories_", state.get("statistics_", ()))
    columns = zip(state.get("feature_names_in_", ()), seen, strict=False)
    return [name for name, values in columns if isinstance(np.ravel(values)[0], str)]
