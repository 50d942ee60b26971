"""The blend on nearly separable classes, beside greedy selection."""

import numpy as np
import pytest
from generated import noisy_shares
from scipy.special import expit
from sklearn.metrics import log_loss

from coterie import select
from coterie.selection.combiners import combiner_from


def separable(rows, seed):
    """Sharp members, each of which is confidently wrong on a rare row of its own."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows)
    margins = rng.normal(7, 2.2, (rows, 1)) + rng.normal(size=(rows, 12))
    margins[rng.random(margins.shape) < 0.004] *= -1
    return expit(margins * (2 * y - 1)[:, None]), y


def test_is_not_much_worse_than_greedy_selection():
    (new, new_y), ratios = separable(20_000, seed=99), []
    for seed in range(10):
        answers, y = separable(300, seed)
        blend = select(answers, y, metric="log_loss")
        greedy = select(answers, y, metric="log_loss", method="greedy", validation=(answers, y))
        losses = [log_loss(new_y, result.predict_proba(new)) for result in (blend, greedy)]
        ratios.append(losses[0] / losses[1])
    assert max(ratios) < 1.2


def test_overlapping_classes_get_no_hedge():
    assert select(*noisy_shares(200, [0.5, 1, 1])).combiner.hedge is None


@pytest.mark.parametrize("limit", [{"max_members": 2}, {"max_cost": 2}])
def test_the_hedge_keeps_to_the_budget(limit):
    result = select(*separable(1500, 0), metric="log_loss", **limit)
    assert result.combiner.hedge is not None
    assert len(result.names) <= 2


@pytest.mark.parametrize("early_exit", [None, 0.01])
def test_a_hedged_blend_is_a_sound_combiner(early_exit):
    answers, y = separable(1500, 0)
    result = select(answers, y, metric="log_loss", early_exit=early_exit)
    combiner = combiner_from(result.combiner.as_dict())
    asked = result.asked(answers)[:, result.support]
    assert combiner.hedge.sum() > 0
    np.testing.assert_array_equal(combiner.apply(answers), result.predict_proba(answers))
    np.testing.assert_allclose(combiner.member_weights(asked).sum(axis=1), 1)
    assert not combiner.member_weights(asked)[~asked].any()
    assert result.members["weight"].sum() == pytest.approx(1)
    assert result.candidates["chosen"].sum() == 1
