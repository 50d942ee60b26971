"""Logging to MLflow, locally and on a server, and using what was logged."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pytest
import requests
from helpers import (
    background,
    coterie,
    customers,
    free_port,
    listening,
    mlflow_runs,
    named,
    sh,
    wait_for,
    write_settings,
)
from playwright.sync_api import expect

from coterie import load_model

expect.set_options(timeout=60_000)


def copy_of(digits_run, place):
    """A copy of the digits run without its MLflow store, for a fixture that several tests read."""
    return shutil.copytree(digits_run, place, ignore=shutil.ignore_patterns("mlflow.db", "mlruns"))


@pytest.fixture(scope="module")
def moved(digits_run, tmp_path_factory):
    """A folder that was logged under a name that looks like a URL's, then moved and tracked."""
    first = copy_of(digits_run, tmp_path_factory.mktemp("moved") / "a%20b?c")
    coterie("run tiny.yaml --out out --register digits", first)
    folder = first.rename(first.with_name("moved here"))
    return folder, coterie("track out", folder)


def test_a_moved_folder_is_not_logged_again(moved):
    assert "0 results added" in moved[1]


def test_a_moved_folder_keeps_its_artifacts(moved):
    client, runs = mlflow_runs(moved[0])
    assert len(client.list_artifacts(named(runs, "ga 0").info.run_id)) == 2


def test_a_moved_folder_keeps_its_registered_model(moved):
    load = 'mlflow.pyfunc.load_model("models:/digits/1").metadata.flavors'
    assert "python_function" in sh(f"python -c 'import mlflow; print({load})'", moved[0])


def test_nothing_is_written_beside_a_moved_folder(moved):
    assert list(moved[0].parent.iterdir()) == [moved[0]]


def test_changed_outputs_are_named_and_left_out(workspace):
    (workspace / "out/methods/ga/001/history.parquet").write_text("cut")
    assert "left out search@ga" in coterie("track out", workspace, fails=True)
    names = {run.info.run_name for run in mlflow_runs(workspace)[1]}
    assert "margin" in names
    assert not {"ga", "best ensemble"} & names


def test_a_server_that_is_down_costs_no_results_and_shows_no_password(workspace):
    uri = f"http://me:secret@127.0.0.1:{free_port()}"
    output = coterie("run tiny.yaml --out out", workspace, fails=True, MLFLOW_TRACKING_URI=uri)
    assert "results are safe" in output
    assert "Next: coterie predict" in output
    assert "secret" not in output


class MLflow2(BaseHTTPRequestHandler):
    """Answers as MLflow 2 does: with its version, and with 404 for what MLflow 3 added."""

    def do_GET(self):
        self.send_response(200 if self.path == "/version" else 404)
        self.end_headers()
        self.wfile.write(b"2.22.1" if self.path == "/version" else b"<title>404</title>")


def test_a_server_of_mlflow_2_is_refused_by_its_version(digits_run):
    with HTTPServer(("127.0.0.1", 0), MLflow2) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        uri = f"http://127.0.0.1:{server.server_port}"
        output = coterie("track out", digits_run, fails=True, MLFLOW_TRACKING_URI=uri)
        server.shutdown()
    assert "runs MLflow 2.22.1, and coterie needs MLflow 3" in output


@pytest.fixture(scope="module")
def shared_server(digits_run, tmp_path_factory):
    """Two teammates log the same results at once. Gives the folder, URI, output and runs."""
    place = tmp_path_factory.mktemp("server")
    folder, port = copy_of(digits_run, place / "copy"), free_port()
    uri = f"http://127.0.0.1:{port}"
    with background(f"mlflow server --host 127.0.0.1 --port {port} --workers 1", place) as server:
        wait_for(lambda: listening(port) and requests.get(f"{uri}/health", timeout=90).ok, server)
        with (
            background("coterie track out", folder, MLFLOW_TRACKING_URI=uri) as first,
            background("coterie track out", folder, MLFLOW_TRACKING_URI=uri) as second,
        ):
            for teammate in (first, second):
                assert teammate.wait(600) == 0, teammate.log.read_text()
        return folder, uri, first.log.read_text(), mlflow_runs(uri)[1]


def test_a_shared_server_gets_each_run_once(shared_server, digits_run):
    *_, runs = shared_server
    expected = sorted(run.info.run_name for run in mlflow_runs(digits_run)[1])
    assert sorted(run.info.run_name for run in runs) == expected


