"""A model into MLflow, ready to be registered and served where coterie isn't installed.

What a served model takes and gives, in MLflow's terms.
"""

import json
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from importlib.metadata import packages_distributions, version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
import narwhals as nw
import numpy as np
import pandas as pd
from mlflow.entities import LoggedModelInput, Run, RunTag
from mlflow.models import ModelSignature, infer_signature
from mlflow.models.model import ModelInfo
from mlflow.types import ColSpec, Schema, TensorSpec
from mlflow.types.schema import AnyType
from scipy import sparse

import coterie
from coterie.serving import served
from coterie.serving.rows import example_rows, predictions, takes_cells, takes_images
from coterie.storage.archive import archive_bytes
from coterie.storage.model_file import load_model
from coterie.storage.names import dotted, untrusted
from coterie.storage.packing import objects_in, pack
from coterie.storage.states import ORIGIN
from coterie.tracking.flavours import FolderClassifier
from coterie.tracking.logged import ENSEMBLE_TAG

# What coterie's own code imports to predict.
_OWN_NEEDS = ("narwhals", "numba", "numpy", "pandas", "pyarrow", "scikit-learn", "scipy")
_IMAGE_NEEDS = ("pillow",)


def log_model(
    model: Any,
    X_example: Any = None,
    *,
    register: str | None = None,
    name: str = "model",
    run_id: str | None = None,
    trusted: Iterable[str | type] = (),
) -> ModelInfo:
    """Log a model to MLflow with its signature, an example, its requirements and coterie's code.

    Served, it answers with the `label` and a column `p(CLASS)` per class. Members that came from
    `from_mlflow` are linked to the run.

    Parameters
    ----------
    model : fitted classifier, or the path of a model.skops
    X_example : rows that the model takes
        The first five are logged. A run's model needs none.
    register : str, optional
        Also make it the next version of the registered model of this name.
    name : str
        Its name within the run.
    run_id : str, optional
        By default the active run, or else a new one.
    trusted : list
        As in `load_model`, if `model` is a path.
    """
    model = load_model(model, trusted=trusted) if isinstance(model, str | Path) else model
    example = example_of(example_rows(model) if X_example is None else X_example)
    signature, parts = signature_of(model, example), objects_in(model)
    with _run(run_id, register) as run, TemporaryDirectory() as folder:
        run_id = run.info.run_id
        data = Path(folder, "coterie")
        requirements, code = _needs(_write(data, model, example))
        client = mlflow.MlflowClient()
        # Left to itself, MLflow files the model under the active experiment, not under the run's.
        logged = client.create_logged_model(
            run.info.experiment_id, name, run_id, {ENSEMBLE_TAG: "true"}, run.data.params
        )
        _link_members(client, run_id, parts)
        return mlflow.models.Model.log(
            artifact_path=None,
            flavor=mlflow.pyfunc,
            model_id=logged.model_id,
            run_id=run_id,
            registered_model_name=register,
            loader_module=served.__name__,
            data_path=str(data),
            code_paths=code,
            pip_requirements=_pinned(model, requirements, parts),
            signature=signature,
            input_example=example.rename(columns=str)
            if isinstance(example, pd.DataFrame)
            else example,
        )


def _run(run_id: str | None, name: str | None) -> AbstractContextManager[Run]:
    """The given run, the active one, or a new one that ends with the logging."""
    if run_id is None and (active := mlflow.active_run()):
        run_id = active.info.run_id
    return nullcontext(mlflow.get_run(run_id)) if run_id else mlflow.start_run(run_name=name)


def _write(folder: Path, model: Any, example: Any) -> set[str]:
    """Write what `served` loads. Returns the names of the classes and functions in it."""
    folder.mkdir()
    names = set()
    for file, content in {served.MODEL: model, served.EXAMPLE: example}.items():
        packed = pack(content, portable=True)
        (folder / file).write_bytes(archive_bytes(packed, untrusted(packed.names)))
        names.update(packed.names)
    (folder / served.TRUSTED).write_text(json.dumps([dotted(own) for own in untrusted(names)]))
    return names


def _needs(names: set[str]) -> tuple[set[str], list[str]]:
    """The packages to install, and the code to send along because no package index has it."""
    modules = {name.partition(":")[0].partition(".")[0] for name in names}
    packages, code = set(_OWN_NEEDS), [coterie.__path__[0]]
    installed = packages_distributions()
    for module in sorted(modules - sys.stdlib_module_names - {"coterie"}):
        source = Path(sys.modules[module].__file__ or "")
        if module in installed and {"site-packages", "dist-packages"} & set(source.parts):
            packages.update(installed[module])
        else:
            code.append(getattr(sys.modules[module], "__path__", [str(source)])[0])
    return packages, code


def _pinned(model: Any, packages: set[str], parts: list[Any]) -> list[str]:
    packages = packages.union(_IMAGE_NEEDS if takes_images(model) else ())
    lines = {f"{package}=={version(package)}" for package in packages}
    for part in parts:
        if isinstance(part, FolderClassifier):
            lines.update(part.requirements(besides={*packages, "coterie", "mlflow"}))
    return sorted(lines)


def _link_members(client: mlflow.MlflowClient, run_id: str, parts: list[Any]) -> None:
    """As the run's input models, and as tags that hold their runs' ids."""
    origins = (getattr(part, "__dict__", {}).get(ORIGIN) for part in parts)
    runs = {origin["uri"]: origin["run_id"] for origin in origins if origin}
    tags = [
        RunTag(f"coterie.member.{at}", own or uri) for at, (uri, own) in enumerate(runs.items())
    ]
    ids = [uri.removeprefix("models:/") for uri in runs if uri.startswith("models:/m-")]
    if tags:
        client.log_batch(run_id, tags=tags)
    if ids:
        client.log_inputs(run_id, models=[LoggedModelInput(own) for own in ids])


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
