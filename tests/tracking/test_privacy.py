"""A study's logged model shows nobody's row, and no value that is one person's alone."""

import io
import json
from pathlib import Path
from zipfile import ZipFile, is_zipfile

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, coterie, sh

from coterie import load_model
from coterie.serving.rows import example_rows, predictions

RNG, SIZE = np.random.default_rng(0), 400
PEOPLE = pd.DataFrame(
    {
        "email": [f"person{number}x@example.org" for number in RNG.integers(250, size=SIZE)],
        "employer": [f"firm{number}x" for number in RNG.zipf(1.5, SIZE)],
        "note": [f"please call surname{row}x about the open invoice soon" for row in range(SIZE)],
        "salary": RNG.integers(3_000_000, 9_000_000, SIZE) / 100 + 0.001,
        "born": (pd.Timestamp("1950-01-01") + pd.to_timedelta(RNG.permutation(SIZE) * 37, "D")),
    }
).astype({"born": str})
LEAVES = PEOPLE.salary + 20_000 * (PEOPLE.employer == "firm1x") + RNG.normal(0, 8_000, SIZE) > 7e4


def contents(content):
    """A file's bytes, or those of each file in it."""
    if not is_zipfile(io.BytesIO(content)):
        return [content]
    archive = ZipFile(io.BytesIO(content))
    return [archive.read(name) for name in archive.namelist()]


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    """The folder of the model that `coterie fit` logged."""
    folder = tmp_path_factory.mktemp("people")
    PEOPLE.assign(leaves=LEAVES).to_csv(folder / "people.csv", index=False)
    coterie("fit people.csv --target leaves --out out", folder)
    (description,) = folder.rglob("MLmodel")
    return description.parent


@pytest.mark.parametrize("column", PEOPLE.columns)
def test_no_file_of_the_logged_model_holds_a_single_row_s_value(logged, column):
    values = PEOPLE[column].astype(str)
    values = values.str.extract(r"(surname\d+x)")[0] if column == "note" else values
    counts = values.value_counts()
    files = [path for path in logged.rglob("*") if path.is_file()]
    everything = b"\n".join(part for path in files for part in contents(path.read_bytes()))
    assert column.encode() in everything or column == "email"
    assert [value for value in counts.index[counts == 1] if value.encode() in everything] == []


def test_the_logged_example_is_nobody_s_row(logged):
    example = json.loads(Path(logged, "input_example.json").read_text())
    (row,) = pd.DataFrame(example["data"], columns=example["columns"]).to_dict("records")
    assert "salary" in row
    for column, value in row.items():
        assert not 0 < (PEOPLE[column] == value).sum() < 10, column


def test_a_model_of_format_2_no_longer_offers_the_first_row(tmp_path):
    sh(f"tar -xf '{ROOT}/tests/fixtures/format-2/short.tar.xz'", tmp_path)
    path = tmp_path / "results/model.skops"
    assert b"example" in ZipFile(path).read("schema.json")
    model = load_model(path)
    example = example_rows(model)
    assert set(example.iloc[0]) <= {0.0, "0", "?", "2000-01-01"}
    assert len(predictions(model, example)) == 1
