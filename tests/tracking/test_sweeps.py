"""A sweep in a real MLflow store as a pool."""

import gc
import json
import os
import shutil
import subprocess
import sys
import warnings
from importlib import import_module
from pathlib import Path

import lightgbm
import mlflow
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostClassifier
from sklearn.datasets import make_classification
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from coterie import EnsembleSelector, FusionClassifier
from coterie.storage.model_file import load_model, save_model, types_to_trust
from coterie.tracking import logged
from coterie.tracking.registry import log_model
from coterie.tracking.sweeps import from_mlflow

X, CODES = make_classification(400, 5, n_clusters_per_class=1, class_sep=2, random_state=0)
X, LABELS = pd.DataFrame(X, columns=["a", "b c", "d", "e", "f"]), np.array(["no", "yes"])[CODES]
OLD, NEW = slice(200), slice(200, None)
USABLE = [
    "linear",
    "ridge",
    "lgbm",
    "xgb",
    "lgb-booster",
    "xgb-booster",
    "catboost",
    "by-name",
    "one-column",
]
QUICK = {"name": "model", "pip_requirements": []}

pytestmark = pytest.mark.filterwarnings("ignore:skipped the model", "ignore:member .* is left out")


def pyfunc(answer, **options):
    class Wrapped(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return answer(model_input)

    return mlflow.pyfunc.log_model(python_model=Wrapped(), **QUICK, **options)


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """Each run's name to its model's info."""
    folder, before = tmp_path_factory.mktemp("sweep"), mlflow.get_tracking_uri()
    mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
    experiment = mlflow.create_experiment("sweep", str(folder / "artifacts"))
    rows, labels, codes = X[OLD], LABELS[OLD], CODES[OLD]
    linear, names = LogisticRegression().fit(rows, labels), list(X.columns)
    booster = {"objective": "binary", "verbose": -1}

    def stock(model):
        return mlflow.sklearn.log_model(model, serialization_format="cloudpickle", **QUICK)

    def shares(given):
        return linear.predict_proba(given[names])

    loggers = {
        "linear": lambda: mlflow.sklearn.log_model(linear, **QUICK),
        "ridge": lambda: stock(RidgeClassifier().fit(rows, labels)),
        "lgbm": lambda: mlflow.lightgbm.log_model(
            lightgbm.LGBMClassifier(n_estimators=5, verbose=-1).fit(rows, labels),
            serialization_format="cloudpickle",
            **QUICK,
        ),
        "xgb": lambda: mlflow.xgboost.log_model(
            xgboost.XGBClassifier(n_estimators=5).fit(rows, codes), **QUICK
        ),
        "lgb-booster": lambda: mlflow.lightgbm.log_model(
            lightgbm.train(booster, lightgbm.Dataset(rows, codes), 5), **QUICK
        ),
        "xgb-booster": lambda: mlflow.xgboost.log_model(
            xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(rows, codes), 5),
            **QUICK,
        ),
        "catboost": lambda: mlflow.catboost.log_model(
            CatBoostClassifier(5, verbose=0, allow_writing_files=False).fit(rows, labels), **QUICK
        ),
        "by-name": lambda: pyfunc(
            lambda given: pd.DataFrame(shares(given)[:, ::-1], columns=["prob_yes", "prob_no"])
        ),
        "one-column": lambda: pyfunc(lambda given: shares(given)[:, 1], input_example=rows[:2]),
        "regressor": lambda: stock(LinearRegression().fit(rows, codes)),
        "regression-booster": lambda: mlflow.xgboost.log_model(
            xgboost.train({}, xgboost.DMatrix(rows, codes), 1), **QUICK
        ),
        "raw-scores": lambda: mlflow.xgboost.log_model(
            xgboost.XGBClassifier(n_estimators=5, objective="binary:logitraw").fit(rows, codes),
            **QUICK,
        ),
        "deleted-files": lambda: stock(linear),
        "labels-only": lambda: pyfunc(lambda given: linear.predict(given)),
        "other-columns": lambda: stock(GaussianNB().fit(rows.add_prefix("x"), labels)),
    }
    infos = {}
    for name, log in loggers.items():
        with mlflow.start_run(experiment_id=experiment, run_name=name):
            infos[name] = log()
            mlflow.log_metric("auc", 0.9 if name in USABLE[:2] else 0.5)
    Path(infos["deleted-files"].artifact_path, "model.pkl").unlink()
    yield infos
    mlflow.set_tracking_uri(before)


