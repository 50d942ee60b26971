import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import customers
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from coterie.tables.encoding import TableEncoder

TABLE = customers()[["plan", "spend", "visits"]]


@pytest.mark.parametrize(
    "form", [pd.DataFrame, pl.from_pandas, np.asarray, pd.DataFrame.convert_dtypes]
)
def test_agrees_with_scikit_learn_in_a_batch_and_alone(form):
    columns = make_column_transformer(
        (SimpleImputer(strategy="median"), ["spend", "visits"]), (OneHotEncoder(), ["plan"])
    )
    expected = make_pipeline(columns, StandardScaler()).fit_transform(TABLE)
    rows = form(TABLE)
    encoder = TableEncoder().fit(rows)
    np.testing.assert_allclose(encoder.transform(rows), expected)
    alone = np.vstack([encoder.transform(rows[at : at + 1]) for at in range(40)])
    np.testing.assert_allclose(alone, expected[:40])


def test_columns_are_found_by_name():
    encoder = TableEncoder().fit(TABLE)
    assert (encoder.transform(customers().iloc[:, ::-1]) == encoder.transform(TABLE)).all()
    with pytest.raises(ValueError, match="lacks these columns: plan"):
        encoder.transform(TABLE.drop(columns="plan"))


@pytest.mark.parametrize("rows", [4, 100])
def test_a_missing_category_changes_no_other_row(rows):
    whole = pd.DataFrame({"c": pd.Categorical(np.arange(rows) % 3)})
    encoder = TableEncoder().fit(whole)
    assert len(encoder.means_) == 3
    gappy = [None, *whole["c"][1:]]
    for column in (pd.Categorical(gappy), np.array(gappy, float)):
        coded = encoder.transform(pd.DataFrame({"c": column}))
        assert (coded[1:] == encoder.transform(whole)[1:]).all()


@pytest.mark.parametrize("value", [np.inf, -3.4028235e38])
def test_a_huge_value_is_named(value):
    with pytest.raises(ValueError, match="column 'spend'"):
        TableEncoder().fit(TABLE.assign(spend=[value, *TABLE["spend"][1:]]))
