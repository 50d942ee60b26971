"""A sweep of models in MLflow as a pool."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
import numpy as np
from mlflow.environment_variables import MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR
from sklearn.frozen import FrozenEstimator
from sklearn.utils.metaestimators import available_if

from coterie.core import Array
from coterie.core.rows import by_name
from coterie.members.boosters import BoosterClassifier, TrainedElsewhere
from coterie.members.routes import names_read
from coterie.models.adapters import final_step
from coterie.tracking.logged import Logged, find_models, warn_skipped
from coterie.tracking.pyfunc import PyfuncClassifier

ORIGIN = "mlflow_origin"  # a loaded member's attribute: its run's id and its URI
_FLAVOURS = ("sklearn", "lightgbm", "xgboost")
_CODE_FOLDERS: dict[str, TemporaryDirectory[str]] = {}  # MLflow put them on the import path


def from_mlflow(
    source: str | Iterable[str], filter: str | None = None
) -> list[tuple[str, FrozenEstimator]]:
    """The models logged in MLflow, as a frozen pool for `EnsembleSelector` or `FusionClassifier`.

    Models of the scikit-learn, LightGBM and XGBoost flavours are taken, and pyfunc models that
    give probabilities. Any other is named in a warning and skipped. They are loaded one at a
    time, and a fitted ensemble holds only those that it chose.

    Loading a model runs its code, as far as MLflow's own settings allow.

    Parameters
    ----------
    source : str or list of str
        An experiment's name or id, or model URIs such as "models:/churn/3".
    filter : str, optional
        Which of the experiment's runs to take, as in `mlflow.search_runs`: "metrics.auc > 0.8".

    Returns
    -------
    list of (name, classifier)
        Each is named after its run, and has its `run_id` and `uri`.
    """
    return [(name, FrozenEstimator(StoredModel(own))) for name, own in _loaded(source, filter)]


def sweep_members(
    source: str | Iterable[str], filter: str | None = None
) -> Iterator[tuple[str, str | None, Any]]:
    """The name, the run's id and the fitted classifier of each model that `from_mlflow` takes."""
    for name, model in _loaded(source, filter):
        yield name, getattr(model, ORIGIN)["run_id"], model


class StoredModel(TrainedElsewhere):
    """Stands for a model that stays in MLflow's store until it is asked."""

    skippable = True

    def __init__(self, model: Any) -> None:
        self.uri, self.run_id = (getattr(model, ORIGIN)[key] for key in ("uri", "run_id"))
        self.stores = mlflow.get_tracking_uri(), mlflow.get_registry_uri()
        self.numbered_classes = getattr(model, "numbered_classes", False)
        self.gives_probabilities = hasattr(model, "predict_proba")
        if (names := names_read(model)) is not None:
            self.feature_names_in_ = np.array(names, object)
        _copy_classes(model, self)

    def load(self) -> Any:
        """The classifier itself."""
        model = _load(Logged(self.uri, (), self.run_id), *self.stores)
        if isinstance(model, PyfuncClassifier):
            _copy_classes(self, model)
        return model

    def predict(self, X: Any) -> Array:
        labels = (model := _last_asked(self)).predict(self._own(X))
        _copy_classes(model, self)  # a pyfunc model may know them only now
        return labels

    @available_if(lambda self: self.gives_probabilities)
    def predict_proba(self, X: Any) -> Array:
        return _last_asked(self).predict_proba(self._own(X))

    def _own(self, X: Any) -> Any:
        return by_name(X, list(self.feature_names_in_)) if hasattr(self, "feature_names_in_") else X

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {}

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"StoredModel({self.uri!r})"


_last_asked = lru_cache(maxsize=1)(StoredModel.load)


def _copy_classes(source: Any, target: Any) -> None:
    for name in ("classes_", "column_names_"):
        if hasattr(source, name):
            setattr(target, name, getattr(source, name))


def _loaded(source: str | Iterable[str], filter: str | None) -> Iterator[tuple[str, Any]]:
    usable, reason = 0, "none was given"
    for name, logged in find_models(source, filter).items():
        try:
            model = _load(logged, mlflow.get_tracking_uri(), mlflow.get_registry_uri())
        except Exception as error:  # a model's own code may raise anything
            warn_skipped(name, logged.uri, reason := f"{type(error).__name__}: {error}")
        else:
            usable += 1
            yield name, model
    if not usable:
        raise ValueError(f"no model of {source!r} is a classifier that loads. Last cause: {reason}")


def _load(logged: Logged, tracking_uri: str, registry_uri: str) -> Any:
    download = TemporaryDirectory()
    with _no_progress_bar():
        folder = mlflow.artifacts.download_artifacts(
            logged.uri, dst_path=download.name, tracking_uri=tracking_uri, registry_uri=registry_uri
        )
    try:
        about = mlflow.models.Model.load(folder)
        model = _classifier(Path(folder), about.flavors)
    finally:
        if Path(folder, "code").is_dir():
            _CODE_FOLDERS[download.name] = download
        else:
            download.cleanup()
    vars(model)[ORIGIN] = {"run_id": logged.run_id or about.run_id, "uri": logged.uri}
    return model


@contextmanager
def _no_progress_bar() -> Iterator[None]:
    """MLflow would draw one for every model. A user's own setting stands."""
    if is_unset := not MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR.defined:
        MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR.set(False)
    try:
        yield
    finally:
        if is_unset:
            MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR.unset()


def _classifier(folder: Path, flavours: dict[str, Any]) -> Any:
    flavour = next((name for name in _FLAVOURS if name in flavours), None)
    if flavour is not None:
        model = import_module(f"mlflow.{flavour}").load_model(str(folder))
    elif flavours.get("python_function", {}).get("loader_module") == "coterie.serving.served":
        model = mlflow.pyfunc.load_model(str(folder)).get_raw_model()
    else:
        return PyfuncClassifier.from_folder(folder)
    if type(model).__name__ == "Booster":
        return BoosterClassifier(model)
    if not hasattr(model, "classes_"):
        raise ValueError(f"a {type(model).__name__} is not a fitted classifier")
    if type(final_step(model)).__module__.startswith("xgboost."):  # its labels are 0, 1, 2, ...
        model.numbered_classes = True
    return model
