"""A member's columns are matched to classes only as far as the held-out rows bear that out."""

import warnings

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from coterie import EnsembleSelector, FusionClassifier
from coterie.members.listing import members_of, screened
from coterie.members.matching import warn_if_worse_than_chance


def blobs(n_classes, n_rows=600, separation=3.0, seed=0, frequencies=None):
    """Rows whose softmax is the probability of their codes."""
    rng = np.random.default_rng(seed)
    codes = rng.choice(n_classes, n_rows, p=frequencies)
    return rng.normal(size=(n_rows, n_classes)) + separation * np.eye(n_classes)[codes], codes


def by_softmax(rows):
    return softmax(rows, axis=1)


def matched(member, X, y):
    return screened("model", members_of([member])[0], X, y)


def lightgbm_booster(X, codes):
    options = {"objective": "multiclass", "num_class": codes.max() + 1, "verbose": -1}
    return lightgbm.train(options | {"num_threads": 1}, lightgbm.Dataset(X, codes), 3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "labels", [[0, 1, 2], [1, 2, 3], [-1.0, 1.0], [False, True], ["a", "b"], [*map(str, range(12))]]
)
def test_columns_in_a_usual_order_are_taken_without_a_word(labels):
    X, codes = blobs(len(labels))
    y = np.array(labels)[codes]
    assert matched(by_softmax, X, y).predict(X).tolist() == [labels[i] for i in X.argmax(axis=1)]


@pytest.mark.parametrize("labels", [["stay", "churn"], [1, 0], ["low", "mid", "high"]])
def test_another_order_is_followed_and_named_if_the_rows_show_it(labels):
    X, codes = blobs(len(labels))
    with pytest.warns(UserWarning, match="'model' does worse than chance"):
        member = matched(by_softmax, X, np.array(labels)[codes])
    assert member.predict(X).tolist() == [labels[column] for column in X.argmax(axis=1)]


@pytest.mark.parametrize(
    "train",
    [
        lightgbm_booster,
        lambda X, codes: FrozenEstimator(xgboost.XGBClassifier(n_estimators=3).fit(X, codes)),
        lambda X, codes: FrozenEstimator(LogisticRegression().fit(X, codes)),
    ],
)
def test_labels_from_one_are_not_taken_for_codes_when_the_last_is_absent(train):
    X, codes = blobs(4)
    member, held = train(X, codes), codes < 3
    with pytest.raises(ValueError, match=r"'model' .* don't confirm .* give y the numbers"):
        matched(member, X[held], codes[held] + 1)


@pytest.mark.parametrize("absent", [0, 3])
def test_a_class_that_the_held_out_rows_lack_can_still_be_predicted(absent):
    X, codes = blobs(4)
    member = matched(lightgbm_booster(X, codes), X[codes != absent], codes[codes != absent])
    assert member.score(X, codes) > 0.9


@pytest.mark.parametrize("n_common", [0, 200])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_three_rows_of_each_class_tell_sorted_from_numeric_order(n_common, is_sorted):
    labels = sorted(map(str, range(12))) if is_sorted else [*map(str, range(12))]
    codes = np.r_[np.arange(36) % 12, np.arange(n_common) % 2]
    X = np.random.default_rng(0).normal(size=(len(codes), 12)) + 3 * np.eye(12)[codes]
    assert matched(by_softmax, X, np.array(labels)[codes]).classes_.tolist() == labels


@pytest.mark.parametrize("held_labels", [[2], [1, 2], [1.0, 2.0]])
def test_a_classifier_keeps_its_own_labels_if_the_rows_have_only_some(held_labels):
    X, codes = blobs(3)
    model, held = LogisticRegression().fit(X, codes), np.isin(codes, held_labels)
    y = codes[held].astype(type(held_labels[0]))
    assert matched(FrozenEstimator(model), X[held], y).estimator is model


def test_a_member_that_shows_no_order_is_left_out():
    X, codes = blobs(2, separation=0)
    with pytest.warns(UserWarning, match="'model' is left out: it does no better than chance"):
        assert matched(by_softmax, X, np.array(["churn", "stay"])[codes]) == "drop"


@pytest.mark.parametrize("names", [["stay", "churn"], ["p(stay)", "p(churn)"], ["p_churn"]])
def test_columns_that_name_classes_need_no_evidence(names):
    X, codes = blobs(2, n_rows=6)

    def answer(rows):
        return pd.DataFrame(by_softmax(rows)[:, -len(names) :], columns=names)

    member = matched(answer, X, np.array(["stay", "churn"])[codes])
    assert member.classes_.tolist() == ["stay", "churn"]


