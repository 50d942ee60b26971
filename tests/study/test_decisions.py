"""The positive class and the threshold of a study."""

import numpy as np
import pandas as pd
import pytest
from helpers import read, run_study
from scipy.special import expit
from sklearn.metrics import f1_score, precision_score, recall_score

from coterie import load_model

QUICK_POOL = {"pool.models": ["logistic", "naive_bayes"], "pool.variants": 1}


def churn(n_rows, seed):
    """About a tenth of the customers churn. That class comes first in sorted order."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n_rows, 3))).add_prefix("x")
    leaves = rng.random(n_rows) < expit(2 * table["x0"] - 3.4)
    return table.assign(y=np.where(leaves, "churn", "stay"))


TABLE, NEW = churn(4000, 0), churn(20_000, 1)


def fitted(folder, **search):
    changes = {f"search.{name}": value for name, value in search.items()}
    _, out = run_study(TABLE, folder, QUICK_POOL | changes)
    return load_model(out / "model.skops"), out


@pytest.mark.parametrize(("named", "positive"), [(None, "churn"), ("stay", "stay")])
def test_f1_is_that_of_the_positive_class(named, positive, tmp_path):
    model, out = fitted(tmp_path, metric="f1", positive=named)
    true_score = f1_score(NEW["y"], model.predict(NEW), pos_label=positive)
    assert read(out / "model.json")["test_f1"] == pytest.approx(true_score, abs=0.1)


@pytest.mark.parametrize("metric", ["f1", "balanced_accuracy", "mcc"])
def test_a_metrics_threshold_leaves_the_probabilities_calibrated(metric, tmp_path):
    model, _ = fitted(tmp_path, metric=metric)
    probabilities = model.predict_proba(NEW)[:, 0]
    assert probabilities.mean() == pytest.approx((NEW["y"] == "churn").mean(), abs=0.015)
    assert (model.predict(NEW) == "churn").sum() > 1.3 * (probabilities > 0.5).sum()


def test_a_model_does_not_beat_itself(tmp_path):
    changes = {"pool.models": ["logistic"], "pool.variants": 1, "search.metric": "f1"}
    _, out = run_study(TABLE, tmp_path, changes)
    scores = [method["test_f1"] for method in read(out / "selection.json").values()]
    assert len(scores) == 3
    assert np.ptp(scores) < 0.04


def test_the_cost_of_a_miss_sets_the_threshold(tmp_path):
    model, out = fitted(tmp_path, miss_cost=10)
    threshold = read(out / "model.json")["threshold"]
    assert threshold == pytest.approx(1 / 11, abs=0.03)
    is_flagged = model.predict(NEW) == "churn"
    np.testing.assert_array_equal(is_flagged, model.predict_proba(NEW)[:, 0] >= threshold)


@pytest.mark.parametrize(
    ("name", "score"), [("min_precision", precision_score), ("min_recall", recall_score)]
)
def test_a_requirement_holds_on_new_rows(name, score, tmp_path):
    model, _ = fitted(tmp_path, **{name: 0.7})
    assert 0.68 < score(NEW["y"], model.predict(NEW), pos_label="churn") < 0.85


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ({"min_precision": 0.999}, "the best precision"),
        ({"miss_cost": 2, "min_recall": 0.5}, "exactly one"),
        ({"positive": "left"}, "none of the classes"),
    ],
)
def test_a_decision_that_cannot_be_met_is_refused(search, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        fitted(tmp_path, **search)
