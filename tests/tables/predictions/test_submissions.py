"""A submission has what its sample shows, in the sample's order and spelling."""

import numpy as np
import pytest
from prediction_files import (
    write,
)

from coterie.tables.predictions import (
    Predicted,
    submission,
)
from coterie.tables.writing import csv_text

# In the sample's order, which is the reverse of the test rows'.
OF_FIRST, OF_SECOND = [0.8, 0.1], [0.2, 0.9]


def predicted(classes, **changes):
    probabilities = np.array([[0.1, 0.9], [0.8, 0.2]])
    if len(classes) == 3:
        probabilities = np.array([[0.1, 0.7, 0.2], [0.8, 0.2, 0]])
    usual = {"ids": np.array(["007", "010"]), "decided": np.array([1, 0]), "id_name": "id"}
    return Predicted(classes=np.array(classes), probabilities=probabilities, **usual | changes)


@pytest.fixture
def fill(tmp_path):
    def fill_sample(classes, columns, probabilities_wanted=False, notes=None, **changes):
        like = write(tmp_path / "sample.csv", {"Id": ["010", "007"]} | columns)
        notes = [] if notes is None else notes
        table = submission(predicted(classes, **changes), notes, like, probabilities_wanted)
        assert list(table) == ["Id", *columns]
        assert table["Id"].tolist() == ["010", "007"]
        return table.drop(columns="Id").to_dict("list")

    return fill_sample


def test_without_a_sample_the_labels_are_the_decided_ones():
    table = submission(predicted(["no", "yes"], decided=np.array([1, 1])), [])
    assert table.to_dict("list") == {
        "id": ["007", "010"],
        "label": ["yes", "yes"],
        "p(no)": [0.1, 0.8],
        "p(yes)": [0.9, 0.2],
    }


def test_with_a_sample_the_labels_are_the_decided_ones(fill):
    assert fill(["no", "yes"], {"y": "no"}, decided=np.array([1, 1])) == {"y": ["yes", "yes"]}


@pytest.mark.parametrize(
    ("classes", "column", "expected"),
    [
        (["churn", "stay"], "p_churn", OF_FIRST),
        (["churn", "stay"], "ChurnProbability", OF_FIRST),
        (["churn", "stay"], "churn", OF_FIRST),
        (["churn", "stay"], "p_not_stay", OF_FIRST),
        (["not spam", "spam"], "p_not_spam", OF_FIRST),
        (["<=50K", ">50K"], "p(<=50K)", OF_FIRST),
        (["no", "yes"], "prob_no", OF_FIRST),
        (["no", "yes"], "no_show", OF_SECOND),
        ([0, 1], "prob_0", OF_FIRST),
        ([-1, 1], "p(-1)", OF_FIRST),
        ([0, 1], "bought_in_0_days", OF_SECOND),
        (["cat", "dog", "fox"], "p_fox", [0, 0.2]),
    ],
)
def test_a_column_that_names_a_class_means_that_class(classes, column, expected, fill):
    assert fill(classes, {column: 0.5}) == {column: expected}


def test_a_column_that_names_no_class_means_the_positive_one_and_says_so(fill):
    notes = []
    assert fill(["churn", "stay"], {"target": 0.5}, notes=notes, positive=0) == {"target": OF_FIRST}
    assert notes[0].endswith("the probability of 'churn', the positive class")


@pytest.mark.parametrize(("wanted", "expected"), [(True, OF_SECOND), (False, ["0", "1"])])
def test_the_metric_settles_a_sample_of_zeros(wanted, expected, fill):
    assert fill([0, 1], {"y": 0}, wanted) == {"y": expected}


def test_a_column_that_is_called_a_probability_gets_one_under_any_metric(fill):
    assert fill([0, 1], {"probability": 0}) == {"probability": OF_SECOND}


