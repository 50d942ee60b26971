"""The rows confirm which of a model's columns is which class, or the model is named."""

import numpy as np
import pytest
from prediction_files import (
    ANIMALS,
    CODES,
    NOISE,
    PER_CLASS,
    ROWS,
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

CHURN = np.array(["stay", "churn"])[Y]  # so `P` is for the first class in sorted order
OF_STAY = {name: 1 - p for name, p in P.items()}


def read_arrays(folder, y, **arrays):
    for name, values in arrays.items():
        np.save(folder / f"oof_{name}.npy", values)
        np.save(folder / f"test_{name}.npy", values)
    return read_predictions(folder, "y", truth=write(folder / "truth.csv", {"y": y}))


def test_lone_probabilities_of_the_first_class(tmp_path):
    read = read_arrays(tmp_path, CHURN, **P)
    assert_answers(read.answers, None, OF_STAY)
    assert_answers(*read_test_predictions(tmp_path, read, list(read.answers), []), OF_STAY)
    assert read.warnings == []


def test_one_model_that_is_for_the_other_class_is_turned_round_and_named(tmp_path):
    read = read_arrays(tmp_path, Y, **P | {"rf": 1 - P["rf"]})
    assert_answers(read.answers, None, P)
    assert_answers(*read_test_predictions(tmp_path, read, list(read.answers), []), P)
    (warning,) = read.warnings
    assert "'oof_rf' does worse than chance" in warning


def test_a_weak_model_follows_the_others(tmp_path):
    read = read_arrays(tmp_path, CHURN, noise=NOISE, rf=P["rf"])
    assert_answers(read.answers, None, {"noise": 1 - NOISE, "rf": OF_STAY["rf"]})


def test_a_lone_probability_that_nothing_explains_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"whether it is for 'churn' or 'stay'.*--positive"):
        read_arrays(tmp_path, CHURN, noise=NOISE)


@pytest.mark.parametrize(("column", "positive"), [("pred", "churn"), ("xgb_p_churn", None)])
def test_a_name_or_the_positive_class_explains_it(column, positive, tmp_path):
    path = write(tmp_path / "p.csv", {"y": CHURN, column: NOISE})
    read = read_predictions(path, "y", positive=positive)
    assert_answers(read.answers, None, {column: 1 - NOISE})


@pytest.mark.parametrize("order", [[0, 2, 1], [2, 0, 1], [2, 1, 0]])
@pytest.mark.parametrize("y", [CODES, ANIMALS], ids=["numbers", "words"])
def test_an_array_in_another_order_is_put_right_and_named(order, y, tmp_path):
    read = read_arrays(tmp_path, y, **PER_CLASS | {"rf": PER_CLASS["rf"][:, order]})
    assert_answers(read.answers, None, PER_CLASS)
    assert_answers(*read_test_predictions(tmp_path, read, list(read.answers), []), PER_CLASS)
    (warning,) = read.warnings
    assert "'oof_rf'" in warning


def test_twelve_classes_that_were_sorted_as_text(tmp_path):
    y = np.arange(240) % 12
    probabilities = 0.5 * np.eye(12)[y] + 0.5 * np.random.default_rng(0).dirichlet([1] * 12, 240)
    read = read_arrays(tmp_path, y, net=probabilities[:, sorted(range(12), key=str)])
    assert_answers(read.answers, None, {"net": probabilities})


@pytest.mark.parametrize("seed", range(10))
def test_a_weak_model_of_many_rare_classes_keeps_its_order(seed, tmp_path):
    rng = np.random.default_rng(seed)
    y = np.r_[np.arange(30), rng.zipf(1.5, 200) % 30]
    probabilities = 0.03 * np.eye(30)[y] + 0.97 * rng.dirichlet([0.3] * 30, len(y))
    read = read_arrays(tmp_path, y, net=probabilities)
    assert_answers(read.answers, None, {"net": probabilities})


def test_columns_that_neither_names_nor_rows_explain_are_refused(tmp_path):
    columns = named(["b", "c", "a"], PER_CLASS["rf"][::-1])
    with pytest.raises(ValueError, match="name each column after its class"):
        read_predictions(write(tmp_path / "p.csv", columns | {"y": ANIMALS}), "y")


@pytest.mark.parametrize("n_classes", [2, 3])
def test_an_array_with_a_class_that_the_rows_lack_is_refused(n_classes, tmp_path):
    probabilities = np.random.default_rng(0).dirichlet([1] * (n_classes + 1), ROWS)
    with pytest.raises(ValueError, match=f"each of {n_classes + 1} classes, but the rows have"):
        read_arrays(tmp_path, 1 + CODES % n_classes, net=probabilities)


def test_labels_that_count_from_0_where_the_classes_count_from_1_are_left_out(tmp_path):
    path = write(tmp_path / "p.csv", {"y": CODES + 1, "booster": CODES, "tree": CODES + 1})
    read = read_predictions(path, "y")
    assert list(read.answers) == ["tree"]
    assert any("'booster'" in note and "shifted by one" in note for note in read.notes)


def test_labels_that_are_worse_than_chance_are_named(tmp_path):
    path = write(tmp_path / "p.csv", {"y": Y, "contrary": 1 - Y, "tree": Y})
    (warning,) = read_predictions(path, "y").warnings
    assert "'contrary' does worse than chance" in warning
