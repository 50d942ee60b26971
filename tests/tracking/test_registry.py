"""Logged models, through MLflow's own request handling and its real server."""

import importlib
import json
import os
import subprocess
import sys
import urllib.request
from importlib.metadata import packages_distributions, requires
from pathlib import Path
from zipfile import ZipFile

import mlflow
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from helpers import ROOT, background, customers, free_port, listening, wait_for
from lightgbm import LGBMClassifier
from mlflow.pyfunc.scoring_server import invocations
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from coterie import EnsembleSelector, FusionClassifier
from coterie.serving.rows import predictions, read_rows
from coterie.serving.served import Served
from coterie.storage.model_file import load_model
from coterie.tracking.registry import log_model

FIXTURES = ROOT / "tests/fixtures/format-1"
X = customers(200).drop(index=0).assign(region=lambda t: (t.customer_id % 3).astype("category"))
X, y = X.drop(columns="outcome").assign(code=np.where(X.spend > 1400, "007", "7")), X.outcome


@pytest.fixture(scope="module", autouse=True)
def store(tmp_path_factory):
    folder, before = tmp_path_factory.mktemp("registry"), mlflow.get_tracking_uri()
    mlflow.set_tracking_uri(uri := f"sqlite:///{folder}/mlflow.db")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_EXPERIMENT_ID", mlflow.create_experiment("models", str(folder)))
        patch.setattr(sys, "path", [*sys.path])  # MLflow puts a loaded model's code there
        yield uri
    mlflow.set_tracking_uri(before)


@pytest.fixture(scope="module")
def churn(store):
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["spend", "visits", "customer_id"]),
        (OneHotEncoder(handle_unknown="ignore"), ["plan", "code", "region"]),
    )
    some = make_column_transformer(("passthrough", ["spend", "region"]))
    pool = [
        make_pipeline(columns, LogisticRegression()),
        make_pipeline(some.set_output(transform="pandas"), LGBMClassifier(verbose=-1)),
    ]
    model = FusionClassifier(pool, "mean").fit(X, y)
    return model, log_model(model, X, register="churn")


def holes():
    """Rows that each lack one cell, with whole numbers in a column of floats."""
    rows = X.head(X.shape[1] + 1).assign(spend=lambda table: table.spend.round().astype(int))
    return rows.mask(np.eye(*rows.shape, dtype=bool))


def split(rows):
    return {"dataframe_split": json.loads(rows.to_json(orient="split", index=False))}


def ask(info, request):
    model, is_csv = mlflow.pyfunc.load_model(info.model_uri), isinstance(request, str)
    body, kind = (request, "text/csv") if is_csv else (json.dumps(request), "application/json")
    answer = invocations(body, kind, model, model.metadata.get_input_schema())
    return pd.DataFrame(json.loads(answer.response)["predictions"])


def assert_answers(said, model, rows):
    assert list(said.columns) == ["label", *(f"p({label})" for label in model.classes_)]
    assert said["label"].tolist() == model.predict(rows).tolist()
    np.testing.assert_allclose(said.iloc[:, 1:], model.predict_proba(rows), atol=1e-9)


def records(rows):
    return json.loads(rows.to_json(orient="records"))


REQUESTS = {
    "split": split,
    "records": lambda rows: {"dataframe_records": records(rows)},
    "instances": lambda rows: {"instances": records(rows)},
    "columns": lambda rows: {
        "inputs": {name: [row[name] for row in records(rows)] for name in rows}
    },
    "csv": lambda rows: rows.to_csv(index=False),
}


@pytest.mark.parametrize("kind", REQUESTS)
def test_every_kind_of_request_may_have_missing_cells_and_extra_columns(churn, kind):
    (model, info), rows = churn, holes()
    wider = rows.assign(note="x").iloc[:, ::-1]
    assert_answers(ask(info, REQUESTS[kind](wider)), model, rows)


def test_a_single_row_may_lack_any_cell(churn):
    (model, info), rows = churn, holes()
    for row in (rows.iloc[[index]] for index in range(len(rows))):
        assert_answers(ask(info, REQUESTS["records"](row)), model, row)


