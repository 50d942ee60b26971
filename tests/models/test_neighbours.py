import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier

from coterie import RandomSubspacePool
from coterie.models.neighbours import Neighbours

SHAPES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "ties": lambda rng, shape: rng.integers(3, size=shape).astype(float),
    "far from the origin": lambda rng, shape: 1e8 + rng.integers(9, size=shape) / 4,
    "unlike scales": lambda rng, shape: rng.normal(size=shape) * np.logspace(6, -3, shape[1]),
    "outliers": lambda rng, shape: (
        rng.normal(size=shape) * np.where(rng.random((shape[0], 1)) < 0.03, 1e40, 1)
    ),
    "tiny": lambda rng, shape: rng.normal(size=shape) * 1e-60,
    "constant": lambda rng, shape: np.ones(shape),
}


@pytest.mark.parametrize("shape", SHAPES)
@given(
    st.integers(1, 700),
    st.integers(1, 70),
    st.sampled_from([1, 2, 9, 17, 40, 130]),
    st.integers(1, 8),
)
def test_equals_direct_distances(shape, size, queries, width, count):
    rng = np.random.default_rng(size)
    prototypes, points = SHAPES[shape](rng, (size, width)), SHAPES[shape](rng, (queries, width))
    distances = sum((points[:, None, axis] - prototypes[:, axis]) ** 2 for axis in range(width))
    expected = distances.argsort(axis=1, kind="stable")[:, :count]
    index = Neighbours(prototypes, count, np.tile(np.arange(width), (2, 1)))
    found, squared = index.nearest(points)
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_allclose(
        squared, np.take_along_axis(cdist(points, prototypes, "sqeuclidean"), found, 1)
    )
    codes = rng.integers(3, size=size)
    assert index.vote(points, codes)[:, 1].tolist() == [
        np.bincount(row).argmax() for row in codes[expected]
    ]


@pytest.mark.parametrize(("origin", "dtype"), [(10_000, np.float32), (1e8, np.float64)])
def test_close_calls(origin, dtype):
    pool = RandomSubspacePool(1).fit(np.array([[origin], [origin + 1]], dtype), ["first", "second"])
    assert pool.predict(np.array([[origin + 0.75]], dtype)) == ["second"]


def test_ties_go_to_the_first_prototype_in_any_batch():
    pool = RandomSubspacePool(3, n_features=2).fit([[1, 0], [0, 1]], ["z", "a"])
    assert set(pool.predict_members(np.zeros((100_003, 2))).ravel()) == {"z"}


@pytest.mark.parametrize("count", [1, 5])
def test_members_equal_scikit_learn(count):
    X, y = load_digits(return_X_y=True)
    X = (
        X + np.random.default_rng(0).normal(size=X.shape) / 100
    )  # no ties, which it breaks otherwise
    pool = RandomSubspacePool(6, n_features=20, n_neighbors=count, random_state=0).fit(
        X[:900], y[:900] + 5
    )
    predictions = pickle.loads(pickle.dumps(pool)).predict_members(X[900:])
    for columns, own in zip(pool.subspaces_, predictions.T, strict=True):
        assert len(set(columns)) == 20
        rival = KNeighborsClassifier(count).fit(X[:900, columns], y[:900] + 5)
        np.testing.assert_array_equal(own, rival.predict(X[900:, columns]))
    assert pool.predict(X[900:]).tolist() == [np.bincount(row).argmax() for row in predictions]


def test_bad_input():
    with pytest.raises(ValueError, match="NaN"):
        RandomSubspacePool().fit([[0.0], [np.nan]], [0, 1])
    with pytest.raises(ValueError, match="subspaces of 3 features"):
        RandomSubspacePool(n_features=3).fit([[0.0], [1.0]], [0, 1])
