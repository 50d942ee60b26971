"""Turning the folder of a logged model into a scikit-learn classifier.

Most flavours load as a classifier that needs MLflow no more. A pyfunc model, and any model that
was logged with `code_paths`, can only be loaded from its folder. Those are kept as their files, so
that they can be saved with an ensemble, and each runs with its own copy of the code.
"""

import re
import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any, Self

import mlflow.pyfunc
import numpy as np
from sklearn.utils.metaestimators import available_if

from coterie.core import Array
from coterie.members.matching import knows_no_labels
from coterie.members.routes import names_read
from coterie.members.wrappers import BlackBoxClassifier, TrainedElsewhere, as_classifier

_NATIVE_FLAVOURS = ("sklearn", "lightgbm", "xgboost", "catboost")
_OUR_LOADER = "coterie.serving.served"
_IMPORT_LOCK = threading.RLock()


def load_classifier(folder: Path) -> Any:
    """The classifier in a downloaded model's folder, which it doesn't need afterwards."""
    if _flavour_of(folder) is None:
        return PyfuncClassifier.from_folder(folder)
    if _bundled_modules(folder):
        return BundledClassifier.from_folder(folder)
    return _load_native(folder)


def copy_description(model: Any, stand_in: Any) -> None:
    """Give an object that stands in for a model what is known of the model's input and output."""
    stand_in.numbered_classes = knows_no_labels(model)
    stand_in.gives_probabilities = hasattr(model, "predict_proba")
    if (names := names_read(model)) is not None:
        stand_in.feature_names_in_ = np.array(names, object)
    copy_classes(model, stand_in)


def copy_classes(source: Any, target: Any) -> None:
    """Pass on what one model knows of its classes, which a pyfunc model learns only when asked."""
    for name in ("classes_", "column_names_"):
        if hasattr(source, name):
            setattr(target, name, getattr(source, name))


class FolderClassifier(TrainedElsewhere):
    """The base of classifiers that hold a logged model's files, and load it from them when asked.

    They need MLflow's library, but not the store that the model came from.

    Parameters
    ----------
    files : dict
        The content of each file, by its path in the model's folder.
    """

    def __init__(self, files: dict[str, bytes]) -> None:
        self.files = files

    @classmethod
    def from_folder(cls, folder: Path) -> Self:
        """Read a model's files, and load it once to learn what it takes and gives."""
        paths = (path for path in sorted(folder.rglob("*")) if "__pycache__" not in path.parts)
        files = {path.relative_to(folder).as_posix(): path for path in paths if path.is_file()}
        classifier = cls({name: path.read_bytes() for name, path in files.items()})
        classifier._describe()
        return classifier

    def requirements(self, besides: Collection[str]) -> list[str]:
        """The lines of its requirements.txt for other packages than those named."""
        lines = self.files.get("requirements.txt", b"").decode().splitlines()
        named = ((re.match(r"\w[\w.-]*", line), line) for line in lines)
        return [line for name, line in named if name and name[0].lower() not in besides]

    @cached_property
    def model(self) -> Any:
        """The model as MLflow loads it."""
        with self._code.imported():
            return self._load(self._code.folder)

    def _call(self, method: str, X: Any) -> Any:
        model = self.model
        with self._code.imported():  # a model may import more of its code as it predicts
            return getattr(model, method)(X)

    @cached_property
    def _code(self) -> _ModelCode:
        return _ModelCode(self.files)

    def _load(self, folder: Path) -> Any:
        raise NotImplementedError

    def _describe(self) -> None:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("model", "_code")}


class PyfuncClassifier(FolderClassifier, BlackBoxClassifier):
    """An MLflow pyfunc model whose predictions are probabilities."""

    def answer(self, X: Any) -> Any:
        return self._call("predict", X.to_pandas() if hasattr(X, "to_pandas") else X)

    def _load(self, folder: Path) -> Any:
        return mlflow.pyfunc.load_model(str(folder))

    def _describe(self) -> None:
        inputs = self.model.metadata.get_input_schema()
        if inputs is not None and inputs.has_input_names() and not inputs.is_tensor_spec():
            self.feature_names_in_ = np.array(inputs.input_names(), object)


class BundledClassifier(FolderClassifier):
    """A classifier of a native flavour that was logged together with code that it needs."""

    gives_probabilities: bool

    def predict(self, X: Any) -> Array:
        return self._call("predict", X)

    @available_if(lambda self: self.gives_probabilities)
    def predict_proba(self, X: Any) -> Array:
        return self._call("predict_proba", X)

    def _load(self, folder: Path) -> Any:
        return _load_native(folder)

    def _describe(self) -> None:
        copy_description(self.model, self)


class _ModelCode:
    """A model's files in a temporary folder, and the modules that were imported from its code.

    Python has one module of each name, while two models of a sweep may each bring a different
    `features.py`. So a model's modules are in `sys.modules` only while that model runs.
    """

    def __init__(self, files: dict[str, bytes]) -> None:
        self._directory = TemporaryDirectory()  # the model may read its artifacts at any time
        self.folder = Path(self._directory.name).resolve()
        for name, content in files.items():
            path = (self.folder / name).resolve()
            if not path.is_relative_to(self.folder):
                raise ValueError(f"the model's file {name!r} lies outside its folder")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        self._names = _bundled_modules(self.folder)
        self._modules: dict[str, ModuleType] = {}

    @contextmanager
    def imported(self) -> Iterator[None]:
        """Let imports find this model's modules, in place of any others of their names."""
        if not self._names:
            yield
            return
        with _IMPORT_LOCK, _import_path_restored():
            hidden = self._remove_modules()
            sys.modules.update(self._modules)
            sys.path.insert(0, str(self.folder / "code"))
            try:
                yield
            finally:
                self._modules = self._remove_modules()
                sys.modules.update(hidden)

    def _remove_modules(self) -> dict[str, ModuleType]:
        names = [name for name in list(sys.modules) if name.partition(".")[0] in self._names]
        return {name: sys.modules.pop(name) for name in names}


def _flavour_of(folder: Path) -> str | None:
    """A native flavour's name, "coterie" for an ensemble of ours, or None for any other model."""
    flavours = mlflow.models.Model.load(str(folder)).flavors
    if flavours.get("python_function", {}).get("loader_module") == _OUR_LOADER:
        return "coterie"
    return next((name for name in _NATIVE_FLAVOURS if name in flavours), None)


def _load_native(folder: Path) -> Any:
    flavour = _flavour_of(folder)
    with _import_path_restored():
        if flavour == "coterie":
            return mlflow.pyfunc.load_model(str(folder)).get_raw_model()
        model = as_classifier(import_module(f"mlflow.{flavour}").load_model(str(folder)))
    if getattr(model, "classes_", None) is None or not len(model.classes_):
        raise ValueError(f"a {type(model).__name__} is not a fitted classifier")
    return model


def _bundled_modules(folder: Path) -> set[str]:
    """The top-level modules in a model's code, besides the copy of coterie that ours carry."""
    paths = (path for path in folder.glob("code/*") if path.is_dir() or path.suffix == ".py")
    return {path.stem for path in paths} - {"coterie", "__pycache__"}


@contextmanager
def _import_path_restored() -> Iterator[None]:
    """MLflow puts a model's code on the import path, and leaves it there."""
    path, entries = sys.path, list(sys.path)
    try:
        yield
    finally:
        path[:] = entries
        sys.path = path
