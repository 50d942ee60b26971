import numpy as np
import pytest
from helpers import noisy_votes

from coterie import diversity
from coterie.selection.scoring.diversity import LEAST_DIVERSE, Failures

# From the brew library's tests, which cite Kuncheva and Whitaker; 1 is a right answer.
RIGHT = """1000001000 0100101000 1011010110 1001110011 1101110001 1111010000 1010001011 0000100001
0010011001 0100100000 0000010011 1011000001 0101100110 1011111010 1111001001"""
VALUES = [0.0231, 0.0156, 0.4889, 0.3156, 0.2200, 0.0079, 0.7200, 0.0264, 0.4365, 0.4889]


def test_published_values():
    measures = diversity([[int(bit) for bit in row] for row in RIGHT.split()], np.ones(15, int))
    assert list(measures.index) == list(LEAST_DIVERSE)
    np.testing.assert_allclose(measures, VALUES, atol=5e-5)


@pytest.mark.parametrize("name", LEAST_DIVERSE)
def test_a_mask_measures_its_members_alone(name):
    predictions, y = noisy_votes(700, 9, 3)
    masks = np.arange(9) < np.array([[1], [2], [5]])
    expected = [diversity(predictions[:, mask], y)[name] for mask in masks]
    np.testing.assert_allclose(Failures(predictions, y).measure(name, masks), expected)
    assert expected[0] == LEAST_DIVERSE[name]


def test_a_member_that_is_always_right():
    y = np.array([0, 1, 0, 1])
    assert diversity(np.c_[y, [0, 0, 0, 0]], y)["q"] == 0
    assert diversity(np.c_[y, y], y)["q"] == 1
    assert np.isfinite(diversity(np.c_[y, y], y)).all()
