"""One way to ask a member: the user's rows, by column name, answered in the user's classes."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import (
    BaggingClassifier,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_extraction import DictVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from coterie import EnsembleSelector, FusionClassifier, RandomSubspacePool
from coterie.fusion.rules import RULES
from coterie.members.members import Members, Query

X, Y = make_classification(300, 6, n_informative=4, n_classes=3, class_sep=2, random_state=0)
TABLE, TEXT = pd.DataFrame(X, columns=["f f", *"edcba"]), np.array(["x", "m", "b"])[Y]
SELECT, FUSE = partial(EnsembleSelector, random_state=0), partial(FusionClassifier, random_state=0)
both = pytest.mark.parametrize("make", [SELECT, FUSE])
POOLS = [
    RandomForestClassifier(7, min_samples_leaf=3, random_state=0),
    BaggingClassifier(n_estimators=7, max_features=0.6, random_state=0),
    RandomSubspacePool(7, n_neighbors=3, random_state=0),
    LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1),
]


def picking(columns, model):
    return make_pipeline(make_column_transformer((StandardScaler(), columns)), model)


@both
@pytest.mark.parametrize("pool", POOLS)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas])
def test_trained_members_get_their_columns_by_name(make, pool, frame):
    trained = FrozenEstimator(clone(pool).fit(TABLE[:100], TEXT[:100]))
    trained = [trained] if isinstance(pool, LGBMClassifier) else trained
    expected = make(trained).fit(TABLE[100:], TEXT[100:]).predict_proba(TABLE)
    other = TABLE.assign(id=range(300)).iloc[:, ::-1]
    model = make(trained).fit(frame(other[100:]), TEXT[100:])
    for rows in (other, TABLE, TABLE.assign(more="text")):
        np.testing.assert_allclose(model.predict_proba(frame(rows)), expected)
    with pytest.raises(ValueError, match="'c'"):
        model.predict(frame(other.drop(columns="c")))


@pytest.mark.parametrize("pool", POOLS[:2])
def test_trees_answer_as_their_own_methods_do(pool):
    holes = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    bag = clone(pool).fit(holes, TEXT)
    model = FUSE(FrozenEstimator(bag), "mean").fit(holes, TEXT)
    np.testing.assert_allclose(model.predict_proba(holes), bag.predict_proba(holes))
    expected = np.transpose([member.predict(holes) for member in model.estimators_])
    np.testing.assert_array_equal(model.classes_[model.members_.codes(holes)], expected)
    with pytest.raises(ValueError, match="features"):
        model.members_.codes(X[:, :2])


@both
@pytest.mark.parametrize("y", [Y + 1, TEXT, 2 * Y - 2])
@pytest.mark.parametrize("pool", POOLS[:2])
def test_a_forests_own_trees_are_refused(make, y, pool):
    trees = [FrozenEstimator(tree) for tree in clone(pool).fit(X, y).estimators_]
    with pytest.raises(ValueError, match="pass the forest"):
        make(trees).fit(X, y)


@both
@pytest.mark.parametrize("labels", [["b", "m", "x", "a"], [1, 2, 3, 0], [0, 1, 3, 2]])
def test_members_that_are_particular_about_labels(make, labels):
    y = np.array(labels)[np.r_[Y[:-1], 3]]  # the last class has one row
    boosting = {"n_estimators": 5, "n_jobs": 1}
    for member in (
        XGBClassifier(**boosting),
        make_pipeline(StandardScaler(), XGBClassifier(**boosting)),
        LGBMClassifier(verbose=-1, class_weight=dict.fromkeys(labels, 2), **boosting),
        LGBMClassifier(verbose=-1, class_weight=dict.fromkeys(range(4), 2), **boosting),
    ):
        assert make([member], cv=2).fit(X, y).score(X, y) > 0.8


@pytest.mark.parametrize("keys", [["b", "m", "x"], [0, 1, 2]])
def test_class_weights_may_name_labels_or_their_positions(keys):
    weighted = LogisticRegression(class_weight=dict(zip(keys, [9, 1, 0.1], strict=True)))
    expected = LogisticRegression(class_weight={"b": 9, "m": 1, "x": 0.1}).fit(X, TEXT)
    model = FUSE([weighted], "mean").fit(X, TEXT)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X))


@pytest.mark.parametrize(
    "make",
    [partial(SELECT, voting="hard")]
    + [partial(FUSE, rule=name) for name, rule in RULES.items() if rule.reads != "probabilities"],
)
def test_votes_and_picks_follow_a_members_own_threshold(make):
    y = Y == 0
    member = FixedThresholdClassifier(GaussianNB(), threshold=0.3).fit(X, y)
    assert (member.predict(X) != member.predict_proba(X).argmax(axis=1)).any()
    model = make([FrozenEstimator(member)] * 3).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), member.predict(X))
    np.testing.assert_array_equal(model.predict_proba(X).argmax(axis=1), member.predict(X))


@pytest.mark.parametrize("make", [SELECT, FUSE, partial(FUSE, rule="shrunk_stabilizer")])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas])
def test_columns_that_no_member_reads_may_hold_anything(make, frame):
    pool = [picking(["a", "b", "c"], model) for model in (GaussianNB(), LogisticRegression())]
    odd = frame(TABLE.assign(e=np.inf, d="text"))
    expected = make(pool).fit(TABLE, Y).predict_proba(TABLE)
    np.testing.assert_allclose(make(pool).fit(odd, pl.Series(Y)).predict_proba(odd), expected)


@both
def test_columns_with_numbers_for_names_may_be_reordered(make):
    table = pd.DataFrame(X)
    model = make([GaussianNB()]).fit(table, Y)
    np.testing.assert_allclose(model.predict_proba(table.iloc[:, ::-1]), model.predict_proba(X))


@both
def test_estimators_nest_to_any_depth(make):
    model = make(FUSE(SELECT([GaussianNB(), LogisticRegression()], max_members=1))).fit(X, TEXT)
    assert len(model.estimators_) == 1


@both
def test_rows_that_are_no_table(make):
    records = TABLE.to_dict("records")
    pool = [make_pipeline(DictVectorizer(), LogisticRegression())]
    assert make(pool).fit(records, TEXT).score(records, TEXT) > 0.8
    assert make([GaussianNB()]).fit(X.tolist(), list(TEXT)).score(X.tolist(), TEXT) > 0.8


def test_a_missing_category_changes_no_other_row():
    table = TABLE.assign(code=pd.Categorical(Y + 2))
    coder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["code"]), remainder="passthrough"
    )
    model = FUSE([make_pipeline(coder, GaussianNB()), picking(["a"], GaussianNB())], "knora_union")
    expected = model.fit(table, Y).predict_proba(table)
    table.loc[0, "code"] = np.nan
    np.testing.assert_allclose(model.predict_proba(table)[1:], expected[1:])


@both
def test_members_are_tuned_and_dropped_as_in_a_voting_classifier(make):
    pool = [("lr", LogisticRegression()), ("nb", GaussianNB()), ("none", "drop")]
    grid = {"pool__lr__alpha": [1e9, 1], "pool__nb": ["drop"]}
    best = GridSearchCV(make(pool), grid, scoring="neg_log_loss", cv=2).fit(X, Y).best_estimator_
    assert [member.alpha for member in best.estimators_] == [1]
    assert isinstance(pool[1][1], GaussianNB)
    with pytest.raises(ValueError, match="no such member"):
        make(pool).set_params(pool__svm__C=1)
    np.testing.assert_allclose(
        FUSE(pool, "mean").fit(X, TEXT).predict_proba(X),
        VotingClassifier(pool, voting="soft").fit(X, TEXT).predict_proba(X),
    )


@both
@pytest.mark.parametrize(
    ("pool", "message"),
    [
        ([FunctionTransformer()], "not a classifier"),
        ([LogisticRegression(alpha=-1)] * 5001, "limit is 5,000"),
        (RandomForestClassifier(5001, max_depth=-1), "limit is 5,000"),
        ({1: GaussianNB(), "1": GaussianNB()}, "different names"),
        ({("a", 1): GaussianNB()}, "text or a number"),
        ([("a", "drop")], "non-empty"),
    ],
    ids=range(6),
)
def test_bad_pools_are_refused_before_any_fit(make, pool, message):
    with pytest.raises(ValueError, match=message):
        make(pool).fit(X, Y)


class Shift(TransformerMixin, BaseEstimator):
    """Writes into its input, as some users' transformers do."""

    calls = []  # noqa: RUF012

    def __init__(self, by):
        self.by = by

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        self.calls.append((self.by, len(X)))
        X += self.by
        return X


