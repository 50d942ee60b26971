"""Steps that pipelines share are fitted once in each fold, with the same result."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from coterie import EnsembleSelector
from coterie.core.parallel import joblib_map
from coterie.core.splits import Splitter
from coterie.members.members import Members
from coterie.members.training import Pool

X, Y = make_classification(200, 5, random_state=0)
FOLDS = list(KFold(4).split(X))


class CountingScaler(StandardScaler):
    fits = 0

    def fit(self, X, y=None):
        CountingScaler.fits += 1
        return super().fit(X)


def members():
    first, second = CountingScaler(copy=False), MinMaxScaler(copy=False)
    return {
        "frozen": FrozenEstimator(GaussianNB().fit(X[:30], Y[:30])),
        "both": make_pipeline(first, second, LogisticRegression()),
        "alone": LogisticRegression(alpha=10),
        "both again": make_pipeline(first, second, GaussianNB()),
        "first only": make_pipeline(first, LogisticRegression()),
    }


def pool_of(members, n_jobs=None):
    return Pool(members, X, Y, Splitter(Y, np.random.default_rng(0), FOLDS), joblib_map(n_jobs))


def test_out_of_fold_answers_are_scikit_learns():
    expected = [
        cross_val_predict(member, X, Y, cv=FOLDS, method="predict_proba")
        for member in members().values()
    ]
    answers = pool_of(members()).held_out(Members.probabilities, share_steps=True)
    np.testing.assert_allclose(answers, np.stack(expected, axis=1))


def test_a_shared_step_is_fitted_once_in_each_fold():
    before = CountingScaler.fits
    pool_of(members()).held_out(Members.probabilities, share_steps=True)
    assert CountingScaler.fits - before == len(FOLDS)


@pytest.mark.parametrize("name", ["both", "first only"])
def test_a_trained_member_is_the_whole_pipeline(name):
    trained = pool_of(members()).train().estimators[name]
    expected = clone(members()[name]).fit(X.copy(), Y)
    assert trained.named_steps.keys() == expected.named_steps.keys()
    np.testing.assert_allclose(trained.predict_proba(X.copy()), expected.predict_proba(X.copy()))


def test_an_untrained_forest_fits_on_a_few_repeated_rows_with_any_seed():
    corners = np.array([[1, 3], [2, 1], [3, 3], [4, 1]]).repeat(4, axis=0)
    labels = np.array([1, 2, 1, 2]).repeat(4)
    for seed in range(40):
        model = EnsembleSelector(RandomForestClassifier(5), random_state=seed).fit(corners, labels)
        assert set(model.predict(corners)) <= {1, 2}
