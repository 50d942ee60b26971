import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.datasets import make_blobs
from sklearn.neural_network import MLPClassifier

from coterie.members.fitting import fit_member
from coterie.models.portfolio import portfolio
from coterie.models.stopping import StoppedBooster, StoppedNetwork
from coterie.tables.features import FeatureEncoder

STOPPED = [
    StoppedBooster(LGBMClassifier(n_estimators=60, n_jobs=1, verbose=-1)),
    StoppedNetwork(MLPClassifier((16,), batch_size=32, learning_rate_init=0.02, random_state=0)),
]
X, Y = make_blobs(400, centers=3, random_state=1)


@pytest.mark.parametrize("model", STOPPED)
def test_a_class_that_the_rows_lack_changes_nothing(model):
    with_gap = fit_member(model, X, np.array([0, 2, 3])[Y])
    np.testing.assert_array_equal(
        with_gap.predict_proba(X), fit_member(model, X, Y).predict_proba(X)
    )
    assert with_gap.score(X, np.array([0, 2, 3])[Y]) > 0.95


@pytest.mark.parametrize("model", STOPPED)
def test_groups_that_can_only_be_memorised_stop_it_early(model):
    rng = np.random.default_rng(0)
    groups = np.arange(400).repeat(8)
    rows, y = rng.normal(size=(400, 20))[groups], rng.integers(2, size=400)[groups]

    def confidence(**options):
        return fit_member(model, rows, y, **options).predict_proba(rows).max(axis=1).mean()

    assert confidence(groups=groups) < confidence() - 0.15


@pytest.mark.parametrize("model", STOPPED)
def test_one_group_leaves_nothing_to_stop_on_but_still_trains(model):
    assert fit_member(model, X, Y, groups=np.zeros(len(Y), int)).score(X, Y) > 0.95


@pytest.mark.parametrize("model", STOPPED)
def test_the_latest_rows_are_trained_on(model):
    rows, y = X[Y < 2], Y[Y < 2]
    late = np.full((25, 2), 30.0)
    rows, y = np.r_[rows, late, -late], np.r_[y, [0] * 25, [1] * 25]
    times = np.r_[np.arange(len(y) - 50), np.full(50, 999)]
    assert fit_member(model, rows, y, times=times).score(rows[-50:], y[-50:]) == 1


@pytest.mark.parametrize(("shape", "has_svm"), [("ring", True), ("line", False)])
def test_a_larger_table_gets_an_svm_only_where_it_beats_a_line(shape, has_svm):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(2000, 2)), columns=["u", "v"])
    signal = np.hypot(table["u"], table["v"]) - 1 if shape == "ring" else table["u"]
    y = (signal + rng.normal(0, 0.2, 2000) > 0).to_numpy()
    features = FeatureEncoder(dict.fromkeys(table, "number"))
    assert ("svm" in portfolio(table, y, features, 0)) == has_svm


def test_every_member_trains_on_twenty_awkward_rows():
    table = pd.DataFrame({"n": [np.nan] * 19 + [1], "c": list("ab" * 10), "t": ["!"] * 19 + [None]})
    y = np.array(["u", "v"] * 9 + ["u", "w"])
    features = FeatureEncoder({"n": "number", "c": "category", "t": "text"})
    for member in portfolio(table, y, features, 0).values():
        probabilities = fit_member(member, table, y, np.arange(1.0, 21)).predict_proba(table)
        np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-5)
