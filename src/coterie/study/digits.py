"""Digit images to the study's sets and their features."""

import hashlib
from dataclasses import replace

import numpy as np
from tqdm import tqdm

from coterie.core import Array
from coterie.core.splits import balanced_parts, stratified_parts
from coterie.images.features import digit_features
from coterie.images.reading import TEST_SERIES, TRAINING_SERIES, Digits, distorted
from coterie.study.settings import Data

DAMAGED_SHARE = 0.075
_BATCH = 4_096  # images in memory at once


def digit_sets(
    digits: Digits, data: Data, seed: int, training: int | None = None
) -> dict[str, Array]:
    """Rows of each set. A larger `training` extends that set and leaves the others as they are."""
    rng, labels, split = np.random.default_rng(seed), digits.labels, data.split
    if split == "auto":
        parts = stratified_parts(labels, np.array([0.4, 0.2, 0.2, 0.2]) * len(labels), rng)
        if min(map(len, parts)) == 0:
            raise ValueError(f"{len(labels)} images are too few to split four ways")
        parts[0] = parts[0] if training is None else _exactly(parts[0], training)
        return dict(zip(("training", "optimization", "validation", "test"), parts, strict=True))
    sizes = {"optimization": split.optimization, "validation": split.validation}
    sizes = ({"test": split.test} if isinstance(split.test, int) else {}) | sizes
    sizes["training"] = split.training
    rows = np.arange(len(labels))
    if split.test == "hsf_7":
        if digits.series is None or not {TEST_SERIES} < set(np.unique(digits.series)):
            raise ValueError(
                "test: hsf_7 needs SD19's series hsf_0-3 and hsf_7, which this data lacks"
            )
        rows = np.flatnonzero(np.isin(digits.series, TRAINING_SERIES))
    lengths = list((sizes | {"training": training or split.training}).values())
    sets = {
        name: rows[part]
        for name, part in zip(sizes, balanced_parts(labels[rows], lengths, rng), strict=True)
    }
    if split.test == "hsf_7":
        sets["test"] = np.flatnonzero(digits.series == TEST_SERIES)
    elif split.test == "rest":
        sets["test"] = np.setdiff1d(rows, np.concatenate(list(sets.values())))
        if len(sets["test"]) == 0 or (training or 0) > split.training:
            raise ValueError("the split leaves no images for the test set, or takes some of them")
    return {name: sets[name] for name in ("training", "optimization", "validation", "test")}


def _exactly(rows: Array, size: int) -> Array:
    if size > len(rows):
        raise ValueError(f"{size:,} prototypes are more than the {len(rows):,} training images")
    return rows


def features_of(digits: Digits, rows: Array, data: Data, seed: int) -> tuple[Array, str]:
    """The rows' features, and a hash of their images."""
    batches, digest = [], hashlib.sha256()
    for start in tqdm(range(0, len(rows), _BATCH), "features", leave=False, delay=1, disable=None):
        images = digits.images(rows[start : start + _BATCH])
        digest.update(images.tobytes())
        batches.append(np.hstack([digit_features(images, kind) for kind in data.features]))
    features = np.concatenate(batches)
    if data.damaged_contours:
        damage_contours(features, rows, seed)
    return features, digest.hexdigest()[:32]


def distorted_features(digits: Digits, rows: Array, data: Data, seed: int) -> Array:
    rng = np.random.default_rng([seed, 3])
    copies = replace(digits, images=lambda some: distorted(digits.images(some), rng))
    return features_of(copies, rows, data, seed)[0]


def damage_contours(features: Array, rows: Array, seed: int) -> None:
    """Simulate, in place, a tracer that followed a speck in some images instead of the digit."""
    hit = np.random.default_rng([seed, 1]).random(rows.max() + 1)[rows] < DAMAGED_SHARE
    contours = features.reshape(len(rows), 6, 22)[:, :, 13:21]
    for at in np.flatnonzero(hit):
        rng = np.random.default_rng([seed, 2, rows[at]])
        steps = [0] if rng.random() < 0.4 else rng.integers(8, size=rng.integers(2, 16))
        contours[at] = 0
        contours[at, rng.integers(2)] = np.bincount(steps, minlength=8) / len(steps)
