"""What the runs in MLflow hold."""

import pandas as pd
import pytest
from helpers import coterie, customers, mlflow_runs, named, read

DESCRIPTION = "mlflow.note.content"


@pytest.fixture(scope="module")
def client(digits_run):
    return mlflow_runs(digits_run)[0]


@pytest.fixture(scope="module")
def runs(digits_run):
    return mlflow_runs(digits_run)[1]


def test_a_method_has_its_mean_score_and_its_settings(digits_run, runs):
    logged = named(runs, "ga").data
    stored = read(digits_run / "out/selection.json")["ga"]
    assert logged.metrics["test_accuracy"] == pytest.approx(stored["test_accuracy"], abs=1e-5)
    assert logged.params["search.generations"] == "5"


def test_a_replication_lies_below_its_method(runs):
    assert named(runs, "ga 2").data.tags["mlflow.parentRunId"] == named(runs, "ga").info.run_id


def test_a_replications_curve_agrees_with_its_history(client, runs):
    run_id = named(runs, "ga 2").info.run_id
    history = pd.read_parquet(client.download_artifacts(run_id, "history.parquet"))
    points = client.get_metric_history(run_id, "search/best_accuracy")
    expected = history.groupby("generation")["accuracy"].max().cummax().to_dict()
    assert {point.step: point.value for point in points} == pytest.approx(expected, abs=1e-6)


def test_the_shipped_models_run_has_its_files(digits_run, client, runs):
    run_id = named(runs, "best ensemble").info.run_id
    figures = {file.path for file in client.list_artifacts(run_id, "figures")}
    assert figures == {f"figures/{path.name}" for path in digits_run.glob("out/figures/*")} != set()
    assert "model.skops" in {file.path for file in client.list_artifacts(run_id)}


def test_the_shipped_models_run_lists_its_members(digits_run, runs):
    members = read(digits_run / "out/model.json")["ensemble"]["members"]
    assert ", ".join(members) in named(runs, "best ensemble").data.tags[DESCRIPTION]


def test_a_rules_scores_are_not_mistaken_for_the_studys(runs):
    assert "accuracy/iris" in named(runs, "stabilizer").data.metrics
    scored = {run.data.tags["level"] for run in runs if "test_accuracy" in run.data.metrics}
    assert scored == {"study", "method", "replication"}


def test_every_run_names_its_folder_and_its_data(runs):
    assert all(run.data.tags["revision.out"] == "out" and run.inputs.dataset_inputs for run in runs)


def test_a_run_lasts_as_long_as_its_computation(digits_run, runs):
    info = named(runs, "ga").info
    seconds = read(digits_run / "out/.coterie/ledger/search@ga.json")["seconds"]
    assert info.end_time - info.start_time == round(1000 * seconds)


def test_a_study_of_images_lists_their_settings(runs):
    params = named(runs, "margin").data.params.keys()
    assert {"data.features", "pool.members"} <= params
    assert not {"pool.models", "search.generations", "references.hidden_sizes"} & params


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """The results, client and runs of a short study with early exit and a latency budget."""
    folder = tmp_path_factory.mktemp("fitted")
    customers(400)[1:].to_csv(folder / "t.csv", index=False)
    options = "--early-exit 0.02 --max-latency-ms 5000 --register churn"
    coterie(f"fit t.csv --target outcome --out out {options}", folder)
    return folder / "out", *mlflow_runs(folder)


@pytest.mark.parametrize("name", ["test_log_loss", "test_accuracy", "latency_ms", "threshold"])
def test_a_number_in_mlflow_is_the_one_in_model_json(fitted, name):
    out, _, runs = fitted
    assert named(runs, "best ensemble").data.metrics[name] == read(out / "model.json")[name]


@pytest.mark.parametrize("run", ["best ensemble", "blend", "blend 0"])
def test_a_number_in_mlflow_is_the_one_in_candidates_csv(fitted, run):
    out, _, runs = fitted
    chosen = pd.read_csv(out / "methods/blend/000/candidates.csv").query("chosen").iloc[0]
    metrics = named(runs, run).data.metrics
    logged = [metrics[name] for name in ("test_log_loss", "cardinality", "cost_ms")]
    stored = [chosen[name] for name in ("test_log_loss", "cardinality", "cost")]
    assert logged == pytest.approx(stored, abs=1e-6)


def test_a_tables_run_lists_only_the_settings_that_played_a_part(fitted):
    assert named(fitted[2], "best ensemble").data.params.keys() == {
        *("study", "seed", "methods", "method", "model.rule", "model.register"),
        *("data.source", "data.target", "data.split", "pool.kind", "pool.models", "pool.variants"),
        *("search.metric", "search.early_exit", "search.max_latency_ms"),
    }


def test_the_single_model_is_named(fitted):
    out, _, runs = fitted
    (name,) = read(out / "references/single/method.json")["replications"][0]["members"]
    single = named(runs, "single").data
    assert single.params["model"] == name
    assert name in single.tags[DESCRIPTION]


def test_the_logged_and_the_registered_model_are_described(fitted):
    out, client, runs = fitted
    score = f"{read(out / 'model.json')['test_log_loss']:.4f}"
    (model,) = client.search_logged_models([runs[0].info.experiment_id])
    assert score in model.tags[DESCRIPTION]
    assert score in client.get_model_version("churn", "1").description
