"""How a study of images splits its digits into sets, and computes their features.

Sets of given sizes are class-balanced, as in the selection paper. Two variations are here too:
distorted copies of the training images, and contours that are damaged on purpose.
"""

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
_AUTO_SIZES = {"training": 0.4, "optimization": 0.2, "validation": 0.2, "test": 0.2}
_BATCH = 4_096  # images in memory at once


def digit_sets(
    digits: Digits, data: Data, seed: int, training: int | None = None
) -> dict[str, Array]:
    """Each set's indices. A larger `training` extends that set, and changes no other."""
    rng = np.random.default_rng(seed)
    labels, split = digits.labels, data.split
    if split == "auto":
        parts = stratified_parts(labels, np.array([*_AUTO_SIZES.values()]) * len(labels), rng)
        if min(map(len, parts)) == 0:
            raise ValueError(f"{len(labels)} images are too few to split four ways")
        if training is not None and training > len(parts[0]):
            raise ValueError(
                f"{training:,} prototypes are more than the {len(parts[0]):,} training images"
            )
        return dict(zip(_AUTO_SIZES, parts, strict=True))

    available = np.arange(len(labels))
    if split.test == "hsf_7":
        if digits.series is None or not {TEST_SERIES} < set(np.unique(digits.series)):
            raise ValueError(
                "test: hsf_7 needs SD19's series hsf_0-3 and hsf_7, which this data lacks"
            )
        available = np.flatnonzero(np.isin(digits.series, TRAINING_SERIES))
    # The training set is drawn last, so that its size has no effect on the others.
    sizes = {"test": split.test} if isinstance(split.test, int) else {}
    sizes |= {"optimization": split.optimization, "validation": split.validation}
    sizes["training"] = training or split.training
    parts = balanced_parts(labels[available], list(sizes.values()), rng)
    sets = {name: available[part] for name, part in zip(sizes, parts, strict=True)}
    if split.test == "hsf_7":
        sets["test"] = np.flatnonzero(digits.series == TEST_SERIES)
    elif split.test == "rest":
        sets["test"] = np.setdiff1d(available, np.concatenate(parts))
        if len(sets["test"]) == 0 or sizes["training"] > split.training:
            raise ValueError("the split leaves no images for the test set, or takes some of them")
    return {name: sets[name] for name in _AUTO_SIZES}


def features_of(digits: Digits, indices: Array, data: Data, seed: int) -> tuple[Array, str]:
    """The features of some images, and a hash of those images."""
    batches, digest = [], hashlib.sha256()
    for start in tqdm(
        range(0, len(indices), _BATCH), "features", leave=False, delay=1, disable=None
    ):
        images = digits.images(indices[start : start + _BATCH])
        digest.update(images.tobytes())
        batches.append(np.hstack([digit_features(images, kind) for kind in data.features]))
    features = np.concatenate(batches)
    if data.damaged_contours:
        damage_contours(features, indices, seed)
    return features, digest.hexdigest()[:32]


def distorted_features(digits: Digits, indices: Array, data: Data, seed: int) -> Array:
    """The features of a randomly distorted copy of each of some images."""
    rng = np.random.default_rng([seed, 3])
    copies = replace(digits, images=lambda some: distorted(digits.images(some), rng))
    return features_of(copies, indices, data, seed)[0]


def damage_contours(features: Array, indices: Array, seed: int) -> None:
    """Simulate, in place, a tracer that followed a speck in some images instead of the digit."""
    hit = np.random.default_rng([seed, 1]).random(indices.max() + 1)[indices] < DAMAGED_SHARE
    contours = features.reshape(len(indices), 6, 22)[:, :, 13:21]
    for at in np.flatnonzero(hit):
        rng = np.random.default_rng([seed, 2, indices[at]])
        steps = [0] if rng.random() < 0.4 else rng.integers(8, size=rng.integers(2, 16))
        contours[at] = 0
        contours[at, rng.integers(2)] = np.bincount(steps, minlength=8) / len(steps)