@pytest.mark.parametrize(
    ("classes", "shown", "expected"),
    [
        (["no", "yes"], "NO", ["NO", "YES"]),
        (["no", "yes"], 0, ["0", "1"]),
        (["churn", "stay"], "Stay", ["Churn", "Stay"]),
        (["False", "True"], "FALSE", ["FALSE", "TRUE"]),
        ([0, 1], False, ["False", "True"]),
        ([0, 1], "Y", ["N", "Y"]),
        ([0, 1], "0.0", ["0.0", "1.0"]),
        ([1, 2, 3], "03", ["01", "02"]),
        ([1, 2, 3], 0, ["1", "2"]),
        (["<=50K", ">50K"], "<=50K.", ["<=50K.", ">50K."]),
        (["New York", "York"], "New York", ["New York", "York"]),
        (["cat", "dog"], "unknown", ["cat", "dog"]),
    ],
)
def test_labels_are_spelled_as_in_the_sample(classes, shown, expected, fill):
    assert fill(classes, {"y": shown}) == {"y": expected}


def test_1_stands_for_the_positive_class(fill):
    assert fill(["churn", "stay"], {"y": [0, 1]}, positive=0) == {"y": ["1", "0"]}


def test_a_column_per_class(fill):
    assert fill(["no", "yes"], {"yes": 0.5, "no": 0.5}) == {"yes": OF_SECOND, "no": OF_FIRST}


def test_columns_mean_what_they_meant_in_the_models_files(fill):
    filled = fill([0, 1], {"dog": 0.5, "cat": 0.5}, class_of_column={"cat": 0, "dog": 1})
    assert filled == {"dog": OF_SECOND, "cat": OF_FIRST}


def test_a_label_and_a_probability_are_both_filled_and_the_rest_is_copied(fill):
    filled = fill([0, 1], {"label": 0, "probability": 0.5, "day": ["a", "b"]}, True)
    assert filled == {"label": ["0", "1"], "probability": OF_SECOND, "day": ["a", "b"]}


@pytest.mark.parametrize(
    ("classes", "columns", "message"),
    [
        ([0, 1, 2], {"y": "0 1 2"}, "several answers in a cell, such as '0 1 2'"),
        ([0, 1, 2], {"y": "0,1,2"}, "several answers"),
        ([0, 1], {"y": "[0.5, 0.5]"}, "several answers"),
        (["cat", "dog", "fox"], {"y": ["cat", "cat dog"]}, "several answers"),
        (["cat", "dog", "fox"], {"y": 0.5}, "one probability, but there are 3 classes"),
        (["cat", "dog", "fox"], {"y": [1, 2]}, "neither a probability nor one of the classes"),
        (
            ["cat", "dog"],
            {"cat": 0.3, "dog": 0.3, "fox": 0.3},
            "'fox'.* a class that the rows don't",
        ),
        ([0, 1], {"Id": ["007", "011"], "y": 0}, r"lacks 1 ids.*sample\.csv"),
    ],
)
def test_a_sample_that_cannot_be_filled_is_refused(classes, columns, message, fill):
    with pytest.raises(ValueError, match=message):
        fill(classes, columns)


def test_a_first_row_of_1_and_0_is_no_header(tmp_path):
    like = write(tmp_path / "s.csv", {"Key": [1, 2], "Sold": 0})
    table = submission(predicted([0, 1], ids=np.array(["1", "2"]), id_name=None), [], like)
    assert table["Sold"].tolist() == ["1", "0"]


def test_a_sample_without_ids_is_filled_in_order(tmp_path):
    like = write(tmp_path / "s.csv", {"label": ["no", "no"], "probability": 0.5})
    table = submission(predicted(["no", "yes"]), [], like)
    assert table.to_dict("list") == {"label": ["yes", "no"], "probability": [0.9, 0.2]}


@pytest.mark.parametrize(
    ("classes", "text", "expected"),
    [
        ([0, 1], "Key,0,1\n010,0.5,0.5\n007,0.5,0.5\n", "Key,0,1\n010,0.8,0.2\n007,0.1,0.9\n"),
        ([0, 1], "Key,0,1\n010,1,0\n007,1,0\n", "Key,0,1\n010,0.8,0.2\n007,0.1,0.9\n"),
        (["no", "yes"], "Key,Sold\n010,yes\n007,no\n", "Key,Sold\n010,no\n007,yes\n"),
        (["no", "yes"], "010,yes\n007,no\n", "010,no\n007,yes\n"),
    ],
)
def test_classes_in_the_header_are_told_from_classes_in_a_row(classes, text, expected, tmp_path):
    (tmp_path / "s.csv").write_text(text)
    table = submission(predicted(classes, id_name=None), [], tmp_path / "s.csv")
    assert csv_text(table, header=table.attrs["header"]) == expected
