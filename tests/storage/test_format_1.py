"""What coterie 0.1 saved loads, predicts as it did, and can be saved again."""

import io
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from sklearn.datasets import load_iris

from coterie.serving.rows import predictions, read_rows
from coterie.storage.model_file import load_model, save_model

FIXTURES = ROOT / "tests/fixtures/format-1"
MODELS = ZipFile(FIXTURES / "models.zip")
NAMES = [name.removesuffix(".skops") for name in MODELS.namelist() if name.endswith(".skops")]


def old_and_saved_again(path):
    yield (model := load_model(path))
    save_model(model, path)
    yield load_model(path)


@pytest.mark.parametrize("name", NAMES)
def test_every_estimator_rule_and_member_predicts_the_same(name, tmp_path):
    rows = pd.read_csv(FIXTURES / ("mixed.csv" if name.startswith("mixed") else "numbers.csv"))
    rows = rows.to_numpy() if name.startswith("array") else rows
    released = np.load(io.BytesIO(MODELS.read(f"{name}.npz")))
    for model in old_and_saved_again(MODELS.extract(f"{name}.skops", tmp_path)):
        np.testing.assert_allclose(model.predict_proba(rows), released["probabilities"], atol=1e-9)
        assert model.predict(rows).tolist() == released["labels"].tolist()
        assert repr(model)


@pytest.mark.parametrize("study, rows", [("table", "table-new.csv"), ("image", "image-new.npz")])
def test_a_study_s_model_predicts_the_same(study, rows, tmp_path):
    released = pd.read_csv(FIXTURES / f"{study}-predicted.csv")
    path = ZipFile(FIXTURES / f"{study}-study.zip").extract("model.skops", tmp_path)
    for model in old_and_saved_again(path):
        said = predictions(model, read_rows(model, FIXTURES / rows))
        assert list(said.columns) == list(released.columns)
        assert said["label"].astype(str).tolist() == released["label"].astype(str).tolist()
        np.testing.assert_allclose(said.iloc[:, 1:], released.iloc[:, 1:], atol=5.1e-5)


def test_the_oldest_stored_model_still_opens():
    X, y = load_iris(return_X_y=True, as_frame=True)
    assert load_model(FIXTURES / "iris-format-1.skops").score(X, y) > 0.9
