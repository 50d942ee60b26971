import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coterie.data.splits import balanced_parts, repeat_groups, stratified_parts


@given(st.lists(st.integers(1, 60), min_size=2, max_size=6), st.integers(0, 99))
def test_parts_cover_the_rows_in_proportion(class_sizes, seed):
    labels = np.repeat(np.arange(len(class_sizes) + 1), [*class_sizes, 30])
    shares = [0.5, 0.3, 0.2]
    parts = stratified_parts(labels, np.multiply(shares, len(labels)), np.random.default_rng(seed))
    assert sorted(np.concatenate(parts)) == list(range(len(labels)))
    assert set(labels[parts[0]]) == set(labels)
    for part, share in zip(parts, shares, strict=True):
        counts = np.bincount(labels[part], minlength=len(class_sizes) + 1)
        assert abs(counts - share * np.bincount(labels)).max() <= 3


def test_repeated_rows_stay_on_one_side():
    X = np.repeat(np.random.default_rng(0).random((80, 2)), 3, axis=0)
    first, second = stratified_parts(
        X[:, 0] > 0.5, [120, 120], np.random.default_rng(0), repeat_groups(X)
    )
    assert len(first) == len(second) == 120
    assert not set(X[first, 1]) & set(X[second, 1])


def test_balanced_parts_nest_and_refuse_too_much():
    labels = np.repeat([3, 5], [40, 90])
    short, long = (
        balanced_parts(labels, [20, size], np.random.default_rng(0)) for size in (10, 50)
    )
    assert short[0].tolist() == long[0].tolist()
    assert short[1].tolist() == long[1][:10].tolist()
    assert (labels[long[1]] == 3).sum() == 25
    with pytest.raises(ValueError, match="class 3 has 40"):
        balanced_parts(labels, [50, 40], np.random.default_rng(0))
