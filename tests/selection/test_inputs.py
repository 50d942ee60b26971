"""The forms of predictions; weights, groups and time; costs."""

import numpy as np
import pandas as pd
import pytest
from generated import noisy_shares, useless_shares
from helpers import noisy_votes
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

from coterie import select
from coterie.core.metrics import METRICS
from coterie.selection.searches import METHODS

P, Y = noisy_shares(600, [2, 0.5, 2, 0.6, 1, 1, 3])
NAMES, WORDS = list("abcdefg"), np.array(["no", "yes"])
COSTS = np.array([1, 10, 1, 6, 2, 2, 0.5])
QUICK = {"population_size": 10, "generations": 6, "rounds": 6, "random_state": 0}
every_method = pytest.mark.parametrize("method", METHODS)


@pytest.mark.parametrize(
    "form",
    [
        lambda shares: shares[:, :, 1],
        lambda shares: shares[:, :, 1].astype(np.float32).tolist(),
        lambda shares: pd.DataFrame(shares[:, :, 1], columns=NAMES).astype("Float64"),
        lambda shares: dict(zip(NAMES, shares.swapaxes(0, 1), strict=True)),
        lambda shares: dict(zip(NAMES, shares[:, :, 1].T, strict=True)),
        lambda shares: {
            name: pd.DataFrame(shares[:, at], columns=WORDS)[["yes", "no"]]
            for at, name in enumerate(NAMES)
        },
    ],
)
def test_every_form_gives_the_same(form):
    expected, found = select(P, Y), select(form(P), WORDS[Y])
    np.testing.assert_allclose(found.predict_proba(form(P)), expected.predict_proba(P), atol=1e-4)
    assert found.predict(form(P[:1])).tolist() == WORDS[expected.predict(P[:1])].tolist()


@pytest.mark.parametrize("classes", [2, 3])
def test_labels_beside_probabilities_count_as_one_hot(classes):
    shares, y = noisy_shares(600, [1.5, 0.1], classes)
    words, codes = np.array(list("xyz")), shares[:, 1].argmax(axis=1)
    mixed = {"soft": shares[:, 0, 1] if classes == 2 else shares[:, 0], "hard": words[codes]}
    shares[:, 1] = np.eye(classes)[codes]
    found = select(mixed, words[y])
    assert found.names == ["soft", "hard"]
    expected = select(shares, y).predict_proba(shares)
    np.testing.assert_allclose(found.predict_proba(mixed), expected, atol=1e-4)


def test_new_rows_are_read_by_name_and_as_the_first_were():
    table = pd.DataFrame(P[:, :, 1], columns=NAMES)
    result = select(table, Y + 1)
    np.testing.assert_array_equal(result.predict(table[result.names[::-1]]), result.predict(table))
    assert result.predict(np.ones((1, 7))).tolist() == [2]
    with pytest.raises(ValueError, match=r"nothing from the members \['b'\]"):
        result.predict(table.drop(columns="b"))
    with pytest.raises(ValueError, match="7 members"):
        result.predict(P[:, :3])


def test_a_member_of_only_0_and_1_may_give_other_probabilities_later():
    table = pd.DataFrame({"tree": P[:, 1, 1].round(), "soft": P[:, 0, 1]})
    result = select(table, Y)
    low, middle, high = (result.predict_proba(table.assign(tree=own))[0, 1] for own in (0, 0.4, 1))
    assert low < middle < high


def test_classes_name_the_columns():
    result = select(P[:, :, ::-1], WORDS[Y], classes=["yes", "no"])
    np.testing.assert_array_equal(result.predict(P[:, :, ::-1]), WORDS[select(P, Y).predict(P)])


def test_the_default_on_votes_is_margin():
    labels, y = noisy_votes(200, 9, 3)
    votes, certain = (select(own, y, random_state=0) for own in (labels, np.eye(3)[labels]))
    assert (votes.method, certain.method, votes.names) == ("margin", "margin", certain.names)
    np.testing.assert_array_equal(certain.predict(np.eye(3)[labels]), votes.predict(labels))
    assert select(labels, y, metric="log_loss").method == "blend"


