"""Where MLflow's runs are kept, and how to look at them."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from filelock import FileLock
from platformdirs import user_cache_path
from sqlalchemy import URL

from coterie.study.artifacts.formats import write

DEFAULT_PORT = 5000
_DATABASE, _ARTIFACTS = "mlflow.db", "mlruns"  # MLflow's own defaults, so `mlflow ui` finds them
_ARTIFACT_PATHS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
]


class Store:
    """The server in MLFLOW_TRACKING_URI, or else a database in the current folder."""

    def __init__(self) -> None:
        self.root = Path.cwd()
        self.database = self.root / _DATABASE
        self.own_uri = _uri_of(self.database)
        self.uri = os.environ.get("MLFLOW_TRACKING_URI") or self.own_uri
        self.experiment = os.environ.get("MLFLOW_EXPERIMENT_NAME") or "coterie"
        self.is_server = self.uri.startswith(("http://", "https://"))

    @property
    def address(self) -> str:
        """The URI without a password."""
        parts = urlsplit(self.uri)
        return self.uri.replace(parts.netloc, parts.netloc.rpartition("@")[2], 1).rstrip("/")

    @property
    def artifact_location(self) -> str | None:
        """Of a new experiment. MLflow's own default would misread a % or ? in the path."""
        if self.uri != self.own_uri:
            return None
        return (self.root / _ARTIFACTS / re.sub(r"\W", "_", self.experiment)[:60]).as_uri()

    @contextmanager
    def opened(self) -> Iterator[None]:
        """One writer at a time: two that create the database at once crash one of them."""
        if self.is_server:
            yield
            return
        (self.root / _ARTIFACTS).mkdir(exist_ok=True)
        with FileLock(self.root / _ARTIFACTS / ".lock"):
            if self.uri == self.own_uri:
                if not self.database.exists():
                    self._create()
                self._follow_move()
            yield

    def link(self, experiment_id: str, port: int = DEFAULT_PORT) -> str:
        """Without the workflow type, the UI opens on a page that shows no runs."""
        top_level = quote("tags.level != 'replication' and tags.level != 'rule'")
        base = self.address if self.is_server else f"http://127.0.0.1:{port}"
        query = f"workflowType=machine_learning&searchFilter={top_level}"
        return f"{base}/#/experiments/{experiment_id}/runs?{query}"

    def _create(self) -> None:
        """Aside and then moved, since MLflow can't open a database that it half made.

        Making one takes seconds, so a blank one is kept in the user's cache folder.
        """
        blank = user_cache_path("coterie") / f"mlflow-{version('mlflow')}.db"
        draft, copy = (self.root / _ARTIFACTS / f".draft-{os.getpid()}.{end}" for end in "ab")
        if not (was_kept := blank.is_file()):
            from mlflow import MlflowClient

            MlflowClient(_uri_of(draft)).search_experiments()
        with (
            closing(sqlite3.connect(blank if was_kept else draft)) as made,
            closing(sqlite3.connect(copy)) as closed,
        ):
            made.backup(closed)  # MLflow never lets go of the file that it made
        if not was_kept:
            with suppress(OSError):
                write(blank, copy.read_bytes())
        (self.root / _ARTIFACTS / "0").mkdir(exist_ok=True)  # so the default experiment moves
        copy.replace(self.database)
        for leftover in draft.parent.glob(".draft-*"):
            leftover.unlink()

    def _follow_move(self) -> None:
        """Point MLflow's absolute artifact paths here. Its client has no way to change them."""
        with closing(sqlite3.connect(self.database, timeout=60)) as database, database:
            for (old,) in database.execute("SELECT artifact_location FROM experiments").fetchall():
                was = Path(unquote(old.removeprefix("file://")))
                new = self.root / _ARTIFACTS / was.name
                was_beside = was.is_absolute() and was.parent.name == _ARTIFACTS
                if not was_beside or was == new or not new.is_dir():
                    continue
                for table, column in _ARTIFACT_PATHS:
                    database.execute(
                        f"UPDATE {table} SET {column} = ? || substr({column}, ?) "
                        f"WHERE instr({column} || '/', ?) = 1",
                        (new.as_uri(), len(old) + 1, f"{old}/"),
                    )


def _uri_of(database: Path) -> str:
    return URL.create("sqlite", database=database.as_posix()).render_as_string()
