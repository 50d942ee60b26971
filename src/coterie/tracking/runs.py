"""Logging results to MLflow.

Logging the same results again adds nothing, and completes whatever was interrupted. That holds even
when two teammates log to one server at once: each result ends up as exactly one finished run.
"""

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
from coterie.study.runner.project import UNCOMMITTED
from coterie.study.shipped import load_shipped, row_milliseconds
from coterie.tracking.experiment import REVISIONS, Experiment, first_labels
from coterie.tracking.records import Record, records_of
from coterie.tracking.registry import log_model
from coterie.tracking.store import Store, require_mlflow_3

_LOGGED_AT = "logged_at"  # a tag, since a run's end time gives the duration of its computation
_DESCRIPTION = "mlflow.note.content"
_GIT = "mlflow.source.git."
_COMMIT = f"{_GIT}commit"


def track(store: Store, runs: Iterable[Results]) -> str:
    """Log each run's results, labelled with its name, and return the experiment's id."""
    try:
        require_mlflow_3(store.uri)
        with store.opened():
            mlflow.set_tracking_uri(store.uri)
            experiment = Experiment(store)
            for results in runs:
                _Logger(results, experiment).log_all()
    except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
        raise OSError(
            f"can't log to the MLflow tracking server or store at {store.address}. The results are "
            f"safe: run the same command again once it works. Cause: {_cause(error, store)}"
        ) from error
    return experiment.id


def _cause(error: Exception, store: Store) -> str:
    """The gist of an error. SQLAlchemy wraps the database's words in advice and the statement."""
    words = str(error).replace(store.uri, store.address).partition("[SQL:")[0]
    return re.sub(r"(?s)^.*(?=\(\w+\.[\w.]+\) )", "", " ".join(words.split()))[:400]


class _Logger:
    """Logs the results of one branch or folder."""

    def __init__(self, results: Results, experiment: Experiment) -> None:
        self.results = results
        self.experiment = experiment
        self.client = experiment.client
        # Where the results come from, which need not be what is checked out.
        self.origin = (
            {f"{_GIT}branch": results.name, _COMMIT: results.commit} if results.commit else {}
        )

    def log_all(self) -> None:
        name, records = self.results.name, list(records_of(self.results))
        added = sum(
            map(self._ensure, tqdm(records, "Logging to MLflow", leave=False, disable=None))
        )
        current = {record.identity for record in records}
        self.experiment.relabel(name, current, complete=not self.results.unusable)
        print(f"{name}: {added} results added to MLflow, {len(records) - added} there already")

    def _ensure(self, record: Record) -> bool:
        """Leave exactly one finished run of this result. Returns whether it had to be logged."""
        runs = self._runs_of(record)
        if was_missing := not _finished(runs):
            try:
                self._log(record, {"identity": record.identity})
            except MlflowException:
                # A teammate who finishes first deletes our unfinished run, and that is no fault.
                if not _finished(self._runs_of(record)):
                    raise
            runs = self._runs_of(record)
        first = min(
            _finished(runs), key=lambda run: (run.data.tags.get(_LOGGED_AT, ""), run.info.run_id)
        )
        for run in runs:
            if run is not first:
                self.experiment.delete(run)
        is_committed = self.results.commit not in ("", UNCOMMITTED)
        if is_committed and first.data.tags.get(_COMMIT, UNCOMMITTED) == UNCOMMITTED:
            self.experiment.set_tags(first, self.origin)
        registered_name = self.results.settings.model.registered_name
        if record.model_name and self.results.made_here and registered_name:
            self._register(first, registered_name)
        return was_missing

    def _runs_of(self, record: Record) -> list[Run]:
        return self.experiment.tagged("identity", record.identity)

    def _log(self, record: Record, tags: dict[str, str]) -> None:
        """Log a record as a new run, with its children."""
        tags = tags | self.origin | first_labels(record.name, self.results.name)
        tags |= {"level": record.level, _DESCRIPTION: _shortened(record.description)}
        info = self.client.create_run(self.experiment.id, tags=tags, run_name=record.name).info
        run_id, now = info.run_id, info.start_time
        metrics = [Metric(name, float(value), now, 0) for name, value in record.metrics.items()]
        if record.curves is not None:
            for name, curve in record.curves.items():
                metrics += [Metric(f"search/{name}", y, now, step) for step, y in curve.items()]
        params = [
            Param(name, str(value)[:MAX_PARAM_VAL_LENGTH]) for name, value in record.params.items()
        ]
        self.client.log_batch(run_id, metrics, params)
        self.client.log_inputs(run_id, [_input(*dataset) for dataset in record.datasets.items()])
        for path in record.artifacts():
            self.client.log_artifact(run_id, str(path))
        if record.model_name:
            self._log_model(record, run_id)
        for child in record.children():
            self._log(child, {"mlflow.parentRunId": run_id})
        if "identity" in tags:
            self.client.set_tag(run_id, _LOGGED_AT, time.time_ns())
        # This comes last, so that a finished run is a whole one.
        self.client.set_terminated(run_id, end_time=now + round(1000 * record.seconds))

    def _log_model(self, record: Record, run_id: str) -> None:
        if (model := load_shipped(self.results)) is None:
            return
        if "latency_ms" not in record.metrics:
            self.client.log_metric(run_id, "latency_ms", row_milliseconds(model))
        model_id = log_model(model, name=record.model_name, run_id=run_id).model_id
        for key in self.client.get_logged_model(model_id).tags:
            if key.startswith(_GIT):  # MLflow took these from the checkout
                self.client.delete_logged_model_tag(model_id, key)
        tags = {REVISIONS: self.results.name, _DESCRIPTION: _shortened(record.description)}
        self.client.set_logged_model_tags(model_id, self.origin | tags)

    def _register(self, run: Run, name: str) -> None:
        """Make the run's model a version of a registered model, unless it is one already."""
        versions = self.client.search_model_versions(f"run_id = '{run.info.run_id}'")
        version = next((each for each in versions if each.name == name), None)
        if version is None and (models := self.experiment.models(run)):
            version = mlflow.register_model(f"models:/{models[0]}", name)
            headline = run.data.tags[_DESCRIPTION].partition("\n")[0]
            self.client.update_model_version(name, version.version, headline)
        if version:
            print(f"Registered as models:/{name}/{version.version}")


def _finished(runs: list[Run]) -> list[Run]:
    return [run for run in runs if run.info.status == "FINISHED"]


def _shortened(text: str) -> str:
    """The text, cut to fit in a tag."""
    return text if len(text) <= MAX_TAG_VAL_LENGTH else f"{text[: MAX_TAG_VAL_LENGTH - 4]} ..."


def _input(name: str, digest: str) -> DatasetInput:
    dataset = Dataset(name[:500], digest, "local", json.dumps({"uri": name}))
    return DatasetInput(dataset, [InputTag("mlflow.data.context", "evaluation")])
