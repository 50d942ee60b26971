import json
import shutil
from pathlib import Path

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
    read,
    sh,
    wait_for,
    write_settings,
)
from playwright.sync_api import expect

from coterie import load_model

expect.set_options(timeout=60_000)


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
    assert len(client.list_artifacts(named(runs, "best ensemble").info.run_id, "figures")) == 13
    assert "accuracy/iris" in named(runs, "stabilizer").data.metrics
    scored = {run.data.tags["level"] for run in runs if "test_accuracy" in run.data.metrics}
    assert scored == {"study", "method", "replication"}
    assert all(run.data.tags["revision.out"] == "out" and run.inputs.dataset_inputs for run in runs)
    best = named(runs, "best ensemble")
    assert "model.skops" in {own.path for own in client.list_artifacts(best.info.run_id)}
    members = read(digits_run / "out/model.json")["ensemble"]["members"]
    assert ", ".join(members) in best.data.tags["mlflow.note.content"]
    assert pd.read_csv(client.download_artifacts(child.info.run_id, "candidates.csv"))["chosen"][0]
    spent = read(digits_run / "out/.coterie/ledger/search@ga.json")["seconds"]
    assert parent.info.end_time - parent.info.start_time == round(1000 * spent)


def test_a_moved_folder_keeps_its_artifacts_and_registered_models_whatever_its_name(workspace):
    workspace = Path(shutil.move(workspace, workspace.with_name("a%20b?c")))
    coterie("run tiny.yaml --out out --register digits", workspace)
    assert list(workspace.parent.iterdir()) == [workspace]
    moved = Path(shutil.move(workspace, workspace.with_name("moved here")))
    assert "0 results added" in coterie("track out", moved)
    sh("python -c 'import mlflow; mlflow.pyfunc.load_model(\"models:/digits/1\")'", moved)
    client, runs = mlflow_runs(moved)
    assert len(client.list_artifacts(named(runs, "ga 0").info.run_id)) == 2
    assert not workspace.exists()


def test_changed_outputs_are_named_and_left_out(workspace):
    (workspace / "out/methods/ga/001/history.parquet").write_text("cut")
    assert "left out search@ga" in coterie("track out", workspace, fails=True)
    names = {run.info.run_name for run in mlflow_runs(workspace)[1]}
    assert "margin" in names
    assert not {"ga", "best ensemble"} & names


def test_a_shared_server_that_is_down_at_first(workspace, digits_run, tmp_path):
    uri = f"http://127.0.0.1:{(port := free_port())}"
    output = coterie(
        "run tiny.yaml --out out",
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
    served, model = (
        pd.DataFrame(answer.json()["predictions"]),
        load_model(folder / "out/model.skops"),
    )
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
        expect(page.get_by_text("test accuracy on digits")).to_be_visible()
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("figures", exact=True).first.click()
        page.get_by_text("3-accuracy.png").click()
        expect(page.locator("img[src^='data:image'], img[src^='blob:']").first).to_be_visible()
        assert "in use" in coterie(f"ui --no-browser --port {port}", workspace, fails=True)
        server.terminate()
        wait_for(lambda: not listening(port))


def test_optuna_dashboard_opens_an_export(workspace, page):
    coterie("export-study optuna_cardinality study.log --from out", workspace)
    port = free_port()
    with background(
        f"optuna-dashboard study.log --host 127.0.0.1 --port {port}", workspace
    ) as server:
        wait_for(lambda: listening(port), server)
        page.goto(f"http://127.0.0.1:{port}")
        page.get_by_text("optuna_cardinality").click()
        expect(page.get_by_text("Best Trials").first).to_be_visible()


def test_a_name_marks_its_current_results_and_only_its_own(workspace):
    for name in ("a.b", "a_b"):
        shutil.copytree(workspace / "out", workspace / name)
    coterie("track a.b a_b", workspace)
    write_settings(workspace / "tiny.yaml", search={"generations": 6})
    coterie("run tiny.yaml --out a.b", workspace)
    _, runs = mlflow_runs(workspace)
    assert named(runs, "all").data.tags["revisions"] == "a.b, a_b"
    for name, generations in {"a.b": "6", "a_b": "5"}.items():
        marked = [run for run in runs if f"revision.{name}" in run.data.tags]
        assert {run.data.params.get("search.generations") for run in marked} == {None, generations}
        assert {f"ga 1 ({name})", f"best ensemble ({name})"} <= {
            run.info.run_name for run in marked
        }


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
