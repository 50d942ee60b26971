"""Logging a model to MLflow, ready to be registered and served where coterie isn't installed.

`log_model` writes the model, its requirements and the code that it needs. The second half of this
module describes what the served model takes and gives, as an example and a signature.
"""

import inspect
import json
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack, nullcontext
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
from coterie.storage.model_file import load_model, loadable_bytes
from coterie.storage.names import dotted, find, untrusted
from coterie.storage.packing import objects_in, pack
from coterie.storage.states import ORIGIN
from coterie.tracking.flavours import FolderClassifier
from coterie.tracking.logged import ENSEMBLE_TAG
from coterie.tracking.store import require_mlflow_3

# What coterie's own code imports to predict.
_BASE_PACKAGES = ("narwhals", "numba", "numpy", "pandas", "pyarrow", "scikit-learn", "scipy")
_IMAGE_PACKAGES = ("pillow",)
# Looking up the package of a module takes long, so the usual ones are listed.
_USUAL_PACKAGES = {
    "lightgbm": "lightgbm",
    "numpy": "numpy",
    "pandas": "pandas",
    "scipy": "scipy",
    "sklearn": "scikit-learn",
}
_EXAMPLE_ROWS = 5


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

    When it is served, the model answers with the `label` and a column `p(CLASS)` for each class.
    Members that came from `from_mlflow` are linked to the run.

    Parameters
    ----------
    model : classifier, str or Path
        A fitted classifier, or the path of a saved one such as a run's `model.skops`.
    X_example : rows, optional
        Rows that the model takes, which show the served model their columns and types. The first
        five are logged, and anyone who can see the model can read them. A run's model needs none,
        and then a made-up row is logged.
    register : str, optional
        The name of a registered model, of which this one becomes the next version.
    name : str, default="model"
        The model's name within the run.
    run_id : str, optional
        The run to log to. By default it is the active run, or else a new one.
    trusted : list of classes, functions or their dotted names
        If `model` is a path, what the file may hold beyond the estimators that always load, such
        as your own members' classes. Whatever is named here may run.

    Returns
    -------
    mlflow.models.model.ModelInfo
        MLflow's record of the logged model, with its `model_uri`.
    """
    require_mlflow_3(mlflow.get_tracking_uri())
    model = load_model(model, trusted=trusted) if isinstance(model, str | Path) else model
    example = example_of(example_rows(model) if X_example is None else X_example)
    signature = signature_of(model, example)
    parts = objects_in(model)
    named_example = example.rename(columns=str) if isinstance(example, pd.DataFrame) else example
    with ExitStack() as stack:
        data = Path(stack.enter_context(TemporaryDirectory()), "coterie")
        packages, code = _packages_and_code(_write(data, model, example))
        run = stack.enter_context(_run(run_id, register))  # only now, as saving may be refused
        run_id = run.info.run_id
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
            pip_requirements=_requirements(model, packages, parts),
            signature=signature,
            input_example=named_example,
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
        (folder / file).write_bytes(loadable_bytes(packed))
        names.update(packed.names)
    (folder / served.TRUSTED).write_text(json.dumps([dotted(name) for name in untrusted(names)]))
    return names


def _packages_and_code(names: set[str]) -> tuple[set[str], list[str]]:
    """The packages to install, and the code to send along because no package index has it."""
    modules = {name.partition(":")[0].partition(".")[0] for name in names}
    for name in names:
        if name.startswith("coterie:"):  # loading one of our classes imports its whole module
            modules |= _imported_beside(find(name)) & _USUAL_PACKAGES.keys()
    packages = {*_BASE_PACKAGES, *(_USUAL_PACKAGES[name] for name in modules & {*_USUAL_PACKAGES})}
    code = [coterie.__path__[0]]
    others = sorted(modules - sys.stdlib_module_names - {"coterie", *_USUAL_PACKAGES})
    installed = packages_distributions() if others else {}
    for module in others:
        source = Path(sys.modules[module].__file__ or "")
        if module in installed and {"site-packages", "dist-packages"} & set(source.parts):
            packages.update(installed[module])
        else:
            code.append(getattr(sys.modules[module], "__path__", [str(source)])[0])
    return packages, code


def _imported_beside(kind: type) -> set[str]:
    """The top-level modules from which the module of a class has imported anything."""
    origins = map(inspect.getmodule, vars(sys.modules[kind.__module__]).values())
    return {origin.__name__.partition(".")[0] for origin in origins if origin}


def _requirements(model: Any, packages: set[str], parts: list[Any]) -> list[str]:
    """The packages at their installed versions, and what members from a sweep were logged with."""
    packages = packages.union(_IMAGE_PACKAGES if takes_images(model) else ())
    lines = {f"{package}=={version(package)}" for package in packages}
    for part in parts:
        if isinstance(part, FolderClassifier):
            lines.update(part.requirements(besides={*packages, "coterie", "mlflow"}))
    return sorted(lines)


def _link_members(client: mlflow.MlflowClient, run_id: str, parts: list[Any]) -> None:
    """Record the members from a sweep as the run's input models, and their runs' ids as tags."""
    origins = (getattr(part, "__dict__", {}).get(ORIGIN) for part in parts)
    runs = {origin["uri"]: origin["run_id"] for origin in origins if origin}
    tags = [
        RunTag(f"coterie.member.{index}", member_run or uri)
        for index, (uri, member_run) in enumerate(runs.items())
    ]
    ids = [uri.removeprefix("models:/") for uri in runs if uri.startswith("models:/m-")]
    if tags:
        client.log_batch(run_id, tags=tags)
    if ids:
        client.log_inputs(run_id, models=[LoggedModelInput(model_id) for model_id in ids])


def example_of(X: Any) -> Any:
    """The first few rows, in pandas or NumPy."""
    if sparse.issparse(X):
        return X.tocsr()[:_EXAMPLE_ROWS].toarray()
    if isinstance(X, pd.DataFrame):
        return X.head(_EXAMPLE_ROWS).reset_index(drop=True)
    if nw.dependencies.is_into_dataframe(X):
        return nw.from_native(X, eager_only=True).head(_EXAMPLE_ROWS).to_pandas()
    rows = np.array(X[:_EXAMPLE_ROWS], object if isinstance(X, list | tuple) else None)
    has_text = any(isinstance(cell, str) for cell in rows.flat)
    return np.array(rows.tolist()) if rows.dtype == object and not has_text else rows


def signature_of(model: Any, example: Any) -> ModelSignature:
    """What the served model takes and gives, in MLflow's types."""
    outputs = infer_signature(model_output=predictions(model, example).iloc[:, 1:]).outputs
    kind = np.asarray(np.asarray(model.classes_).tolist()).dtype.kind
    label = {"b": "boolean", "i": "long", "f": "double"}.get(kind, "string")
    return ModelSignature(_inputs(model, example), Schema([ColSpec(label, "label"), *outputs]))


def _inputs(model: Any, example: Any) -> Schema:
    if takes_images(model):  # the one tensor that MLflow lets be of any size and type of number
        return Schema([TensorSpec(np.dtype(object), (-1,))])
    if isinstance(example, pd.DataFrame):
        as_cells = takes_cells(model)
        columns = example.items()
        return Schema([ColSpec(_type(column, as_cells), str(name)) for name, column in columns])
    if example.dtype.kind == "f":
        return Schema([TensorSpec(example.dtype, (-1, *example.shape[1:]))])
    return Schema([ColSpec(_type(column, False)) for _, column in pd.DataFrame(example).items()])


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
