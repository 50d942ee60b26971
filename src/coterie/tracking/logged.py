"""Finding the models that were logged to MLflow, and giving each a name of its own.

The source is an experiment, whose runs may be filtered, or a list of model URIs. Nothing is
downloaded here.
"""

import json
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import LoggedModelStatus, Run
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.utils.models import get_model_name_and_version

from coterie.tracking.store import require_mlflow_3

ENSEMBLE_TAG = "coterie.ensemble"
_PAGE = 1_000  # the most runs that every kind of store gives at once
_MODEL_PAGE = 50
_OLD_MODELS_TAG = "mlflow.log-model.history"  # MLflow 2 kept models among a run's artifacts


@dataclass(frozen=True)
class Logged:
    """A logged model. Its `uri` always leads to the same files."""

    uri: str
    names: tuple[str, ...]  # from the shortest to the one that surely tells it from others
    run_id: str | None = None


def find_models(source: str | Iterable[str], filter: str | None) -> dict[str, Logged]:
    """The models of an experiment's runs that pass the filter, or those at given URIs, by name."""
    client = MlflowClient()
    require_mlflow_3(client.tracking_uri)
    if isinstance(source, str) and not source.startswith(("runs:/", "models:/")):
        found = list(_in_experiment(client, source, filter))
        if not found:
            among = f" among the runs with {filter}" if filter else ""
            raise ValueError(f"the experiment {source!r} has no logged models{among}")
    elif filter:
        raise ValueError("filter chooses among an experiment's runs, not among model URIs")
    else:
        uris = [source] if isinstance(source, str) else map(str, source)
        found = [_at_uri(client, uri) for uri in dict.fromkeys(uris)]
    uses = Counter(name for model in found for name in set(model.names))
    return {
        next((name for name in model.names if uses[name] == 1), model.uri): model for model in found
    }


def warn_skipped(name: str, uri: str, reason: object) -> None:
    """Tell the user that a model of the sweep is not in the pool."""
    warnings.warn(f"skipped the model {name!r} ({uri}): {reason}", stacklevel=2)


def _in_experiment(client: MlflowClient, name: str, filter: str | None) -> Iterator[Logged]:
    """The experiment's models, oldest first."""
    ids = [_experiment_id(client, name)]
    try:
        listed = _all_pages(client.search_runs, ids, filter or "", max_results=_PAGE)
        runs = {run.info.run_id: run for run in listed}
    except MlflowException as error:
        if error.error_code != "INVALID_PARAMETER_VALUE":
            raise
        raise ValueError(f"MLflow can't read the filter {filter!r}: {error.message}") from None
    models = list(_all_pages(client.search_logged_models, ids, None, max_results=_MODEL_PAGE))
    for model in sorted(models, key=lambda model: (model.creation_timestamp, model.model_id)):
        run = runs.get(model.source_run_id)
        is_filtered_out = run is None and (model.source_run_id or filter)
        # An earlier ensemble has seen the rows that the next one is to be chosen on.
        if is_filtered_out or ENSEMBLE_TAG in model.tags:
            continue
        logged = _named(model.model_uri, run, model.name, model.model_id)
        if model.status == LoggedModelStatus.READY:
            yield logged
        else:
            warn_skipped(logged.names[0], logged.uri, "its logging never finished")
    runs_with_models = {model.source_run_id for model in models}
    for run_id, run in reversed(runs.items()):
        if run_id not in runs_with_models:
            yield from _logged_by_mlflow_2(run)


def _logged_by_mlflow_2(run: Run) -> Iterator[Logged]:
    run_id, history = run.info.run_id, json.loads(run.data.tags.get(_OLD_MODELS_TAG, "[]"))
    for path in dict.fromkeys(entry["artifact_path"] for entry in history):
        yield _named(f"runs:/{run_id}/{path}", run, path, run_id)


def _experiment_id(client: MlflowClient, name: str) -> str:
    experiment = client.get_experiment_by_name(name)
    if experiment is None and name.isdigit():
        with suppress(MlflowException):
            experiment = client.get_experiment(name)
    if experiment is None or experiment.lifecycle_stage != "active":
        known = ", ".join(repr(other.name) for other in client.search_experiments(max_results=10))
        raise ValueError(f"MLflow has no experiment {name!r} at its tracking URI; it has {known}")
    return str(experiment.experiment_id)


def _at_uri(client: MlflowClient, uri: str) -> Logged:
    scheme, _, path = uri.partition(":/")
    with suppress(MlflowException):  # loading it will say what is wrong
        if scheme == "runs":
            run_id, _, name = path.partition("/")
            return _named(uri, client.get_run(run_id), name, run_id)
        if scheme == "models" and not path.startswith("/"):
            return _in_registry(client, uri)
    return Logged(uri, (path if scheme == "models" else uri,))


def _in_registry(client: MlflowClient, uri: str) -> Logged:
    """An alias, a stage or "latest" may move at any time, so it is resolved here, once."""
    name, *version = get_model_name_and_version(client, uri)
    if version:
        return Logged(f"models:/{name}/{version[0]}", (uri.removeprefix("models:/"),))
    model = client.get_logged_model(name)
    run = client.get_run(model.source_run_id) if model.source_run_id else None
    return _named(uri, run, model.name, model.model_id)


def _named(uri: str, run: Run | None, name: str, identifier: str) -> Logged:
    run_name = (run and run.info.run_name) or name
    names = run_name, f"{run_name}/{name}", f"{run_name} ({identifier[-8:]})"
    return Logged(uri, names, run.info.run_id if run else None)


def _all_pages(search: Callable[..., Any], *args: Any, **options: Any) -> Iterator[Any]:
    page = search(*args, **options)
    yield from page
    while page.token:
        page = search(*args, **options, page_token=page.token)
        yield from page
