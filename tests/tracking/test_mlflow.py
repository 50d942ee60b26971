import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests
from helpers import background, customers, free_port, listening, mlflow_runs, sh, wait_for
from playwright.sync_api import expect

from coterie import load_model

expect.set_options(timeout=60_000)


def named(runs, name):
    (run,) = (run for run in runs if run.info.run_name == name)
    return run


def test_runs_hold_the_record(digits_run):
    client, runs = mlflow_runs(digits_run)
    parent, child = named(runs, "ga"), named(runs, "ga 2")
    metrics = json.loads((digits_run / "out/selection.json").read_text())["ga"]
    assert parent.data.metrics["test_accuracy"] == pytest.approx(metrics["test_accuracy"], abs=1e-5)
    assert parent.data.params["search.generations"] == "5"
    assert child.data.tags["mlflow.parentRunId"] == parent.info.run_id
    history = pd.read_parquet(client.download_artifacts(child.info.run_id, "history.parquet"))
    curve = client.get_metric_history(child.info.run_id, "search/best_accuracy")
    expected = history.groupby("generation")["accuracy"].max().cummax()
    assert [point.value for point in sorted(curve, key=lambda point: point.step)] == pytest.approx(
        expected.tolist(), abs=1e-6
    )
    assert len(client.list_artifacts(named(runs, "best ensemble").info.run_id, "figures")) == 10
    assert "accuracy/iris" in named(runs, "stabilizer").data.metrics


def test_a_moved_folder_keeps_its_artifacts(workspace):
    sh("coterie track out", workspace)
    moved = Path(shutil.move(workspace, workspace.with_name("moved")))
    assert "0 results added" in sh("coterie run tiny.yaml --out out", moved)
    client, runs = mlflow_runs(moved)
    assert len(client.list_artifacts(named(runs, "ga 0").info.run_id)) == 2
    assert not workspace.exists()


def test_changed_outputs_are_named_and_left_out(workspace):
    (workspace / "out/methods/ga/001/history.parquet").write_text("cut")
    assert "left out search@ga" in sh("coterie track out", workspace, fails=True)
    names = {run.info.run_name for run in mlflow_runs(workspace)[1]}
    assert "margin" in names
    assert not {"ga", "best ensemble"} & names


def test_a_shared_server_that_is_down_at_first(workspace, digits_run, tmp_path):
    uri = f"http://127.0.0.1:{(port := free_port())}"
    output = sh(
        "coterie run tiny.yaml --out out",
        workspace,
        fails=True,
        MLFLOW_TRACKING_URI=uri.replace("//", "//me:secret@"),
    )
    assert "results are safe" in output
    assert "secret" not in output
    with background(
        f"mlflow server --host 127.0.0.1 --port {port} --workers 1", tmp_path
    ) as server:
        wait_for(lambda: listening(port) and requests.get(f"{uri}/health", timeout=90).ok, server)
        with (
            background("coterie track out", workspace, MLFLOW_TRACKING_URI=uri) as first,
            background("coterie track out", workspace, MLFLOW_TRACKING_URI=uri) as second,
        ):
            assert (first.wait(600), second.wait(600)) == (0, 0), (
                first.log.read_text() + second.log.read_text()
            )
        _, runs = mlflow_runs(uri)
        assert sorted(run.info.run_name for run in runs) == sorted(
            run.info.run_name for run in mlflow_runs(digits_run)[1]
        )
        assert f"{uri}/#/experiments/" in first.log.read_text()
    assert not (workspace / "mlflow.db").exists()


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
    assert answer.json() == {
        "predictions": load_model(folder / "out/model.skops").predict(rows).tolist()
    }


def test_a_newcomer_reaches_the_best_ensemble_and_its_figures(workspace, page):
    sh("coterie track out", workspace)
    port = free_port()
    with background(f"coterie ui --no-browser --port {port}", workspace) as server:
        link = wait_for(
            lambda: [word for word in server.log.read_text().split() if "/#/" in word], server
        )[0]
        page.goto(link)
        expect(page.get_by_role("link", name="margin", exact=True)).to_be_visible()
        page.get_by_role("link", name="best ensemble").click()
        expect(page.get_by_text("on test.")).to_be_visible()
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("figures", exact=True).first.click()
        page.get_by_text("3-accuracy.png").click()
        expect(page.locator("img[src^='data:image'], img[src^='blob:']").first).to_be_visible()
        assert "in use" in sh(f"coterie ui --no-browser --port {port}", workspace, fails=True)
        server.terminate()
        wait_for(lambda: not listening(port))


def test_optuna_dashboard_opens_an_export(workspace, page):
    sh("coterie export-study optuna_cardinality study.log --from out", workspace)
    port = free_port()
    with background(
        f"optuna-dashboard study.log --host 127.0.0.1 --port {port}", workspace
    ) as server:
        wait_for(lambda: listening(port), server)
        page.goto(f"http://127.0.0.1:{port}")
        page.get_by_text("optuna_cardinality").click()
        expect(page.get_by_text("Best Trials").first).to_be_visible()
