"""The default on probabilities."""

import pickle
import subprocess
import sys
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from generated import noisy_shares, useless_shares
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, log_loss, make_scorer, recall_score

from coterie import select
from coterie.core.metrics import METRICS

NOISES = [3, 0.7, 3, 3, 0.7, 3, 4, 4]
P, Y = noisy_shares(3000, NOISES)
NEW, NEW_Y = noisy_shares(8000, NOISES, seed=1)


@pytest.mark.parametrize("classes", [2, 4])
def test_is_a_logistic_regression_on_the_good_members(classes):
    shares, y = noisy_shares(4000, NOISES, classes)
    result = select(shares, y, metric="log_loss", max_members=2)
    assert (result.method, result.names) == ("blend", [1, 4])
    logs = np.log(shares[:, [1, 4]] + result.combiner.floors).reshape(4000, -1)
    free = LogisticRegression(alpha=0.01).fit(logs, y).predict_proba(logs)
    assert log_loss(y, result.predict_proba(shares)) == pytest.approx(log_loss(y, free), rel=0.01)


def test_recalibrates_an_overconfident_biased_member():
    truth = noisy_shares(6000, [0.0])
    skewed = expit(2 * logit(truth[0][:, :, 1]) + 1)
    found = select(skewed, truth[1]).predict_proba(skewed)
    assert np.abs(found - truth[0][:, 0]).mean() < 0.02


def test_a_very_rare_class_keeps_its_resolution():
    shares, y = noisy_shares(60_000, [0.0, 2, 2], tilt=8.5)
    result = select(shares, y, metric="log_loss")
    assert log_loss(y, result.predict_proba(shares)) < 1.01 * log_loss(y, shares[:, 0])


@pytest.mark.parametrize("most", [None, 2])
def test_drops_a_first_member_that_two_later_ones_make_needless(most):
    rng = np.random.default_rng(0)
    left, right, noise = rng.normal(size=(3, 5000))
    y = rng.random(5000) < expit(2 * (left + right))
    result = select(expit(np.c_[left + right + 0.6 * noise, left, right]), y, max_members=most)
    assert result.candidates["names"][:2].tolist() == [[0], [1, 2]]


def test_a_huge_pool_is_not_mined_for_luck():
    sizes = [len(select(*useless_shares(500, 2000, seed)).names) for seed in range(3)]
    assert np.mean(sizes) < 12


def test_copies_of_a_member_add_nothing():
    assert len(select(P[:, [1] * 30], Y).names) == 1


def test_many_rows_keep_it_small_and_need_little_memory():
    shares, y = noisy_shares(100_000, np.linspace(0.8, 1.2, 40))
    shares = shares[:, :, 1].astype(np.float32)
    tracemalloc.start()
    result = select(shares, y, metric="log_loss")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * shares.nbytes
    assert len(result.names) <= 14
    assert log_loss(y, result.predict_proba(shares)) < 1.02 * log_loss(y, shares.mean(axis=1))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("metric", ["balanced_accuracy", "f1", "mcc"])
def test_a_metric_of_labels_moves_the_threshold(metric, classes):
    (shares, y), (new, new_y) = (
        noisy_shares(6000, NOISES, classes, seed, tilt=5 / (classes - 1)) for seed in (0, 1)
    )
    plain, tuned = (select(shares, y, metric=name) for name in ("accuracy", metric))
    probabilities = tuned.predict_proba(new)
    np.testing.assert_array_equal(probabilities, plain.predict_proba(new))
    score = partial(METRICS[metric].score, new_y, probabilities)
    assert score(predicted=tuned.predict(new)) > score(predicted=plain.predict(new)) + 0.01


@pytest.mark.parametrize("method", ["blend", "greedy"])
def test_scorers(method):
    shares, y = noisy_shares(600, NOISES[:5], tilt=2)
    labels, options = np.array(["no", "yes"])[y], {"method": method, "rounds": 4, "random_state": 0}
    scorer = make_scorer(f1_score, pos_label="yes")
    by_scorer, by_name = (select(shares, labels, metric=own, **options) for own in (scorer, "f1"))
    np.testing.assert_array_equal(by_scorer.predict(shares), by_name.predict(shares))
    np.testing.assert_allclose(by_scorer.candidates["loss"], by_name.candidates["loss"] - 1)


def test_a_scorer_can_favour_one_class_of_many():
    shares, y = noisy_shares(1000, NOISES, 3)
    scorer = make_scorer(recall_score, labels=[1], average="macro")
    assert (select(shares, y, metric=scorer).predict(shares)[y == 1] == 1).mean() > 0.9


@pytest.mark.parametrize("metric", METRICS)
def test_candidates_are_true(metric):
    result = select(P, Y, metric=metric, validation=(NEW, NEW_Y))
    table, loss = result.candidates, METRICS[metric].loss
    for column, (shares, y) in {"loss": (P, Y), "validation_loss": (NEW, NEW_Y)}.items():
        outputs = [(combiner, combiner.apply(shares)) for combiner in result.combiners]
        expected = [loss(y, found, None, combiner.decide(found)) for combiner, found in outputs]
        np.testing.assert_allclose(table[column], expected)
    assert table["names"][table["chosen"]].tolist() == [result.names]
    assert table["cardinality"].is_monotonic_increasing
    assert table["loss"][~table["chosen"]].is_monotonic_decreasing
    assert set(table["members"]) <= set(result.history["members"])


@pytest.mark.parametrize("copies", [1, 3])
def test_on_noise_the_validation_score_is_chance(copies):
    found = []
    for seed in range(4):
        shares, y = (own.repeat(copies, axis=0) for own in useless_shares(100, 200, seed))
        table = select(shares, y, random_state=0).candidates
        found.append(table[table["chosen"]][["accuracy", "validation_accuracy"]].iloc[0])
    seen, validated = np.mean(found, axis=0)
    assert validated < 0.56 < 0.7 < seen


def test_members_show_what_they_add():
    table = pd.DataFrame(P[:, :, 1], columns=list("abcdefgh"))
    result = select(table, Y, metric="log_loss", max_members=2)
    both = log_loss(Y, result.predict_proba(table))
    alone = log_loss(Y, select(table[["e"]], Y).predict_proba(table))
    members = result.members.set_index("name")
    assert members["adds"]["b"] == pytest.approx(alone - both, rel=0.05)
    assert members["weight"].sum() == pytest.approx(1)
    assert "2 of 8 members" in repr(result)
    assert pickle.loads(pickle.dumps(result)).names == ["b", "e"]


@pytest.mark.parametrize("early_exit", [None, 0.01])
@pytest.mark.parametrize("method", ["auto", "blend", "greedy"])
@pytest.mark.parametrize("y", [[0, 1], [0, 0, 0], [0, 1, 2, 2]])
def test_tiny_inputs(y, method, early_exit):
    shares = np.eye(max(y) + 1)[np.c_[y, y, y[::-1]]]
    result = select(shares, y, method=method, early_exit=early_exit)
    assert result.candidates["chosen"].sum() == 1
    assert np.isfinite(result.predict_proba(shares)).all()
    assert len(result.members) == len(result.names)


def test_needs_no_slow_imports():
    code = (
        "import sys, coterie; coterie.select([[0.2], [0.9]] * 9, [0, 1] * 9).candidates;"
        "assert not {'sklearn', 'scipy.stats', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
