import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from coterie.report.statistics import Score, difference


def scores(*samples):
    return [Score(sample.mean(), sample) for sample in samples]


def test_a_difference_equals_scipys_paired_test():
    first, second = (np.random.default_rng(0).random((2, 500)) < [[0.8], [0.85]]).astype(float)
    expected = stats.ttest_rel(second, first)
    assert difference(*scores(first, second))[1:] == pytest.approx(
        (*expected.confidence_interval(), expected.pvalue)
    )


def test_parts_that_do_not_pair_up_get_welchs_test():
    first, second = np.split(np.random.default_rng(0).normal(size=140), [100])
    expected = stats.ttest_ind(second, first, equal_var=False)
    assert difference(*scores(first, second)).p == pytest.approx(expected.pvalue)


@given(st.floats(0, 0.6), st.integers(1, 20))
def test_intervals_and_p_values_agree(shift, comparisons):
    first, second = np.random.default_rng(0).normal([[0], [shift]], 1, (2, 200))
    found = difference(*scores(first, second), comparisons)
    assert found.significant == (not found.low <= 0 <= found.high)
    assert found.p == pytest.approx(min(1, comparisons * stats.ttest_rel(first, second).pvalue))


def test_scattered_replications_widen_the_interval():
    right = np.tile([0.0, 1.0], 250)
    steady, scattered = (
        difference(Score(0.5, right), Score(0.5, right, replications))
        for replications in ([0.5, 0.5], [0.4, 0.6])
    )
    assert steady.high == 0 < scattered.high
