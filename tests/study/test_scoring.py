import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, softmax

from coterie.core.metrics import METRICS
from coterie.study.scoring import ScoredRows, score_parts


@pytest.mark.parametrize("copies", [1, 4])
@pytest.mark.parametrize("name", METRICS)
def test_the_parts_spread_as_the_score_does_over_new_samples(name, copies):
    metric, rng, scores, errors = METRICS[name], np.random.default_rng(0), [], []
    groups = np.repeat(np.arange(300), copies) if copies > 1 else None
    for at in range(300):
        chances = expit(rng.normal(-1, 2, 300))
        truth = np.repeat(rng.random(300) < chances, copies).astype(int)
        probabilities = np.repeat(np.c_[1 - chances, chances], copies, axis=0)
        scores.append(metric.score(truth, probabilities))
        if at < 12:
            parts = score_parts(metric, truth, probabilities, None, groups)
            assert parts.mean() == pytest.approx(scores[-1])
            errors.append(parts.std(ddof=1) / np.sqrt(len(parts)))
    assert np.mean(errors) == pytest.approx(np.std(scores), rel=0.2)


def drawn(rng, rows, classes=2, offset=0.0, spread=1.5, skew=0.0, group_size=1):
    """A calibrated model's answers. `offset` makes the last class rare; `skew`, weights uneven."""
    groups = np.arange(rows) // group_size
    logits = rng.normal(0, spread, (groups[-1] + 1, classes))
    logits[:, -1] += offset
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)[groups]
    probabilities = softmax(logits[groups] + rng.normal(0, 0.2, (rows, classes)), axis=1)
    weights = rng.lognormal(0, skew, rows) if skew else None
    groups = groups if group_size > 1 else None
    return ScoredRows(truth, probabilities, probabilities.argmax(axis=1), weights, groups)


SOURCES = {
    "plain": {},
    "nearly separable": {"spread": 10},
    "a class of 4%": {"offset": -4.8},
    "skewed weights": {"skew": 1.5},
    "groups of five": {"group_size": 5},
    "all at once": {"offset": -3, "skew": 1, "group_size": 2, "classes": 3},
}


@pytest.mark.parametrize("source", SOURCES)
def test_the_interval_of_100_rows_covers_the_score_on_new_rows(source):
    rng = np.random.default_rng(0)
    population = drawn(rng, 100_000, **SOURCES[source])
    samples = [drawn(rng, 100, **SOURCES[source]) for _ in range(60)]
    covered = {}
    for metric in METRICS.values():
        lows, highs = np.transpose([sample.interval(metric) for sample in samples])
        score = population.score(metric)
        covered[metric.name] = np.mean((lows <= score) & (score <= highs))
    assert np.mean([*covered.values()]) >= 0.94
    assert min(covered.values()) >= 0.88, covered  # 2.5 standard errors below 0.95


@pytest.mark.parametrize("name", METRICS)
def test_the_interval_of_many_rows_is_no_wider_than_it_must_be(name):
    metric, rng = METRICS[name], np.random.default_rng(0)
    samples = [drawn(rng, 2000) for _ in range(200)]
    width = np.mean([np.ptp(sample.interval(metric)) for sample in samples[:10]])
    assert width == pytest.approx(3.92 * np.std([each.score(metric) for each in samples]), rel=0.2)


@pytest.mark.parametrize(("right", "rows"), [(30, 30), (29, 30), (0, 30), (80, 100), (967, 1000)])
def test_an_accuracy_gets_nearly_the_exact_binomial_interval(right, rows):
    predicted = (np.arange(rows) >= right).astype(int)
    found = ScoredRows(np.zeros(rows, int), np.eye(2)[predicted], predicted)
    exact = stats.binomtest(right, rows).proportion_ci()
    assert found.interval(METRICS["accuracy"]) == pytest.approx(tuple(exact), abs=1.2 / rows)


@pytest.mark.parametrize("name", ["roc_auc", "f1", "log_loss"])
def test_blocks_of_many_rows_spread_as_the_jackknifes_do(name, monkeypatch):
    rows = drawn(np.random.default_rng(0), 30_000, skew=0.5, group_size=3)
    quick = rows.parts(METRICS[name])
    monkeypatch.setattr("coterie.study.scoring._MANY_ROWS", 10**6)
    jackknife = rows.parts(METRICS[name])
    assert quick.mean() == pytest.approx(jackknife.mean())
    assert 0 < np.std(quick - jackknife) < 0.2 * jackknife.std()