def test_unusable_models_are_named_and_skipped(sweep):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pool = from_mlflow("sweep")
        model = FusionClassifier(pool, "mean").fit(X[NEW], LABELS[NEW])
    assert list(model.members_.estimators) == USABLE
    said = " ".join(str(warning.message) for warning in caught)
    assert {name for name in sweep if repr(name) in said} == sweep.keys() - set(USABLE)
    for name, member in pool:
        assert (member.run_id, member.uri) == (sweep[name].run_id, sweep[name].model_uri)


@pytest.mark.parametrize("name", USABLE)
def test_each_flavour_answers_in_the_user_s_classes_by_column_name(name, sweep, tmp_path):
    shuffled = X[NEW].iloc[:, ::-1]
    model = FusionClassifier(from_mlflow([sweep[name].model_uri]), "mean").fit(
        shuffled, LABELS[NEW]
    )
    assert model.score(shuffled, LABELS[NEW]) > 0.85
    if "booster" in name:
        reference = mlflow.pyfunc.load_model(sweep[name].model_uri).predict(X[NEW])
        np.testing.assert_allclose(model.predict_proba(shuffled)[:, 1], reference, atol=1e-6)
    trusted = types_to_trust(model)
    assert trusted == (["coterie.PyfuncClassifier"] if name in USABLE[-2:] else [])
    with warnings.catch_warnings(action="ignore"):
        save_model(model, tmp_path / "model.skops")
    loaded = load_model(tmp_path / "model.skops", trusted=trusted)
    np.testing.assert_array_equal(loaded.predict_proba(shuffled), model.predict_proba(shuffled))


@pytest.fixture(scope="module")
def saved(sweep, tmp_path_factory):
    """An ensemble of all the native flavours, and its file."""
    uris = [sweep[name].model_uri for name in USABLE[:7]]
    model = FusionClassifier(from_mlflow(uris), "mean").fit(X[NEW], LABELS[NEW])
    save_model(model, path := tmp_path_factory.mktemp("saved") / "model.skops")
    return model, path


@pytest.fixture(scope="module")
def logged_ensemble(saved):
    with mlflow.start_run(experiment_id=mlflow.get_experiment_by_name("sweep").experiment_id):
        return log_model(saved[1], X)


def test_a_saved_ensemble_needs_no_mlflow(saved):
    _, path = saved
    script = (
        "import sys; from coterie.storage.model_file import load_model;"
        "print(len(load_model(sys.argv[1]).estimators_), 'mlflow' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert printed.strip() == "7 False"


def test_a_logged_ensemble_links_to_its_members(sweep, logged_ensemble):
    run = mlflow.get_run(logged_ensemble.run_id)
    linked = {value for key, value in run.data.tags.items() if key.startswith("coterie.member.")}
    assert linked == {sweep[name].run_id for name in USABLE[:7]}
    inputs = {model.model_id for model in run.inputs.model_inputs}
    assert inputs == {sweep[name].model_id for name in USABLE[:7]}


def test_a_logged_ensemble_is_served_with_its_members_packages(saved, logged_ensemble):
    requirements = Path(logged_ensemble.artifact_path, "requirements.txt").read_text()
    assert "catboost" in requirements
    assert "lightgbm" not in requirements and "xgboost" not in requirements  # these are compiled
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [*sys.path])  # MLflow puts a loaded model's code there
        served = mlflow.pyfunc.load_model(logged_ensemble.model_uri).predict(X)
    np.testing.assert_allclose(served.iloc[:, 1:], saved[0].predict_proba(X))


