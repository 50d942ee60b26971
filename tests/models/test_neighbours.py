import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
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
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape) ** 3,
    "tight clusters": lambda rng, shape: (
        rng.integers(3, size=(shape[0], 1)) + rng.normal(size=shape) * 1e-4
    ),
    "tiny": lambda rng, shape: rng.normal(size=shape) * 1e-60,
    "squares underflow": lambda rng, shape: rng.normal(size=shape) * 1e-162,
    "squares overflow": lambda rng, shape: rng.normal(size=shape) * 3e153,
    "constant": lambda rng, shape: np.ones(shape),
}


def direct_search(prototypes, queries, count):
    """The indices and squared distances of the nearest prototypes, the first one on ties."""
    with np.errstate(over="ignore"):
        distances = sum(
            (queries[:, None, axis] - prototypes[:, axis]) ** 2 for axis in range(queries.shape[1])
        )
    indices = distances.argsort(axis=1, kind="stable")[:, :count]
    return indices, np.take_along_axis(distances, indices, axis=1)


def assert_exact(prototypes, queries, count):
    expected, expected_distances = direct_search(prototypes, queries, count)
    neighbours = Neighbours(prototypes, count)
    indices, distances = neighbours.nearest(queries)
    np.testing.assert_array_equal(indices, expected)
    np.testing.assert_array_equal(distances, expected_distances)
    np.testing.assert_array_equal(np.sort(neighbours.indices(queries)[0]), np.sort(expected))
    for query in range(0, len(queries), 7):  # a query that is alone takes a shorter way
        np.testing.assert_array_equal(neighbours.nearest(queries[[query]])[0][0], expected[query])


@pytest.mark.parametrize("shape", SHAPES)
@given(
    st.integers(1, 700),
    st.integers(1, 70),
    st.sampled_from([1, 2, 9, 17, 40, 130]),
    st.sampled_from([1, 2, 5, 8, 100]),
)
def test_equals_direct_distances(shape, n_prototypes, n_queries, width, count):
    rng = np.random.default_rng(n_prototypes)
    draw = SHAPES[shape]
    assert_exact(draw(rng, (n_prototypes, width)), draw(rng, (n_queries, width)), count)


@pytest.mark.parametrize("width", [1, 3, 33])
@pytest.mark.parametrize("count", [1, 4])
def test_queries_at_any_distance_from_the_prototypes(width, count):
    rng = np.random.default_rng(0)
    lengths = np.r_[np.logspace(-1, 6, 400), np.logspace(6, 307, 30)]
    queries = rng.normal(size=(len(lengths), width)) * lengths[:, None]
    assert_exact(rng.normal(size=(600, width)), queries, count)


@pytest.mark.parametrize("width", [2, 20])
def test_queries_between_the_outliers_and_the_rest(width):
    rng = np.random.default_rng(0)
    prototypes = rng.normal(size=(600, width))
    prototypes[:20] *= 60
    queries = prototypes[rng.integers(20, size=500)] * rng.random((500, 1))
    assert_exact(prototypes, queries, 1)


@pytest.mark.parametrize("width", [2, 16, 48])
@pytest.mark.parametrize("distance", [0.01, 1, 3, 300])
def test_neighbours_that_differ_by_less_than_a_step_of_the_grid(width, distance):
    rng = np.random.default_rng(0)
    prototypes = np.repeat(rng.normal(size=(60, width)), 10, axis=0)
    prototypes += rng.normal(size=prototypes.shape) * 3e-4
    queries = prototypes + rng.normal(size=prototypes.shape) * distance
    assert_exact(prototypes, queries, 1)


@pytest.mark.parametrize("n_queries", [0, 1, 17, 2500])
def test_each_subspace_votes_with_its_nearest_prototypes(n_queries):
    rng = np.random.default_rng(0)
    prototypes, queries = rng.normal(size=(300, 9)), rng.normal(size=(n_queries, 9))
    codes = rng.integers(3, size=300)
    subspaces = np.array([rng.permutation(9)[:4] for _ in range(5)])
    votes = Neighbours(prototypes, 4, subspaces).vote(queries, codes)
    for columns, subspace_votes in zip(subspaces, votes.T, strict=True):
        indices, _ = direct_search(prototypes[:, columns], queries[:, columns], 4)
        assert subspace_votes.tolist() == [np.bincount(row).argmax() for row in codes[indices]]


def test_joined_subspaces_answer_as_they_do_alone():
    rng = np.random.default_rng(0)
    prototypes, queries = rng.standard_cauchy((300, 9)).round(), rng.normal(size=(20, 9))
    parts = [Neighbours(prototypes.copy(), 3, [rng.permutation(9)[:2]]) for _ in range(4)]
    joined = parts[0].join(*parts[1:])
    expected = np.concatenate([part.indices(queries) for part in parts])
    np.testing.assert_array_equal(joined.indices(queries), expected)
    np.testing.assert_array_equal(joined.only(-1).indices(queries), expected[-1:])


@pytest.mark.parametrize(
    "other", [(np.eye(3) * 2, 1), (np.eye(3), 2), (np.eye(3), 1, [[0, 1]]), (np.eye(4, 3), 1)]
)
def test_unlike_neighbours_do_not_join(other):
    with pytest.raises(ValueError, match="same prototypes"):
        Neighbours(np.eye(3), 1).join(Neighbours(*other))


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
    # Noise removes the ties, which scikit-learn breaks in another way.
    X = X + np.random.default_rng(0).normal(size=X.shape) / 100
    pool = RandomSubspacePool(6, n_features=20, n_neighbors=count, random_state=0).fit(
        X[:900], y[:900] + 5
    )
    predictions = pickle.loads(pickle.dumps(pool)).predict_members(X[900:])
    for columns, labels in zip(pool.subspaces_, predictions.T, strict=True):
        assert len(set(columns)) == 20
        rival = KNeighborsClassifier(count).fit(X[:900, columns], y[:900] + 5)
        np.testing.assert_array_equal(labels, rival.predict(X[900:, columns]))
    assert pool.predict(X[900:]).tolist() == [np.bincount(row).argmax() for row in predictions]


def test_bad_input():
    with pytest.raises(ValueError, match="NaN"):
        RandomSubspacePool().fit([[0.0], [np.nan]], [0, 1])
    with pytest.raises(ValueError, match="subspaces of 3 features"):
        RandomSubspacePool(n_features=3).fit([[0.0], [1.0]], [0, 1])
