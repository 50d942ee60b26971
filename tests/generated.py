"""Generated pools of members that give probabilities."""

import numpy as np
from scipy.special import softmax


def noisy_shares(rows, noises, classes=2, seed=0, tilt=0.0):
    """Members that see the true log odds through noise, and the truth.

    `tilt` makes the later classes rare.
    """
    rng = np.random.default_rng(seed)
    logits = 1.5 * rng.normal(size=(rows, classes)) - tilt * np.arange(classes)
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    noise = rng.normal(size=(rows, len(noises), classes)) * np.asarray(noises)[:, None]
    return softmax(logits[:, None] + noise, axis=2), y


def useless_shares(rows, members, seed=0):
    rng = np.random.default_rng(seed)
    return rng.random((rows, members)), rng.integers(2, size=rows)
