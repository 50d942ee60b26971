"""`coterie predict`, on the models of finished runs."""

import io
from functools import cache

import numpy as np
import pandas as pd
import pytest
from helpers import (
    coterie,
    customers,
    read,
)


@pytest.mark.parametrize(
    ("run", "data"), [("digits_run", "digits.npz"), ("table_run", "<b>$x$.csv")]
)
def test_predict_gives_the_reported_accuracy(run, data, request):
    folder = request.getfixturevalue(run)
    printed = pd.read_csv(io.StringIO(coterie(f"predict out/model.skops '{data}'", folder).out))
    splits = np.load(folder / "out/data/splits.npz")
    labels = (
        np.load(folder / data)["labels"]
        if run == "digits_run"
        else customers()["outcome"].to_numpy()
    )
    right = (printed["label"] == labels)[splits["source_rows"][splits["test"]]]
    assert right.mean() == read(folder / "out/model.json")["test_accuracy"] > 0.7


NEW_ROWS = customers(40, seed=3).drop(columns="outcome")
NEW_ROWS["key"] = ["-1aB", "+44 20", *(f"{row:04d}" for row in range(38))]


@pytest.fixture(scope="module")
def predict(fit_run, tmp_path_factory):
    """Give the lines that are printed for a sheet of a workbook with the rows in several forms."""
    folder = tmp_path_factory.mktemp("predict")
    sheets = {"all": NEW_ROWS, "reversed": NEW_ROWS.iloc[::-1, ::-1], "one": NEW_ROWS[7:8]}
    with pd.ExcelWriter(folder / "new.xlsx") as book:
        for name, rows in sheets.items():
            rows.to_excel(book, sheet_name=name, index=False)

    @cache
    def lines_for(sheet):
        command = f"predict {fit_run}/out/model.skops new.xlsx --id KEY --sheet {sheet}"
        return coterie(command, folder).out.splitlines()

    return lines_for


def test_the_columns_are_the_id_the_label_and_the_probabilities(predict):
    assert predict("all")[0] == "key,label,p(leaves),p(stays)"


def test_ids_are_carried_through_as_written(predict):
    assert [line.split(",")[0] for line in predict("all")[1:]] == NEW_ROWS["key"].tolist()


def test_the_order_of_rows_and_columns_changes_no_prediction(predict):
    assert predict("reversed")[:0:-1] == predict("all")[1:]


def test_a_row_gets_the_same_prediction_alone(predict):
    assert predict("one")[1:] == [predict("all")[8]]
