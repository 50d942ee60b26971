"""Rows are matched across files and folds, or the mismatch is named."""

import numpy as np
import pandas as pd
import pytest
from prediction_files import (
    ANIMALS,
    FOLD,
    IDS,
    ROWS,
    P,
    Y,
    assert_answers,
    write,
)

from coterie.tables.predictions import (
    read_predictions,
    read_test_predictions,
)


@pytest.mark.parametrize(
    ("columns", "id", "message"),
    [
        ({"id": IDS[1:], "pred": P["rf"][1:]}, "id", "lacks 1 ids.*0000_01"),
        ({"id": [*IDS, "x"], "pred": [*P["rf"], 0.5]}, "id", "has 1 ids.*'x'"),
        ({"id": [*IDS[1:], IDS[1]], "pred": P["rf"]}, "id", "several rows"),
        ({"pred": P["rf"]}, "id", "no column 'id'"),
        ({"pred": P["rf"][1:]}, None, "119 rows"),
        ({"fold": np.sort(FOLD), "pred": P["rf"]}, None, "another order"),
        ({"row_id": IDS[::-1], "pred": P["rf"]}, None, "another order"),
        ({"y": Y[::-1], "pred": P["rf"]}, None, "differs from the classes"),
        ({"id": IDS, "rf": 4 * P["rf"] - 2}, "id", "no probability"),
        ({"id": IDS, "rf": 4 * P["rf"] - 2}, None, "no probability"),
        ({"id": IDS, "prob_0": P["rf"], "prob_1": P["lr"]}, "id", "sum to 1"),
    ],
)
def test_what_does_not_match_up_is_named(columns, id, message, truth, tmp_path):
    write(tmp_path / "oof" / "good.csv", {"id": IDS, "pred": P["lr"]})
    write(tmp_path / "oof" / "odd.csv", columns)
    with pytest.raises(ValueError, match=rf"odd\.csv.*{message}"):
        read_predictions(tmp_path / "oof", "y", truth=truth, id=id)


def write_folds(folder, pattern, columns_of):
    for name in P:
        table = pd.DataFrame(columns_of(name))
        for fold in range(4):
            write(folder / pattern.format(name, fold), table[fold == FOLD])


FOLD_NAMES = ["{}_fold{}.csv", "fold_{1}/{0}.csv", "{}/Fold-{}/oof.csv", "{}_{}.csv", "{}_f{}.csv"]


@pytest.mark.parametrize("pattern", FOLD_NAMES)
def test_the_folds_of_a_model_are_joined(pattern, truth, tmp_path):
    write_folds(tmp_path / "oof", pattern, lambda name: {"id": IDS, "pred": P[name]})
    read = read_predictions(tmp_path / "oof", "y", truth=truth)
    assert_answers(read.answers, read.ids, P)


@pytest.mark.parametrize("pattern", FOLD_NAMES)
def test_the_test_predictions_of_folds_are_averaged(pattern, truth, tmp_path):
    write_folds(tmp_path / "oof", pattern, lambda name: {"id": IDS, f"{name}_pred": P[name]})
    for name, p in P.items():
        for fold, factor in enumerate([1, 0.5, 0.25, 0.25]):
            path = tmp_path / "test" / pattern.format(name, fold).replace("oof", "test")
            write(path, {"id": IDS, f"{name}_pred": factor * p}, seed=fold)
    read = read_predictions(tmp_path / "oof", "y", truth=truth)
    answers, ids = read_test_predictions(tmp_path / "test", read, list(read.answers), [])
    assert_answers(answers, ids, {name: p / 2 for name, p in P.items()})


@pytest.mark.parametrize("is_long", [False, True])
def test_folds_within_one_test_table_are_averaged(is_long, tmp_path):
    read = read_predictions(write(tmp_path / "oof.csv", {"id": IDS, "y": Y, "rf": P["rf"]}), "y")
    wide = pd.DataFrame({"id": IDS, "rf_fold0": P["rf"], "rf_fold1": P["lr"]})
    long = {"id": [*IDS, *IDS], "fold": np.repeat([0, 1], ROWS), "rf": [*P["rf"], *P["lr"]]}
    path = write(tmp_path / "test.csv", long if is_long else wide)
    assert_answers(*read_test_predictions(path, read, ["rf"], []), {"rf": (P["rf"] + P["lr"]) / 2})


def test_folds_of_labels_vote(tmp_path):
    read = read_predictions(write(tmp_path / "oof.csv", {"y": ANIMALS, "rf": ANIMALS}), "y", True)
    folds = {"rf_fold0": ["cat", "dog"], "rf_fold1": ["fox", "dog"], "rf_fold2": ["fox", "cat"]}
    answers, _ = read_test_predictions(write(tmp_path / "test.csv", folds), read, ["rf"], [])
    assert answers["rf"].tolist() == ["fox", "dog"]


def test_folds_without_ids_carry_their_true_classes(tmp_path):
    write_folds(tmp_path, "{}_fold{}.csv", lambda name: {"y": Y, "pred": P[name]})
    read = read_predictions(tmp_path, "y")
    by_fold = FOLD.argsort(kind="stable")
    assert_answers(read.answers, None, {name: p[by_fold] for name, p in P.items()})
    assert read.labels.tolist() == Y[by_fold].tolist()


@pytest.fixture
def arrays_of_folds(tmp_path):
    (tmp_path / "oof").mkdir()
    for fold in range(4):
        np.save(tmp_path / f"oof/rf_fold{fold}.npy", P["rf"][fold == FOLD])
    return tmp_path / "oof"


def test_arrays_of_folds_follow_the_folds_of_the_truth(arrays_of_folds, tmp_path):
    truth = write(tmp_path / "train.csv", {"y": Y, "kfold": FOLD + 1})
    read = read_predictions(arrays_of_folds, "y", truth=truth)
    assert_answers(read.answers, None, {"rf": P["rf"]})


def test_arrays_of_folds_are_refused_if_nothing_places_their_rows(arrays_of_folds, truth):
    with pytest.raises(ValueError, match="may be in another order"):
        read_predictions(arrays_of_folds, "y", truth=truth)


@pytest.mark.parametrize("pattern", ["rf_fold{}.csv", "rf_{}.csv"])
def test_numbered_files_with_the_same_rows_are_separate_models(pattern, truth, tmp_path):
    for number, p in enumerate(P.values()):
        write(tmp_path / "oof" / pattern.format(number), {"id": IDS, "pred": p}, seed=number)
    read = read_predictions(tmp_path / "oof", "y", truth=truth)
    assert_answers(read.answers, read.ids, P)


def test_a_missing_fold_is_noticed(truth, tmp_path):
    write_folds(tmp_path / "oof", "{}_fold{}.csv", lambda name: {"id": IDS, "pred": P[name]})
    (tmp_path / "oof/rf_fold2.csv").unlink()
    with pytest.raises(ValueError, match=f"rf_fold0.csv .* lacks {(FOLD == 2).sum()} ids"):
        read_predictions(tmp_path / "oof", "y", truth=truth)


def test_folds_that_overlap_are_refused(truth, tmp_path):
    table = pd.DataFrame({"id": IDS, "pred": P["rf"]})
    write(tmp_path / "oof/rf_fold0.csv", table[:61])
    write(tmp_path / "oof/rf_fold1.csv", table[60:])
    with pytest.raises(ValueError, match="the id '0060_01' in several rows"):
        read_predictions(tmp_path / "oof", "y", truth=truth)
