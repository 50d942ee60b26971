"""The study is the library's steps, stored: the two split, train and choose alike."""

import numpy as np
import pandas as pd
import pytest
from helpers import customers, read, run_study

from coterie import EnsembleSelector, load_model
from coterie.core.parallel import joblib_map
from coterie.members import latency
from coterie.study import ship
from coterie.study.artifacts.catalogue import DATASET
from coterie.study.pool import StudyPool

QUICK_POOL = {"pool.models": ["logistic", "tree", "naive_bayes"], "pool.variants": 2}


def noise(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n_rows, 4))).add_prefix("x")
    return table.assign(y=rng.integers(2, size=n_rows))


@pytest.mark.parametrize("metric", ["log_loss", "f1"])
def test_the_study_and_the_library_choose_the_same_ensemble(metric, tmp_path):
    table = customers(500)[1:].rename(columns={"outcome": "y"})
    table["y"] = table["y"].mask(np.arange(499) % 7 == 0, "leaves")
    settings, out = run_study(table, tmp_path, {"search.metric": metric})
    data = DATASET.read(out)
    pool = StudyPool(settings, data, joblib_map(None))
    training, test = data.splits["training"], data.splits["test"]

    selector = EnsembleSelector(pool.models, metric=metric, random_state=settings.seed)
    selector.fit(pool.X.iloc[training], pool.y[training])

    assert selector.names_ == list(read(out / "model.json")["ensemble"]["members"])
    tested = np.load(out / "tested.npz")
    probabilities = selector.predict_proba(pool.X.iloc[test])
    np.testing.assert_allclose(probabilities, tested["probabilities"], atol=1e-4)
    assert selector.decide(probabilities).tolist() == pool.classes[tested["predicted"]].tolist()


def test_a_few_kinds_of_row_are_not_taken_for_copies(tmp_path):
    rng = np.random.default_rng(0)
    table = noise(60).loc[np.arange(60).repeat(50)]
    table["y"] ^= rng.random(3000) < 0.1
    _, out = run_study(table, tmp_path, QUICK_POOL)
    assert read(out / "model.json")["test_accuracy"] > 0.85


def test_repeated_noise_scores_at_chance_in_time_order(tmp_path):
    table = pd.concat([noise(700)] * 2).assign(day=np.random.default_rng(0).permutation(1400))
    _, out = run_study(table, tmp_path, QUICK_POOL | {"data.time": "day"})
    assert read(out / "model.json")["test_log_loss"] > 0.66


def test_the_refit_learns_categories_that_begin_late(tmp_path):
    rng = np.random.default_rng(0)
    plan = np.r_[rng.choice(["a", "b"], 1700), rng.choice(["good", "bad"], 300)]
    rates = pd.Series(plan).map({"a": 0.7, "b": 0.3, "good": 0.95, "bad": 0.05})
    table = noise(2000).assign(plan=plan, day=range(2000), y=(rng.random(2000) < rates) * 1)
    _, out = run_study(table, tmp_path, {"data.time": "day"})
    said = load_model(out / "model.skops").predict_proba(table)[:, 1]
    assert said[plan == "good"].mean() > 0.75
    assert said[plan == "bad"].mean() < 0.25


def test_a_finished_model_that_is_too_slow_is_chosen_again(tmp_path, monkeypatch):
    """Every member is timed at 1 ms, but takes 3 ms once it is refitted."""
    monkeypatch.setattr(latency, "_milliseconds_of", lambda calls: np.ones(len(calls)))
    monkeypatch.setattr(ship, "worst_milliseconds", lambda model, _: 3 * len(model[-1].names_))
    table = noise(1500)
    table["y"] = (table["x0"] + 2 * (table["x1"] * table["x2"] > 0) + table["y"] > 1.5) * 1
    _, out = run_study(table, tmp_path, QUICK_POOL | {"search.max_latency_ms": 5})
    model = read(out / "model.json")
    assert read(out / "methods/blend/000/outcome.json")["cardinality"] > 1
    assert (model["ensemble"]["cardinality"], model["latency_ms"]) == (1, 3)
