"""Where MLflow's runs are kept, and how to look at them."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote, urlsplit

from filelock import FileLock

DEFAULT_PORT = 5000
_DATABASE, _ARTIFACTS = "mlflow.db", "mlruns"  # MLflow's own defaults, so `mlflow ui` finds them


class Store:
    """The server in MLFLOW_TRACKING_URI, or else a database in the current folder."""

    def __init__(self) -> None:
        self.root = Path.cwd()
        self.database = self.root / _DATABASE
        self.own_uri = f"sqlite:///{self.database.as_posix()}"
        self.uri = os.environ.get("MLFLOW_TRACKING_URI") or self.own_uri
        self.experiment = os.environ.get("MLFLOW_EXPERIMENT_NAME") or "coterie"
        self.is_server = self.uri.startswith(("http://", "https://"))

    @property
    def address(self) -> str:
        """The URI without a password."""
        parts = urlsplit(self.uri)
        return self.uri.replace(parts.netloc, parts.netloc.rpartition("@")[2], 1).rstrip("/")

    @contextmanager
    def opened(self) -> Iterator[None]:
        """One writer at a time: two that create the database at once crash one of them."""
        if self.is_server:
            yield
            return
        (self.root / _ARTIFACTS).mkdir(exist_ok=True)
        with FileLock(self.root / _ARTIFACTS / ".lock"):
            if self.uri == self.own_uri:
                self._create() if not self.database.exists() else self._follow_move()
            yield

    def link(self, experiment_id: str, port: int = DEFAULT_PORT) -> str:
        """Without the workflow type, the UI opens on a page that shows no runs."""
        top_level = quote("tags.level != 'replication' and tags.level != 'rule'")
        base = self.address if self.is_server else f"http://127.0.0.1:{port}"
        query = f"workflowType=machine_learning&searchFilter={top_level}"
        return f"{base}/#/experiments/{experiment_id}/runs?{query}"

    def _create(self) -> None:
        """Aside and then moved, since MLflow can't open a database that it half made."""
        from mlflow import MlflowClient

        draft = self.root / _ARTIFACTS / f".draft-{os.getpid()}.db"
        for leftover in draft.parent.glob(".draft-*"):
            leftover.unlink()
        MlflowClient(f"sqlite:///{draft.as_posix()}").search_experiments()
        with (
            closing(sqlite3.connect(draft)) as made,
            closing(sqlite3.connect(f"{draft}.copy")) as copy,
        ):
            made.backup(copy)
        Path(f"{draft}.copy").replace(self.database)

    def _follow_move(self) -> None:
        """MLflow stores absolute artifact paths. Point them here if the folder has moved."""
        here = (self.root / _ARTIFACTS).as_posix()
        places = {
            "experiments": "artifact_location",
            "runs": "artifact_uri",
            "logged_models": "artifact_location",
        }
        with closing(sqlite3.connect(self.database, timeout=60)) as database, database:
            for number, location in database.execute(
                "SELECT experiment_id, artifact_location FROM experiments"
            ).fetchall():
                new = f"{here}/{number}"
                if (
                    location != new
                    and location.endswith(f"/{_ARTIFACTS}/{number}")
                    and "://" not in location
                ):
                    for table, column in places.items():
                        database.execute(
                            f"UPDATE {table} SET {column} = ? || substr({column}, ?) "
                            f"WHERE instr({column}, ?) = 1 AND experiment_id = ?",
                            (new, len(location) + 1, location, number),
                        )