def test_a_logged_ensemble_joins_a_pool_only_by_its_uri(saved, logged_ensemble):
    (model, _), info = saved, logged_ensemble
    assert info.model_uri not in [found.uri for found in logged.find_models("sweep", None).values()]
    ((_, again),) = from_mlflow([info.model_uri])
    np.testing.assert_array_equal(again.predict_proba(X), model.predict_proba(X))


def test_only_one_model_at_a_time_is_in_memory(sweep):
    def boosters():
        gc.collect()
        kinds = lightgbm.Booster, xgboost.Booster
        return sum(type(thing) in kinds for thing in gc.get_objects())

    before = boosters()
    pool = from_mlflow([sweep[name].model_uri for name in USABLE[2:6]])
    assert boosters() == before
    model = EnsembleSelector(pool, max_members=1).fit(X[NEW], LABELS[NEW])
    assert boosters() <= before + len(model.names_) + 1


def test_a_sweep_draws_no_bar_per_model_and_leaves_the_settings(sweep, capsys, monkeypatch):
    monkeypatch.delenv("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", raising=False)
    before = dict(os.environ), mlflow.get_tracking_uri()
    from_mlflow([sweep["linear"].model_uri])
    assert "Downloading" not in capsys.readouterr().err
    assert (dict(os.environ), mlflow.get_tracking_uri()) == before


def test_the_filter_chooses_runs(sweep):
    assert [name for name, _ in from_mlflow("sweep", filter="metrics.auc > 0.8")] == USABLE[:2]


@pytest.mark.parametrize(
    "source, filter, message",
    [
        ("sweep", "metrics.auc > 2", "no logged models"),
        ("sweep", "auc >>", "can't read the filter"),
        ("swept", None, "no experiment 'swept'.*'sweep'"),
        (["models:/none/1"], None, "no model of"),
        (["models:/none@champion"], None, "no model of"),
        (["models:/none/1"], "metrics.auc > 0", "not among model URIs"),
    ],
)
def test_a_source_without_models_is_refused(sweep, source, filter, message):
    with pytest.raises(ValueError, match=message):
        from_mlflow(source, filter)


def test_every_page_is_read_and_equal_names_are_told_apart(sweep, tmp_path, monkeypatch):
    monkeypatch.setattr(logged, "_PAGE", 2)
    monkeypatch.setattr(logged, "_MODEL_PAGE", 2)
    experiment, model = mlflow.create_experiment("same", str(tmp_path)), GaussianNB().fit(X, CODES)
    for _ in range(5):
        with mlflow.start_run(experiment_id=experiment, run_name="trial") as run:
            mlflow.sklearn.log_model(model, serialization_format="cloudpickle", **QUICK)
    mlflow.delete_run(run.info.run_id)
    with mlflow.start_run(experiment_id=experiment, run_name="mlflow 2"):
        mlflow.sklearn.save_model(model, tmp_path / "old", pip_requirements=[])
        mlflow.log_artifacts(tmp_path / "old", "model")
        mlflow.set_tag("mlflow.log-model.history", json.dumps([{"artifact_path": "model"}]))
    names = [name for name, _ in from_mlflow("same")]
    assert len(set(names)) == 5 and names[-1] == "mlflow 2"
    assert all(name.startswith("trial") for name in names[:-1])


