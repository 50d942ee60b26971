"""What holds for both estimators that take a pool."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from helpers import customers, sh
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine, make_classification
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, scale
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from coterie import EnsembleSelector, FusionClassifier, RandomSubspacePool, save_model
from coterie.members.members import Members
from coterie.models.neighbours import NeighbourClassifier

X, Y = load_wine(return_X_y=True)
X = scale(X)
MEMBERS = [GaussianNB(), DecisionTreeClassifier(random_state=0), LogisticRegression()]
both = pytest.mark.parametrize(
    "make", [partial(EnsembleSelector, random_state=0), partial(FusionClassifier, random_state=0)]
)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        RandomSubspacePool(5),
        NeighbourClassifier(3),
        EnsembleSelector(MEMBERS),
        EnsembleSelector(MEMBERS, method="greedy", voting="soft"),
        EnsembleSelector(RandomSubspacePool(4, n_features=1)),
        EnsembleSelector(RandomForestClassifier(4)),
        FusionClassifier(RandomSubspacePool(4)),
        FusionClassifier(BaggingClassifier(n_estimators=3)),
    ],
    ids=str,
)
def test_check_estimator(estimator):
    # A bootstrap draws rows, and to a selection only the weights' ratios matter.
    unlike = isinstance(estimator, EnsembleSelector) or "Bagging" in str(estimator)
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    expected = dict.fromkeys(checks if unlike else (), "a weight is not a number of copies")
    check_estimator(estimator, expected_failed_checks=expected)


@both
@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(
    "pool",
    [
        RandomSubspacePool(9, random_state=0),
        BaggingClassifier(n_estimators=9, max_features=0.5, random_state=0),
        RandomForestClassifier(9, random_state=0),
    ],
)
def test_every_kind_of_pool(make, frozen, pool):
    y = np.array(["x", "m", "b"])[Y]
    pool = FrozenEstimator(clone(pool).fit(X[::3], y[::3])) if frozen else pool
    assert make(pool).fit(X[1::3], y[1::3]).score(X[2::3], y[2::3]) > 0.8


def test_bagged_members_get_their_own_columns():
    bag = BaggingClassifier(n_estimators=7, max_features=0.5, random_state=0).fit(
        X[::2], Y[::2] + 4
    )
    fused = FusionClassifier(FrozenEstimator(bag), rule="mean").fit(X[1::2], Y[1::2] + 4)
    np.testing.assert_allclose(fused.predict_proba(X), bag.predict_proba(X))


@both
def test_frozen_members_stay_trained_in_a_grid_search(make):
    trained = LogisticRegression().fit(X, Y)
    weights = trained.coef_.copy()
    search = GridSearchCV(make([FrozenEstimator(trained)]), {"cv": [2, 3]}, cv=2).fit(
        X[::4], Y[::4]
    )
    assert search.best_estimator_.estimators_[0].estimator is trained
    np.testing.assert_array_equal(trained.coef_, weights)


def test_out_of_fold_answers_never_come_from_a_copy_of_the_row():
    rng = np.random.default_rng(0)
    points, noise = np.tile(rng.random((200, 3)), (3, 1)), np.tile(rng.integers(2, size=200), 3)
    pool = EnsembleSelector([NeighbourClassifier()])._open_pool(points, noise, None, None, rng)
    codes = pool.held_out(Members.codes)
    assert (codes[:, 0] == noise).mean() < 0.62


def test_selector_keeps_only_the_chosen_members_refitted_on_all_rows():
    selector = EnsembleSelector(
        [(f"m{at}", GaussianNB(var_smoothing=10.0**at)) for at in range(-3, 4)], max_members=2
    ).fit(X, Y)
    assert len(selector.estimators_) == selector.support_.sum() <= 2
    assert selector.names_ == [f"m{at - 3}" for at in np.flatnonzero(selector.support_)]
    assert all(member.class_count_.sum() == len(X) for member in selector.estimators_)


def test_selector_predicts_as_it_scored():
    points, y = make_classification(300, n_informative=5, n_classes=4, random_state=0)
    pool = RandomSubspacePool(20, n_features=5, random_state=0).fit(points[:100], y[:100])
    selector = EnsembleSelector(FrozenEstimator(pool), method="greedy", random_state=0).fit(
        points[100:], y[100:]
    )
    both_sets = (
        133 * selector.candidates_["accuracy"] + 67 * selector.candidates_["validation_accuracy"]
    ) / 200
    assert selector.score(points[100:], y[100:]) == pytest.approx(both_sets[0])


def test_selector_feeds_fusion():
    selector = EnsembleSelector(RandomSubspacePool(15), max_members=4, random_state=0)
    fitted = clone(selector).fit(X[::2], Y[::2])
    for pool in (selector, FrozenEstimator(fitted), fitted.estimators_):
        model = make_pipeline(StandardScaler(), FusionClassifier(pool, random_state=0)).fit(
            X[1::2], Y[1::2]
        )
        assert len(model[-1].estimators_) <= 4
        assert model.score(X[::2], Y[::2]) > 0.8


@pytest.mark.parametrize(
    "make", [EnsembleSelector, FusionClassifier, partial(FusionClassifier, rule="stabilizer")]
)
def test_data_frames_with_text_and_members_that_pick_columns(make):
    table = customers()[1:]
    y = table.pop("outcome")
    picker = make_column_transformer((StandardScaler(), ["spend"]), (OneHotEncoder(), ["plan"]))
    model = make(
        [make_pipeline(picker, LogisticRegression()), make_pipeline(picker, GaussianNB())]
    ).fit(table, y)
    assert model.score(table, y) > 0.8
    for columns in (table.columns[::-1], ["plan", "spend"]):
        np.testing.assert_array_equal(
            model.predict_proba(table[columns]), model.predict_proba(table)
        )
    with pytest.raises(ValueError, match="'plan'"):
        model.predict(table.drop(columns="plan"))


@both
def test_members_that_take_text_or_have_no_probabilities(make):
    texts, y = (
        ["good film", "bad film", "a good book", "a bad book"] * 8,
        pd.Series([True, False] * 16),
    )
    pool = [
        make_pipeline(CountVectorizer(), model) for model in (MultinomialNB(), RidgeClassifier())
    ]
    assert make(pool).fit(texts, y).predict(["bad", "good"]).tolist() == [False, True]


@both
def test_saved_models_predict_alike_in_a_new_process(make, tmp_path):
    model = make([*MEMBERS, RandomSubspacePool(3)]).fit(X, Y)
    save_model(model, tmp_path / "model.skops")
    (tmp_path / "model.pickle").write_bytes(pickle.dumps(model))
    np.savez(tmp_path / "rows.npz", X=X, expected=model.predict_proba(X))
    (tmp_path / "check.py").write_text(
        "import pickle, numpy, coterie\n"
        "rows = numpy.load('rows.npz')\n"
        "for model in coterie.load_model('model.skops'), pickle.load(open('model.pickle', 'rb')):\n"
        "    print(numpy.allclose(model.predict_proba(rows['X']), rows['expected']))\n"
    )
    assert sh("python check.py", tmp_path).split() == ["True", "True"]
