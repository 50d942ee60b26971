import numpy as np
import pytest
from generated import noisy_shares
from helpers import noisy_votes
from sklearn.metrics import log_loss

from coterie import select
from coterie.core.answers import MemberAnswers
from coterie.core.metrics import METRICS, metric_of

NOISES, COSTS = [0.5, 0.5, 0.6, 0.6, 0.9, 1.0], np.array([30, 30, 20, 20, 1, 1])


def fitted(method, rows, allowance, seed=0):
    """A selection, and new rows for it."""
    if method == "margin":
        (answers, y), costs = noisy_votes(rows + 10_000, 40, 4, seed), None
    else:
        (answers, y), costs = noisy_shares(rows + 10_000, NOISES, 3, seed), COSTS
    options = {"metric": "accuracy", "rounds": 8, "random_state": 0}
    result = select(
        answers[:rows], y[:rows], method=method, costs=costs, early_exit=allowance, **options
    )
    return result, answers[rows:], y[rows:]


@pytest.mark.parametrize("method", ["blend", "margin", "greedy"])
@pytest.mark.parametrize(("rows", "allowance"), [(150, 0.002), (1500, 0.002), (1500, 0.02)])
def test_new_rows_keep_to_the_allowance(method, rows, allowance):
    changed = []
    for seed in range(6):
        result, new, _ = fitted(method, rows, allowance, seed)
        whole = result.whole
        changed.append((result.predict(new) != whole.apply(new).argmax(axis=1)).mean())
    assert np.mean(changed) < 1.5 * allowance
    assert np.mean(changed) > allowance / 2 or allowance < 0.01


@pytest.mark.parametrize("method", ["blend", "margin", "greedy"])
def test_saves_much_and_is_calibrated_at_every_stage(method):
    result, new, y = fitted(method, 5000, 0.01)
    asked, shares = result.asked(new), result.predict_proba(new)
    costs = np.ones(40) if method == "margin" else COSTS
    assert (asked @ costs).mean() < 0.65 * costs[result.weights > 0].sum()
    assert not asked[:, ~result.support].any()
    stages, surprise = asked.sum(axis=1), shares.max(axis=1) - (shares.argmax(axis=1) == y)
    for stage in np.flatnonzero(np.bincount(stages) >= 300):
        assert abs(surprise[stages == stage].mean()) < 0.06


def test_the_first_stage_may_be_a_member_that_the_whole_blend_has_no_use_for():
    shares, y = noisy_shares(3000, [0.0])
    blurred = shares * np.exp(np.random.default_rng(1).normal(0, 0.3, shares.shape))
    pool = {"dear": shares[:, 0], "cheap": (blurred / blurred.sum(axis=2, keepdims=True))[:, 0]}
    result = select(pool, y, costs=[100, 1], early_exit=0.005)
    assert (result.names, result.weights.tolist()) == (["dear", "cheap"], [1, 0])
    assert result.asked(pool)[:, 0].mean() < 0.4
    (row,) = result.candidates.query("chosen").itertuples()
    assert (row.names, row.cardinality, row.cost) == (result.names, 2, 101)


@pytest.mark.parametrize("kind", ["votes", "probabilities"])
def test_size_gives_way_to_accuracy(kind):
    pool = noisy_votes(2000, 80, 4) if kind == "votes" else noisy_shares(30_000, [1.0] * 30)
    small, large = (select(*pool, early_exit=own, random_state=0) for own in (None, 0.002))
    assert len(large.names) > 1.3 * len(small.names)


@pytest.mark.parametrize("seed", range(4))
def test_like_members_on_noisy_rows_are_not_cut_to_a_few(seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=3000)
    wrong = rng.random((3000, 120)) < rng.beta(0.5, 1.7, (3000, 1))
    result = select(y[:, None] ^ wrong, y, early_exit=0.005, random_state=0)
    assert len(result.names) > 50


def rare_pool(rows, seed):
    """1% positives. The cheap members see the log odds through much noise."""
    return noisy_shares(rows, [0.3, 0.4, 0.5, 1.2, 1.5, 1.5], seed=seed, tilt=6.3)


def extra_loss(result, new, metric):
    return result.combiner.loss(new, metric) - result.whole.loss(new, metric)


