import numpy as np
import pandas as pd
import pytest
from helpers import noisy_votes, plain_scores
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.metrics import balanced_accuracy_score, brier_score_loss, log_loss

from coterie import Votes
from coterie.selection.scoring.averages import Averages
from coterie.selection.scoring.votes import SHARPNESS

shapes = st.tuples(
    st.sampled_from([1, 63, 513, 1700]),
    st.sampled_from([1, 2, 7, 65, 300]),
    st.sampled_from([2, 3, 26, 200]),
)


def random_ensembles(members, most_votes=1):
    rng = np.random.default_rng(members)
    ensembles = (rng.random((12, members)) < np.linspace(0, 1, 12)[:, None]) * rng.integers(
        1, most_votes + 1, (12, members)
    )
    ensembles[:, rng.integers(members)] = 1
    return ensembles if most_votes > 1 else ensembles > 0


@given(shapes, st.sampled_from([0.03, 0.3, 0.95]), st.sampled_from([1, 4]))
def test_votes_equal_counting(shape, error, most_votes):
    predictions, y = noisy_votes(*shape, error=error)
    ensembles = random_ensembles(shape[1], most_votes)
    scores = Votes(predictions, y).score(ensembles)
    expected = np.array([plain_scores(predictions, y, votes) for votes in ensembles])
    np.testing.assert_allclose(np.c_[scores.accuracy, scores.ambiguity], expected, atol=1e-12)
    np.testing.assert_array_equal(scores.cardinality, (ensembles > 0).sum(axis=1))


@pytest.mark.parametrize(
    "labels", [[1, 2, 3], [-1, 0, 11], [0, 11, 5000], ["a", "b", "c"], [0.0, 1.0, 2.0]]
)
def test_any_labels(labels):
    predictions, y = noisy_votes(200, 6, 3)
    ensembles, labels = random_ensembles(6), np.array(labels)
    scores = Votes(pd.DataFrame(labels[predictions]), pd.Series(labels[y])).score(ensembles)
    np.testing.assert_array_equal(scores, Votes(predictions, y).score(ensembles))


def test_balanced_accuracy():
    predictions, y = (np.minimum(labels, 2) for labels in noisy_votes(1500, 9, 8))
    votes, ensembles = Votes(predictions, y, metric="balanced_accuracy"), random_ensembles(9)
    expected = [
        balanced_accuracy_score(y, [np.bincount(row).argmax() for row in predictions[:, mask]])
        for mask in ensembles
    ]
    np.testing.assert_allclose(1 - votes.score(ensembles).loss, expected)


def test_accuracy_is_the_same_beside_any_metric():
    predictions, y = noisy_votes(3000, 9, 3, error=0.05)
    plain, balanced = (Votes(predictions, y, metric=name) for name in ("f1", "balanced_accuracy"))
    expected = [plain_scores(predictions, y, mask)[0] for mask in random_ensembles(9)]
    for votes in plain, balanced:
        np.testing.assert_allclose(votes.score(random_ensembles(9)).accuracy, expected)


@given(st.integers(20, 200), st.integers(1, 9), st.integers(2, 4), st.sampled_from([1, 3]))
def test_averages_equal_numpy(samples, members, classes, most_votes):
    y = np.arange(samples) % classes
    noise = np.random.default_rng(samples).normal(size=(samples, members, classes))
    probabilities = softmax(noise + 2 * np.eye(classes)[y, None], axis=2)
    ensembles = random_ensembles(members, most_votes)
    by_log_loss, balanced = (
        Averages(probabilities, y, metric=name).score(ensembles)
        for name in ("log_loss", "balanced_accuracy")
    )
    for at, votes in enumerate(ensembles):
        mean = np.average(probabilities, axis=1, weights=votes)
        dissent = np.average(
            probabilities.argmax(axis=2) != mean.argmax(axis=1)[:, None], axis=1, weights=votes
        )
        assert by_log_loss.accuracy[at] == pytest.approx((mean.argmax(axis=1) == y).mean())
        assert by_log_loss.ambiguity[at] == pytest.approx(dissent.mean())
        assert by_log_loss.loss[at] == pytest.approx(log_loss(y, mean))
        assert 1 - balanced.loss[at] == pytest.approx(
            balanced_accuracy_score(y, mean.argmax(axis=1))
        )


@pytest.mark.parametrize("step", [1, -1])
def test_smooth_losses_follow_their_formulas(step):
    predictions, y = noisy_votes(300, 8, 5)
    probabilities, mask = np.eye(5)[predictions], np.arange(8) < 4
    members = np.flatnonzero(mask != (step > 0))
    soft, brier = [], []
    for member in members:
        counts = probabilities[:, mask ^ (np.arange(8) == member)].sum(axis=1)
        chances = softmax(SHARPNESS * counts / np.sqrt(4 + step), axis=1)[np.arange(300), y]
        soft.append(
            (1 - np.sqrt(chances))[(predictions != predictions[:, :1]).any(axis=1)].sum() / 300
        )
        brier.append(brier_score_loss(y, counts / (4 + step)))
    np.testing.assert_allclose(
        Votes(predictions, y).smooth_losses(mask, step)[members], soft, rtol=1e-5
    )
    np.testing.assert_allclose(Averages(probabilities, y).smooth_losses(mask, step)[members], brier)


@pytest.mark.parametrize(
    ("predictions", "y", "masks", "message"),
    [
        ([[0, 1]], [0], [[False, False]], "empty"),
        ([[0, 1]], [0], [[True]], "masks must be"),
        ([[0, 1]], [0], [[0.5, 1]], "whole numbers"),
        ([[0, 1]], [0, 1], [[True, True]], "1 rows"),
        ([[0, np.nan]], [0], [[True, True]], "missing"),
        ([[0.2, 0.9]], [0], [[True, True]], "continuous"),
        ([["0", "1"]], [0], [[True, True]], "mix text"),
        ([[0] * 5001], [0], [[True] * 5001], "limit"),
    ],
)
def test_bad_input(predictions, y, masks, message):
    with pytest.raises(ValueError, match=message):
        Votes(predictions, y).score(masks)
