"""Models are found in the layouts that people save."""

import numpy as np
import pandas as pd
import pytest
from prediction_files import (
    ANIMAL_NAMES,
    ANIMALS,
    CODES,
    FOLD,
    IDS,
    LOGITS,
    NOISE,
    PER_CLASS,
    ROWS,
    P,
    Y,
    assert_answers,
    named,
    write,
)
from scipy.special import expit

from coterie.tables.predictions import (
    read_predictions,
    read_test_predictions,
)


def test_a_table_of_labels_however_they_are_spelled(tmp_path):
    (tmp_path / "p.csv").write_text("id,y,a,b,score\n0,1,1.0,2,0.3\n1,2,2.0,2,0.9\n2,1,1.0,3,0.5\n")
    read = read_predictions(tmp_path / "p.csv", "y")
    assert {name: value.tolist() for name, value in read.answers.items()} == {
        "a": [1, 2, 1],
        "b": [2, 2, 3],
    }
    assert read.labels.tolist() == [1, 2, 1]
    assert sum("left out" in note for note in read.notes) == 2


def test_true_is_1_and_a_perfect_model_is_a_model(tmp_path):
    path = write(tmp_path / "p.csv", {"y": Y == 1, "knn_id": Y, "fold": FOLD % 2, "tree": 1 - Y})
    read = read_predictions(path, "y")
    assert list(read.answers) == ["knn_id", "tree"]
    assert (read.answers["knn_id"] == read.labels).all()


@pytest.mark.parametrize("id", ["id", None])
@pytest.mark.parametrize("test_name", ["test_{}.csv", "submission_{}.parquet", "{}/pred.csv"])
def test_a_file_per_model_in_any_row_order(id, test_name, tmp_path):
    for seed, (name, p) in enumerate(P.items()):
        columns = {"id": IDS, "y": Y, "kfold": FOLD, f"{name}_pred": p}
        write(tmp_path / "oof" / f"oof_{name}.csv", columns, seed)
        write(tmp_path / "test" / test_name.format(name), {"id": IDS, "y": p}, seed + 5)
    read = read_predictions(tmp_path / "oof", "y", id=id)
    assert list(read.answers) == ["oof_lr", "oof_rf", "oof_xgb"]
    assert_answers(read.answers, read.ids, P)
    assert (read.labels[np.argsort(read.ids)] == Y).all()
    assert_answers(*read_test_predictions(tmp_path / "test", read, list(read.answers), []), P)


@pytest.mark.parametrize("pattern", ["{}", "p_{}", "p({})", "{} probability"])
def test_a_column_per_class_in_a_folder_per_model(pattern, tmp_path):
    for seed, (name, p) in enumerate(PER_CLASS.items()):
        per_class = {
            pattern.format(label): p[:, code]
            for code, label in [(2, "fox"), (0, "cat"), (1, "dog")]
        }
        labels = np.array(["cat", "dog", "fox"])[p.argmax(axis=1)]
        columns = per_class | {"id": IDS, "true_label": ANIMALS, "prediction": labels}
        write(tmp_path / name / "predictions_out_of_folds.csv", columns, seed)
        write(tmp_path / name / "predictions_test.csv", per_class | {"id": IDS}, seed)
    read = read_predictions(tmp_path, "true_label")
    assert_answers(read.answers, read.ids, PER_CLASS)
    assert_answers(*read_test_predictions(tmp_path, read, list(read.answers), []), PER_CLASS)


