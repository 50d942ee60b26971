"""The MLflow experiment that results are logged to, and the labels on its runs.

A result is logged once, whichever branches and folders share it. Its run and its model are labelled
with the names of those whose current result it is, and the labels move as the branches do.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Collection

from mlflow import MlflowClient
from mlflow.entities import LifecycleStage, Run, RunTag
from mlflow.exceptions import MlflowException
from mlflow.utils.validation import MAX_TAG_VAL_LENGTH

from coterie.tracking.store import Store

REVISIONS = "revisions"  # the tag that lists a run's branches and folders
_REVISION = "revision."  # begins a tag for each one of them, to filter by
_RESULT = "result"  # the tag that holds a run's name without them
_MAX_RUN_NAME = 250


class Experiment:
    """The experiment that `store` names, which is created if it doesn't exist."""

    def __init__(self, store: Store) -> None:
        self.client = MlflowClient(store.uri, store.uri)
        if not (found := self.client.get_experiment_by_name(store.experiment)):
            try:
                self.client.create_experiment(store.experiment, store.artifact_location)
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":  # a teammate was quicker
                    raise
            found = self.client.get_experiment_by_name(store.experiment)
        assert found
        self.id = found.experiment_id
        if found.lifecycle_stage == LifecycleStage.DELETED:
            raise ValueError(
                f"the MLflow experiment {store.experiment!r} was deleted. The results are safe. "
                f"Restore it with `mlflow experiments restore --experiment-id {self.id}`, or set "
                "MLFLOW_EXPERIMENT_NAME to another name; then run the same command again."
            )

    def runs(self, condition: str) -> list[Run]:
        """All the runs that meet a condition in MLflow's filter language."""
        runs = page = self.client.search_runs([self.id], condition)
        while page.token:
            page = self.client.search_runs([self.id], condition, page_token=page.token)
            runs += page
        return runs

    def tagged(self, tag: str, identity: str) -> list[Run]:
        """The runs with this value of a tag. It goes into a filter, so it must be a plain hash."""
        if not identity.replace("-", "").isalnum():
            raise ValueError(f"the results are damaged: {identity!r} is not an identity")
        return self.runs(f"tags.`{tag}` = '{identity}'")

    def children(self, run: Run) -> list[Run]:
        return self.tagged("mlflow.parentRunId", run.info.run_id)

    def models(self, run: Run) -> list[str]:
        """The ids of the models that a run logged."""
        found = self.client.search_logged_models([self.id], f"source_run_id = '{run.info.run_id}'")
        return [model.model_id for model in found]

    def delete(self, run: Run) -> None:
        """Delete a run, with its children and its models."""
        for child in self.children(run):
            self.client.delete_run(child.info.run_id)
        for model in self.models(run):
            self.client.delete_logged_model(model)
        self.client.delete_run(run.info.run_id)

    def set_tags(self, run: Run, tags: dict[str, str]) -> None:
        """Set tags on a run, its children and its models."""
        for model in self.models(run):
            self.client.set_logged_model_tags(model, tags)
        for each in (*self.children(run), run):
            self.client.log_batch(each.info.run_id, tags=[RunTag(*tag) for tag in tags.items()])

    def relabel(self, name: str, current: Collection[str], *, complete: bool) -> None:
        """Move the label of a branch or folder to its current results.

        Where several runs would have one name, each gets its labels in brackets after it.

        Parameters
        ----------
        name : str
            The branch or folder.
        current : set of str
            The identities of its results.
        complete : bool
            Those are all of its results, so the label comes off every other run.
        """
        runs = self.runs("tags.identity != '' and attributes.status = 'FINISHED'")
        namesakes = Counter(map(_plain_name, runs))
        for run in runs:
            before = set(_label_tags(run).values())
            if run.data.tags["identity"] in current:
                labels = before | {name}
            else:
                labels = before - {name} if complete else before
            listed = ", ".join(sorted(labels))[:MAX_TAG_VAL_LENGTH]
            suffix = f" ({listed or 'superseded'})" if namesakes[_plain_name(run)] > 1 else ""
            if labels != before or run.info.run_name != _full_name(run, suffix):
                for model in self.models(run):
                    self.client.set_logged_model_tags(model, {REVISIONS: listed})
                # The parent comes last, so that an interruption leaves it looking unfinished.
                for each in (*self.children(run), run):
                    self._label(each, labels, listed, suffix)

    def _label(self, run: Run, labels: set[str], listed: str, suffix: str) -> None:
        tags = {_REVISION + key_for(label): label for label in labels}
        for outdated in _label_tags(run).keys() - tags.keys():
            self.client.delete_tag(run.info.run_id, outdated)
        tags |= {_RESULT: _plain_name(run), REVISIONS: listed}
        tags["mlflow.runName"] = _full_name(run, suffix)
        self.client.log_batch(run.info.run_id, tags=[RunTag(*tag) for tag in tags.items()])


def first_labels(run_name: str, label: str) -> dict[str, str]:
    """The tags that label a new run with one branch or folder."""
    return {_RESULT: run_name, REVISIONS: label, _REVISION + key_for(label): label}


def key_for(name: str) -> str:
    """A name in the characters that MLflow takes for keys. Different names stay different."""
    if re.fullmatch(r"[\w\- ]+([./][\w\- ]+)*", name) and len(name) <= 200:
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()[:6]
    return re.sub(r"[^\w\- ]", "_", name)[:190] + f"_{digest}"


def _plain_name(run: Run) -> str:
    return run.data.tags.get(_RESULT, run.info.run_name)


def _full_name(run: Run, suffix: str) -> str:
    return (_plain_name(run) + suffix)[:_MAX_RUN_NAME]


def _label_tags(run: Run) -> dict[str, str]:
    return {key: label for key, label in run.data.tags.items() if key.startswith(_REVISION)}
