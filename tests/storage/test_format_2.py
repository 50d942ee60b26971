"""What coterie 0.2 stored opens, predicts and scores as it did, and can be saved again.

The fixtures' `make.py` says what each of them holds.
"""

import io
import re
import shutil
import sys
from zipfile import ZipFile

import numpy as np
import onnx
import pandas as pd
import pytest
from helpers import ROOT, coterie, mlflow_runs, named, read, result_bytes, sh
from predictor.test_onnx import run
from sklearn.base import clone
from sklearn.metrics import f1_score

from coterie import export_onnx, load_model, save_model

FIXTURES = ROOT / "tests/fixtures/format-2"
MODELS = ZipFile(FIXTURES / "models.zip")
NAMES = [name.removesuffix(".skops") for name in MODELS.namelist() if name.endswith(".skops")]
STUDIES = ["short", "sweep", "table", "image"]
TOLERANCE = 1e-6  # XGBoost answers in single precision, and `coterie predict` prints six decimals


@pytest.fixture(autouse=True)
def restored_import_path(monkeypatch):
    """MLflow puts the code of each model that it loads on the path."""
    monkeypatch.setattr(sys, "path", [*sys.path])


def unpacked(name, folder):
    sh(f"tar -xf '{FIXTURES / name}.tar.xz'", folder)
    return folder


def saved_again(model, folder, trusted=()):
    save_model(model, folder / "again.skops")
    return load_model(folder / "again.skops", trusted=trusted)


def assert_predicted_as_released(predicted, folder):
    released = pd.read_csv(folder / "predicted.csv")
    pd.testing.assert_frame_equal(predicted, released, check_dtype=False, rtol=0, atol=TOLERANCE)


def predict(model, folder):
    (rows,) = folder.glob("new.*")
    return pd.read_csv(io.StringIO(coterie(f"predict {model} {rows.name}", folder).out))


def headline_scores(comparison):
    """The scores in the first line, such as 0.9080 or 93.33%, without any p-value."""
    return re.findall(r"(?<!p = )\b(\d\.\d{4}|\d+\.\d\d%)", comparison.splitlines()[0])


def released_score(folder):
    (score,) = headline_scores((folder / "compared.txt").read_text())
    return score


def method_scores(comparison):
    """The first run's score of each method, from lines such as "blend  0.9080 → 0.9146"."""
    return dict(re.findall(r"(?m)^\s*(\w+)(?: \(shipped\))?\s+([\d.]+%?) →", comparison))


@pytest.mark.filterwarnings("ignore:the model holds types")
@pytest.mark.parametrize("save_again", [False, True], ids=["as-stored", "saved-again"])
@pytest.mark.parametrize("name", NAMES)
def test_every_estimator_rule_combiner_and_member_predicts_the_same(name, save_again, tmp_path):
    rows = pd.read_csv(FIXTURES / ("mixed.csv" if name.startswith("mixed") else "numbers.csv"))
    rows = rows.to_numpy() if name.startswith("array") else rows
    trusted = ["coterie.PyfuncClassifier"] if name.endswith("pyfunc") else []
    model = load_model(MODELS.extract(f"{name}.skops", tmp_path), trusted=trusted)
    if save_again:
        model = saved_again(model, tmp_path, trusted)

    released = np.load(io.BytesIO(MODELS.read(f"{name}.npz")))
    np.testing.assert_allclose(
        model.predict_proba(rows), released["probabilities"], rtol=0, atol=TOLERANCE
    )
    assert model.predict(rows).tolist() == released["labels"].tolist()
    if "asked" in released:
        np.testing.assert_array_equal(model.asked(rows), released["asked"])
    assert type(model).__name__ in repr(model)  # which reads every parameter, new ones included


def test_a_pyfunc_member_still_needs_trust(tmp_path):
    with pytest.raises(ValueError, match=r"coterie\.PyfuncClassifier"):
        load_model(MODELS.extract("numbers-sweep-pyfunc.skops", tmp_path))


@pytest.mark.parametrize("name", ["study", "estimator"])
def test_a_logged_model_is_served_by_the_installed_coterie(name, tmp_path):
    import mlflow.pyfunc

    folder = unpacked("logged", tmp_path) / name
    predicted = mlflow.pyfunc.load_model(str(folder)).predict(pd.read_csv(folder / "new.csv"))
    assert_predicted_as_released(predicted, folder)


@pytest.mark.parametrize("study", STUDIES)
def test_a_study_predicts_the_same(study, tmp_path):
    folder = unpacked(study, tmp_path)
    assert_predicted_as_released(predict("results", folder), folder)