def test_a_column_per_model_among_other_columns(tmp_path):
    others = {"age": 20 + 50 * NOISE, "share": NOISE, "threshold": 0.4}
    others |= {"male": FOLD // 2, "lr_label": (P["lr"] > 0.4) * 1}
    others["gappy_oof"] = np.where(FOLD == 0, np.nan, P["rf"])
    models = {f"{name}_oof_prob": p for name, p in P.items()}
    roles = {"Id": IDS, "y": Y, "shop": FOLD, "w": 1 + FOLD}
    path = write(tmp_path / "oof.csv", roles | models | others)
    read = read_predictions(path, "y", group="shop", weight="w")
    assert list(read.answers) == list(models)
    assert all(
        any(repr(name) in note and "left out" in note for note in read.notes) for name in others
    )
    assert (read.weights == 1 + FOLD).all()
    assert (read.groups == pd.factorize(FOLD)[0]).all()
    write(
        tmp_path / "t.csv",
        {"Id": IDS} | {f"{name}_test_prob": P[name] for name in ("xgb", "rf", "lr")},
    )
    assert_answers(*read_test_predictions(tmp_path / "t.csv", read, list(models), []), P)


def test_a_row_per_model_and_object(tmp_path):
    shared = {"fold": FOLD, "sample_index": np.arange(ROWS), "label": Y}
    parts = [
        pd.DataFrame(shared | {"model": name, "probability": p, "prediction": (p > 0.5) * 1})
        for name, p in P.items()
    ]
    read = read_predictions(write(tmp_path / "long.csv", pd.concat(parts), 0), "label")
    assert_answers(dict(sorted(read.answers.items())), read.ids.astype(int), P)
    assert sorted(read.answers) == list(P)


@pytest.mark.parametrize(("y", "expected"), [(Y, P), (ANIMALS, PER_CLASS)])
def test_arrays_go_by_position(y, expected, tmp_path):
    truth = write(tmp_path / "train.csv", {"id": IDS, "y": y})
    for name, p in expected.items():
        np.save(tmp_path / f"oof_{name}.npy", p)
        np.save(tmp_path / f"test_{name}.npy", p[:7])
    read = read_predictions(tmp_path, "y", truth=truth, id="id")
    assert_answers(read.answers, read.ids, expected)
    answers, ids = read_test_predictions(tmp_path, read, ["oof_rf"], [])
    assert ids is None
    assert_answers(answers, ids, {"rf": expected["rf"][:7]})


def test_numbered_models_are_not_classes(tmp_path):
    path = write(
        tmp_path / "p.csv", {"y": Y, "pred_0": P["lr"], "pred_1": P["rf"], "pred_2": P["xgb"]}
    )
    assert_answers(read_predictions(path, "y").answers, None, P)


@pytest.mark.parametrize("column", ["model", "experiment"])
@pytest.mark.parametrize("index", [False, True])
def test_a_long_table_whatever_names_its_models(column, index, tmp_path):
    parts = [pd.DataFrame({column: name, "id": IDS, "y": Y, "prob": p}) for name, p in P.items()]
    pd.concat(parts, ignore_index=True).to_csv(tmp_path / "p.csv", index=index)
    read = read_predictions(tmp_path / "p.csv", "y")
    assert_answers(read.answers, read.ids, P)


def test_what_was_made_from_the_truth_is_no_model(truth, tmp_path):
    for name, p in P.items():
        columns = {"id": IDS, "y_score": p, "correct": (p > 0.5) == Y, "outer_fold": FOLD % 2}
        write(tmp_path / "oof" / f"{name}.csv", columns)
    np.save(tmp_path / "oof" / "y_train.npy", Y)
    write(tmp_path / "oof" / "importance.csv", {"feature": ["a", "b"], "gain": [0.1, 0.3]})
    read = read_predictions(tmp_path / "oof", "y", truth=truth)
    assert_answers(read.answers, read.ids, P)


def test_named_columns_for_numbered_classes(tmp_path):
    names, codes = np.unique(ANIMALS, return_inverse=True)
    for name, per_class in PER_CLASS.items():
        columns = {"id": IDS} | dict(zip(names, per_class.T, strict=True))
        write(tmp_path / "oof" / f"{name}.csv", columns | {"true_label": codes})
        write(tmp_path / "test" / f"{name}.csv", dict(reversed(columns.items())))
    read = read_predictions(tmp_path / "oof", "true_label")
    assert_answers(read.answers, read.ids, PER_CLASS)
    assert_answers(
        *read_test_predictions(tmp_path / "test", read, list(read.answers), []), PER_CLASS
    )


@pytest.mark.parametrize("names", [["cat", "dog", "fox"], ["p_0", "p_1", "p_2"], ["c", "b", "a"]])
@pytest.mark.parametrize("y", [CODES, ANIMALS], ids=["numbers", "words"])
def test_a_trees_columns_of_0_and_1_are_one_model(names, y, tmp_path):
    one_hot = np.eye(3, dtype=int)[PER_CLASS["rf"].argmax(axis=1)]
    write(tmp_path / "tree.csv", {"id": IDS, "y": y} | named(names, one_hot))
    assert_answers(read_predictions(tmp_path, "y").answers, None, {"tree": one_hot})


def test_models_side_by_side_whose_columns_name_no_class(tmp_path):
    columns = {"y": CODES}
    for name, probabilities in PER_CLASS.items():
        columns |= named([f"{name}_{animal}" for animal in ANIMAL_NAMES], probabilities)
    read = read_predictions(write(tmp_path / "p.csv", columns), "y")
    assert list(read.answers) == list(PER_CLASS)
    assert_answers(read.answers, None, PER_CLASS)


LAYOUTS_OF_LOGITS = {
    "one column": (Y, {"output": 8 * P["rf"] - 4}, expit(8 * P["rf"] - 4)),
    "two columns": (
        Y,
        {"logit_0": P["lr"] - 1, "logit_1": 5 * P["rf"]},
        expit(5 * P["rf"] - P["lr"] + 1),
    ),
    "named classes": (ANIMALS, named(ANIMAL_NAMES, LOGITS["rf"]), PER_CLASS["rf"]),
    "numbered classes": (CODES, named(["z0", "z1", "z2"], LOGITS["rf"]), PER_CLASS["rf"]),
    "other names": (CODES, named(ANIMAL_NAMES, LOGITS["rf"]), PER_CLASS["rf"]),
    "log probabilities": (ANIMALS, named(ANIMAL_NAMES, np.log(PER_CLASS["rf"])), PER_CLASS["rf"]),
}


@pytest.mark.parametrize("layout", LAYOUTS_OF_LOGITS)
def test_logits_become_probabilities(layout, tmp_path):
    y, columns, expected = LAYOUTS_OF_LOGITS[layout]
    write(tmp_path / "oof_net.csv", {"id": IDS, "y": y} | columns)
    write(tmp_path / "test_net.csv", {"id": IDS} | columns)
    read = read_predictions(tmp_path, "y", logits=True)
    assert_answers(read.answers, read.ids, {"net": expected})
    assert_answers(*read_test_predictions(tmp_path, read, ["oof_net"], []), {"net": expected})


@pytest.mark.parametrize("layout", LAYOUTS_OF_LOGITS)
def test_logits_get_a_message_that_names_the_option(layout, tmp_path):
    y, columns, _ = LAYOUTS_OF_LOGITS[layout]
    write(tmp_path / "oof_net.csv", {"id": IDS, "y": y} | columns)
    with pytest.raises(ValueError, match="--logits"):
        read_predictions(tmp_path, "y")


def test_probabilities_stay_as_they_are_beside_logits(tmp_path):
    truth = write(tmp_path / "train.csv", {"y": ANIMALS})
    np.save(tmp_path / "lr.npy", PER_CLASS["lr"])
    np.save(tmp_path / "rf.npy", LOGITS["rf"])
    read = read_predictions(tmp_path, "y", truth=truth, logits=True)
    assert_answers(read.answers, None, {name: PER_CLASS[name] for name in ("lr", "rf")})


def test_too_many_files_are_refused_before_any_is_read(tmp_path):
    for number in range(5001):
        (tmp_path / f"m{number}.csv").touch()
    with pytest.raises(ValueError, match="5,001 members; the limit is 5,000"):
        read_predictions(tmp_path, "y")


def test_a_sheet_is_chosen_only_where_there_are_several(tmp_path):
    pd.DataFrame({"id": IDS, "pred": P["rf"]}).to_excel(tmp_path / "rf.xlsx", index=False)
    with pd.ExcelWriter(tmp_path / "truth.xlsx") as book:
        pd.DataFrame({"id": IDS, "y": 1 - Y}).to_excel(book, sheet_name="old", index=False)
        pd.DataFrame({"id": IDS, "y": Y}).to_excel(book, sheet_name="new", index=False)
    read = read_predictions(tmp_path, "y", truth=tmp_path / "truth.xlsx", sheet="new")
    assert read.labels.tolist() == Y.tolist()


def test_true_classes_with_a_column_each_are_no_model(tmp_path):
    columns = named(["true_cat", "true_dog", "true_fox"], np.eye(3)[CODES])
    columns |= named(["p_cat", "p_dog", "p_fox"], PER_CLASS["rf"])
    read = read_predictions(write(tmp_path / "p.csv", columns | {"y": ANIMALS}), "y")
    assert_answers(read.answers, None, {"rf": PER_CLASS["rf"]})