def test_the_loaded_model_takes_data_frames(churn):
    model, info = churn
    loaded = mlflow.pyfunc.load_model(info.model_uri)
    for rows in (X, holes(), X.astype({"spend": int})):
        assert_answers(loaded.predict(rows), model, rows)


def test_a_missing_column_is_named(churn):
    loaded = mlflow.pyfunc.load_model(churn[1].model_uri)
    with pytest.raises(mlflow.MlflowException, match=r"missing inputs \['plan'\]"):
        loaded.predict(X.drop(columns="plan"))


@pytest.fixture(scope="module")
def folder(churn):
    return Path(mlflow.artifacts.download_artifacts("models:/churn/1"))


def test_the_signature_names_the_columns(churn):
    _, info = churn
    assert info.signature.inputs.input_names() == list(X.columns)
    assert info.signature.outputs.input_names() == ["label", "p(leaves)", "p(stays)"]


def test_the_user_s_first_rows_are_the_example(churn, folder):
    model, info = churn
    example = json.loads((folder / "serving_input_example.json").read_text())
    assert_answers(ask(info, example), model, X[:5])


def test_it_requires_only_what_predicts(folder):
    needs = {Requirement(line).name for line in (folder / "requirements.txt").read_text().split()}
    assert {"numba", "scikit-learn"} <= needs
    assert not needs & {"coterie", "lightgbm", "xgboost", "xgboost-cpu", "dvc", "optuna", "skops"}


def test_the_logged_code_has_no_compiled_files(churn):
    assert not list(Path(churn[1].artifact_path).rglob("*.pyc"))


def test_a_run_that_logging_started_is_finished(churn):
    _, info = churn
    assert mlflow.active_run() is None
    assert mlflow.get_run(info.run_id).info.status == "FINISHED"


@pytest.mark.parametrize("study, name", [("table", "table-new.csv"), ("image", "image-new.npz")])
def test_a_run_s_model_is_logged_from_its_file_into_a_given_run(study, name, tmp_path):
    path = ZipFile(FIXTURES / f"{study}-study.zip").extract("model.skops", tmp_path)
    experiment = mlflow.create_experiment(study, str(tmp_path / "artifacts"))
    run_id = mlflow.MlflowClient().create_run(experiment).info.run_id
    info, model = log_model(path, run_id=run_id), load_model(path)
    assert mlflow.get_logged_model(info.model_id).experiment_id == experiment
    rows, loaded = read_rows(model, FIXTURES / name), mlflow.pyfunc.load_model(info.model_uri)
    if study == "table":
        given = pd.read_csv(FIXTURES / name)
        requests = [split(given), (FIXTURES / name).read_text()]
    else:
        given, requests = rows, [{"inputs": rows.tolist()}, {"inputs": (255 - rows).tolist()}]
    for said in (loaded.predict(given), *(ask(info, request) for request in requests)):
        assert_answers(said, model, rows)
    script = (
        "import sys, mlflow.pyfunc; model = mlflow.pyfunc.load_model(sys.argv[1]);"
        "print(*model.predict(model.input_example).shape)"
    )
    command, bare = [sys.executable, "-c", script, info.artifact_path], bare_install(info, tmp_path)
    printed = subprocess.check_output(command, env=os.environ | bare, text=True)
    assert printed.split() == ["1", str(len(model.classes_) + 1)]


def test_catboost_is_served_with_its_categorical_columns():
    rows = X[["spend", "visits", "plan", "code", "customer_id"]]
    member = CatBoostClassifier(
        5, cat_features=["plan", "code", "customer_id"], verbose=0, allow_writing_files=False
    )
    model = EnsembleSelector([member], cv=2).fit(rows, y)
    info = log_model(model, rows)
    for kind in ("records", "csv"):
        assert_answers(ask(info, REQUESTS[kind](rows)), model, rows)


