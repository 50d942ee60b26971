from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from coterie.papers.rankings import against_leader, corrected_t_test, holm, t_tests


def test_holm():
    np.testing.assert_allclose(holm([0.01, 0.04, 0.03, 0.005, 0.9]), [0.04, 0.09, 0.09, 0.025, 0.9])


def test_t_tests_equal_scipys():
    first, second = np.random.default_rng(0).normal([[0.96], [0.961]], 0.001, (2, 30))
    samples = {"a": first, "b": second[:9], "once": [0.9]}
    methods = {
        name: SimpleNamespace(table=pd.DataFrame({"score": scores, "size": 5}))
        for name, scores in samples.items()
    }
    assert t_tests(methods, "score")["p"].item() == pytest.approx(
        stats.ttest_ind(first, second[:9]).pvalue
    )
    assert t_tests(methods, "size")["p"].item() == 1


def test_the_corrected_t_test_by_hand():
    # The mean is 0.03 and the variance 0.00025, so t = 0.03 / sqrt(0.00025 x (1/5 + 1/4)) = 2.828.
    gaps = np.array([0.01, 0.02, 0.03, 0.04, 0.05])
    assert corrected_t_test(gaps, 1 / 4) == pytest.approx(0.04742, abs=1e-5)
    assert corrected_t_test(np.full(5, 0.01), 1 / 4) == pytest.approx(stats.binomtest(5, 5).pvalue)


@pytest.mark.parametrize("rules", [2, 5])
def test_equal_rules_raise_false_alarms_near_one_time_in_twenty(rules):
    rng, alarms, shared = np.random.default_rng(0), 0, np.sqrt(0.5)  # by splits that overlap
    for _ in range(400):
        scores = pd.DataFrame(
            shared * rng.normal(size=rules) + rng.normal(size=(8, rules))
        ).add_prefix("rule")
        table = scores.assign(task="t", split=range(8), oracle=1)
        alarms += (against_leader(table, scores.mean().idxmax(), 0.5) < 0.05).any()
    assert 0.02 < alarms / 400 < 0.08


def test_rules_are_tested_over_tasks_not_splits():
    gaps = np.random.default_rng(0).normal(0.01, 0.01, 12)
    table = pd.DataFrame(
        {
            "task": np.repeat(range(12), 3),
            "split": 0,
            "a": 0.9,
            "b": 0.9 - np.repeat(gaps, 3),
            "oracle": 1,
        }
    )
    assert against_leader(table, "a", 0.5)["b"] == pytest.approx(stats.wilcoxon(gaps).pvalue)