def test_a_shared_server_takes_the_place_of_the_local_store(shared_server):
    folder, uri, printed, _ = shared_server
    assert f"{uri}/#/experiments/" in printed
    assert not (folder / "mlflow.db").exists()


@pytest.mark.parametrize("run", ["table_run", "digits_run"])
def test_the_served_model_predicts_as_the_saved_one(run, request, tmp_path):
    folder, port = request.getfixturevalue(run), free_port()
    client, runs = mlflow_runs(folder)
    (logged,) = client.search_logged_models([runs[0].info.experiment_id])
    if run == "table_run":
        rows = customers(30, seed=1).drop(columns="outcome")
        body = {"dataframe_split": json.loads(rows.to_json(orient="split"))}
    else:
        rows = np.load(folder / "digits.npz")["images"][:30]
        body = {"inputs": rows.tolist()}
    command = f"mlflow models serve -m models:/{logged.model_id} --env-manager local"
    command += f" --host 127.0.0.1 --port {port}"
    with background(
        command, tmp_path, MLFLOW_TRACKING_URI=f"sqlite:///{folder}/mlflow.db"
    ) as server:
        wait_for(lambda: listening(port), server)
        answer = requests.post(f"http://127.0.0.1:{port}/invocations", json=body, timeout=300)
    served = pd.DataFrame(answer.json()["predictions"])
    model = load_model(folder / "out/model.skops")
    assert served.pop("label").tolist() == model.predict(rows).tolist()
    np.testing.assert_allclose(served, model.predict_proba(rows), atol=1e-9)


def test_a_newcomer_reaches_the_best_ensemble_and_its_figures(workspace, page):
    coterie("track out", workspace)
    port = free_port()
    with background(f"coterie ui --no-browser --port {port}", workspace) as server:
        link = wait_for(
            lambda: [word for word in server.log.read_text().split() if "/#/" in word], server
        )[0]
        page.goto(link)
        expect(page.get_by_role("link", name="margin", exact=True)).to_be_visible()
        page.get_by_role("link", name="best ensemble").click()
        expect(page.get_by_text("of the 12 members").first).to_be_visible()
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("figures", exact=True).first.click()
        page.get_by_text("3-accuracy.png").click()
        expect(page.locator("img[src^='data:image'], img[src^='blob:']").first).to_be_visible()
        assert "in use" in coterie(f"ui --no-browser --port {port}", workspace, fails=True)
        server.terminate()
        wait_for(lambda: not listening(port))


@pytest.fixture(scope="module")
def relabelled(digits_run, tmp_path_factory):
    """The runs of two copies of a folder, after one of them has searched for longer."""
    folder = copy_of(digits_run, tmp_path_factory.mktemp("labels") / "copy")
    for name in ("a.b", "a_b"):
        shutil.copytree(folder / "out", folder / name)
    coterie("track a.b a_b", folder)
    write_settings(folder / "tiny.yaml", search={"generations": 6})
    coterie("run tiny.yaml --out a.b", folder)
    return mlflow_runs(folder)[1]


def test_a_result_that_folders_share_has_both_labels(relabelled):
    assert named(relabelled, "all").data.tags["revisions"] == "a.b, a_b"


@pytest.mark.parametrize(("name", "generations"), [("a.b", "6"), ("a_b", "5")])
def test_a_label_is_on_a_folders_current_results_and_no_others(relabelled, name, generations):
    runs = [run for run in relabelled if f"revision.{name}" in run.data.tags]
    assert {run.data.params.get("search.generations") for run in runs} == {None, generations}
    assert {f"ga 1 ({name})", f"best ensemble ({name})"} <= {run.info.run_name for run in runs}


def test_a_deleted_experiment_has_a_way_out(workspace):
    coterie("track out", workspace)
    client, runs = mlflow_runs(workspace)
    client.delete_experiment(runs[0].info.experiment_id)
    sh(coterie("track out", workspace, fails=True).split("`")[1], workspace)
    assert "0 results added" in coterie("track out", workspace)


def test_a_long_list_of_members_fits_in_a_tag(workspace):
    write_settings(
        workspace / "s.yaml",
        pool={"members": 2500, "features": 2},
        methods=["ga"],
        preliminary={"prototypes": [], "features": []},
        search={"replications": 1, "generations": 1},
    )
    coterie("run s.yaml --out out", workspace, MLFLOW_TRUNCATE_LONG_VALUES="false")
    assert len(named(mlflow_runs(workspace)[1], "ga 0").data.tags["mlflow.note.content"]) == 8000
