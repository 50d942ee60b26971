import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from coterie.report.statistics import accuracy_difference, against_leader, holm, t_tests


def method(accuracies, right=None):
    return SimpleNamespace(
        table=pd.DataFrame({"test_accuracy": accuracies, "cardinality": 5}), right=right
    )


def test_holm():
    np.testing.assert_allclose(holm([0.01, 0.04, 0.03, 0.005, 0.9]), [0.04, 0.09, 0.09, 0.025, 0.9])


def test_t_tests_equal_scipys():
    first, second = np.random.default_rng(0).normal([[0.96], [0.961]], 0.001, (2, 30))
    (row,) = t_tests(
        {"a": method(first), "b": method(second[:9]), "once": method([0.9])}
    ).itertuples()
    assert row.test_accuracy_p == pytest.approx(stats.ttest_ind(first, second[:9]).pvalue)
    assert row.cardinality_p == 1


def test_differences_between_single_runs_equal_scipys():
    first, second = (np.random.default_rng(0).random((2, 500)) < [[0.8], [0.85]]).astype(float)
    pair = method([first.mean()], first), method([second.mean()], second)
    for paired, expected in {
        True: stats.ttest_rel(second, first),
        False: stats.ttest_ind(second, first, equal_var=False),
    }.items():
        assert accuracy_difference(*pair, paired=paired)[1:] == pytest.approx(
            (*expected.confidence_interval(), expected.pvalue)
        )


def test_scattered_replications_widen_the_interval():
    right = np.tile([0.0, 1.0], 250)
    steady, scattered = (
        accuracy_difference(method([0.5], right), method(own, right), paired=True)
        for own in ([0.5, 0.5], [0.4, 0.6])
    )
    assert steady.high == 0 < scattered.high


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
    assert against_leader(table, "a")["b"] == pytest.approx(stats.wilcoxon(gaps).pvalue)


@pytest.mark.parametrize(
    ("run", "figures", "name"), [("digits_run", 10, "digits"), ("table_run", 9, "<b>$x$")]
)
def test_the_page_works_offline_and_leads_with_the_answer(run, figures, name, request, page):
    out, requests = request.getfixturevalue(run) / "out", []
    page.on("request", lambda sent: requests.append(sent.url))
    page.set_viewport_size({"width": 400, "height": 800})
    page.goto((out / "report.html").as_uri())
    model = json.loads((out / "model.json").read_text())
    size, accuracy = model["ensemble"]["cardinality"], model["test_accuracy"]
    assert (
        page.inner_text("h1")
        == f"Use {size} of the {model['pool_size']} members: {accuracy:.2%} test accuracy on {name}"
    )
    assert [url for url in requests if not url.startswith(("data:", "file:"))] == []
    assert (
        page.evaluate("[...document.images].filter(image => image.naturalWidth > 0).length")
        == figures
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    assert "nan" not in page.inner_text("body").lower().split()
