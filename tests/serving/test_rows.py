"""A user's file as the rows that a model from Python takes."""

import numpy as np
import pandas as pd
import pytest
from helpers import customers
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from coterie import FusionClassifier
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


def test_the_label_is_the_model_s_own():
    rows = X[["spend"]]
    for model in (RidgeClassifier(), FixedThresholdClassifier(GaussianNB(), threshold=0.05)):
        said = predictions(model.fit(rows, y), rows)
        pd.testing.assert_series_equal(said["label"], pd.Series(model.predict(rows), name="label"))
        np.testing.assert_allclose(said.iloc[:, 1:].sum(axis=1), 1)
