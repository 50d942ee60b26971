import shutil

import numpy as np
import pytest
from helpers import ROOT, sh
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score

from coterie import EnsembleSelector, save_model
from coterie.images.reading import read_images
from coterie.report.evaluation import DataFile, Evaluation
from coterie.study.shipped import SavedModel


@pytest.fixture
def bare(plain, tmp_path):
    """The model's file, away from its run."""
    return SavedModel.open(shutil.copy(plain.fetch("model.skops"), tmp_path / "alone.skops"))


def evaluated(saved, path, metric=None, **options):
    return Evaluation(saved, DataFile(path, **options), metric).as_json()


def test_a_bare_model_is_scored_in_its_metric_for_its_class(plain, bare, make_table, new_file):
    table = make_table(1000, seed=1)
    found = evaluated(bare, new_file(table))
    expected = f1_score(table["y"], bare.model.predict(table), pos_label="churn")
    assert (found["metric"], found["score"]) == ("f1", pytest.approx(expected))
    assert found["interval"][0] < expected < found["interval"][1]
    assert (found["stored_score"], found["drifted"]) == (plain.model["test_f1"], [])


def test_the_weights_are_those_of_training(weighted, make_table, new_file):
    saved, table = SavedModel.open(weighted.fetch("")), make_table(1000, seed=1)
    chances = saved.model.predict_proba(table)[:, 0]
    expected = roc_auc_score(table["y"] == "churn", chances, sample_weight=table["w"])
    assert evaluated(saved, new_file(table))["score"] == pytest.approx(expected)
    assert (
        "lacks the weight column" in evaluated(saved, new_file(table.drop(columns="w")))["notes"][0]
    )


def test_another_metric_has_no_stored_score(bare, new_file):
    found = evaluated(bare, new_file(), "brier")
    assert (found["metric"], found["stored_score"]) == ("brier", None)


def test_another_unit_gaps_and_unknown_codes_are_named(bare, make_table, new_file):
    table = make_table(200, seed=1)
    table = table.assign(spend=table["spend"] * 100, plan="P" + table["plan"], w=np.nan)
    with pytest.warns(UserWarning, match="every row lacks 'w'"):
        assert evaluated(bare, new_file(table))["drifted"] == ["spend", "plan", "w"]


def test_a_clear_fall_is_said(bare, make_table, new_file):
    table = make_table(1000, seed=1).assign(spend=lambda table: 100 - table["spend"])
    assert "clearly worse" in Evaluation(bare, DataFile(new_file(table))).lines()[1]


@pytest.mark.parametrize("change", [lambda t: t.drop(columns="y"), lambda t: t.assign(y="")])
def test_without_classes_there_is_only_the_drift(bare, make_table, new_file, change):
    found = evaluated(bare, new_file(change(make_table(20, seed=1))))
    assert (found["score"], found["interval"], found["drifted"]) == (None, None, [])


def test_classes_may_be_spelled_otherwise_or_be_missing(bare, make_table, new_file):
    table = make_table(300, seed=1)
    expected = evaluated(bare, new_file(table[10:]))["score"]
    table["y"] = table["y"].str.upper().mask(table.index < 10)
    found = evaluated(bare, new_file(table.rename(columns={"y": "Y"})))
    assert (found["score"], found["notes"]) == (expected, ["Left out 10 rows with no 'Y'."])


def test_an_unknown_class_is_refused(bare, make_table, new_file):
    with pytest.raises(ValueError, match="has 'left', which is none of the model's classes"):
        evaluated(bare, new_file(make_table(50, seed=1).replace("churn", "left")))


def test_rows_of_one_class_have_no_auc(bare, make_table, new_file):
    assert evaluated(bare, new_file(make_table(50, 1).assign(y="stay")), "roc_auc")["score"] is None


def test_training_rows_are_pointed_out(plain, make_table, new_file):
    found = evaluated(SavedModel.open(plain.fetch("")), new_file(make_table(800, seed=0)))
    assert "trained on 100% of these rows" in found["notes"][0]


@pytest.mark.parametrize("has_names", [True, False])
def test_a_model_from_python_has_a_score_but_no_drift(has_names, make_table, new_file, tmp_path):
    old, new = (make_table(300, seed)[["spend", "noise", "y"]] for seed in (0, 1))
    features = (lambda t: t.iloc[:, :2]) if has_names else (lambda t: t.iloc[:, :2].to_numpy())
    model = EnsembleSelector([LogisticRegression()], metric="f1", positive="stay", random_state=0)
    save_model(model.fit(features(old), old["y"]), tmp_path / "python.skops")
    saved, path = SavedModel.open(tmp_path / "python.skops"), new_file(new)
    if not has_names:
        with pytest.raises(ValueError, match="name the class column with --target"):
            evaluated(saved, path)
    found = evaluated(saved, path, target=None if has_names else "y")
    expected = f1_score(new["y"], model.predict(features(new)), pos_label="stay")
    assert found["score"] == pytest.approx(expected)
    assert found["stored_score"] is found["drifted"] is None
    assert "saved from Python" in found["notes"][0]


def test_a_run_of_format_2_has_its_score_and_drift_but_its_bare_model_has_not(tmp_path):
    sh(f"tar -xf '{ROOT}/tests/fixtures/format-2/short.tar.xz'", tmp_path)
    run = SavedModel.open(tmp_path / "results")
    data = tmp_path / run.results.settings.data.source
    found = evaluated(run, data)
    assert (found["stored_score"], found["drifted"]) == (run.results.model["test_f1"], [])
    alone = evaluated(SavedModel("alone", run.model), data, "f1")
    assert (alone["score"], alone["stored_score"], alone["drifted"]) == (found["score"], None, None)
    assert "older release" in alone["notes"][0]


def test_images_have_a_score_but_no_drift(tmp_path):
    sh(f"tar -xf '{ROOT}/tests/fixtures/format-2/image.tar.xz'", tmp_path)
    saved = SavedModel.open(tmp_path / "results")
    path = tmp_path / saved.results.settings.data.source
    found = evaluated(saved, path, "accuracy")
    expected = accuracy_score(np.load(path)["labels"], saved.model.predict(read_images(path)))
    assert (found["score"], found["drifted"]) == (pytest.approx(expected), None)
