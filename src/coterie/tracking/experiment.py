"""The MLflow experiment that results are logged to."""

from mlflow import MlflowClient
from mlflow.entities import LifecycleStage, Run
from mlflow.exceptions import MlflowException

from coterie.tracking.store import Store


class Experiment:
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
        runs = page = self.client.search_runs([self.id], condition)
        while page.token:
            page = self.client.search_runs([self.id], condition, page_token=page.token)
            runs += page
        return runs

    def tagged(self, tag: str, value: str) -> list[Run]:
        if not value.replace("-", "").isalnum():
            raise ValueError(f"the results are damaged: {value!r} is not an identity")
        return self.runs(f"tags.`{tag}` = '{value}'")

    def children(self, run: Run) -> list[Run]:
        return self.tagged("mlflow.parentRunId", run.info.run_id)

    def models(self, run: Run) -> list[str]:
        found = self.client.search_logged_models([self.id], f"source_run_id = '{run.info.run_id}'")
        return [model.model_id for model in found]

    def delete(self, run: Run) -> None:
        for child in self.children(run):
            self.client.delete_run(child.info.run_id)
        for model in self.models(run):
            self.client.delete_logged_model(model)
        self.client.delete_run(run.info.run_id)
