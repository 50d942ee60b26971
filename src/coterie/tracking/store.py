"""Where MLflow's runs are kept: on a server, or in a database in the current folder.

MLflow's own handling of a local database has gaps, which are closed here. It is slow to create
one, it crashes if two processes do so at once, and it loses the artifacts when the folder moves.
"""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

from filelock import FileLock
from platformdirs import user_cache_path
from sqlalchemy import URL

from coterie.study.artifacts.formats import write

DEFAULT_PORT = 5000
_DATABASE, _ARTIFACTS = "mlflow.db", "mlruns"  # MLflow's own defaults, so `mlflow ui` finds them
_SERVER_SCHEMES = ("http://", "https://")
_ARTIFACT_PATHS = [  # the tables and columns that hold absolute paths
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
        self.is_server = self.uri.startswith(_SERVER_SCHEMES)

    @property
    def address(self) -> str:
        """The URI without a password."""
        return _without_password(self.uri)

    @property
    def artifact_location(self) -> str | None:
        """Where a new experiment keeps its files. MLflow's default misreads % or ? in a path."""
        if self.uri != self.own_uri:
            return None
        return (self.root / _ARTIFACTS / re.sub(r"\W", "_", self.experiment)[:60]).as_uri()

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Make a local store ready for use, and keep other writers out meanwhile."""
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
        """The page of an experiment's runs. Without the workflow type, it would show none."""
        base = self.address if self.is_server else f"http://127.0.0.1:{port}"
        return f"{base}/#/experiments/{experiment_id}/runs?workflowType=machine_learning"

    def top_level_link(self, experiment_id: str, port: int) -> str:
        """The same page without the child runs, of which a full study has hundreds."""
        top_level = quote("tags.level != 'replication' and tags.level != 'rule'")
        return f"{self.link(experiment_id, port)}&searchFilter={top_level}"

    def _create(self) -> None:
        """Create the database aside and then move it, since MLflow can't open a half-made one.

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
            with suppress(PermissionError):  # Windows can't delete the one that MLflow holds open
                leftover.unlink()

    def _follow_move(self) -> None:
        """Point MLflow's absolute artifact paths here. Its client has no way to change them."""
        with closing(sqlite3.connect(self.database, timeout=60)) as database, database:
            for (old,) in database.execute("SELECT artifact_location FROM experiments").fetchall():
                is_uri = old.startswith("file:")
                was = Path(url2pathname(urlsplit(old).path) if is_uri else old)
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


def require_mlflow_3(uri: str) -> None:
    """Refuse a tracking server from before MLflow 3, which has no logged models.

    Any other failure is left for the first real request to report.
    """
    if not uri.startswith(_SERVER_SCHEMES):
        return
    from mlflow.exceptions import MlflowException
    from mlflow.utils.credentials import get_default_host_creds
    from mlflow.utils.rest_utils import http_request

    with suppress(MlflowException):
        answer = http_request(get_default_host_creds(uri), "/version", "GET", max_retries=0)
        if re.fullmatch(r"[012]\.\d+\.\S+", found := answer.text.strip()):
            raise ValueError(
                f"the server at {_without_password(uri)} runs MLflow {found}, and coterie needs "
                "MLflow 3. Upgrade it, or unset MLFLOW_TRACKING_URI to keep the runs here."
            )


def _without_password(uri: str) -> str:
    host = urlsplit(uri).netloc
    return uri.replace(host, host.rpartition("@")[2], 1).rstrip("/")


def _uri_of(database: Path) -> str:
    return URL.create("sqlite", database=database.as_posix()).render_as_string()
