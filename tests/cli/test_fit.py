"""`coterie fit`: the short study, and what makes its score true."""

import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import (
    computed,
    coterie,
    mlflow_runs,
    named,
    read,
    sh,
    write_settings,
)
from sklearn.metrics import balanced_accuracy_score, log_loss

from coterie import load_model


def fit(table, folder, options=""):
    table.to_csv(folder / "t.csv", index=False)
    printed = coterie(f"fit t.csv --target y --out out {options}", folder)
    return read(folder / "out/model.json"), printed


def numbers(rows, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 5))).add_prefix("x")


def test_the_score_is_from_before_the_refit_and_the_command_ends_with_it(fit_run):
    model, tested = read(fit_run / "out/model.json"), np.load(fit_run / "out/tested.npz")
    assert model["test_log_loss"] == pytest.approx(
        log_loss(tested["truth"], tested["probabilities"])
    )
    printed = (fit_run / "printed.txt").read_text()
    assert f"{model['test_log_loss']:.4f} test log loss" in printed
    assert "before the refit" in printed
    assert "Next: coterie predict out/model.skops" in printed
    assert "\r" not in printed  # a log has no progress bars
    rows = pd.read_csv(fit_run / "t.csv").iloc[np.load(fit_run / "out/data/splits.npz")["test"]]
    refitted = load_model(fit_run / "out/model.skops").predict_proba(rows)
    assert 1e-4 < abs(refitted - tested["probabilities"]).mean() < 0.2


