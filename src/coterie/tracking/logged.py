"""Finding the models that were logged to MLflow, and naming them apart."""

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

ENSEMBLE_TAG = "coterie.ensemble"
_PAGE = 1_000  # the most that every kind of store gives at once
_MODEL_PAGE = 50
_OLD_MODELS_TAG = "mlflow.log-model.history"  # MLflow 2 kept models among a run's artifacts


@dataclass(frozen=True)
class Logged:
    uri: str
    names: tuple[str, ...]  # from the shortest to the one that surely tells it apart
    run_id: str | None = None


def find_models(source: str | Iterable[str], filter: str | None) -> dict[str, Logged]:
    """By name: the models of an experiment's runs that pass the filter, or those at given URIs."""
    client = MlflowClient()
    if isinstance(source, str) and not source.startswith(("runs:/", "models:/")):
        found = list(_in_experiment(client, source, filter))
        if not found:
            among = f" among the runs with {filter}" if filter else ""
            raise ValueError(f"the experiment {source!r} has no logged models{among}")
    elif filter:
        raise ValueError("filter chooses among an experiment's runs, not among model URIs")
    else:
        uris = [source] if isinstance(source, str) else map(str, source)
        found = [_at(client, uri) for uri in dict.fromkeys(uris)]
    uses = Counter(name for model in found for name in set(model.names))
    return {next((n for n in own.names if uses[n] == 1), own.uri): own for own in found}


def _in_experiment(client: MlflowClient, name: str, filter: str | None) -> Iterator[Logged]:
    ids = [_experiment_id(client, name)]
    try:
        listed = _pages(client.search_runs, ids, filter or "", max_results=_PAGE)
        runs = {run.info.run_id: run for run in listed}
    except MlflowException as error:
        if error.error_code != "INVALID_PARAMETER_VALUE":
            raise
        raise ValueError(f"MLflow can't read the filter {filter!r}: {error.message}") from None
    models = list(_pages(client.search_logged_models, ids, None, max_results=_MODEL_PAGE))
    for model in sorted(models, key=lambda model: (model.creation_timestamp, model.model_id)):
        run = runs.get(model.source_run_id)
        # An earlier ensemble has seen the rows that the next one is to be chosen on.
        if ENSEMBLE_TAG in model.tags or (run is None and (model.source_run_id or filter)):
            continue
        if model.status == LoggedModelStatus.READY:
            yield _named(model.model_uri, run, model.name, model.model_id)
        else:
            name = _named(model.model_uri, run, model.name, model.model_id).names[0]
            warn_skipped(name, model.model_uri, "its logging never finished")
    newer = {model.source_run_id for model in models}
    for run_id, run in reversed(runs.items()):
        history = [] if run_id in newer else json.loads(run.data.tags.get(_OLD_MODELS_TAG, "[]"))
        for path in dict.fromkeys(entry["artifact_path"] for entry in history):
            yield _named(f"runs:/{run_id}/{path}", run, path, run_id)


def _experiment_id(client: MlflowClient, name: str) -> str:
    experiment = client.get_experiment_by_name(name)
    if experiment is None and name.isdigit():
        with suppress(MlflowException):
            experiment = client.get_experiment(name)
    if experiment is None or experiment.lifecycle_stage != "active":
        known = ", ".join(repr(own.name) for own in client.search_experiments(max_results=10))
        raise ValueError(f"MLflow has no experiment {name!r} at its tracking URI; it has {known}")
    return str(experiment.experiment_id)


def _at(client: MlflowClient, uri: str) -> Logged:
    scheme, _, path = uri.partition(":/")
    with suppress(MlflowException):  # loading it will say what is wrong
        if scheme == "runs":
            run_id, _, name = path.partition("/")
            return _named(uri, client.get_run(run_id), name, run_id)
        if scheme == "models" and path.startswith("m-"):
            model = client.get_logged_model(path)
            run = client.get_run(model.source_run_id) if model.source_run_id else None
            return _named(uri, run, model.name, model.model_id)
    return Logged(uri, (path if scheme == "models" else uri,))


def _named(uri: str, run: Run | None, name: str, identifier: str) -> Logged:
    run_name = (run and run.info.run_name) or name
    names = run_name, f"{run_name}/{name}", f"{run_name} ({identifier[-8:]})"
    return Logged(uri, names, run.info.run_id if run else None)


def _pages(search: Callable[..., Any], *args: Any, **options: Any) -> Iterator[Any]:
    yield from (page := search(*args, **options))
    while page.token:
        yield from (page := search(*args, **options, page_token=page.token))


def warn_skipped(name: str, uri: str, reason: object) -> None:
    warnings.warn(f"skipped the model {name!r} ({uri}): {reason}", stacklevel=2)
