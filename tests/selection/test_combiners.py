import json

import numpy as np
import pytest
from helpers import noisy_votes
from scipy.special import softmax

from coterie import select
from coterie.selection.combiners import combiner_from, mean, vote

LABELS, Y = noisy_votes(1500, 25, 9)
SHARES = softmax(np.random.default_rng(0).normal(size=(1500, 25, 9)) + 3 * np.eye(9)[LABELS], 2)


@pytest.fixture(
    scope="module",
    params=[(method, early) for method in ("blend", "margin", "greedy") for early in (None, 0.01)],
    ids=str,
)
def combined(request):
    method, early_exit = request.param
    answers = LABELS if method == "margin" else SHARES
    metric = "accuracy" if method == "margin" else "log_loss"
    return select(answers, Y, method=method, metric=metric, early_exit=early_exit).combiner, answers


def test_a_rows_answer_is_the_same_in_any_batch(combined):
    combiner, answers = combined
    whole = combiner.apply(answers)
    np.testing.assert_allclose(whole.sum(axis=1), 1)
    alone = np.concatenate([combiner.apply(answers[at : at + 1]) for at in range(150)])
    np.testing.assert_array_equal(alone, whole[:150])
    np.testing.assert_array_equal(combiner.apply(np.asfortranarray(answers)[::-7]), whole[::-7])
    assert combiner.apply(answers[:0]).shape == (0, 9)


def test_predict_is_the_most_probable_class(combined):
    combiner, answers = combined
    labels = combiner.predict(combiner.asking(answers, combiner.members), len(answers))
    np.testing.assert_array_equal(labels, combiner.apply(answers).argmax(axis=1))


def test_answers_that_were_not_asked_for_change_nothing(combined):
    combiner, answers = combined
    asked = np.zeros(LABELS.shape, bool)
    asked[:, combiner.members] = combiner.asked(combiner.asking(answers, combiner.members), 1500)
    others = answers.copy()
    others[~asked] = answers[::-1][~asked]
    np.testing.assert_array_equal(combiner.apply(others), combiner.apply(answers))


def test_survives_json(combined):
    combiner, answers = combined
    loaded = combiner_from(json.loads(json.dumps(combiner.as_dict())))
    assert loaded.as_dict() == combiner.as_dict()
    np.testing.assert_array_equal(loaded.apply(answers), combiner.apply(answers))


def test_plain_votes_and_means():
    votes = np.arange(25) % 3
    counts = np.einsum("rmc,m->rc", np.eye(9)[LABELS], votes)
    np.testing.assert_array_equal(vote(votes, 9).apply(LABELS), counts / votes.sum())
    np.testing.assert_allclose(mean(votes, 9).apply(SHARES), np.average(SHARES, 1, votes))


@pytest.mark.parametrize("members", [1, 2, 4, 24])
def test_a_vote_stops_only_when_it_cannot_be_overturned(members):
    labels, _ = noisy_votes(3000, members, 2)
    cells = []

    def ask(at, rows):
        cells.append(len(labels[rows]))
        return labels[rows, at]

    found = vote(np.ones(members), 2).predict(ask, 3000)
    np.testing.assert_array_equal(found, labels.mean(axis=1) > 0.5)
    assert sum(cells) < labels.size or members <= 2
