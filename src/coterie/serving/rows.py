"""A user's file as the rows that a model takes, and the model's predictions as a table."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from coterie.images.encoding import DigitEncoder
from coterie.models.adapters import final_step, probabilities_of
from coterie.storage.packing import objects_in
from coterie.tables.schema import TableSchema

_DIGIT_SIDE = 28


def predictions(model: Any, rows: Any) -> pd.DataFrame:
    """A line per row: its `label`, then each class's probability as `p(CLASS)`."""
    classes, probabilities = np.asarray(model.classes_), probabilities_of(model, rows)
    table = pd.DataFrame(probabilities, columns=[f"p({label})" for label in classes.tolist()])
    is_ours = hasattr(final_step(model), "members_")  # others may have a threshold of their own
    labels = classes[probabilities.argmax(axis=1)] if is_ours else model.predict(rows)
    table.insert(0, "label", np.ravel(labels))
    return table


def takes_images(model: Any) -> bool:
    return isinstance(_first_step(model), DigitEncoder)


def takes_cells(model: Any) -> bool:
    """Whether it reads a table's cells itself, as a run's model does."""
    return isinstance(_first_step(model), TableSchema)


def example_rows(model: Any) -> Any:
    """One row that a run's model takes."""
    if takes_cells(model):
        return model[0].example()
    if not takes_images(model):
        raise ValueError("this model was not saved by a run, so it needs an example of its rows")
    one = np.zeros((1, _DIGIT_SIDE, _DIGIT_SIDE), np.uint8)
    one[0, 4:-4, 12:16] = 255
    return one


def read_rows(model: Any, path: str | Path, header: bool | None = None) -> Any:
    """A file's content as the model takes it. `header` says whether a table has one."""
    if takes_images(model):
        from coterie.images.reading import read_images

        return read_images(Path(path))
    if takes_cells(model):
        return model[0].read(path, header)
    return _read_for_estimator(model, Path(path), header)


def _first_step(model: Any) -> Any:
    return model[0] if hasattr(model, "steps") else None


def _read_for_estimator(model: Any, path: Path, header: bool | None) -> Any:
    """For a model fitted in Python: its columns by name, or else all columns as numbers."""
    from coterie.tables.cells import number_of
    from coterie.tables.columns import number_column
    from coterie.tables.files import read_cells

    names = [str(name) for name in getattr(model, "feature_names_in_", [])]
    cells = read_cells(path, names, header, every_row=True)
    if not names:
        if cells.shape[1] != (width := getattr(model, "n_features_in_", cells.shape[1])):
            raise ValueError(
                f"the model knows no column names, so {path} must hold just its {width} columns, "
                f"in order, not {cells.shape[1]}"
            )
        numbers = [number_column(name) for name in cells.columns]
        return TableSchema([*cells.columns], "", numbers).transform(cells).to_numpy()
    parts = objects_in(model)
    texts = _text_columns(parts) | {
        name
        for name, column in cells.items()
        if {type(number_of(cell)) for cell in column.dropna().unique() if cell} == {type(None)}
    }
    features = [{"name": n, "kind": "text"} if n in texts else number_column(n) for n in names]
    table = TableSchema(names, "", features).transform(cells)
    if any(type(part).__name__ == "Booster" for part in parts):  # these take text only so
        return table.astype(dict.fromkeys(texts.intersection(names), "category"))
    return table


def _text_columns(parts: list[Any]) -> set[str]:
    """The columns in which a model's encoders or imputers have seen text."""
    texts = set()
    for state in (getattr(part, "__dict__", {}) for part in parts if not isinstance(part, type)):
        seen = state.get("categories_", state.get("statistics_", ()))
        for name, values in zip(state.get("feature_names_in_", ()), seen, strict=False):
            if isinstance(np.ravel(values)[0], str):
                texts.add(name)
    return texts
