"""All that talks to MLflow, or to DVC's own library.

A study's results are files, and MLflow is a view of them. `records` says what each MLflow run
holds, and `runs` logs them to an `experiment` in a `store`, which `server` shows in a browser.
`revisions` reads the results of any git revision, and `repository` sets up DVC in a user's
repository. The other modules take models from MLflow, and log models to it.
"""

import os


def quiet_mlflow() -> None:
    """Turn off MLflow's and DVC's usage data, and MLflow's chatter. Call it before importing them.

    Our commands do so. A user's own program keeps its own settings.
    """
    os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="true", DVC_NO_ANALYTICS="1")
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    # MLflow's default keeps retrying a dead server for minutes.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
