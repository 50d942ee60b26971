import json

import numpy as np
import pandas as pd
import pytest

from coterie.tables.predictions import (
    read_costs,
    read_predictions,
    read_test_predictions,
    submission,
)

ROWS = 120
RNG = np.random.default_rng(0)
IDS = np.array([f"{at:04d}_01" for at in range(ROWS)])
Y = RNG.integers(2, size=ROWS)
FOLD = RNG.integers(4, size=ROWS)
P = {name: (0.3 * Y + 0.7 * RNG.random(ROWS)).round(6) for name in ("lr", "rf", "xgb")}
ANIMALS = np.array(["cat", "dog", "fox"])[RNG.integers(3, size=ROWS)]
SHARES = {name: RNG.dirichlet(np.ones(3), ROWS) for name in P}


def write(path, columns, seed=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pd.DataFrame(columns)
    table = table if seed is None else table.sample(frac=1, random_state=seed)
    (table.to_parquet if path.suffix == ".parquet" else table.to_csv)(path, index=False)
    return path


def assert_answers(answers, ids, expected):
    order = slice(None) if ids is None else np.argsort(ids)
    assert len(answers) == len(expected)
    for own, right in zip(answers.values(), expected.values(), strict=True):
        np.testing.assert_allclose(own[order] if right.ndim == 2 else own[order, 1], right)


@pytest.fixture
def truth(tmp_path):
    return write(tmp_path / "train.csv", {"id": IDS, "age": RNG.random(ROWS), "y": Y})


def test_a_table_of_labels_however_they_are_spelled(tmp_path):
    (tmp_path / "p.csv").write_text("id,y,a,b,score\n0,1,1.0,2,0.3\n1,2,2.0,2,0.9\n2,1,1.0,3,0.5\n")
    read = read_predictions(tmp_path / "p.csv", "y")
    assert {name: own.tolist() for name, own in read.answers.items()} == {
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
    for seed, (name, p) in enumerate(SHARES.items()):
        shares = {
            pattern.format(label): p[:, at] for at, label in [(2, "fox"), (0, "cat"), (1, "dog")]
        }
        labels = np.array(["cat", "dog", "fox"])[p.argmax(axis=1)]
        columns = shares | {"id": IDS, "true_label": ANIMALS, "prediction": labels}
        write(tmp_path / name / "predictions_out_of_folds.csv", columns, seed)
        write(tmp_path / name / "predictions_test.csv", shares | {"id": IDS}, seed)
    read = read_predictions(tmp_path, "true_label")
    assert_answers(read.answers, read.ids, SHARES)
    assert_answers(*read_test_predictions(tmp_path, read, list(read.answers), []), SHARES)


def test_a_column_per_model_among_other_columns(tmp_path):
    others = {"age": RNG.normal(40, 9, ROWS), "share": RNG.random(ROWS), "threshold": 0.4}
    others |= {"male": RNG.integers(2, size=ROWS), "lr_label": (P["lr"] > 0.4) * 1}
    others["gappy_oof"] = np.where(FOLD == 0, np.nan, P["rf"])
    models = {f"{name}_oof_prob": p for name, p in P.items()}
    roles = {"Id": IDS, "y": Y, "shop": FOLD, "w": 1 + FOLD}
    path = write(tmp_path / "oof.csv", roles | models | others)
    read = read_predictions(path, "y", group="shop", weight="w")
    assert list(read.answers) == list(models)
    assert all(
        any(repr(name) in own and "left out" in own for own in read.notes) for name in others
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


@pytest.mark.parametrize(("y", "expected"), [(Y, P), (ANIMALS, SHARES)])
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


def test_a_probability_of_the_first_class(tmp_path):
    path = write(tmp_path / "p.csv", {"y": np.array(["stays", "churns"])[Y]} | P)
    read = read_predictions(path, "y")
    flipped = {name: 1 - p for name, p in P.items()}
    assert_answers(read.answers, None, flipped)
    assert_answers(*read_test_predictions(write(tmp_path / "t.csv", P), read, list(P), []), flipped)
    assert read.classes[read.positive] == "churns"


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


def test_a_model_is_never_paired_with_another(truth, tmp_path):
    for name in ("xgb", "xgb2", "xgb_deep"):
        write(tmp_path / "oof" / f"oof_{name}.csv", {"id": IDS, "xgb_pred": P["xgb"]})
    write(tmp_path / "test" / "test_xgb2.csv", {"id": IDS, "xgb_pred": P["xgb"]})
    read = read_predictions(tmp_path / "oof", "y", truth=truth)
    assert list(read_test_predictions(tmp_path / "test", read, ["oof_xgb2"], [])[0]) == ["oof_xgb2"]
    for name in ("oof_xgb", "oof_xgb_deep"):
        with pytest.raises(ValueError, match=f"no test predictions for model '{name}'"):
            read_test_predictions(tmp_path / "test", read, [name], [])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.csv", "model,ms\nlr,1.5\nno,20\n"),
        ("c.csv", "lr;1,5\nno;20\n"),
        ("c.json", json.dumps({"lr": 1.5, "no": 2e1}, indent="\t")),
        ("c.yaml", "lr: 1.5\nno: 2e1\n"),
    ],
)
def test_costs(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    assert read_costs(tmp_path / name, ["oof_lr", "no"]) == {"oof_lr": 1.5, "no": 20}
    with pytest.raises(ValueError, match="no cost for 'rf'"):
        read_costs(tmp_path / name, ["rf"])


@pytest.mark.parametrize(
    ("classes", "sample", "hint", "expected"),
    [
        ([0, 1], {"y": 0.5}, False, {"y": [0.2, 0.9]}),
        ([0, 1], {"y": 0}, True, {"y": [0.2, 0.9]}),
        ([0, 1], {"y": 0}, False, {"y": [0, 1]}),
        (["False", "True"], {"y": False}, True, {"y": [False, True]}),
        (["no", "yes"], {"y": "no"}, True, {"y": ["no", "yes"]}),
        (["no", "yes"], {"yes": 0.5, "no": 0.5}, False, {"yes": [0.2, 0.9], "no": [0.8, 0.1]}),
    ],
)
def test_a_submission_follows_the_sample(classes, sample, hint, expected, tmp_path):
    like = write(tmp_path / "sample.csv", {"Id": ["010", "007"]} | sample)
    ids, shares = np.array(["007", "010"]), np.array([[0.1, 0.9], [0.8, 0.2]])
    table = submission(ids, classes, shares, like, "id", hint)
    assert list(table.to_dict("list").items()) == [("Id", ["010", "007"]), *expected.items()]
    assert list(submission(ids, classes, shares, None, "id")) == [
        "id",
        "label",
        *(f"p({own})" for own in classes),
    ]
    with pytest.raises(ValueError, match=r"lacks 1 ids.*sample\.csv"):
        submission(np.array(["007", "011"]), classes, shares, like, "id")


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


def test_pred_files_beside_oof_files_are_for_the_test_rows(truth, tmp_path):
    (folder := tmp_path / "all").mkdir()
    for name, p in P.items():
        pd.DataFrame(p).to_csv(folder / f"oof_{name}.csv")
        np.save(folder / f"pred_{name}.npy", p[:50])
    read = read_predictions(folder, "y", truth=truth)
    assert_answers(read.answers, read.ids, P)
    tests = {name: p[:50] for name, p in P.items()}
    assert_answers(*read_test_predictions(folder, read, list(read.answers), []), tests)


def test_named_columns_for_numbered_classes(tmp_path):
    names, codes = np.unique(ANIMALS, return_inverse=True)
    for name, shares in SHARES.items():
        columns = {"id": IDS} | dict(zip(names, shares.T, strict=True))
        write(tmp_path / "oof" / f"{name}.csv", columns | {"true_label": codes})
        write(tmp_path / "test" / f"{name}.csv", dict(reversed(columns.items())))
    read = read_predictions(tmp_path / "oof", "true_label")
    assert_answers(read.answers, read.ids, SHARES)
    assert_answers(*read_test_predictions(tmp_path / "test", read, list(read.answers), []), SHARES)


def test_a_samples_row_of_1_and_0_is_no_header(tmp_path):
    like = write(tmp_path / "s.csv", {"Key": [1, 2, 3], "Sold": 0})
    made = submission(np.array(["1", "2", "3"]), np.array([0, 1]), np.eye(2)[[1, 0, 1]], like)
    assert made["Sold"].tolist() == [1, 0, 1]
