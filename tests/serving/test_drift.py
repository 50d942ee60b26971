import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from coterie.serving.drift import Share, drifted_columns, shares_p_value, summarise_columns


def accounts(rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "income": rng.lognormal(10, 1, rows),
            "refund": np.where(rng.random(rows) < 0.85, 0, rng.exponential(30, rows)),
            "rate": rng.choice([0.1, 0.2, 0.7], rows),
            "visits": np.where(rng.random(rows) < 0.1, np.nan, rng.poisson(4, rows)),
            "branch": 10.0 * rng.integers(40, size=rows),
            "plan": rng.choice(["basic", "plus", "pro"], rows, p=[0.7, 0.29, 0.01]),
            "town": rng.zipf(1.3, rows).astype(str),
            "email": np.char.add(rng.integers(10**9, size=rows).astype(str), "@example.org"),
        }
    )


@pytest.fixture(scope="module")
def summaries():
    return summarise_columns(accounts(2000, seed=0))


@pytest.mark.parametrize("training_rows", [40, 300, 5000])
@pytest.mark.parametrize(("rows", "files"), [(1, 5), (20, 20), (500, 10), (120_000, 1)])
def test_rows_from_the_same_source_have_not_drifted(training_rows, rows, files):
    for seed in range(files):
        stored = summarise_columns(accounts(training_rows, seed))
        assert drifted_columns(stored, accounts(rows, seed + 100)) == {}


@pytest.mark.parametrize(
    ("rows", "name", "change", "words"),
    [
        (20, "income", lambda column: column / 1000, "above"),
        (2000, "income", lambda column: column * 1.6, "above"),
        (2000, "refund", lambda column: column * 100, "above"),
        (20, "visits", lambda column: column * np.nan, "100% of its cells are empty"),
        (500, "plan", lambda column: column.mask(column.index % 4 == 0), "25% of its cells"),
        (20, "plan", lambda column: column.mask(column.index >= 2, "new"), "90% of its values"),
        (500, "town", lambda column: "new " + column, "unknown"),
        (500, "branch", lambda column: column + 1, "unknown"),
    ],
)
def test_only_the_changed_column_is_named(summaries, rows, name, change, words):
    new = accounts(rows, seed=1)
    drifted = drifted_columns(summaries, new.assign(**{name: change(new[name])}))
    assert list(drifted) == [name]
    assert words in drifted[name]


def test_single_precision_is_no_drift(summaries):
    new = accounts(2000, seed=1).astype({"rate": "float32"}).astype({"rate": float})
    assert drifted_columns(summaries, new) == {}


def test_later_dates_are_no_drift():
    stored = summarise_columns(pd.DataFrame({"day": np.arange(500.0)}))
    later = pd.DataFrame({"day": np.arange(500.0, 900)})
    assert list(drifted_columns(stored, later)) == ["day"]
    assert drifted_columns(stored, later, dates=["day"]) == {}


def test_the_rows_of_a_group_count_once():
    def visits(patients, seed):
        groups = np.repeat(np.arange(patients), 50)
        return accounts(patients, seed).iloc[groups], groups

    stored = summarise_columns(*visits(100, seed=0))
    assert drifted_columns(stored, *visits(10, seed=1)) == {}
    assert "@" not in stored


def test_no_value_that_few_rows_hold_is_kept(summaries):
    table, stored = accounts(2000, seed=0), json.loads(summaries)
    assert "@" not in summaries
    assert table["town"].value_counts()[stored["town"]["common"]].min() > 5
    assert not np.isin(np.float32(stored["income"]["levels"]), np.float32(table["income"])).any()


def test_the_p_value_equals_scipys():
    expected = stats.chi2_contingency([[30, 170], [12, 28]], False, "log-likelihood").pvalue
    assert shares_p_value(Share(0.15, 200), Share(0.3, 40)) == pytest.approx(expected)
