"""The short study on tables with codes, dates, text and gaps, and with users' own models."""

import sys

import numpy as np
import pandas as pd
import pytest
from helpers import read, run_study
from sklearn.metrics import roc_auc_score

from coterie import load_model
from coterie.models.imported import imported_model
from coterie.study.artifacts.catalogue import DATASET, PREDICTIONS

WORDS = np.array(
    [f"{first}{second}" for first in "bcdfgklm" for second in ("ar", "el", "in", "os")]
)
MY_MODELS = """
from catboost import CatBoostClassifier
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

class Flags(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X[["income"]].isna()

def flags():
    return make_pipeline(Flags(), LogisticRegression())

cats = CatBoostClassifier(iterations=20, thread_count=1)
"""


def business(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    minutes = pd.to_timedelta(rng.integers(400_000, size=n_rows), "min")
    columns = {
        "income": np.where(rng.random(n_rows) < 0.4, np.nan, rng.normal(size=n_rows)),
        "noise": rng.normal(size=n_rows),
        "shop": [f"S{at}" for at in rng.integers(80, size=n_rows)],
        "area_id": rng.integers(60, size=n_rows) * 13,
        "seen": pd.Timestamp("2023-01-01") + minutes,
        "memo": [" ".join(text) for text in rng.choice(WORDS, (n_rows, 4))],
    }
    return pd.DataFrame(columns)


SIGNALS = {
    "income": lambda table: table["income"].isna(),
    "shop": lambda table: table["shop"].str[-1].isin(list("1470")),
    "area_id": lambda table: table["area_id"] % 2 == 0,
    "seen": lambda table: (table["seen"].dt.day_of_week > 4) | (table["seen"].dt.hour < 6),
    "memo": lambda table: table["memo"].str.contains("bar|del|kin"),
}


def auc_on_new_rows(out, signal, rows):
    model = load_model(out / "model.skops", trusted=read(out / "model.json").get("trusted", []))
    return roc_auc_score(signal(rows), model.predict_proba(rows)[:, 1])


@pytest.mark.parametrize("name", SIGNALS)
def test_each_kind_of_column_is_learned_from(name, tmp_path):
    table = business(600)
    columns = [name] if name in ("seen", "memo") else [name, "noise"]  # or rows would be copies
    _, out = run_study(table[columns].assign(y=SIGNALS[name](table) * 1), tmp_path)
    assert auc_on_new_rows(out, SIGNALS[name], business(300, seed=1)) > 0.95


def test_noise_that_is_sorted_by_class_scores_at_chance(tmp_path):
    _, out = run_study(business(800).assign(y=np.arange(800) // 400), tmp_path)
    assert 0.67 < read(out / "model.json")["test_log_loss"] < 0.72


def test_a_model_holds_up_on_dates_that_it_never_saw(tmp_path):
    table, later = business(1000), business(300, seed=1)
    later["seen"] += pd.Timedelta(days=400)
    _, out = run_study(table.assign(y=SIGNALS["seen"](table) * 1), tmp_path, {"data.time": "seen"})
    assert auc_on_new_rows(out, SIGNALS["seen"], later) > 0.95


@pytest.mark.parametrize(("n_rows", "share"), [(12_000, 0.8), (90_000, 0.25)])
def test_the_blend_learns_from_all_training_rows_where_folds_are_affordable(
    n_rows, share, tmp_path
):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=n_rows), "y": rng.integers(2, size=n_rows)})
    _, out = run_study(table, tmp_path, last="prepare")
    assert len(DATASET.read(out).splits["optimization"]) == share * n_rows


@pytest.fixture
def my_models(tmp_path, monkeypatch):
    (tmp_path / "mymodels.py").write_text(MY_MODELS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield
    sys.modules.pop("mymodels", None)


@pytest.mark.parametrize(
    "path",
    [
        "mymodels.flags",
        "mymodels.cats",
        "lightgbm.LGBMClassifier",
        "xgboost.XGBClassifier",
        "sklearn.ensemble.HistGradientBoostingClassifier",
        "sklearn.svm.LinearSVC",
    ],
)
def test_a_user_s_model_is_trained_and_shipped(path, my_models, tmp_path):
    table = business(300).assign(y=lambda table: SIGNALS["income"](table) * 1)
    table.loc[:9, "shop"] = None
    _, out = run_study(table, tmp_path, {"pool.models": [path]})
    assert list(read(out / "model.json")["ensemble"]["members"]) == [path]
    assert auc_on_new_rows(out, SIGNALS["income"], business(100, seed=1)) > 0.95


def test_a_user_s_model_joins_the_default_pool(my_models, tmp_path):
    table = business(200).assign(y=np.arange(200) % 2)
    _, out = run_study(table, tmp_path, {"pool.models": ["auto", "mymodels.flags"]}, last="predict")
    assert PREDICTIONS.read(out).names[-3:] == ["mlp", "logistic", "mymodels.flags"]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("absent.model", "No module named 'absent'"),
        ("mymodels.absent", "has no attribute 'absent'"),
        ("mymodels.Flags", "no scikit-learn classifier"),
    ],
)
def test_a_bad_import_path_is_explained(path, message, my_models):
    with pytest.raises(ValueError, match=message):
        imported_model(path, 0)
