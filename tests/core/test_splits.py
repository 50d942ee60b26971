import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coterie.core.splits import (
    balanced_parts,
    folds,
    joined_groups,
    repeat_groups,
    stratified_parts,
)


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


def test_rows_that_share_any_grouping_are_joined():
    joined = joined_groups(["a", "a", "b", "c", "c", "d"], None, [1, 2, 2, 3, 4, 5])
    assert joined.tolist() == [0, 0, 0, 1, 1, 2]
    assert joined_groups(None, None) is None
    with pytest.raises(ValueError, match="missing"):
        joined_groups(["a", None])


@given(st.integers(2, 6), st.integers(0, 99))
def test_folds_test_each_row_once_and_part_no_group(count, seed):
    rng = np.random.default_rng(seed)
    truth, groups = rng.integers(3, size=90), rng.integers(20, size=90)
    pairs = folds(truth, count, rng, groups)
    assert sorted(np.concatenate([test for _, test in pairs])) == list(range(90))
    for train, test in pairs:
        assert len(train) + len(test) == 90
        assert not set(groups[train]) & set(groups[test])
