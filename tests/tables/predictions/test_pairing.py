"""Each model's test predictions are found by its name, and read as its other ones were."""

import numpy as np
import pandas as pd
import pytest
from prediction_files import (
    ANIMALS,
    IDS,
    PER_CLASS,
    P,
    Y,
    assert_answers,
    named,
    write,
)

from coterie.tables.predictions import (
    read_predictions,
    read_test_predictions,
)


def test_a_model_is_never_paired_with_another(truth, tmp_path):
    for name in ("xgb", "xgb2", "xgb_deep"):
        write(tmp_path / "oof" / f"oof_{name}.csv", {"id": IDS, "xgb_pred": P["xgb"]})
    write(tmp_path / "test" / "test_xgb2.csv", {"id": IDS, "xgb_pred": P["xgb"]})
    read = read_predictions(tmp_path / "oof", "y", truth=truth)
    assert list(read_test_predictions(tmp_path / "test", read, ["oof_xgb2"], [])[0]) == ["oof_xgb2"]
    for name in ("oof_xgb", "oof_xgb_deep"):
        with pytest.raises(ValueError, match=f"no test predictions for model '{name}'"):
            read_test_predictions(tmp_path / "test", read, [name], [])


def test_pred_files_beside_oof_files_are_for_the_test_rows(truth, tmp_path):
    (folder := tmp_path / "all").mkdir()
    for name, p in P.items():
        pd.DataFrame(p).to_csv(folder / f"oof_{name}.csv")
        np.save(folder / f"pred_{name}.npy", p[:50])
    read = read_predictions(folder, "y", truth=truth)
    assert_answers(read.answers, read.ids, P)
    tests = {name: p[:50] for name, p in P.items()}
    assert_answers(*read_test_predictions(folder, read, list(read.answers), []), tests)


@pytest.mark.parametrize("classes", [[0, 1], ["stay", "churn"]])
@pytest.mark.parametrize("in_folders", [False, True])
def test_a_model_that_is_named_after_the_target_is_paired(classes, in_folders, tmp_path):
    columns = {"id": IDS, "Actual_Churn": np.array(classes)[Y], "OOF_p_churn": P["rf"]}
    oof = write(tmp_path / "a/oof_predictions.csv", columns)
    test = write(tmp_path / "b/final_submission.csv", {"id": IDS, "p_churn": P["lr"]})
    read = read_predictions(oof.parent if in_folders else oof, "Actual_Churn")
    answers, _ = read_test_predictions(
        test.parent if in_folders else test, read, [*read.answers], []
    )
    (probabilities,) = answers.values()
    np.testing.assert_allclose(probabilities[:, sorted(classes).index(classes[1])], P["lr"])


def test_a_nameless_model_is_paired_beside_a_named_one(tmp_path):
    columns = {"Actual_Churn": Y, "OOF_p_churn": P["rf"], "OOF_p_churn_lr": P["lr"]}
    read = read_predictions(write(tmp_path / "oof.csv", columns), "Actual_Churn")
    test = write(tmp_path / "test.csv", {"p_churn_lr": P["lr"], "p_churn": P["rf"]})
    expected = {"rf": P["rf"], "lr": P["lr"]}
    assert_answers(*read_test_predictions(test, read, [*read.answers], []), expected)


def test_a_test_column_that_names_the_other_class_means_that_class(tmp_path):
    write(tmp_path / "oof/rf.csv", {"y": np.array(["churn", "stay"])[Y], "pred": P["rf"]})
    write(tmp_path / "test/rf.csv", {"p_churn": 1 - P["rf"]})
    read = read_predictions(tmp_path / "oof", "y")
    assert_answers(*read_test_predictions(tmp_path / "test", read, ["rf"], []), {"rf": P["rf"]})


def test_a_trees_test_probabilities_may_all_be_0_or_1(tmp_path):
    read = read_predictions(write(tmp_path / "oof.csv", {"y": Y, "tree": [0.5, *Y[1:]]}), "y")
    test = write(tmp_path / "test.csv", {"tree": [0, 1, 1]})
    assert_answers(*read_test_predictions(test, read, ["tree"], []), {"tree": np.array([0, 1, 1])})


def test_test_labels_do_not_stand_in_for_probabilities(tmp_path):
    read = read_predictions(write(tmp_path / "oof.csv", {"y": Y, "rf": P["rf"]}), "y")
    with pytest.raises(ValueError, match="'rf' gave probabilities"):
        read_test_predictions(write(tmp_path / "test.csv", {"rf": Y}), read, ["rf"], [])


@pytest.mark.parametrize("column", ["oof_cat", "pred"])
def test_catboost_is_not_taken_for_the_class_cat(column, tmp_path):
    write(tmp_path / "oof_cat.csv", {"y": np.array(["cat", "dog"])[Y], column: P["rf"]})
    write(tmp_path / "test_cat.csv", {"cat_pred": P["rf"]})
    read = read_predictions(tmp_path, "y")
    assert_answers(*read_test_predictions(tmp_path, read, ["oof_cat"], []), {"cat": P["rf"]})


def test_models_that_differ_only_in_the_targets_name_are_paired(tmp_path):
    columns = {"churn": Y, "oof_churn": P["rf"], "oof_pred": P["lr"]}
    read = read_predictions(write(tmp_path / "oof.csv", columns), "churn")
    test = write(tmp_path / "test.csv", {"test_pred": P["lr"], "test_churn": P["rf"]})
    expected = {"rf": P["rf"], "lr": P["lr"]}
    assert_answers(*read_test_predictions(test, read, [*read.answers], []), expected)


def test_a_test_array_is_refused_if_the_named_columns_were_in_another_order(tmp_path):
    columns = named(["fox", "dog", "cat"], PER_CLASS["rf"][:, ::-1])
    write(tmp_path / "oof_rf.csv", columns | {"y": ANIMALS})
    np.save(tmp_path / "test_rf.npy", PER_CLASS["rf"][:, ::-1])
    read = read_predictions(tmp_path, "y")
    with pytest.raises(ValueError, match="can't tell which class is meant"):
        read_test_predictions(tmp_path, read, ["oof_rf"], [])


def test_an_array_follows_the_order_of_the_files_that_were_not_chosen(truth, tmp_path):
    np.save(tmp_path / "oof_rf.npy", P["rf"])
    np.save(tmp_path / "test_rf.npy", P["rf"][::-1])
    write(tmp_path / "oof_lr.csv", {"id": IDS, "pred": P["lr"]})
    write(tmp_path / "test_lr.csv", {"id": IDS[::-1], "pred": P["lr"][::-1]})
    read = read_predictions(tmp_path, "y", truth=truth)
    assert_answers(*read_test_predictions(tmp_path, read, ["oof_rf"], []), {"rf": P["rf"]})


def test_two_nameless_models_do_not_share_one_test_column(tmp_path):
    columns = {"y": Y, "oof_prob": P["rf"], "oof_pred": P["lr"]}
    read = read_predictions(write(tmp_path / "oof.csv", columns), "y")
    test = write(tmp_path / "test.csv", {"test_pred": P["lr"]})
    with pytest.raises(ValueError, match="no test predictions for model 'oof_prob'"):
        read_test_predictions(test, read, ["oof_prob"], [])