@every_method
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("hard", [False, True])
def test_any_metric_and_weights_in_every_method(method, metric, hard):
    shares, y = noisy_shares(150, [2, 0.5, 2, 1], classes=3, tilt=0.7)
    answers, weights = shares.argmax(axis=2) if hard else shares, 1.0 + np.arange(150) % 4
    held = answers[:90], y[:90], weights[:90]
    options = {"method": method, "metric": metric, "validation": held, **QUICK}
    if hard and metric == "log_loss" and method != "blend":
        with pytest.raises(ValueError, match="log loss needs probabilities"):
            select(answers, y, sample_weight=weights, **options)
        return
    result = select(answers, y, sample_weight=weights, **options)
    for combiner, row in zip(result.combiners, result.candidates.itertuples(), strict=True):
        found = combiner.apply(held[0])
        predicted = combiner.decide(found)
        loss = METRICS[metric].loss(held[1], found, held[2], predicted)
        accuracy = np.average(predicted == held[1], weights=held[2])
        assert (row.validation_loss, row.validation_accuracy) == pytest.approx((loss, accuracy))


@pytest.mark.parametrize("method", ["margin", "greedy", "ranked", "ga"])
def test_the_metric_decides_the_choice(method):
    y = np.arange(1000) % 10 == 0
    eager, shy = y | (np.arange(1000) % 10 == 1), np.arange(1000) % 70 == 0
    table = np.c_[eager, shy]
    chosen = [
        select(table, y, method=method, metric=metric, max_members=1, **QUICK).names
        for metric in ("accuracy", "f1", "roc_auc")
    ]
    assert chosen == [[1], [0], [0]]


@every_method
def test_only_the_ratios_of_weights_matter_and_zero_is_absent(method):
    weights = np.random.default_rng(0).integers(4, size=600).astype(float)
    kept, options = weights > 0, {"method": method, "metric": "log_loss", **QUICK}
    expected = select(P[kept], Y[kept], sample_weight=weights[kept], **options)
    found = select(P, np.where(kept, Y, 1 - Y), sample_weight=1e6 * weights, **options)
    np.testing.assert_allclose(found.predict_proba(P), expected.predict_proba(P), atol=1e-6)
    pd.testing.assert_frame_equal(found.candidates, expected.candidates)


@pytest.mark.parametrize("method", ["blend", "greedy", "margin"])
def test_weights_decide_whose_rows_count(method):
    first = np.arange(600) < 300
    right = 0.1 + 0.8 * Y
    shares = np.c_[np.where(first, right, 1 - right), np.where(first, 1 - right, right)]
    for member, weights in enumerate([1 + 9.0 * first, 10 - 9.0 * first]):
        assert select(shares, Y, method=method, sample_weight=weights, max_members=1).names == [
            member
        ]


