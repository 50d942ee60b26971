"""Seeded inputs for the speed benchmarks."""

import os
from functools import cache
from pathlib import Path

import numpy as np
from scipy.ndimage import affine_transform

from coterie import RandomSubspacePool, digit_features
from coterie.core.sources import mnist_sample
from coterie.images.reading import open_digits
from coterie.study.digits import digit_sets
from coterie.study.settings import load_settings


@cache
def paper_images():
    """5,000 prototypes, then 80,089 queries: SD19 if given, else distorted MNIST digits."""
    if path := os.environ.get("SD19"):
        digits = open_digits(Path(path))
        rows = np.concatenate(list(digit_sets(digits, load_settings("sd19").data, 0).values()))
        return digits.images(rows), digits.labels[rows].astype(int)
    digits, rng = open_digits(mnist_sample()), np.random.default_rng(0)
    order = rng.permutation(5000)
    rows = np.r_[np.tile(order[:2500], 2), rng.choice(order[2500:], 80_089)]
    warps = np.eye(2) + rng.normal(0, 0.08, (len(rows), 2, 2))
    pairs = zip(digits.images(rows), warps, strict=True)
    images = [affine_transform(image, warp, 14 - warp @ [14, 14], order=1) for image, warp in pairs]
    return np.array(images), digits.labels[rows]


@cache
def paper_features():
    images, y = paper_images()
    X = digit_features(images)
    return X[:5000], y[:5000], X[5000:], y[5000:]


@cache
def paper_votes():
    """The pool's predictions on the optimization and validation sets, each with its labels."""
    X, y, queries, truth = paper_features()
    votes = RandomSubspacePool(random_state=0).fit(X, y).predict_members(queries[:20_000])
    return (votes[:10_000], truth[:10_000]), (votes[10_000:], truth[10_000:20_000])


def generated_votes(rows, members, classes, error, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    wrong = rng.random((rows, members)) < rng.beta(1, 1 / error - 1, (rows, 1))
    return np.where(wrong, rng.integers(classes, size=wrong.shape), y[:, None]), y


def soften(votes, seed=0):
    """Probabilities that peak at the votes."""
    classes = votes.max() + 1
    shares = np.random.default_rng(seed).dirichlet(np.ones(classes), votes.shape)
    return 0.45 * shares + 0.55 * np.eye(classes)[votes]
