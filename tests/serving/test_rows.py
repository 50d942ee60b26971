"""A user's file as the rows that a model from Python takes."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from helpers import customers
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from coterie import EnsembleSelector, FusionClassifier, load_model, save_model
from coterie.serving.rows import example_rows, predictions, read_rows

TABLE = customers().drop(index=0)
TABLE["code"] = np.where(TABLE.spend > 1500, "007", "7")
X, y = TABLE[["spend", "visits", "plan", "code"]], TABLE.outcome


def test_columns_are_found_by_name_and_keep_the_types_that_the_model_knows(tmp_path):
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["spend", "visits"]),
        (OneHotEncoder(), ["plan", "code"]),
    )
    categorical = X.astype({"plan": "category"}).drop(columns="code")
    for member, rows in [
        (make_pipeline(columns, LogisticRegression()), X),
        (LGBMClassifier(n_estimators=5, verbose=-1), categorical),
    ]:
        model = FusionClassifier([member], "mean").fit(rows, y)
        for size in (1, len(rows)):
            TABLE.iloc[:size, ::-1].to_csv(tmp_path / "rows.csv", index=False)
            said = predictions(model, read_rows(model, tmp_path / "rows.csv"))
            assert list(said.columns) == ["label", "p(leaves)", "p(stays)"]
            assert said["label"].tolist() == model.predict(rows[:size]).tolist()
            np.testing.assert_allclose(said.iloc[:, 1:], model.predict_proba(rows[:size]))
    TABLE.drop(columns="visits").to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(ValueError, match="lacks these columns: visits"):
        read_rows(model, tmp_path / "rows.csv")


def test_a_model_without_column_names_takes_plain_numbers(tmp_path):
    numbers, path = TABLE[["spend", "customer_id"]], tmp_path / "rows.csv"
    model = GaussianNB().fit(numbers.to_numpy(), y)
    for header in (True, False):
        numbers.to_csv(path, index=False, header=header)
        np.testing.assert_array_equal(read_rows(model, path), numbers)
    TABLE.to_csv(path, index=False)
    with pytest.raises(ValueError, match="just its 2 columns"):
        read_rows(model, path)
    TABLE[["spend", "plan"]].to_csv(path, index=False)
    with pytest.raises(ValueError, match="'plan' should hold numbers"):
        read_rows(model, path)
    with pytest.raises(ValueError, match="needs an example"):
        example_rows(model)


def test_catboost_gets_its_categorical_columns_as_they_are_written(tmp_path):
    rows = X.assign(branch=TABLE.customer_id % 3)
    member = CatBoostClassifier(
        5, cat_features=["plan", "code", "branch"], verbose=0, allow_writing_files=False
    )
    rows.iloc[:, ::-1].to_csv(path := tmp_path / "rows.csv", index=False)
    for model in (FusionClassifier([member], "mean").fit(rows, y), member.fit(rows, y)):
        said = predictions(model, read_rows(model, path))
        np.testing.assert_allclose(said.iloc[:, 1:], model.predict_proba(rows))


def test_a_threshold_around_a_run_s_model_still_reads_files(fit_run, tmp_path):
    inner, path = load_model(fit_run / "out/model.skops"), fit_run / "t.csv"
    rows = read_rows(inner, path)
    wrapped = FixedThresholdClassifier(FrozenEstimator(inner), threshold=0.9, pos_label="stays")
    save_model(wrapped.fit(rows, rows["outcome"]), tmp_path / "wrapped.skops")
    loaded = load_model(tmp_path / "wrapped.skops")
    said = predictions(loaded, read_rows(loaded, path))
    assert said["label"].tolist() == np.where(said["p(stays)"] >= 0.9, "stays", "leaves").tolist()
    assert len(predictions(loaded, example_rows(loaded))) == 1


def test_an_ensemble_s_label_follows_its_decision_and_asks_the_members_once():
    rng, calls = np.random.default_rng(0), []
    chances = rng.beta(1, 6, (2000, 1))

    def member(rows):
        calls.append(len(rows))
        return rows

    model = EnsembleSelector([member], metric="f1").fit(chances, rng.random(2000) < chances[:, 0])
    calls.clear()
    said = predictions(model, chances)
    assert calls == [2000]
    assert said["label"].tolist() == model.predict(chances).tolist()
    assert said["label"].sum() > (said["p(True)"] > 0.5).sum()


def test_the_label_is_the_model_s_own():
    rows = X[["spend"]]
    for model in (RidgeClassifier(), FixedThresholdClassifier(GaussianNB(), threshold=0.05)):
        said = predictions(model.fit(rows, y), rows)
        pd.testing.assert_series_equal(said["label"], pd.Series(model.predict(rows), name="label"))
        np.testing.assert_allclose(said.iloc[:, 1:].sum(axis=1), 1)
