import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import datasets
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression

from coterie.core.metrics import METRICS
from coterie.study.importance import column_importance, suspect_columns

NO_SUSPECTS = {"restating": [], "memorised": []}


def linear_table(rows, columns, offset=0):
    """The last three columns decide the class, the very last most of all."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    chances = expit(table.iloc[:, -3:] @ [1, 2, 3] + offset)
    return table, (rng.random(rows) < chances).to_numpy().astype(int)


def true_model(asked, offset=0):
    def answer(rows):
        asked.append(len(rows))
        chances = expit(rows.iloc[:, -3:].to_numpy() @ [1, 2, 3] + offset)
        return np.c_[1 - chances, chances], (chances > 0.5).astype(int)

    return answer


@pytest.mark.parametrize(("name", "scoring"), [("log_loss", "neg_log_loss"), ("f1", "f1")])
def test_importance_equals_scikit_learns(name, scoring):
    table, truth = linear_table(1500, 4)
    weights = np.where(table["x3"] > 0, 3.0, 1.0)
    model = LogisticRegression().fit(table, truth)
    found = column_importance(
        lambda rows: (model.predict_proba(rows), model.predict(rows)),
        *(table, truth, weights, METRICS[name]),
    )
    expected = permutation_importance(
        model, table, truth, scoring=scoring, sample_weight=weights, random_state=0
    )
    assert list(found) == ["x3", "x2", "x1", "x0"]
    assert [*found.values()][::-1] == pytest.approx(expected.importances_mean, rel=0.2, abs=0.015)


@pytest.mark.parametrize(("rows", "columns", "offset"), [(300, 1000, 0), (100_000, 20, -11)])
def test_large_tables_take_few_predictions(rows, columns, offset):
    asked = []
    table, truth = linear_table(rows, columns, offset)
    found = column_importance(true_model(asked, offset), table, truth, None, METRICS["roc_auc"])
    assert list(found)[:3] == list(table.columns[::-1][:3])
    assert sum(asked) < max(13_000, 3 * rows)


def suspects(table, truth):
    return suspect_columns(table, np.asarray(truth), np.arange(0, len(table), 5))


@pytest.mark.parametrize(
    "leak",
    [
        lambda truth, rng: np.where(truth, "closed", "open"),
        lambda truth, rng: truth * 100 + rng.normal(size=len(truth)),
        lambda truth, rng: np.where(truth, rng.random(len(truth)), np.nan),
        lambda truth, rng: 1.0 * (truth ^ (rng.random(len(truth)) < 0.002)),
    ],
)
@pytest.mark.parametrize(("rows", "offset"), [(150, 0), (3000, -7)])
def test_a_column_that_restates_the_class_is_named(leak, rows, offset):
    table, truth = linear_table(rows, 5, offset)
    table["status"] = leak(truth, np.random.default_rng(1))
    assert suspects(table, truth) == NO_SUSPECTS | {"restating": ["status"]}


def test_two_such_columns_do_not_hide_each_other():
    table, truth = linear_table(500, 5)
    table = table.assign(refund=truth * (5 + table["x0"] ** 2), closed=truth * 1.0)
    assert set(suspects(table, truth)["restating"]) == {"refund", "closed"}


@pytest.mark.parametrize("as_text", [False, True])
def test_a_patients_number_is_memorised_unless_the_split_keeps_patients_apart(as_text):
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(200), 10)
    numbers = rng.integers(10**6, size=200).astype(str if as_text else float)
    table = linear_table(2000, 3)[0].assign(patient_nbr=numbers[patient])
    truth = (rng.random(200) < 0.3).astype(int)[patient]
    assert suspects(table, truth) == NO_SUSPECTS | {"memorised": ["patient_nbr"]}
    assert suspect_columns(table, truth, np.flatnonzero(patient < 40)) == NO_SUSPECTS


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
@pytest.mark.parametrize("first_against_rest", [False, True])
def test_easy_tables_have_no_suspects(name, first_against_rest):
    table, truth = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
    assert suspects(table, (truth == 0).astype(int) if first_against_rest else truth) == NO_SUSPECTS
