"""What we write reads back unchanged, runs nothing, and overwrites no input."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coterie.tables.writing import csv_text, require_not_input


def rows_of(table):
    return list(csv.reader(io.StringIO(csv_text(pd.DataFrame(table)), newline="")))


@pytest.mark.parametrize(
    "cell",
    [
        "-1aB",
        "+44 20",
        "+44 (0) 20-7946",
        "-Nx_3-ab",
        "+ab/c+d==",
        "@ada",
        "-1",
        "-1e+5",
        "+",
        "a=b",
    ],
)
def test_an_id_that_calls_nothing_is_unchanged(cell):
    assert rows_of({"id": [cell]}) == [["id"], [cell]]


@pytest.mark.parametrize(
    "cell", ["=1+1", " =A1", "+SUM(A1)", "@LOG10 (2)", "-2+cmd|x", "-2+3", "+A1&B1", "\t=1"]
)
def test_a_formula_stays_text_in_a_cell_and_in_a_name(cell):
    assert rows_of({cell: [cell]}) == [[f"'{cell}"], [f"'{cell}"]]


@given(st.lists(st.text('aé ,;"\n\u2028'), min_size=1))
def test_text_reads_back(cells):
    assert rows_of({"id": cells, "n": 1})[1:] == [[cell, "1"] for cell in cells]


@given(st.lists(st.floats(0, 1), min_size=1))
def test_probabilities_read_back_exactly(values):
    assert [float(cell) for (cell,) in rows_of({"p": values})[1:]] == values


def test_other_types_are_written_as_pandas_writes_them():
    table = pd.DataFrame(
        {
            "flag": [True, False],
            "count": pd.array([1, None], "Int64"),
            "size": [0.5, np.nan],
            "mixed": np.array([7, "a"], object),
            "text": ["a", None],
            "kind": pd.Categorical(["u", "v"]),
            "day": pd.to_datetime(["2024-01-31", None]),
        }
    )
    assert csv_text(table) == table.to_csv(index=False, lineterminator="\n")


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("test/deep").mkdir(parents=True)
    for name in ("train.csv", "test/deep/xgb.csv", "elsewhere.csv", "earlier.csv"):
        Path(name).write_text("id\n")
    Path("soft.csv").symlink_to("train.csv")
    Path("hard.csv").hardlink_to("test/deep/xgb.csv")
    Path("alias").symlink_to("test")
    Path("test/linked.csv").symlink_to("../elsewhere.csv")
    return [tmp_path / "train.csv", None, "test"]


@pytest.mark.parametrize(
    "out",
    [
        "train.csv",
        "test/../train.csv",
        "absent/../train.csv",
        "soft.csv",
        "hard.csv",
        "test/deep/xgb.csv",
        "alias/deep/xgb.csv",
        "elsewhere.csv",
    ],
)
def test_an_input_is_not_overwritten_under_any_name(out, inputs):
    with pytest.raises(ValueError, match="--html would overwrite"):
        require_not_input(Path(out), inputs, "--html")


@pytest.mark.parametrize("out", ["new.csv", "test/new.csv", "earlier.csv"])
def test_any_other_file_may_be_written(out, inputs):
    assert require_not_input(Path(out), inputs) is None
