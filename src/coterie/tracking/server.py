"""Showing the runs in a browser, with one light MLflow server that only this machine can reach."""

import os
import socket
import subprocess
import sys
import time
import webbrowser

from mlflow import MlflowClient

from coterie.tracking.store import Store


def serve(store: Store, port: int, *, browser: bool) -> None:
    """Serve the runs until interrupted, unless they are on a server already.

    Parameters
    ----------
    store : Store
    port : int
        On 127.0.0.1.
    browser : bool
        Also open the runs in a browser.
    """
    if store.uri == store.own_uri and not store.database.exists():
        raise ValueError(f"{store.root} has no runs yet; start with dvc repro or coterie run")
    with store.opened():
        experiment = MlflowClient(store.uri).get_experiment_by_name(store.experiment)
    link = store.top_level_link(experiment.experiment_id if experiment else "0", port)
    if store.is_server:
        _show(link, browser)
        return
    if _listening(port):
        raise ValueError(f"port {port} is in use; choose another with --port")
    # MLflow's defaults start 16 processes.
    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", store.uri]
    command += ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    command += ["--uvicorn-opts", "--log-level warning"]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as server:
        try:
            while not _listening(port):
                if server.poll() is not None:
                    raise OSError("the MLflow server stopped as it started")
                time.sleep(0.2)
            _show(link, browser)
            server.wait()
        finally:
            server.terminate()


def _show(link: str, browser: bool) -> None:
    print(f"The runs are at {link}", flush=True)
    if browser:
        webbrowser.open(link)


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