def test_equal_preprocessing_runs_once_and_only_on_the_rows_asked_about():
    models = GaussianNB(), LogisticRegression(), DecisionTreeClassifier(), GaussianNB()
    pipelines = [
        make_pipeline(StandardScaler(), Shift(by), "passthrough", model).fit(X[:size], Y[:size])
        for by, size, model in zip((1, 1, 2, 1), (99, 99, 99, 50), models, strict=True)
    ]
    expected = np.stack([pipeline.predict_proba(X) for pipeline in pipelines], axis=1)
    members = Members(dict(enumerate(pipelines)), np.arange(3))
    Shift.calls.clear()
    np.testing.assert_array_equal(members.probabilities(X), expected)
    assert Shift.calls == [(1, 300), (2, 300), (1, 300)]
    Shift.calls.clear()
    query = Query(members, X, "probabilities")
    for member, rows in ((0, np.arange(9)), (1, np.arange(9)), (1, np.array([7, 2]))):
        np.testing.assert_allclose(query(member, rows), expected[rows, member])
    assert Shift.calls == [(1, 9), (1, 2)]


def test_neighbours_share_their_prototypes():
    pool = RandomSubspacePool(5, random_state=0).fit(X[:200], TEXT[:200])
    model = FUSE(FrozenEstimator(pool), "majority").fit(X, TEXT)
    assert {id(member.neighbours_.prototypes) for member in model.estimators_} == {
        id(pool.neighbours_.prototypes)
    }
    np.testing.assert_array_equal(model.classes_[model.members_.codes(X)], pool.predict_members(X))