@pytest.mark.parametrize("method", ["blend", "greedy", "margin"])
@pytest.mark.parametrize("metric", [*METRICS, "jaccard"])
def test_keeps_the_metric_on_new_rows_of_a_rare_class(metric, method):
    votes = method == "margin" and metric != "log_loss"
    new = MemberAnswers(*rare_pool(60_000, seed=9), 2)
    new, losses = new.as_votes() if votes else new, []
    for seed in range(1 if metric == "jaccard" else 3):
        answers, y = rare_pool(4000, seed)
        options = {"method": method, "metric": metric, "rounds": 4, "random_state": 0}
        answers = answers.argmax(axis=2) if votes else answers
        result = select(answers, y, costs=COSTS, early_exit=0.003, **options)
        losses.append(extra_loss(result, new, metric_of(metric)))
    assert np.mean(losses) < 1.5 * 0.003


@pytest.mark.parametrize("metric", ["log_loss", "roc_auc", "f1", "balanced_accuracy"])
def test_still_saves_on_a_rare_class(metric):
    answers, y = noisy_shares(6000, [0.2, 0.2, 0.2, 0.2, 0.4, 0.5], tilt=6.3)
    result = select(answers, y, metric=metric, costs=[9, 9, 9, 9, 1, 1], early_exit=0.005)
    assert result.early_exit.cost < 0.5 * 9


@pytest.mark.parametrize("method", ["blend", "greedy"])
def test_keeps_a_required_recall(method):
    options = {"method": method, "rounds": 4, "random_state": 0, "decision": {"min_recall": 0.8}}
    result = select(*rare_pool(8000, 0), costs=COSTS, early_exit=0.005, **options)
    new = MemberAnswers(*rare_pool(60_000, seed=9), 2)
    assert extra_loss(result, new, metric_of("recall")) < 0.0075


def test_heavy_rows_count_for_their_weight():
    def pool(seed, rows):
        answers, y = noisy_shares(rows, [0.1, 0.2], seed=seed)
        heavy = np.arange(rows) % 20 == 0
        answers[heavy, 1] = noisy_shares(rows, [0.1, 0.7], seed=seed)[0][heavy, 1]
        return answers, y, np.where(heavy, 20.0, 1.0)

    (answers, y, weights), (new, _, new_weights) = pool(0, 6000), pool(1, 40_000)
    result = select(answers, y, sample_weight=weights, costs=[50, 1], early_exit=0.01)
    changed = result.predict(new) != result.whole.decide(result.whole.apply(new))
    assert 0 < np.average(changed, weights=new_weights) < 0.015


def test_copies_in_a_group_are_not_taken_for_more_evidence():
    new, changed = noisy_shares(20_000, NOISES, seed=99)[0], []
    for seed in range(8):
        answers, y = (part.repeat(20, axis=0) for part in noisy_shares(150, NOISES, seed=seed))
        result = select(answers, y, groups=np.arange(3000) // 20, costs=COSTS, early_exit=0.002)
        changed.append(np.mean(result.predict(new) != result.whole.apply(new).argmax(axis=1)))
    assert np.mean(changed) < 0.003


@pytest.mark.parametrize("method", ["blend", "greedy"])
def test_a_member_that_is_better_and_no_dearer_ships_alone(method):
    answers, y = noisy_shares(3000, [0.0, 0.6, 0.6, 0.6])
    y = answers[:, 0].argmax(axis=1) ^ (np.arange(3000) % 10 == 0)  # no mixture beats the first
    options = {"method": method, "metric": "accuracy", "rounds": 6, "random_state": 0}
    assert select(answers, y, early_exit=0.02, **options).names == [0]


@pytest.mark.parametrize("method", ["blend", "greedy"])
def test_the_result_reports_the_shipped_combiner(method):
    (answers, y), held = (noisy_shares(3000, NOISES, seed=seed) for seed in (0, 1))
    options = {"method": method, "metric": "log_loss", "validation": held, "rounds": 6}
    result = select(answers, y, costs=COSTS, early_exit=0.02, **options)
    (row,) = result.candidates.query("chosen").itertuples()
    shipped, whole = log_loss(y, result.predict_proba(answers)), result.whole.apply(answers)
    assert row.loss == pytest.approx(shipped)
    assert row.validation_loss == pytest.approx(log_loss(held[1], result.predict_proba(held[0])))
    assert 0 < result.early_exit.loss == pytest.approx(shipped - log_loss(y, whole))
    assert result.early_exit.cost == pytest.approx((result.asked(answers) @ COSTS).mean())