@pytest.mark.parametrize("method", ["blend", "greedy"])
@pytest.mark.parametrize("cv", [None, GroupKFold(3)])
def test_groups_stay_on_one_side(method, cv):
    scores = []
    for seed in range(4):
        shares, y = (own.repeat(6, axis=0) for own in useless_shares(90, 150, seed))
        shares = 0.99 * shares + 0.01 * np.random.default_rng(seed).random(shares.shape)
        options = {"method": method, "groups": np.arange(540) // 6, "cv": cv, "random_state": 0}
        table = select(shares, y, **options).candidates
        scores.append(table["validation_accuracy"][table["chosen"]].item())
    assert np.mean(scores) < 0.59


def test_a_groups_rows_are_not_separate_evidence():
    shares, y = noisy_shares(300, [1.0] * 30)
    repeated = select(shares.repeat(10, axis=0), y.repeat(10), groups=np.arange(3000) // 10)
    assert len(repeated.names) <= len(select(shares, y).names) + 1


def test_copies_of_a_row_stay_on_one_side():
    scores = []
    for seed in range(6):
        shares, y = (np.concatenate([own] * 3) for own in useless_shares(100, 100, seed))
        result = select(shares > 0.5, y == 1, random_state=0)
        scores.append(result.candidates["validation_accuracy"].iloc[-1])
    assert np.mean(scores) < 0.58


def test_with_a_time_splitter_the_last_rows_judge():
    cv = TimeSeriesSplit(2)
    found = select(P, Y, method="ranked", cv=cv).candidates
    expected = select(P[:400], Y[:400], method="ranked", validation=(P[400:], Y[400:])).candidates
    pd.testing.assert_frame_equal(found, expected)
    last = select(P, Y, metric="brier", max_members=1, cv=list(cv.split(P))[1:]).candidates
    early = select(P[:400], Y[:400], metric="brier", max_members=1, validation=(P[400:], Y[400:]))
    assert last["validation_loss"][0] == pytest.approx(early.candidates["validation_loss"][0])


@every_method
@pytest.mark.parametrize("max_cost", [0.5, 4, 9])
@pytest.mark.parametrize("early_exit", [None, 0.02])
def test_no_choice_exceeds_the_budget(method, max_cost, early_exit):
    options = {"costs": COSTS, "max_cost": max_cost, "max_members": 3, "early_exit": early_exit}
    result = select(P, Y, method=method, **options, **QUICK)
    assert COSTS[result.support].sum() <= max_cost
    assert result.support.sum() <= 3
    np.testing.assert_allclose(result.candidates["cost"], (result.ensembles > 0) @ COSTS)
    assert result.candidates["cost"].between(0.5, max_cost).all()


@pytest.mark.parametrize("method", ["blend", "greedy", "margin"])
def test_of_two_equal_members_the_cheap_one_is_kept(method):
    twins = {"dear": P[:, 1], "cheap": P[:, 1], "poor": P[:, 6]}
    for unit in (1e-6, 1e6):
        costs = {"cheap": unit, "poor": unit, "dear": 50 * unit}
        assert select(twins, Y, method=method, costs=costs, max_members=1).names == ["cheap"]


def test_several_cheap_members_beat_one_that_takes_the_whole_budget():
    shares, y = noisy_shares(4000, [0.9, 1.1, 1.1, 1.1, 1.1])
    assert select(shares, y, costs=[10, 2, 2, 2, 2], max_cost=10).names == [1, 2, 3, 4]


def test_the_blends_candidates_are_a_front_of_loss_against_cost():
    table = select(P, Y, metric="log_loss", costs=COSTS).candidates
    front = table[~table["chosen"]].sort_values("cost")
    assert front["loss"].is_monotonic_decreasing
    assert front["cost"].iloc[0] <= 1


def test_an_objective_that_is_ignored_gets_a_warning():
    with pytest.warns(UserWarning, match="objective='cost' is ignored"):
        select(P, Y, method="greedy", objective="cost")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"costs": COSTS, "max_cost": 0.1}, "the cheapest, 6, costs 0.5"),
        ({"costs": [1, 2]}, "costs has shape"),
        ({"costs": -COSTS}, "not negative"),
        ({"costs": {0: 1}}, "costs has nothing for"),
        ({"max_cost": np.nan}, "max_cost"),
        ({"early_exit": 2}, "early_exit"),
        ({"early_exit": True}, "early_exit"),
        ({"sample_weight": np.zeros(600)}, "not all zero"),
        ({"sample_weight": [1]}, "sample_weight has shape"),
        ({"groups": [1]}, "groups has shape"),
        ({"groups": np.ones(600), "method": "greedy"}, "groups"),
        ({"cv": 1}, "cv"),
        ({"cv": [([0], [600])]}, "don't fit"),
        ({"validation": (P,)}, "validation must be"),
        ({"predictions": P[:, :, 1] * 2}, "between 0 and 1"),
        ({"predictions": np.where(P > 0.99, np.nan, P)}, "missing"),
        ({"predictions": P[:, :, 1], "y": np.arange(600) % 3}, "only for two"),
        ({"predictions": {"a": P[:, 0], "b": P[:9, 1]}}, "different numbers of rows"),
        ({"predictions": np.broadcast_to(np.nan, (600, 5001))}, "the limit is 5,000"),
        ({"y": Y[:9]}, "600 rows"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        select(**{"predictions": P, "y": Y} | options)


def test_members_whose_indexes_disagree_are_refused():
    y = np.arange(40) % 2
    shares = pd.Series(0.2 + 0.6 * y)
    with pytest.raises(ValueError, match="different orders"):
        select({"a": shares, "b": shares[::-1]}, y)
