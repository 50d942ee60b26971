"""What a served model takes and gives, in MLflow's terms."""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from mlflow.models import ModelSignature, infer_signature
from mlflow.types import ColSpec, Schema, TensorSpec
from mlflow.types.schema import AnyType
from scipy import sparse

from coterie.serving.rows import predictions, takes_cells, takes_images

_EXAMPLE_ROWS = 5


def example_of(X: Any) -> Any:
    """The first few rows, in pandas or NumPy."""
    if sparse.issparse(X):
        return X.tocsr()[:_EXAMPLE_ROWS].toarray()
    if isinstance(X, pd.DataFrame):
        return X.head(_EXAMPLE_ROWS).reset_index(drop=True)
    if nw.dependencies.is_into_dataframe(X):
        return nw.from_native(X, eager_only=True).head(_EXAMPLE_ROWS).to_pandas()
    rows = np.array(X[:_EXAMPLE_ROWS], object if isinstance(X, list | tuple) else None)
    return rows if any(isinstance(cell, str) for cell in rows.flat) else _numbers(rows)


def _numbers(rows: Any) -> Any:
    return np.array(rows.tolist()) if rows.dtype == object else rows


def signature_of(model: Any, example: Any) -> ModelSignature:
    outputs = infer_signature(model_output=predictions(model, example).iloc[:, 1:]).outputs
    kind = np.asarray(np.asarray(model.classes_).tolist()).dtype.kind
    label = {"b": "boolean", "i": "long", "f": "double"}.get(kind, "string")
    return ModelSignature(_inputs(model, example), Schema([ColSpec(label, "label"), *outputs]))


def _inputs(model: Any, example: Any) -> Schema:
    if takes_images(model):  # the one tensor that MLflow lets be of any size and type of number
        return Schema([TensorSpec(np.dtype(object), (-1,))])
    if isinstance(example, pd.DataFrame):
        as_cells = takes_cells(model)
        return Schema([ColSpec(_type(own, as_cells), str(name)) for name, own in example.items()])
    if example.dtype.kind == "f":
        return Schema([TensorSpec(example.dtype, (-1, *example.shape[1:]))])
    return Schema([ColSpec(_type(own, False)) for _, own in pd.DataFrame(example).items()])


def _type(column: pd.Series, as_cells: bool) -> Any:
    """Only text is declared, so that a code such as 007 in a CSV request stays as it is written.

    MLflow's `double` refuses whole numbers, its `long` cuts off decimals, and its `string` refuses
    a Categorical. A model that reads cells takes a code as text or as a number.
    """
    if pd.api.types.infer_dtype(column) != "string":
        return AnyType()
    cells = column.dropna().str.lower()
    is_code = cells.isin(["true", "false"]) | cells.str.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?")
    return AnyType() if as_cells and is_code.any() else "string"
