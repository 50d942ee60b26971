"""No score comes from rows that a fit saw, and no row's answer depends on other rows."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from coterie import EnsembleSelector, FusionClassifier
from coterie.fusion.rules import RULES
from coterie.selection.searches import METHODS

SELECT = partial(EnsembleSelector, population_size=8, generations=4, cv=3, random_state=0)
FUSE = partial(FusionClassifier, cv=3, random_state=0)
MAKERS = {name: partial(SELECT, method=name) for name in METHODS}
MAKERS |= {f"rule {name}": partial(FUSE, rule=name) for name in RULES}
MAKERS |= {"early exit": partial(SELECT, early_exit=0.02)}
MAKERS |= {"early exit of votes": partial(SELECT, early_exit=0.02, voting="hard")}
TREES = [ExtraTreeClassifier(random_state=seed) for seed in range(4)]


def noise(size, copies=1):
    """Sorted by class, with an id, and with rows that repeat but for their id."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(size, 4)).repeat(copies, axis=0), columns=list("abcd"))
    return table.assign(id=range(len(table))), np.arange(len(table)) * 2 // len(table)


def without_id(models):
    by_name = make_column_transformer(("passthrough", list("abcd")))
    by_code = FunctionTransformer(lambda table: table[list("abcd")].to_numpy())
    return [
        make_pipeline(clone(by_code if at else by_name), clone(model))
        for at, model in enumerate(models)
    ]


def reported(selector):
    return selector.candidates_["validation_accuracy"][selector.candidates_["chosen"]][0]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("frozen", [False, True])
def test_selectors_report_chance_on_noise(method, frozen):
    table, y = noise(450, copies=3)
    pool = without_id(TREES)
    if frozen:
        other = table.sample(frac=1, random_state=0) + 0.5
        pool = [FrozenEstimator(member.fit(other, y)) for member in pool]
    assert reported(SELECT(pool, method=method).fit(table, y)) < 0.61


@pytest.mark.parametrize("rule", RULES)
def test_rules_learn_nothing_from_an_id(rule):
    table, y = noise(800)
    model = FUSE(without_id(TREES), rule, cv=2).fit(table[::2], y[::2])
    assert model.score(table[1::2], y[1::2]) < 0.58


@pytest.mark.parametrize("name", MAKERS)
def test_a_row_is_predicted_alike_alone_in_any_batch_and_in_any_column_order(name):
    X, y = make_classification(400, 5, n_informative=3, n_classes=3, random_state=1)
    table = pd.DataFrame(X, columns=list("abcde"))
    models = GaussianNB(), DecisionTreeClassifier(max_depth=3, random_state=0), *TREES[:3]
    pool = [FrozenEstimator(clone(model).fit(table[:100], y[:100])) for model in models]
    model, rng = MAKERS[name](pool).fit(table[100:300], y[100:300]), np.random.default_rng(0)
    shares, labels = model.predict_proba(table), model.predict(table)
    np.testing.assert_array_equal(labels, shares.argmax(axis=1))
    for size in (1, 1, 2, 7, 90):
        rows = rng.choice(400, size)
        batch = table.iloc[rows, rng.permutation(5)]
        np.testing.assert_allclose(model.predict_proba(batch), shares[rows], atol=1e-9)
        np.testing.assert_array_equal(model.predict(batch), labels[rows])


@pytest.mark.parametrize("cv", [3, KFold(3, shuffle=True, random_state=0)])
@pytest.mark.parametrize("kind", ["array", "sparse", "text"])
def test_copies_of_a_row_never_judge_each_other(cv, kind):
    rng = np.random.default_rng(0)
    X, y = rng.random((300, 3)).repeat(3, axis=0), rng.integers(2, size=300).repeat(3)
    texts = [f"w{int(1e9 * row[0])} all" for row in X]
    rows = {"array": X, "sparse": sparse.csr_array(X), "text": texts}[kind]
    member = make_pipeline(CountVectorizer(), TREES[0]) if kind == "text" else TREES[0]
    assert reported(SELECT([member], cv=cv).fit(rows, y)) < 0.62


def test_a_few_kinds_of_row_are_not_taken_for_copies():
    rng = np.random.default_rng(0)
    kinds = rng.integers(60, size=3000)
    y = rng.integers(2, size=60)[kinds] ^ (rng.random(3000) < 0.1)
    assert reported(SELECT(TREES[:1]).fit(kinds[:, None], y)) > 0.85


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
@pytest.mark.parametrize("pool", [[KNeighborsClassifier(3)], RandomForestClassifier(9)])
def test_groups_stay_on_one_side(cv, pool):
    rng, groups = np.random.default_rng(0), np.arange(400).repeat(4)
    X = rng.normal(size=(400, 4))[groups] + rng.normal(size=(1600, 4)) / 100
    y = rng.integers(2, size=400)[groups]
    assert reported(SELECT(pool, cv=3).fit(X, y)) > 0.8
    assert reported(SELECT(pool, cv=cv).fit(X, y, groups=groups)) < 0.65
    fused = FUSE(pool, cv=cv).fit(X, y, groups=groups)
    assert fused.predict_proba(X).max(axis=1).mean() < 0.65


class Spy(GaussianNB):
    """Fails if asked about a row that is no later than those it was trained on."""

    def fit(self, X, y):
        self.latest_ = X[:, 0].max()
        return super().fit(X, y)

    def predict_proba(self, X):
        assert X[:, 0].min() > self.latest_
        return super().predict_proba(X)


@pytest.mark.parametrize("name", ["blend", "margin", "rule auto", "rule knora_union"])
def test_splitters_may_leave_rows_untested(name):
    X, y = make_classification(200, 4, random_state=0)
    X[:, 0], y[:50] = np.arange(200) / 200, 0  # the first fold trains on one class
    MAKERS[name]([Spy(), LogisticRegression()], cv=TimeSeriesSplit(3)).fit(X, y)
    splits = ShuffleSplit(2, test_size=0.4, random_state=0).split(X)
    assert MAKERS[name]([LogisticRegression()], cv=splits).fit(X, y).score(X, y) > 0.7


def test_the_trees_that_are_judged_are_the_trees_that_are_kept():
    X, y = make_classification(400, random_state=0)
    train, test = np.arange(250), np.arange(250, 400)
    forest = RandomForestClassifier(15, min_samples_leaf=5, random_state=0)
    trained = FrozenEstimator(clone(forest).fit(X[train], y[train]))
    np.testing.assert_allclose(
        SELECT(forest, cv=[(train, test)]).fit(X, y).predict_proba(X),
        SELECT(trained).fit(X[test], y[test]).predict_proba(X),
    )


@pytest.mark.parametrize("pool", [RandomForestClassifier(20, random_state=0), TREES])
def test_a_rule_over_a_selector_learns_from_unseen_rows(pool):
    table, y = noise(900)
    X = table.drop(columns="id")
    model = FUSE(SELECT(pool, max_members=3)).fit(X, y)
    assert len(model.estimators_) <= 3
    assert model.predict_proba(X).max(axis=1).mean() < 0.62
