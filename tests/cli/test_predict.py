import io

import numpy as np
import pandas as pd
import pytest
from helpers import (
    coterie,
    customers,
    read,
)

from coterie.tables.writing import csv_text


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


def test_an_id_is_carried_through_and_rows_are_independent(fit_run, tmp_path):
    rows = (
        customers(40, seed=3).drop(columns="outcome").assign(key=[f"{at:04d}" for at in range(40)])
    )

    def predicted(table):
        table.to_csv(tmp_path / "new.csv", index=False)
        return coterie(
            f"predict {fit_run}/out/model.skops new.csv --id KEY", tmp_path
        ).out.splitlines()

    lines = predicted(rows)
    assert lines[0] == "key,label,p(leaves),p(stays)"
    assert [line[:4] for line in lines[1:]] == rows["key"].tolist()
    assert predicted(rows.iloc[::-1, ::-1])[:0:-1] == lines[1:]
    assert predicted(rows[7:8])[1:] == [lines[8]]


def test_printed_labels_are_not_formulas():
    table = pd.DataFrame({"=label": ["=1+1", "-1", "+", "-2+cmd|x"]})
    assert csv_text(table).split() == ["'=label", "'=1+1", "-1", "+", "'-2+cmd|x"]