@both
def test_an_unfitted_stack_is_a_classifier(make):
    stack = StackingClassifier([("bayes", GaussianNB())], cv=2)
    assert make([stack], cv=2).fit(X, TEXT).score(X, TEXT) > 0.8


@pytest.mark.parametrize("pool", POOLS[:2])
def test_a_forest_takes_nullable_columns_as_a_pool_too(pool):
    table = TABLE.round(1).convert_dtypes().assign(whole=pd.array(Y, "Int64"))
    table = table.mask(np.random.default_rng(0).random(table.shape) < 0.1)
    bag = clone(pool).fit(table, TEXT)
    model = FUSE(FrozenEstimator(bag), "mean").fit(table, TEXT)
    np.testing.assert_allclose(model.predict_proba(table), bag.predict_proba(table))


def doubled_in_place(rows):
    rows *= 2
    return np.full((len(rows), 3), 1 / 3)


@pytest.mark.parametrize("rows", [X, TABLE])
@pytest.mark.parametrize(
    "writer",
    [
        make_pipeline(StandardScaler(copy=False), GaussianNB()),
        GridSearchCV(make_pipeline(StandardScaler(copy=False), GaussianNB()), {}, cv=2),
        doubled_in_place,
    ],
)
def test_a_member_that_writes_into_its_rows_changes_nobody_else_s(writer, rows):
    given = rows.copy()
    model = FUSE([writer, GaussianNB()], "mean").fit(given, Y)
    expected = GaussianNB().fit(rows, Y).predict_proba(rows)
    np.testing.assert_allclose(model.members_.probabilities(given)[:, 1], expected)
    np.testing.assert_array_equal(given, rows)


@pytest.mark.parametrize("y", [TEXT, Y, Y == 1])
@pytest.mark.parametrize("is_frozen", [False, True])
@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_catboost_is_a_member_like_any_other(y, is_frozen, voting):
    table = TABLE.assign(plan=np.array(["basic", "plus", "pro"])[Y])
    member = CatBoostClassifier(
        iterations=5, cat_features=["plan"], verbose=0, allow_writing_files=False, thread_count=1
    )
    member = FrozenEstimator(member.fit(table, y)) if is_frozen else member
    model = SELECT([member], cv=2, voting=voting).fit(table.iloc[:, ::-1], y)
    assert model.score(table, y) > 0.95
