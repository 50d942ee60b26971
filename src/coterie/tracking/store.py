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
_ARTIFACT_PATHS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
}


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
            if self.uri == self.own_uri and self.database.exists():
                self._follow_move()
            elif self.uri == self.own_uri:
                self._create()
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

        draft, copy = (self.root / _ARTIFACTS / f".draft-{os.getpid()}.{end}" for end in "ab")
        MlflowClient(f"sqlite:///{draft.as_posix()}").search_experiments()
        with closing(sqlite3.connect(draft)) as made, closing(sqlite3.connect(copy)) as closed:
            made.backup(closed)  # MLflow never lets go of the file that it made
        copy.replace(self.database)
        for leftover in draft.parent.glob(".draft-*"):
            leftover.unlink()

    def _follow_move(self) -> None:
        """MLflow stores absolute artifact paths. Point them here if the folder has moved."""
        with closing(sqlite3.connect(self.database, timeout=60)) as database, database:
            query = "SELECT experiment_id, artifact_location FROM experiments"
            for number, old in database.execute(query).fetchall():
                new = self.root / _ARTIFACTS / str(number)
                was_beside = Path(old).is_absolute() and Path(old).parts[-2:] == new.parts[-2:]
                if not was_beside or Path(old) == new or not new.is_dir():
                    continue
                for table, column in _ARTIFACT_PATHS.items():
                    database.execute(
                        f"UPDATE {table} SET {column} = ? || substr({column}, ?) "
                        f"WHERE instr({column}, ?) = 1 AND experiment_id = ?",
                        (new.as_posix(), len(old) + 1, old, number),
                    )