@pytest.mark.parametrize("study", STUDIES)
def test_a_study_s_model_predicts_the_same_when_saved_again(study, tmp_path):
    folder = unpacked(study, tmp_path)
    saved_again(load_model(folder / "results/model.skops"), folder)
    assert_predicted_as_released(predict("again.skops", folder), folder)


@pytest.mark.parametrize("study", STUDIES)
def test_a_study_is_tracked_whole_with_its_scores_and_left_unchanged(study, tmp_path):
    folder = unpacked(study, tmp_path)
    before, stored = result_bytes(folder / "results"), read(folder / "results/model.json")
    assert "left out" not in coterie("track results", folder)

    client, runs = mlflow_runs(folder)
    score = f"test_{stored['metric']}"
    assert named(runs, "best ensemble").data.metrics[score] == pytest.approx(stored[score])
    assert {"single", "all"} <= {run.info.run_name for run in runs}
    assert len(client.search_logged_models([runs[0].info.experiment_id])) == 1
    assert result_bytes(folder / "results") == before


@pytest.mark.parametrize("study", STUDIES)
def test_a_study_compared_with_itself_has_the_released_scores(study, tmp_path):
    folder = unpacked(study, tmp_path)
    compared = coterie("compare results results --html page.html", folder)
    assert "left out" not in compared
    assert headline_scores(compared.out) == [released_score(folder)]
    released = method_scores((folder / "compared.txt").read_text())
    assert "single" in released
    assert method_scores(compared.out) == released


@pytest.mark.parametrize("study", ["table", "image"])
def test_a_full_study_keeps_its_score_beside_a_fresh_run(study, tmp_path):
    folder = unpacked(study, tmp_path)
    coterie("run study.yaml --out fresh", folder)
    assert released_score(folder) in headline_scores(coterie("compare results fresh", folder).out)


def test_a_fresh_run_is_compared_on_the_class_that_the_stored_f1_was_for(tmp_path):
    """The release took the second class in sorted order, "stay", although "churn" is rarer."""
    folder = unpacked("short", tmp_path)
    coterie("run study.yaml --out fresh", folder)
    tested = np.load(folder / "fresh/tested.npz")
    predicted = tested.get("predicted", tested["probabilities"].argmax(axis=1))
    fresh_score = f1_score(tested["truth"], predicted, pos_label=1)

    compared = coterie("compare results fresh", folder).out
    assert set(headline_scores(compared)) == {released_score(folder), f"{fresh_score:.4f}"}


def test_a_study_runs_again_in_its_own_folder(tmp_path):
    folder = unpacked("short", tmp_path)
    shutil.copytree(folder / "results", folder / "released")
    coterie("run study.yaml --seed 1 --out results", folder)
    compared = coterie("compare released results", folder)
    assert "left out" not in compared
    assert re.search(r"seed\s+0\s+1", compared)


@pytest.fixture
def repository(tmp_path):
    """A user's repository, with the release's stages and results committed."""
    folder = unpacked("repository", tmp_path)
    sh("git init -q -b main && git add . && git commit -qm 'Run the study'", folder)
    return folder


def test_a_repository_s_model_predicts_the_same(repository):
    assert_predicted_as_released(predict("results", repository), repository)


def test_a_repository_s_commit_is_tracked_with_its_score(repository):
    assert "left out" not in coterie("track main", repository)
    tracked = named(mlflow_runs(repository)[1], "best ensemble").data.metrics
    assert f"{tracked['test_f1']:.4f}" == released_score(repository)


def test_a_repository_runs_again_and_compares_with_its_commit(repository):
    coterie("init --seed 1", repository)
    sh("dvc repro", repository)
    compared = coterie("compare main workspace", repository)
    assert "left out" not in compared
    assert released_score(repository) in compared.out


def test_an_old_selector_takes_the_new_parameters(tmp_path):
    name = next(name for name in NAMES if "selector" in name)
    model = load_model(MODELS.extract(f"{name}.skops", tmp_path))
    assert (model.get_params()["positive"], model.get_params()["decision"]) == (None, None)
    assert clone(model.set_params(decision={"miss_cost": 3})).decision == {"miss_cost": 3}


@pytest.mark.parametrize("study", ["short", "sweep"])
def test_a_stored_model_can_be_exported(study, tmp_path):
    model = load_model(unpacked(study, tmp_path) / "results/model.skops")
    export_onnx(model, tmp_path / "model.onnx")
    row = model[0].example()
    _, probabilities = run(onnx.load(tmp_path / "model.onnx"), row)
    np.testing.assert_allclose(probabilities, model.predict_proba(row), 0, 1e-5)
