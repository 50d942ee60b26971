import numpy as np
import pytest
from generated import noisy_shares
from helpers import noisy_votes

from coterie import select

NOISES, COSTS = [0.5, 0.5, 0.6, 0.6, 0.9, 1.0], np.array([30, 30, 20, 20, 1, 1])


def fitted(method, rows, allowance, seed=0):
    """A selection, and new rows for it."""
    if method == "margin":
        (answers, y), costs = noisy_votes(rows + 10_000, 40, 4, seed), None
    else:
        (answers, y), costs = noisy_shares(rows + 10_000, NOISES, 3, seed), COSTS
    options = {"metric": "accuracy" if method == "margin" else "log_loss", "random_state": 0}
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
        whole = result.combiners[result.candidates["chosen"].argmax()]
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
