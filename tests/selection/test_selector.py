import pickle
from functools import partial

import numpy as np
import pytest
from sklearn import config_context
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, log_loss, make_scorer
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from coterie import EnsembleSelector, FusionClassifier, select
from coterie.members import latency
from coterie.members.members import Members
from coterie.selection.combiners import mean

X, Y = make_classification(3000, 10, n_informative=6, n_classes=3, random_state=0)
TRAIN, HELD, NEW = slice(500), slice(500, 2000), slice(2000, None)
MODELS = {
    "logistic": LogisticRegression(),
    "bayes": GaussianNB(),
    "tree": DecisionTreeClassifier(min_samples_leaf=10, random_state=0),
    "knn": KNeighborsClassifier(9),
}
POOL = {name: FrozenEstimator(model.fit(X[TRAIN], Y[TRAIN])) for name, model in MODELS.items()}
SHARES = np.stack([model.predict_proba(X) for model in MODELS.values()], axis=1)
Selector = partial(EnsembleSelector, random_state=0)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric": "roc_auc"},
        {"metric": make_scorer(f1_score, average="macro")},
        {"costs": [1, 1, 2, 30], "max_cost": 4},
        {"costs": [1, 1, 2, 30], "early_exit": 0.02},
    ],
    ids=str,
)
def test_predicts_as_select_does(options):
    weights, groups = 1 + np.arange(1500) % 3, np.arange(1500) // 2
    model = Selector(POOL, **options).fit(X[HELD], Y[HELD], weights, groups)
    found = select(SHARES[HELD], Y[HELD], sample_weight=weights, groups=groups, **options)
    np.testing.assert_allclose(model.predict_proba(X), found.predict_proba(SHARES))
    np.testing.assert_array_equal(model.asked(X), found.asked(SHARES))
    assert not model.member_weights(X)[~model.asked(X)].any()
    np.testing.assert_allclose(model.member_weights(X).sum(axis=1), 1)


def test_probabilities_are_real_by_default():
    model = Selector(POOL).fit(X[HELD], Y[HELD])
    best = min(log_loss(Y[NEW], own) for own in SHARES[NEW].swapaxes(0, 1))
    assert log_loss(Y[NEW], model.predict_proba(X[NEW])) < best
    np.testing.assert_allclose(model.member_weights(X[:1])[0, model.support_], model.weights_)


def test_hard_voting_reads_only_labels_in_a_blend_too():
    model = Selector(POOL, voting="hard", method="blend").fit(X[HELD], Y[HELD])
    found = select(SHARES[HELD].argmax(axis=2), Y[HELD], method="blend")
    np.testing.assert_allclose(model.predict_proba(X), found.predict_proba(SHARES.argmax(axis=2)))


class Counting(DecisionTreeClassifier):
    rows_asked = 0

    def predict(self, X):
        self.rows_asked += len(X)
        return super().predict(X)


def test_early_exit_runs_only_the_members_that_it_says():
    trees = [Counting(max_features=3, random_state=at).fit(X[TRAIN], Y[TRAIN]) for at in range(40)]
    model = Selector([*map(FrozenEstimator, trees)], early_exit=0.01).fit(X[HELD], Y[HELD])
    asked = model.asked(X[NEW])
    for tree in trees:
        tree.rows_asked = 0
    model.predict(X[NEW])
    assert [tree.rows_asked for tree in trees] == asked.sum(axis=0).tolist()
    assert asked.sum(axis=1).mean() < 0.8 * model.support_.sum()


def test_costs_go_by_name_or_position_and_count_dropped_members():
    pool = [("gone", "drop"), *POOL.items()]
    for costs in ([0, 5, 5, 1, 5], {"knn": 5, "tree": 1, "bayes": 5, "logistic": 5}):
        model = Selector(pool, costs=costs, max_cost=2).fit(X[HELD], Y[HELD])
        assert (model.names_, model.support_.tolist()) == (["tree"], [0, 0, 0, 1, 0])
    with pytest.raises(ValueError, match="cheapest, 'b'"):
        Selector(dict.fromkeys("ab", LogisticRegression(alpha=-1)), costs=[3, 2], max_cost=1).fit(
            X, Y
        )


class Slow:
    """Takes its milliseconds on a clock of its own, on which every seventh call is held up."""

    now = calls = 0

    def __init__(self, model, milliseconds):
        self.model, self.milliseconds, self.classes_ = model, milliseconds, model.classes_
        self.predict = model.predict

    def predict_proba(self, X):
        Slow.calls += 1
        Slow.now += (self.milliseconds + 50 * (Slow.calls % 7 == 0)) / 1000
        return self.model.predict_proba(X)


@pytest.mark.parametrize("early_exit", [None, 0.02])
def test_a_latency_budget_holds_for_the_row_that_asks_everyone(monkeypatch, early_exit):
    monkeypatch.setattr(latency, "perf_counter", lambda: Slow.now)
    monkeypatch.setattr(latency, "_seconds_waited", lambda: 0)
    times = dict(zip(MODELS, (2, 2, 3, 20), strict=True))
    pool = {name: FrozenEstimator(Slow(MODELS[name], times[name])) for name in MODELS}
    for limit in (2.1, 7, 40):
        model = Selector(pool, max_latency_ms=limit, early_exit=early_exit).fit(X[HELD], Y[HELD])
        np.testing.assert_allclose(model.costs_, list(times.values()))
        assert model.latency_ms_ == pytest.approx(sum(times[name] for name in model.names_))
        assert model.latency_ms_ <= limit
        assert ("knn" in model.names_) == (limit == 40)
    with pytest.raises(ValueError, match=r"max_latency_ms=1: the cheapest, '(logistic|bayes)'"):
        Selector(pool, max_latency_ms=1).fit(X[HELD], Y[HELD])


def test_weights_reach_the_members_or_a_warning_names_them():
    weights = np.where(Y == 0, 10.5, 1)
    member = make_pipeline(StandardScaler(), GaussianNB())
    with config_context(enable_metadata_routing=True):
        model = Selector([member]).fit(X, Y, weights)
    assert model.estimators_[0][-1].class_count_.sum() == weights.sum()
    with pytest.warns(UserWarning, match="KNeighborsClassifier"):
        Selector([member, KNeighborsClassifier()]).fit(X[:99], Y[:99], weights[:99])


def test_a_selector_from_a_choice_already_made():
    labels = np.array(["a", "b", "c"])
    y = labels[Y]
    members = {"f": RandomForestClassifier(3).fit(X, y), "g": GaussianNB().fit(X, y)}
    model = EnsembleSelector.of(Members.of(members, labels), mean([0, 1, 0, 3], 3))
    expected = (members["f"].predict_proba(X) + 3 * members["g"].predict_proba(X)) / 4
    np.testing.assert_allclose(model.predict_proba(X), expected)
    np.testing.assert_array_equal(model.predict(X), labels[expected.argmax(axis=1)])
    assert FusionClassifier(FrozenEstimator(model)).fit(X, labels[Y]).score(X, labels[Y]) > 0.8


def test_the_candidates_are_scored_only_when_they_are_read_or_saved():
    model = Selector(POOL).fit(X[HELD], Y[HELD])
    assert "candidates_" not in vars(model)
    copy = pickle.loads(pickle.dumps(model))
    assert copy.candidates_["chosen"].sum() == 1
    assert "_selection" not in vars(copy)
    assert len(model.set_params(max_members=1).fit(X[HELD], Y[HELD]).candidates_["chosen"]) == 1