def test_arrays_and_documents_are_served():
    numbers, documents = X[["spend", "customer_id"]].to_numpy(), X.plan.tolist()
    for member, rows in [
        (GaussianNB(), numbers),
        (GaussianNB(), numbers.astype(int)),
        (make_pipeline(TfidfVectorizer(), LogisticRegression()), documents),
    ]:
        model = EnsembleSelector([member], cv=2).fit(rows, y == "stays")
        info, asked = log_model(model, rows), np.asarray(rows[:9])
        assert_answers(ask(info, {"inputs": asked.tolist()}), model, rows[:9])
        assert_answers(mlflow.pyfunc.load_model(info.model_uri).predict(asked), model, rows[:9])


def test_columns_get_back_the_types_that_json_lost():
    example = pd.DataFrame(
        {
            "flag": [True, False],
            "count": pd.array([1, 2], "Int64"),
            "small": np.float32([0.1, 2]),
            "day": pd.to_datetime(["2024-01-31", None]),
            "size": pd.Categorical(["s", None], ["s", "m"], ordered=True),
            "note": ["a", None],
            "whole": [1, 2],
        }
    )
    seen = []
    model = make_pipeline(
        FunctionTransformer(lambda rows: seen.append(rows) or rows), DummyClassifier()
    ).fit(example, [0, 1])
    sent = json.loads(example.to_json(orient="records", date_format="iso"))
    Served(model, example).predict(pd.DataFrame(sent))
    pd.testing.assert_frame_equal(seen[-1], example)
    Served(model, example).predict(pd.DataFrame([dict.fromkeys(sent[0])]))
    assert seen[-1].isna().all(axis=None)


def installed_with(requirements):
    """The names of these packages and of all that they require."""
    names, waiting = set(), [Requirement(line) for line in requirements]
    while waiting:
        need = waiting.pop()
        name = canonicalize_name(need.name)
        if name not in names and (not need.marker or need.marker.evaluate({"extra": ""})):
            names.add(name)
            waiting += map(Requirement, requires(name) or [])
    return names


BARE_INSTALL = """
import sys
from importlib.machinery import PathFinder

class Bare:
    def find_spec(self, name, path=None, target=None):
        spec = name in {absent!r} and PathFinder.find_spec(name)
        if spec and "/code/" not in (spec.origin or ""):
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Bare())
"""


def bare_install(info, folder):
    """Variables under which Python finds only what a logged model requires."""
    needed = installed_with(Path(info.artifact_path, "requirements.txt").read_text().split())
    absent = {"coterie"} | {
        module
        for module, packages in packages_distributions().items()
        if needed.isdisjoint(map(canonicalize_name, packages))
    }
    (folder / "sitecustomize.py").write_text(BARE_INSTALL.format(absent=absent))
    bare = {"PYTHONPATH": str(folder), "MLFLOW_TRACKING_URI": mlflow.get_tracking_uri()}
    assert subprocess.run(
        [sys.executable, "-c", "import coterie"], env=os.environ | bare
    ).returncode
    return bare


def test_the_registry_serves_it_with_nothing_but_its_requirements(churn, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/my_steps.py").write_text("def spend(rows):\n    return rows[['spend']]\n")
    sys.path.append(str(tmp_path / "mine"))
    steps = importlib.import_module("my_steps").spend, lambda rows: rows.fillna(0)
    member = make_pipeline(*map(FunctionTransformer, steps), GaussianNB())
    model = FusionClassifier([*churn[0].pool, member], "knora_union", cv=2).fit(X, y)
    info = log_model(model, X, register="served")
    bare = bare_install(info, tmp_path)
    serve = (
        f"mlflow models serve -m models:/served/1 --env-manager local -p {(port := free_port())}"
    )
    with background(f"{serve} -h 127.0.0.1", tmp_path, **bare) as server:
        wait_for(lambda: listening(port), server)
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/invocations",
            json.dumps(split(holes())).encode(),
            {"Content-Type": "application/json"},
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            said = pd.DataFrame(json.load(answer)["predictions"])
    pd.testing.assert_frame_equal(said, predictions(model, holes()))


def test_a_user_s_program_keeps_its_mlflow_settings():
    script = "import os, coterie.tracking; print([k for k in os.environ if 'MLFLOW' in k])"
    plain = {key: value for key, value in os.environ.items() if "MLFLOW" not in key}
    printed = subprocess.check_output([sys.executable, "-c", script], env=plain, text=True)
    assert printed.strip() == "[]"
