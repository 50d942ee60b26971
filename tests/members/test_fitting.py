"""One member is trained as scikit-learn's own meta-estimators would train it."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from xgboost import XGBClassifier

from coterie.members.fitting import fit_member, weight_parameter

X, CODES = make_classification(120, 5, random_state=0)
Y = np.array(["stay", "churn"])[CODES]
WEIGHTS, GROUPS = np.random.default_rng(0).exponential(size=120) ** 2, np.arange(120) % 12
PAIR = [("linear", LogisticRegression()), ("bayes", GaussianNB())]


def assert_same(model, expected):
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X))


@pytest.mark.parametrize(
    "member, argument",
    [
        (VotingClassifier(PAIR, voting="soft"), "sample_weight"),
        (StackingClassifier(PAIR, cv=2), "sample_weight"),
        (GridSearchCV(LogisticRegression(), {"alpha": [10, 1]}, cv=2), "sample_weight"),
        (make_pipeline(StandardScaler(), "passthrough", GaussianNB()), "gaussiannb__sample_weight"),
    ],
)
def test_weights_reach_the_inside_of_meta_estimators(member, argument):
    expected = clone(member).fit(X, Y, **{argument: WEIGHTS})
    assert_same(fit_member(member, X, Y, WEIGHTS, groups=GROUPS), expected)
    assert weight_parameter(member) == argument


def test_a_vote_with_a_member_that_takes_no_weights_gets_none():
    member = VotingClassifier([*PAIR, ("near", KNeighborsClassifier())], voting="soft")
    assert weight_parameter(member) is None
    assert_same(fit_member(member, X, Y, WEIGHTS), clone(member).fit(X, Y))


@pytest.mark.parametrize("to_scaler, to_classifier", [(True, True), (True, False), (False, True)])
def test_fit_requests_are_followed(to_scaler, to_classifier):
    with config_context(enable_metadata_routing=True):
        member = make_pipeline(
            StandardScaler().set_fit_request(sample_weight=to_scaler),
            LogisticRegression(alpha=100).set_fit_request(sample_weight=to_classifier),
        )
        expected = clone(member).fit(X, Y, sample_weight=WEIGHTS)
    assert_same(fit_member(member, X, Y, WEIGHTS, groups=GROUPS), expected)


@pytest.mark.parametrize(
    "member",
    [
        GridSearchCV(LogisticRegression(), {"alpha": [10, 1]}, cv=GroupKFold(3)),
        CalibratedClassifierCV(GaussianNB(), cv=GroupKFold(3)),
        make_pipeline(StandardScaler(), GridSearchCV(GaussianNB(), {}, cv=GroupKFold(3))),
    ],
)
def test_groups_reach_a_member_s_own_splitter(member):
    with config_context(enable_metadata_routing=True):
        expected = clone(member).fit(X, Y, groups=GROUPS)
    assert_same(fit_member(member, X, Y, groups=GROUPS), expected)


class Timed(TransformerMixin, BaseEstimator):
    def fit(self, X, y, times=None):
        self.times_ = times
        return self

    def transform(self, X):
        return X


def test_a_step_that_takes_times_gets_them():
    times = np.arange(len(Y))
    model = fit_member(make_pipeline(Timed(), GaussianNB()), X, Y, times=times)
    np.testing.assert_array_equal(model[0].times_, times)


def test_a_member_s_own_error_is_not_retried():
    calls = []

    def refuse(rows):
        calls.append(len(rows))
        raise ValueError("not these rows")

    with pytest.raises(ValueError, match="not these rows"):
        fit_member(make_pipeline(FunctionTransformer(refuse), GaussianNB()), X, Y)
    assert calls == [len(Y)]


def test_xgboost_among_a_search_s_candidates_learns_text_labels():
    candidates = {"gaussiannb": [XGBClassifier(n_estimators=3, n_jobs=1)]}
    model = fit_member(GridSearchCV(make_pipeline(GaussianNB()), candidates, cv=2), X, Y)
    assert model.score(X, Y) > 0.9


@pytest.mark.parametrize("rows", [X, pd.DataFrame(X)])
def test_training_leaves_the_rows_as_they_were(rows):
    given = rows.copy()
    fit_member(make_pipeline(StandardScaler(copy=False), GaussianNB()), given, Y)
    np.testing.assert_array_equal(given, rows)


def test_catboost_learns_its_categorical_columns():
    table = pd.DataFrame({"plan": np.where(CODES, "basic", "pro"), "spend": X[:, 0]})
    member = CatBoostClassifier(
        iterations=5, cat_features=["plan"], verbose=0, allow_writing_files=False, thread_count=1
    )
    assert fit_member(member, table, Y, WEIGHTS).score(table, Y) == 1
    assert not member.is_fitted()
