"""Results into MLflow. Doing it again adds nothing, and completes what was interrupted."""

import json
import re
import sqlite3
import time
from collections.abc import Iterable

import mlflow
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, Run
from mlflow.exceptions import MlflowException
from mlflow.utils.validation import MAX_PARAM_VAL_LENGTH, MAX_TAG_VAL_LENGTH
from sqlalchemy.exc import SQLAlchemyError
from tqdm import tqdm

from coterie.study.artifacts.results import Results
from coterie.study.shipped import load_shipped, row_milliseconds
from coterie.tracking.experiment import Experiment
from coterie.tracking.labels import label_tags, relabel
from coterie.tracking.records import Record, records_of
from coterie.tracking.registry import log_model
from coterie.tracking.store import Store

_LOGGED_AT = "logged_at"  # a run's own end time gives the duration of its computation


def track(store: Store, runs: Iterable[Results]) -> str:
    """Log each run's results, marked with its name. Returns the experiment's id."""
    try:
        with store.opened():
            mlflow.set_tracking_uri(store.uri)
            experiment = Experiment(store)
            for results in runs:
                logger, records = _Logger(results, experiment), list(records_of(results))
                added = sum(map(logger.ensure, tqdm(records, "MLflow", leave=False, disable=None)))
                current = {record.identity for record in records}
                relabel(experiment, results.name, current, whole=not results.unusable)
                print(
                    f"{results.name}: {added} results added to MLflow, "
                    f"{len(records) - added} there already"
                )
    except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
        raise OSError(
            f"can't log to the MLflow tracking server or store at {store.address}. The results are "
            f"safe: run the same command again once it works. Cause: {_cause(error, store)}"
        ) from error
    return experiment.id


def _cause(error: Exception, store: Store) -> str:
    """SQLAlchemy puts its advice first, the database's words next, and the statement last."""
    words = str(error).replace(store.uri, store.address).partition("[SQL:")[0]
    return re.sub(r"(?s)^.*(?=\(\w+\.[\w.]+\) )", "", " ".join(words.split()))[:400]


class _Logger:
    def __init__(self, results: Results, experiment: Experiment) -> None:
        self.results, self.experiment, self.client = results, experiment, experiment.client

    def ensure(self, record: Record) -> bool:
        """Leave exactly one finished run of this identity. Returns whether it had to be logged."""
        runs = self._runs(record)
        if missing := not _finished(runs):
            try:
                self._log(record, {"identity": record.identity})
            except MlflowException:
                if not _finished(self._runs(record)):  # else a teammate was first, and deleted ours
                    raise
            runs = self._runs(record)
        keeper = min(
            _finished(runs), key=lambda run: (run.data.tags.get(_LOGGED_AT, ""), run.info.run_id)
        )
        for run in runs:
            if run is not keeper:
                self.experiment.delete(run)
        if record.has_model and self.results.own and self.results.settings.model.registered_name:
            self._register(keeper, self.results.settings.model.registered_name)
        return missing

    def _runs(self, record: Record) -> list[Run]:
        return self.experiment.tagged("identity", record.identity)

    def _log(self, record: Record, tags: dict[str, str]) -> None:
        tags = tags | self._origin | label_tags(record.name, self.results.name)
        tags |= {"level": record.level, "mlflow.note.content": _fitted(record.description)}
        info = self.client.create_run(self.experiment.id, tags=tags, run_name=record.name).info
        run, now = info.run_id, info.start_time
        metrics = [Metric(name, float(value), now, 0) for name, value in record.metrics.items()]
        for name, values in {} if record.curves is None else record.curves.items():
            metrics += [Metric(f"search/{name}", own, now, step) for step, own in values.items()]
        params = [Param(key, str(own)[:MAX_PARAM_VAL_LENGTH]) for key, own in record.params.items()]
        self.client.log_batch(run, metrics, params)
        self.client.log_inputs(run, [_input(*own) for own in record.datasets.items()])
        for path in record.artifacts():
            self.client.log_artifact(run, str(path))
        if record.has_model:
            self._log_model(run)
        for child in record.children():
            self._log(child, {"mlflow.parentRunId": run})
        if "identity" in tags:
            self.client.set_tag(run, _LOGGED_AT, time.time_ns())
        # Last, so that a finished run is a whole one.
        self.client.set_terminated(run, end_time=now + round(1000 * record.seconds))

    @property
    def _origin(self) -> dict[str, str]:
        """Where the results come from, which need not be what is checked out."""
        if not self.results.commit:
            return {}
        git = {"branch": self.results.name, "commit": self.results.commit}
        return {f"mlflow.source.git.{key}": value for key, value in git.items()}

    def _log_model(self, run: str) -> None:
        if (model := load_shipped(self.results)) is None:
            return
        self.client.log_metric(run, "latency_ms", row_milliseconds(model))
        name = re.sub(r"[^\w\- ]", "_", f"{self.results.about['name']} on {self.results.name}")
        logged = log_model(model, name=name[:200], run_id=run).model_id
        for key in self.client.get_logged_model(logged).tags:
            if key.startswith("mlflow.source.git."):  # MLflow took these from the checkout
                self.client.delete_logged_model_tag(logged, key)
        self.client.set_logged_model_tags(logged, self._origin | {"revisions": self.results.name})

    def _register(self, run: Run, name: str) -> None:
        versions = self.client.search_model_versions(f"run_id = '{run.info.run_id}'")
        version = next((own for own in versions if own.name == name), None)
        for model in [] if version else self.experiment.models(run):
            version = mlflow.register_model(f"models:/{model}", name)
        if version:
            print(f"Registered as models:/{name}/{version.version}")


def _finished(runs: list[Run]) -> list[Run]:
    return [run for run in runs if run.info.status == "FINISHED"]


def _fitted(text: str) -> str:
    return text if len(text) <= MAX_TAG_VAL_LENGTH else f"{text[: MAX_TAG_VAL_LENGTH - 4]} ..."


def _input(name: str, digest: str) -> DatasetInput:
    dataset = Dataset(name[:500], digest, "local", json.dumps({"uri": name}))
    return DatasetInput(dataset, [InputTag("mlflow.data.context", "evaluation")])
