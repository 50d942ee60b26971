import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.datasets import make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from coterie import FusionClassifier, instability
from coterie.fusion.stabilizer import Influence
from coterie.models.subspaces import Subspace

TINY = {"step": 1e-7}


class Counting(LogisticRegression):
    rows_asked = 0

    def predict_proba(self, X):
        self.rows_asked += len(X)
        return super().predict_proba(X)


def smooth_case(seed):
    X, y = make_classification(
        90, 4, n_informative=3, n_redundant=0, n_classes=3, random_state=seed
    )
    models = LogisticRegression(alpha=10), LogisticRegression(alpha=0.1), GaussianNB()
    return [FrozenEstimator(model.fit(X[:50], y[:50])) for model in models], X[50:], y[50:]


def test_instability_equals_the_analytic_gradient():
    X, y = make_classification(50, 5, random_state=0)
    X *= [1, 10, 0.1, 3, 1]
    model = LogisticRegression().fit(X, y)
    chances = model.predict_proba(X)
    expected = 2 * chances.prod(axis=1) ** 2 * (model.coef_**2).sum()
    np.testing.assert_allclose(instability(model, X, **TINY), expected, rtol=1e-4, atol=1e-12)
    np.testing.assert_allclose(instability(model, X[:1], scale=1, **TINY), expected[:1], rtol=1e-4)
    estimates = instability(model, np.tile(X, (400, 1)), max_features=2, **TINY)
    np.testing.assert_allclose(estimates.reshape(400, 50).mean(axis=0), expected, rtol=0.25)


def test_the_default_step_is_a_tenth_of_each_deviation_and_skips_constants():
    table = pd.DataFrame({"a": [0, 1, 2, 5], "b": [0.1] * 4})
    model, step = LogisticRegression().fit(table, [0, 0, 1, 1]), table["a"].std(ddof=0) / 10
    slopes = (model.predict_proba(table + np.array([step, 0])) - model.predict_proba(table)) / step
    np.testing.assert_allclose(instability(model, table), (slopes**2).sum(axis=1))


def test_a_subspace_member_is_moved_only_in_its_own_features():
    X, y = make_classification(30, 20, random_state=0)
    member = Subspace(Counting(), np.array([3, 7])).fit(X, y)
    values = instability(FrozenEstimator(member), X)
    assert member.estimator_.rows_asked == 30 * 3
    np.testing.assert_allclose(values, instability(member.estimator_, X[:, [3, 7]]))


@given(st.integers(0, 999))
def test_theorem_1(seed):
    pool, X, y = smooth_case(seed)
    model = FusionClassifier(pool, rule="stabilizer", form="stable", **TINY).fit(X, y)
    assert (
        instability(model, X, **TINY).sum()
        <= min(instability(member, X, **TINY).sum() for member in pool) * 1.001
    )


@given(st.integers(0, 999), st.sampled_from(["correct", "nearest"]))
def test_theorem_2(seed, form):
    pool, X, y = smooth_case(seed)
    model = FusionClassifier(pool, rule="stabilizer", form=form, **TINY).fit(X, y)
    right = np.array([member.predict(X) == y for member in pool])
    values = np.array([instability(member, X, **TINY) for member in pool])
    bounds = np.where(right | ~right.any(axis=0), values, np.inf).min(axis=0)
    assert model.score(X, y) == right.any(axis=0).mean()
    assert (instability(model, X, **TINY) <= bounds * 1.001 + 1e-6).all()


def test_weights_follow_equation_6():
    pool, X, y = smooth_case(0)
    model = FusionClassifier(pool, rule="stabilizer").fit(X, y)
    queries = np.random.default_rng(0).normal(size=(25, 4)) * 2
    objects, points = ((own - X.mean(axis=0)) / X.std(axis=0) for own in (X, queries))
    variance = np.sort(cdist(objects, objects, "sqeuclidean"))[:, 1].max()
    distances = cdist(points, objects, "sqeuclidean")
    weights = (
        softmax(-distances / (2 * variance) - np.log(distances), axis=1)
        @ np.eye(3)[model.rule_.owners]
    )
    np.testing.assert_allclose(model.member_weights(queries), weights, atol=1e-10)
    answers = np.stack([member.predict_proba(queries) for member in pool], axis=1)
    np.testing.assert_allclose(
        model.predict_proba(queries), np.einsum("sm,smc->sc", weights, answers), atol=1e-10
    )


def test_duplicates_share_the_weight_unless_left_out():
    influence = Influence(np.array([[1.0], [1.0], [1.0], [2.0]]), np.array([0, 0, 1, 2]), 3)
    np.testing.assert_allclose(influence.weights(np.array([[1.0]]), [1.0])[0], [[2 / 3, 1 / 3, 0]])
    np.testing.assert_allclose(
        influence.weights(np.array([[1.0]]), [1.0], leave_out=True)[0], [[0, 0, 1]]
    )


def test_members_without_weight_are_not_asked():
    X, y = make_classification(100, 4, random_state=0)
    useful, contrary = Counting(C=1e-3).fit(X, y), Counting(C=1e3).fit(X, y)
    model = FusionClassifier(
        [FrozenEstimator(useful), FrozenEstimator(contrary)], rule="stabilizer", form="nearest"
    ).fit(X, y)
    useful.rows_asked = contrary.rows_asked = 0
    model.predict(X + 0.01)
    assert useful.rows_asked + contrary.rows_asked == 100


def test_memory_does_not_grow_as_queries_times_objects():
    rng = np.random.default_rng(0)
    influence, queries = (
        Influence(rng.random((5000, 4)), rng.integers(3, size=5000), 3),
        rng.random((20_000, 4)),
    )
    influence.weights(queries[:1], [1.0])
    tracemalloc.start()
    influence.weights(queries, [1.0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000 * 20_000 * 8 / 8


def test_one_row_needs_a_scale():
    with pytest.raises(ValueError, match="scale="):
        instability(smooth_case(0)[0][0], np.ones((1, 4)))
