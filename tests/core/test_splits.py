import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coterie.core.repeats import copies_in_features
from coterie.core.splits import Splitter, balanced_parts, folds, joined_groups, stratified_parts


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
        X[:, 0] > 0.5, [120, 120], np.random.default_rng(0), copies_in_features(X, X[:, 0] > 0.5)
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
    joined = joined_groups(np.array([0, 0, 1, 2, 2, 3]), None, np.array([1, 2, 2, 3, 4, 5]))
    assert joined.tolist() == [0, 0, 0, 1, 1, 2]
    assert joined_groups(None, None) is None


@given(st.integers(2, 6), st.integers(0, 99))
def test_folds_test_each_row_once_and_part_no_group(count, seed):
    rng = np.random.default_rng(seed)
    truth, groups = rng.integers(3, size=90), rng.integers(20, size=90)
    pairs = folds(truth, count, rng, groups)
    assert sorted(np.concatenate([test for _, test in pairs])) == list(range(90))
    for train, test in pairs:
        assert len(train) + len(test) == 90
        assert not set(groups[train]) & set(groups[test])


@given(st.integers(0, 999), st.booleans(), st.booleans(), st.booleans())
def test_no_split_parts_a_group_or_a_copy_or_looks_into_the_future(seed, grouped, timed, weighted):
    rng = np.random.default_rng(seed)
    truth, originals = rng.integers(2, size=600), rng.permutation(600) % 570
    X, truth = rng.random((600, 2))[originals], truth[originals]
    groups = rng.integers(200, size=600) if grouped else None
    times = rng.integers(30, size=600) if timed else None
    weights = rng.integers(4, size=600) if weighted else None
    splitter = Splitter(
        truth, rng, 3, groups, times, weights, lambda: copies_in_features(X, truth, timed)
    )
    n_rows = len(splitter.used)
    for train, test in [*splitter.folds, splitter.holdout(), splitter.parts([n_rows / 2] * 2)]:
        assert not set(originals[train]) & set(originals[test])
        assert not grouped or not set(groups[train]) & set(groups[test])
        assert not timed or times[train].max() < times[test].min()
        assert not weighted or weights[np.r_[train, test]].all()


@pytest.mark.parametrize("in_time_order", [False, True])
def test_many_equal_rows_of_mixed_classes_are_separate_cases(in_time_order):
    rng = np.random.default_rng(0)
    kinds = np.arange(60).repeat(50)
    truth = rng.integers(2, size=60)[kinds] ^ (rng.random(3000) < 0.1)
    assert copies_in_features(kinds[:, None], truth, in_time_order) is None


@pytest.mark.parametrize("distinct", ["text", "time"])
def test_rows_that_share_only_a_code_are_no_copies(distinct):
    rng = np.random.default_rng(0)
    shops, numbers = rng.integers(80, size=600), rng.permutation(600)
    columns = {"text": [f"order number {number}" for number in numbers], "time": 1e9 + numbers}
    table = pd.DataFrame({"shop": shops, distinct: columns[distinct]})
    truth = shops % 2 if distinct == "text" else rng.integers(2, size=600)
    assert copies_in_features(table, truth) is None
