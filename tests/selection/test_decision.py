"""Thresholds for metrics and for users' decisions, judged on new rows."""

import re

import numpy as np
import pytest
from generated import noisy_shares, useless_shares
from scipy.special import expit, logit
from sklearn import metrics

from coterie import select
from coterie.core.answers import MemberAnswers
from coterie.core.metrics import ACCURACY, METRICS
from coterie.selection.combiners import combiner_from, mean, vote
from coterie.selection.decision import Decision, with_decision

NOISES = [0.5, 0.7, 0.7, 1, 1, 2]
P, Y = noisy_shares(4000, NOISES, tilt=3.5)
NEW, NEW_Y = noisy_shares(30_000, NOISES, seed=1, tilt=3.5)
WORDS = np.array(["stay", "churn"])  # the rare class is the first in sorted order


def cost_of(predicted, miss_cost=10):
    return miss_cost * np.sum(predicted < NEW_Y) + np.sum(predicted > NEW_Y)


def lowest_cost(scores):
    return min(cost_of(scores > cut) for cut in np.quantile(scores, np.linspace(0, 1, 200)))


@pytest.mark.parametrize("metric", ["f1", "mcc", "balanced_accuracy", "f1_macro"])
def test_probabilities_stay_calibrated(metric):
    result = select(P, Y, metric=metric)
    assert result.predict_proba(NEW)[:, 1].mean() == pytest.approx(NEW_Y.mean(), abs=0.01)


def test_predict_applies_the_threshold_to_the_positive_class():
    result = select(P[:, :, ::-1], WORDS[Y], metric="f1")
    flagged = result.predict_proba(NEW[:, :, ::-1])[:, 0] > result.threshold
    assert (result.positive, result.threshold < 0.45) == ("churn", True)
    np.testing.assert_array_equal(result.predict(NEW[:, :, ::-1]), WORDS[flagged.astype(int)])


@pytest.mark.parametrize("method", ["blend", "greedy", "margin"])
@pytest.mark.parametrize("positive", [None, "stay"])
@pytest.mark.parametrize("metric", ["f1", "jaccard", "average_precision"])
def test_scores_are_the_positive_classs(metric, positive, method):
    answers = WORDS[P[:600].argmax(axis=2)] if method == "margin" else P[:600, :, ::-1]
    y, label = WORDS[Y[:600]], positive or "churn"
    options = {"method": method, "rounds": 3, "validation": (answers, y)}
    result = select(answers, y, metric=metric, positive=positive, **options)
    if metric == "average_precision":
        said = result.predict_proba(answers)[:, int(label == "stay")]
    else:
        said = result.predict(answers)
    expected = getattr(metrics, f"{metric}_score")(y, said, pos_label=label)
    (loss,) = result.candidates.query("chosen")["validation_loss"]
    assert loss == pytest.approx((metric != "jaccard") - expected)


@pytest.mark.parametrize("method", ["blend", "greedy", "margin"])
def test_a_miss_cost_gets_nearly_the_cheapest_threshold(method):
    answers, new = (P.argmax(axis=2), NEW.argmax(axis=2)) if method == "margin" else (P, NEW)
    result = select(answers, Y, method=method, decision={"miss_cost": 10}, random_state=0)
    assert cost_of(result.predict(new)) < 1.05 * lowest_cost(result.predict_proba(new)[:, 1])


@pytest.mark.parametrize(("slope", "offset"), [(1, 0), (1, 3), (0.02, 0), (6, 0)])
def test_a_member_that_is_not_calibrated_gets_its_own_threshold(slope, offset):
    known, new = (expit(slope * logit(answers[:, :1, 1]) + offset) for answers in (P, NEW))
    member = with_decision(mean([1], 2), MemberAnswers(known, Y, 2), ACCURACY, Decision(10))
    assert cost_of(member.decide(member.apply(new))) < 1.04 * lowest_cost(new[:, 0])


def test_a_vote_flags_every_row_if_misses_cost_enough():
    rows = MemberAnswers(P.argmax(axis=2), Y, 2)
    voters = with_decision(vote(np.ones(6), 2), rows, ACCURACY, Decision(miss_cost=1000))
    assert voters.decide(voters.apply(rows.answers)).all()


@pytest.mark.parametrize("metric", ["f1", "mcc", "balanced_accuracy"])
def test_a_model_does_not_beat_itself(metric):
    blend = select(P[:, :1], Y, metric=metric).combiner
    alone = with_decision(mean([1], 2), MemberAnswers(P, Y, 2), METRICS[metric])
    new = MemberAnswers(NEW, NEW_Y, 2)
    losses = [combiner.loss(new, METRICS[metric]) for combiner in (blend, alone)]
    assert losses[0] == pytest.approx(losses[1], abs=0.01)


@pytest.mark.parametrize("method", ["blend", "greedy"])
@pytest.mark.parametrize(("name", "least"), [("precision", 0.6), ("recall", 0.9)])
def test_a_requirement_holds_on_new_rows_with_little_to_spare(name, least, method):
    reached = []
    for seed in range(2, 10):
        answers, y = noisy_shares(3000, NOISES, seed=seed, tilt=3)
        options = {"method": method, "rounds": 4, "random_state": 0}
        result = select(answers, y, decision={f"min_{name}": least}, **options)
        new, new_y = noisy_shares(10_000, NOISES, seed=1, tilt=3)
        reached.append(getattr(metrics, f"{name}_score")(new_y, result.predict(new)))
    assert np.mean(np.array(reached) >= least) >= 0.75
    assert np.median(reached) < least + 0.12


def test_an_unreachable_precision_names_one_that_can_be_reached():
    with pytest.raises(ValueError, match="can't be reached") as error:
        select(P, Y, decision={"min_precision": 0.999}, random_state=0)
    best = float(re.findall(r"0\.\d+", str(error.value))[-1])
    assert select(P, Y, decision={"min_precision": best}, random_state=0).predict(NEW).any()


def test_luck_in_a_large_pool_is_no_precision():
    with pytest.raises(ValueError, match="can't be reached"):
        select(*useless_shares(400, 300), decision={"min_precision": 0.75}, random_state=0)


def test_a_threshold_adds_no_ambiguity():
    plain, tuned = (select(P[:, :1], Y, metric=name).candidates for name in ("accuracy", "f1"))
    assert tuned["ambiguity"].tolist() == plain["ambiguity"].tolist()


def test_a_decision_survives_json():
    combiner = select(P, Y, decision={"miss_cost": 4}).combiner
    assert combiner_from(combiner.as_dict()).threshold(1) == combiner.threshold(1) != 0.5


@pytest.mark.parametrize(
    ("decision", "message"),
    [
        ({"cost": 2}, "unknown decision 'cost'"),
        ({}, "exactly one"),
        ({"miss_cost": 2, "min_recall": 0.5}, "miss_cost and min_recall"),
        ({"miss_cost": 0}, "above 0"),
        ({"miss_cost": "10"}, "a number"),
        ({"min_recall": 90}, "at most 1"),
        ({"min_precision": np.nan}, "at most 1"),
        (0.3, "must be a dict"),
    ],
)
def test_bad_decisions(decision, message):
    with pytest.raises(ValueError, match=message):
        select(P, Y, decision=decision)


def test_a_decision_needs_two_classes():
    with pytest.raises(ValueError, match="two classes, but there are 3"):
        select(*noisy_shares(60, [1], classes=3), decision={"miss_cost": 2})
