"""What MLflow runs to serve a logged model.

A copy of coterie's code is logged with each model, and its `MLmodel` file names this module as the
loader. So the module must keep its name.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from coterie.serving.rows import predictions, takes_cells, takes_images
from coterie.storage.model_file import load_model

MODEL, EXAMPLE, TRUSTED = "model.skops", "example.skops", "trusted.json"


class Served:
    """A model that answers requests, whose rows have lost their types in JSON or CSV.

    Parameters
    ----------
    model : classifier
        The logged model.
    example : data frame or array
        The logged rows, whose types a request's rows are given again.
    """

    def __init__(self, model: Any, example: Any) -> None:
        self.model = model
        self.example = example

    def predict(self, rows: Any) -> pd.DataFrame:
        return predictions(self.model, self._typed(rows))

    def get_raw_model(self) -> Any:
        return self.model

    def _typed(self, rows: Any) -> Any:
        if takes_cells(self.model):
            return rows
        if takes_images(self.model):
            from coterie.images.reading import ink_high

            return ink_high(np.array(rows.tolist()) if rows.dtype == object else rows)
        if isinstance(self.example, pd.DataFrame):
            columns = self.example.items()
            return pd.DataFrame({name: _like(rows[str(name)], typed) for name, typed in columns})
        if self.example.ndim == 1:  # documents
            return np.ravel(rows)
        if isinstance(rows, pd.DataFrame):
            example = pd.DataFrame(self.example).infer_objects()
            rows = rows.set_axis(example.columns, axis=1)
            by_position = {index: _like(rows[index], typed) for index, typed in example.items()}
            return pd.DataFrame(by_position).to_numpy()
        return rows


def _like(column: pd.Series, example: pd.Series) -> pd.Series:
    """The column in the example's type, or in a wider one if its values need that."""
    dtype = example.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        known = dtype.categories
        values = _like(column.astype(object), known.to_series())
        unseen = values[values.notna() & ~values.isin(known)].unique()
        return values.astype(pd.CategoricalDtype([*known, *unseen], dtype.ordered))
    if dtype.kind == "M":
        return pd.to_datetime(column, format="ISO8601").astype(dtype)
    if dtype.kind not in "buif":
        return column.astype(object).where(column.notna(), np.nan).astype(dtype)
    try:
        numbers = pd.to_numeric(column)
    except (TypeError, ValueError) as error:
        raise ValueError(f"column {example.name!r} should hold numbers: {error}") from None
    if dtype.kind == "f":
        return numbers.astype(dtype)
    is_whole = numbers.notna().all() and (numbers == numbers.round().astype(dtype)).all()
    return numbers.astype(dtype if is_whole else float)


def _load_pyfunc(folder: str) -> Served:
    """MLflow calls this. It runs the logged code anyway, so the model may say what it trusts."""
    trusted = json.loads(Path(folder, TRUSTED).read_text())
    return Served(*(load_model(Path(folder, name), trusted=trusted) for name in (MODEL, EXAMPLE)))