def test_mlflow_s_setting_for_running_code_is_followed(sweep, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_MODEL_CODE_EXECUTION", "false")
    uris = [sweep[name].model_uri for name in ("ridge", "by-name", "lgb-booster")]
    assert [name for name, _ in from_mlflow(uris)] == ["lgb-booster"]


@pytest.fixture
def experiment(sweep, tmp_path):
    """The id of a new, empty experiment."""
    return mlflow.create_experiment(tmp_path.name, str(tmp_path / "artifacts"))


def test_an_alias_stands_for_the_version_that_it_had_when_it_was_listed(sweep):
    client = mlflow.MlflowClient()
    for name in ("linear", "lgbm"):
        mlflow.register_model(sweep[name].model_uri, "moving")
    client.set_registered_model_alias("moving", "champion", "1")
    pool = from_mlflow("models:/moving@champion")
    client.set_registered_model_alias("moving", "champion", "2")
    (member,) = FusionClassifier(pool, "mean").fit(X[NEW], LABELS[NEW]).estimators_
    assert isinstance(member.estimator, LogisticRegression)
    assert pool[0][1].run_id == sweep["linear"].run_id


def test_a_booster_that_learned_the_first_class_as_1_is_turned_round(sweep):
    labels = np.array(["stay", "churn"])[CODES]
    pool = from_mlflow([sweep["lgb-booster"].model_uri])
    with pytest.warns(UserWarning, match="'lgb-booster' does worse than chance"):
        model = EnsembleSelector(pool).fit(X[NEW], labels[NEW])
    assert model.score(X, labels) > 0.9


FEATURES = """
def prepared(rows):
    from sweep_sign import SIGN
    return SIGN * rows
"""


@pytest.fixture
def with_code(experiment, tmp_path):
    """Two pipelines whose modules have the same names and give opposite features."""
    for sign in (1, -1):
        (folder := tmp_path / f"code{sign}").mkdir()
        (folder / "sweep_features.py").write_text(FEATURES)
        (folder / "sweep_sign.py").write_text(f"SIGN = {sign}")
        with pytest.MonkeyPatch.context() as patch, mlflow.start_run(experiment_id=experiment):
            patch.syspath_prepend(folder)
            step = FunctionTransformer(import_module("sweep_features").prepared)
            model = make_pipeline(step, LogisticRegression()).fit(X[OLD], LABELS[OLD])
            options = {"serialization_format": "cloudpickle", "code_paths": [*folder.glob("*.py")]}
            mlflow.sklearn.log_model(model, **options, **QUICK)
        del sys.modules["sweep_features"], sys.modules["sweep_sign"]
        shutil.rmtree(folder)
    return FusionClassifier(from_mlflow(experiment), "mean").fit(X[NEW], LABELS[NEW])


def test_each_model_runs_its_own_code(with_code):
    accuracies = (with_code.members_.codes(X) == CODES[:, None]).mean(axis=0)
    assert len(accuracies) == 2
    assert accuracies.min() > 0.9
    assert "sweep_features" not in sys.modules


def test_a_saved_ensemble_keeps_its_members_code(with_code, tmp_path):
    with pytest.warns(UserWarning, match="coterie.BundledClassifier"):
        save_model(with_code, tmp_path / "model.skops")
    loaded = load_model(tmp_path / "model.skops", trusted=["coterie.BundledClassifier"])
    np.testing.assert_array_equal(loaded.predict_proba(X), with_code.predict_proba(X))


AUTOLOGGED = """
import sys, mlflow, numpy as np
from sklearn.linear_model import LogisticRegression
from coterie import EnsembleSelector, FusionClassifier
mlflow.set_tracking_uri(sys.argv[1])
mlflow.set_experiment(experiment_id=sys.argv[2])
mlflow.sklearn.autolog(log_models=False, log_datasets=False, log_post_training_metrics=False)
X, y = np.random.default_rng(0).normal(size=(60, 2)), np.arange(60) % 2
EnsembleSelector([LogisticRegression()], cv=2).fit(X, y)
FusionClassifier([LogisticRegression()], "stacking", cv=2).fit(X, y)
print(len(mlflow.search_runs()))
LogisticRegression().fit(X, y)
print(len(mlflow.search_runs()))
"""


def test_autolog_records_the_user_s_fits_but_not_ours(experiment):
    command = [sys.executable, "-c", AUTOLOGGED, mlflow.get_tracking_uri(), experiment]
    assert subprocess.check_output(command, text=True).split() == ["0", "1"]
