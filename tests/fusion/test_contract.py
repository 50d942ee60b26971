"""What holds for every rule."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from coterie import FusionClassifier, load_model, save_model
from coterie.core.answers import MemberAnswers
from coterie.core.metrics import ACCURACY
from coterie.fusion.rules import RULES

X, Y = make_blobs(360, centers=[(0, 0), (4, 0), (2, 4)], cluster_std=1.1, random_state=0)
# Every object backs a member in the stabilizer, and KNORA-Eliminate counts neighbours in a row.
WEIGHTED = [name for name, rule in RULES.items() if rule.trained]
WEIGHTED = [name for name in WEIGHTED if name not in ("stabilizer", "knora_eliminate")]


@pytest.fixture(params=RULES)
def rule(request):
    return request.param


def members(y=Y):
    models = GaussianNB(), DecisionTreeClassifier(max_depth=3, random_state=0), LogisticRegression()
    return [FrozenEstimator(model.fit(X[:120], y[:120])) for model in models]


def fused(rule, pool, rows=slice(120, 240), y=Y):
    return FusionClassifier(pool, rule=rule, random_state=0).fit(X[rows], y[rows])


@pytest.mark.filterwarnings("ignore")
def test_check_estimator(rule):
    check_estimator(
        FusionClassifier([GaussianNB(), DecisionTreeClassifier(random_state=0)], rule=rule, cv=2)
    )


def test_probabilities_are_sound_near_and_far(rule):
    model, queries = fused(rule, members()), np.r_[X[120:], [[1e6, -1e6]]]
    shares = model.predict_proba(queries)
    assert shares.min() >= 0
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    np.testing.assert_array_equal(model.predict(queries), shares.argmax(axis=1))
    np.testing.assert_allclose(model.predict_proba(queries[200:201]), shares[200:201], atol=1e-9)
    assert model.score(X[240:], Y[240:]) > 0.85


@pytest.mark.parametrize("labels", [[1, 2, 3], [-1, 0, 11], ["a", "b", "c"]])
def test_any_labels(rule, labels):
    labels = np.array(labels)
    predicted = fused(rule, members(labels[Y]), y=labels[Y]).predict(X)
    np.testing.assert_array_equal(predicted, labels[fused(rule, members()).predict(X)])


def test_members_that_know_different_classes(rule):
    pool = [FrozenEstimator(GaussianNB().fit(X[absent != Y], Y[absent != Y])) for absent in (2, 0)]
    model = fused(rule, pool)
    assert model.predict_proba(X).shape == (360, 3)
    assert model.predict([[4.5, -0.5]]) == [1]


def test_a_class_that_validation_lacks_can_be_predicted(rule):
    assert fused(rule, members(), np.flatnonzero(Y != 2)).predict([[2, 5]]) == [2]


@pytest.mark.parametrize("rows", [np.arange(5), np.repeat(np.arange(5), 3), np.zeros(4, int)])
def test_few_or_repeated_validation_rows(rule, rows):
    np.testing.assert_allclose(fused(rule, members(), rows).predict_proba(X).sum(axis=1), 1)


def test_saving(rule, tmp_path):
    save_model(model := fused(rule, members()), tmp_path / "model.skops")
    np.testing.assert_allclose(
        load_model(tmp_path / "model.skops").predict_proba(X), model.predict_proba(X)
    )


@pytest.mark.parametrize("rule", WEIGHTED)
@pytest.mark.parametrize(("odd_weight", "expected"), [(1.5, Y), (1e-6, (Y + 1) % 3)])
def test_weights_say_which_rows_matter(rule, odd_weight, expected):
    is_odd = np.arange(360) % 2
    pool = [FrozenEstimator(GaussianNB().fit(X, y)) for y in (Y, (Y + 1) % 3)]
    model = FusionClassifier(pool, rule, n_neighbors=15, random_state=0)
    model.fit(X, np.where(is_odd, Y, (Y + 1) % 3), np.where(is_odd, odd_weight, 1e-3))
    assert model.score(X, expected) > 0.8


def test_a_row_of_no_weight_is_absent(rule):
    kept = np.arange(120, 360) % 2 == 0
    y = np.where(kept, Y[120:], (Y[120:] + 1) % 3)
    weighted = FusionClassifier(members(), rule, random_state=0).fit(X[120:], y, kept * 1.0)
    expected = fused(rule, members(), slice(120, None, 2)).predict(X)
    np.testing.assert_array_equal(weighted.predict(X), expected)


def test_known_answers_train_the_same_rule(rule):
    labels, rows = np.array(["a", "b", "c"]), slice(120, 240)
    pool = members(labels[Y])
    answers = np.stack([member.predict_proba(X[rows]) for member in pool], axis=1)
    model = FusionClassifier(None, rule, random_state=0).fit_answers(
        dict(enumerate(pool)), labels, X[rows], Y[rows], answers
    )
    np.testing.assert_array_equal(model.predict(X), labels[fused(rule, members()).predict(X)])


@pytest.mark.parametrize("rule", [name for name, rule in RULES.items() if not rule.local])
def test_a_rule_is_a_combiner_of_known_answers(rule):
    model = fused(rule, members())
    answers = np.stack([member.predict_proba(X) for member in members()], axis=1)
    loss = model.rule_.loss(MemberAnswers(answers, Y, 3), ACCURACY)
    assert loss == pytest.approx(1 - model.score(X, Y))
