"""A sweep of models in MLflow as a pool.

In Python, `from_mlflow` gives stand-ins that leave the models in the store until they are asked,
so that a large sweep fits in memory. In a study, the `fetch` stage saves the models to files, so
that the later stages don't need MLflow.
"""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
from mlflow.environment_variables import MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR
from sklearn.frozen import FrozenEstimator
from sklearn.utils.metaestimators import available_if

from coterie.core import Array
from coterie.core.rows import by_name
from coterie.members.wrappers import TrainedElsewhere, inspected
from coterie.storage.model_file import model_bytes, types_to_trust
from coterie.storage.states import ORIGIN
from coterie.study.artifacts.catalogue import SavedMember
from coterie.study.settings import Settings
from coterie.tracking.flavours import (
    PyfuncClassifier,
    copy_classes,
    copy_description,
    load_classifier,
)
from coterie.tracking.logged import Logged, find_models, warn_skipped


def from_mlflow(
    source: str | Iterable[str], filter: str | None = None
) -> list[tuple[str, FrozenEstimator]]:
    """Make a frozen pool of the models logged in MLflow, for a selector or a fusion classifier.

    It takes the scikit-learn, LightGBM, XGBoost and CatBoost flavours, and pyfunc models that give
    probabilities. Any other model is named in a warning and skipped. The models are loaded one at
    a time, and a fitted ensemble holds only those that it chose.

    Loading a model runs its code, as far as MLflow's own settings allow.

    Parameters
    ----------
    source : str or list of str
        The name or id of an experiment, or model URIs such as "models:/churn/3". An alias, as in
        "models:/churn@champion", stands for the version that it points to now.
    filter : str, optional
        Which of the experiment's runs to take, written as for `mlflow.search_runs`, for example
        "metrics.auc > 0.8". By default, all of them.

    Returns
    -------
    list of (str, classifier)
        Each model, named after its run. It has the attributes `run_id` and `uri`.
    """
    models = _usable_models(source, filter)
    return [(name, FrozenEstimator(StoredModel(model))) for name, model in models]


def fetch(settings: Settings) -> list[SavedMember]:
    """The `fetch` stage of a study: save each model of the sweep as a file."""
    members = []
    for name, model in _usable_models(settings.pool.from_mlflow or [], None):
        origin = getattr(model, ORIGIN)
        try:
            with warnings.catch_warnings(action="ignore"):  # of types to trust, which we record
                content = model_bytes(model)
        except ValueError as error:
            warn_skipped(name, origin["uri"], error)
        else:
            members.append(SavedMember(name, content, types_to_trust(model), origin["run_id"]))
    return members


class StoredModel(TrainedElsewhere):
    """Stands in for a model that stays in MLflow's store until it is asked.

    Parameters
    ----------
    model : classifier
        The loaded model. Only its description and its address are kept.
    """

    is_stored = True
    gives_probabilities: bool

    def __init__(self, model: Any) -> None:
        origin = getattr(model, ORIGIN)
        self.uri = origin["uri"]
        self.run_id = origin["run_id"]
        self.stores = mlflow.get_tracking_uri(), mlflow.get_registry_uri()
        copy_description(model, self)

    def load(self) -> Any:
        """Load the classifier itself."""
        model = _download(Logged(self.uri, (), self.run_id), *self.stores)
        if isinstance(model, PyfuncClassifier):
            copy_classes(self, model)
        return model

    def inspect(self, X: Any) -> Array:
        model = _last_asked(self)
        probabilities = inspected(model, self._named_columns(X))
        copy_classes(model, self)
        return probabilities

    def predict(self, X: Any) -> Array:
        return _last_asked(self).predict(self._named_columns(X))

    @available_if(lambda self: self.gives_probabilities)
    def predict_proba(self, X: Any) -> Array:
        return _last_asked(self).predict_proba(self._named_columns(X))

    def _named_columns(self, X: Any) -> Any:
        return by_name(X, list(self.feature_names_in_)) if hasattr(self, "feature_names_in_") else X

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {}

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"StoredModel({self.uri!r})"


_last_asked = lru_cache(maxsize=1)(StoredModel.load)  # so only one model is in memory at a time


def _usable_models(source: str | Iterable[str], filter: str | None) -> Iterator[tuple[str, Any]]:
    """The name and the classifier of each model that loads. The others are named in a warning."""
    any_loaded, reason = False, "none was given"
    for name, logged in find_models(source, filter).items():
        try:
            model = _download(logged, mlflow.get_tracking_uri(), mlflow.get_registry_uri())
        except Exception as error:  # a model's own code may raise anything
            reason = f"{type(error).__name__}: {error}"
            warn_skipped(name, logged.uri, reason)
        else:
            any_loaded = True
            yield name, model
    if not any_loaded:
        raise ValueError(f"no model of {source!r} is a classifier that loads. Last cause: {reason}")


def _download(logged: Logged, tracking_uri: str, registry_uri: str) -> Any:
    """Load a logged model as a classifier, and note on it where it came from."""
    with TemporaryDirectory() as destination, _no_progress_bar():
        folder = mlflow.artifacts.download_artifacts(
            logged.uri, dst_path=destination, tracking_uri=tracking_uri, registry_uri=registry_uri
        )
        run_id = logged.run_id or mlflow.models.Model.load(folder).run_id
        model = load_classifier(Path(folder))
    vars(model)[ORIGIN] = {"run_id": run_id, "uri": logged.uri}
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