def test_a_label_with_its_score_is_refused():
    X, codes = blobs(2)

    def answer(rows):
        return pd.DataFrame({"label": rows.argmax(axis=1), "score": by_softmax(rows).max(axis=1)})

    with pytest.raises(ValueError, match="that label's score"):
        matched(answer, X, codes)


def test_a_label_beside_the_second_class_s_probability_is_ignored():
    X, codes = blobs(2)

    def answer(rows):
        return pd.DataFrame({"label": rows.argmax(axis=1), "score": by_softmax(rows)[:, 1]})

    np.testing.assert_allclose(matched(answer, X, codes).predict_proba(X), by_softmax(X))


@given(st.integers(2, 6), st.sampled_from([0.3, 1, 3]), st.integers(0, 10**6))
def test_an_accepted_order_is_never_worse_than_the_true_one(n_classes, separation, seed):
    rng = np.random.default_rng(seed)
    labels = rng.permutation([*"abcdef"][:n_classes])
    X, codes = blobs(n_classes, 1000, separation, seed, rng.dirichlet(np.full(n_classes, 3)))
    try:
        with warnings.catch_warnings(action="ignore"):
            member = matched(by_softmax, X, labels[codes])
    except ValueError:
        assert separation < 3
        return
    assert member == "drop" or member.classes_.tolist() == labels.tolist()


@pytest.mark.parametrize("as_answers", [lambda answers: answers, lambda p: p.argmax(axis=2)])
def test_only_a_member_that_is_worse_than_chance_is_named(as_answers):
    X, codes = blobs(2, separation=0.5)
    noise = by_softmax(np.random.default_rng(1).normal(size=X.shape))
    answers = np.stack([by_softmax(X), by_softmax(-X), noise], axis=1)
    with pytest.warns(UserWarning, match="'reversed' does worse than chance") as caught:
        warn_if_worse_than_chance(["right", "reversed", "noise"], as_answers(answers), codes)
    assert len(caught) == 1


@pytest.mark.parametrize(
    "member",
    [
        xgboost.XGBClassifier(n_estimators=5, objective="binary:logitraw"),
        lightgbm.LGBMClassifier(
            n_estimators=5, verbose=-1, objective=lambda y, raw: (raw - y, np.ones(len(y)))
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:Cannot compute class probabilities")
def test_a_member_that_gives_raw_scores_is_named(member):
    X, codes = blobs(2)
    with pytest.raises(ValueError, match=r"member 'raw' can't be used: .* not probabilities"):
        EnsembleSelector({"linear": LogisticRegression(), "raw": member}, cv=2).fit(X, codes)


def test_a_function_that_gives_logits_is_named():
    with pytest.raises(ValueError, match=r"member 'network' .* softmax"):
        EnsembleSelector({"network": lambda rows: rows}).fit(*blobs(3))


def test_an_early_stopped_booster_answers_with_its_best_iteration():
    X, codes = blobs(2, separation=1)
    table = pd.DataFrame({"a": X[:, 0], "b": pd.Categorical(np.where(X[:, 1] > 0.5, "up", "down"))})
    train, valid = (
        xgboost.DMatrix(table[part], codes[part], enable_categorical=True)
        for part in (slice(300), slice(300, None))
    )
    booster = xgboost.train(
        {"objective": "binary:logistic", "nthread": 1},
        train,
        evals=[(valid, "valid")],
        num_boost_round=50,
        early_stopping_rounds=10,
        verbose_eval=False,
    )
    expected = booster.predict(valid, iteration_range=(0, booster.best_iteration + 1))
    assert not np.allclose(expected, booster.predict(valid), atol=0.01)
    model = FusionClassifier([booster], "mean").fit(table, codes)
    np.testing.assert_allclose(model.predict_proba(table[300:])[:, 1], expected, atol=1e-6)


def test_a_cascade_of_functions_calls_the_costly_one_only_for_rows_in_doubt():
    X, codes = blobs(2, n_rows=4000, separation=2)
    X = np.c_[X[:, 1], -X[:, 0]] - [1, -1]
    y, asked = np.array(["no", "yes"])[codes], []

    def cheap(rows):
        return 1 / (1 + np.exp(-2 * (rows[:, 0] + 0.5 * rows[:, 1])))

    def costly(rows):
        asked.append(len(rows))
        return 1 / (1 + np.exp(-2 * rows[:, 1]))

    selector = EnsembleSelector(
        {"cheap": cheap, "costly": costly}, costs=[1, 100], early_exit=0.005, random_state=0
    )
    selector.fit(X, y)
    asked.clear()
    assert selector.score(X, y) > 0.9
    assert 0 < sum(asked) < len(X) / 2