@pytest.mark.parametrize("command", ["fit t.csv", "run s.yaml --data t.csv"])
def test_noise_sorted_by_class_with_copies_and_an_id_scores_at_chance(command, tmp_path):
    table = numbers(500).assign(y=np.arange(500) // 250).loc[np.repeat(range(500), 2)]
    table.assign(userid=3 * np.arange(1000)).to_csv(tmp_path / "t.csv", index=False)
    models = ["tree", "knn", "lda"]
    write_settings(
        tmp_path / "s.yaml",
        pool={"models": models, "variants": 2},
        methods=["ga", "greedy", "blend"],
        members={"tasks": "auto", "models": models},
    )
    coterie(f"{command} --target y --out out", tmp_path)
    out = tmp_path / "out"
    scores = [read(out / "model.json"), *read(out / "selection.json").values()]
    scores += [
        own
        for path in out.glob("fusion.json")
        for rule, own in read(path).items()
        if rule != "oracle"
    ]
    assert max(own["test_accuracy"] for own in scores) < 0.63


def test_groups_make_the_score_true(tmp_path):
    people = numbers(150).assign(
        y=np.random.default_rng(1).integers(2, size=150), patient_id=range(150)
    )
    table = people.loc[np.repeat(range(150), 6)].reset_index(drop=True)
    table[list(numbers(1))] += 0.02 * numbers(900, seed=2)
    model, printed = fit(table, tmp_path)
    assert model["test_accuracy"] > 0.9
    assert "--group patient_id" in printed.split("test log loss")[1]
    assert fit(table, tmp_path, "--group patient_id")[0]["test_accuracy"] < 0.7


def test_time_makes_the_score_true(tmp_path):
    table = numbers(800).assign(day=pd.date_range("2020-01-01", periods=800).strftime("%Y-%m-%d"))
    table["season"] = np.arange(800) // 700
    table["y"] = (table["x0"] > 0) ^ (table["season"] == 1)
    table = table.sample(frac=1, random_state=0).reset_index(drop=True)
    model, printed = fit(table, tmp_path)
    assert model["test_accuracy"] > 0.85
    assert "--time day" in printed
    assert fit(table, tmp_path, "--time day")[0]["test_accuracy"] < 0.4
    sets = np.load(tmp_path / "out/data/splits.npz")
    days = [table["day"][sets[name]] for name in ("training", "optimization", "test")]
    assert days[0].max() < days[1].min() <= days[1].max() < days[2].min()


def test_weights_count_in_the_score(tmp_path):
    table = numbers(500)
    table = table.assign(y=(table["x0"] + table["x1"] ** 3 > 0).astype(int), w=np.arange(500) % 4)
    model, _ = fit(table, tmp_path, "--weight w --metric balanced_accuracy --drop x1")
    tested = np.load(tmp_path / "out/tested.npz")
    weights = table["w"][np.load(tmp_path / "out/data/splits.npz")["test"]]
    said = tested["predicted"]
    expected = balanced_accuracy_score(tested["truth"], said, sample_weight=weights)
    assert model["test_balanced_accuracy"] == pytest.approx(expected)
    assert load_model(tmp_path / "out/model.skops")["columns"].names == ["x0", "x2", "x3", "x4"]


@pytest.fixture(scope="module")
def budgeted(tmp_path_factory):
    """A run with a generous budget. tests/study/test_engine.py has one that binds."""
    folder, table = tmp_path_factory.mktemp("budgeted"), numbers(1500)
    table["y"] = (table["x0"] + np.sign(table["x1"] * table["x2"]) > 0).astype(int)
    options = "--max-latency-ms 1000 --early-exit 0.02 --register m"
    return folder, options, *fit(table, folder, options)


def test_a_budget_stores_the_members_costs_and_the_models_latency(budgeted):
    folder, _, model, _ = budgeted
    costs, ensemble = read(folder / "out/costs.json")["members"], model["ensemble"]
    assert ensemble["cost"] == pytest.approx(sum(costs[name] for name in ensemble["members"]))
    assert 0 < model["latency_ms"] < 1000


def test_mlflow_gets_the_members_asked_and_the_latency(budgeted):
    folder, _, model, _ = budgeted
    logged = named(mlflow_runs(folder)[1], "best ensemble").data.metrics
    assert logged["members_asked"] == model["ensemble"]["members_asked"]
    assert logged["latency_ms"] > 0


def test_running_again_computes_nothing_and_registers_no_new_version(budgeted):
    folder, options, _, printed = budgeted
    again = coterie(f"fit t.csv --target y --out out {options}", folder)
    assert "models:/m/1" in printed
    assert "models:/m/1" in again
    assert computed(again) == set()


def test_a_budget_that_no_member_meets_is_refused_without_training_again(budgeted, tmp_path):
    copy = shutil.copytree(budgeted[0], tmp_path / "copy")
    refused = coterie("fit t.csv --target y --out out --max-latency-ms 0.00001", copy, fails=True)
    assert "the cheapest" in refused
    assert "predict" not in computed(refused)


def test_a_sweep_in_mlflow_as_the_pool(tmp_path):
    table = numbers(600)
    table["y"] = np.where(table["x0"] + table["x1"] > 0, "up", "down")
    table[:300].to_csv(tmp_path / "old.csv", index=False)
    (tmp_path / "sweep.py").write_text(
        "import mlflow, pandas\n"
        "from sklearn.linear_model import LogisticRegression\n"
        "table = pandas.read_csv('old.csv').assign(other=range(300))\n"
        "mlflow.set_experiment('sweep')\n"
        "for column in ('x0', 'x1', 'other'):\n"
        "    with mlflow.start_run(run_name=column):\n"
        "        model = LogisticRegression().fit(table[[column]], table['y'])\n"
        "        mlflow.sklearn.log_model(model, name='model', pip_requirements=[])\n"
    )
    sh("python sweep.py", tmp_path)
    model, printed = fit(table[300:], tmp_path, "--from-mlflow sweep")
    assert (model["pool_size"], len(model["member_runs"])) == (2, 2)
    assert model["test_accuracy"] > 0.9
    assert "'other' is left out" in printed
    assert "new to the models" in printed
    assert load_model(tmp_path / "out/model.skops").score(table, table["y"]) > 0.9


def test_a_sweeps_models_get_the_columns_as_the_file_declares_them(tmp_path):
    rng = np.random.default_rng(0)
    table = numbers(900).assign(zip=rng.choice(["01", "02", "10"], 900))
    table["shop"] = pd.Categorical(rng.choice(["3", "5", "8"], 900))
    table["y"] = np.where((table["zip"] == "01") | (table["shop"] == "5"), "yes", "no")
    table[:300].to_pickle(tmp_path / "old.pickle")
    table[300:].to_parquet(tmp_path / "t.parquet")
    (tmp_path / "sweep.py").write_text(
        "import lightgbm, mlflow, pandas, xgboost\n"
        "from sklearn.compose import make_column_transformer as columns\n"
        "from sklearn.pipeline import make_pipeline\n"
        "from sklearn.preprocessing import OneHotEncoder\n"
        "X = pandas.read_pickle('old.pickle')\n"
        "y = X.pop('y')\n"
        "zips = columns((OneHotEncoder(handle_unknown='ignore', sparse_output=False), ['zip']))\n"
        "shops = columns(('passthrough', ['shop'])).set_output(transform='pandas')\n"
        "mlflow.set_experiment('sweep')\n"
        "for model in (\n"
        "    make_pipeline(zips, xgboost.XGBClassifier()).fit(X, y.eq('yes').astype(int)),\n"
        "    make_pipeline(shops, lightgbm.LGBMClassifier(verbose=-1)).fit(X, y),\n"
        "):\n"
        "    options = dict(serialization_format='cloudpickle', pip_requirements=[])\n"
        "    mlflow.sklearn.log_model(model, **options)\n"
    )
    sh("python sweep.py", tmp_path)
    coterie("fit t.parquet --target y --from-mlflow sweep --out out", tmp_path)
    assert read(tmp_path / "out/model.json")["test_accuracy"] == 1
    table.to_csv(tmp_path / "new.csv", index=False)
    printed = coterie("predict out new.csv", tmp_path)
    assert [line.partition(",")[0] for line in printed.out.split()[1:]] == table["y"].tolist()


def test_a_name_that_the_registry_refuses_is_refused_first(tmp_path):
    numbers(50).assign(y=[0, 1] * 25).to_csv(tmp_path / "t.csv", index=False)
    printed = coterie("fit t.csv --target y --out out --register a/b", tmp_path, fails=True)
    assert "no / or :" in printed
    assert not computed(printed)
