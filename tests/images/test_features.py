import numpy as np
import pytest
from helpers import SHARED, needs_shared
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.svm import SVC

from coterie import digit_features
from coterie.core.sources import mnist_sample
from coterie.images.reading import open_digits

N, E, S, W = (-1, 0), (0, 1), (1, 0), (0, -1)


@pytest.fixture(scope="module")
def digits():
    return open_digits(mnist_sample())


@needs_shared
def test_matches_the_published_vectors():
    examples = np.load(SHARED / "sd19/feature-examples.npz")
    np.testing.assert_allclose(digit_features(examples["images"]), examples["features"], atol=5e-7)


def concavities_by_walking(ink):
    height, width = ink.shape

    def walk(cell, way):
        """The paper cells up to the ink, or None if the walk leaves the image."""
        cells = [cell]
        while (
            0 <= (r := cells[-1][0] + way[0]) < height and 0 <= (c := cells[-1][1] + way[1]) < width
        ):
            if ink[r, c]:
                return cells
            cells.append((r, c))
        return None

    def escapes(cell, u, v):
        slides = [walk(start, v) for start in walk(cell, u)]
        return any(slide is None or walk(slide[-1], u) is None for slide in slides)

    counts, opened = np.zeros((6, 13)), [{N}, {E}, {S}, {W}, {N, E}, {S, E}, {S, W}, {N, W}]
    for cell in map(tuple, np.argwhere(~ink)):
        zone = 2 * sum(cell[0] >= cut for cut in (height // 3, 2 * (height // 3))) + (
            cell[1] >= width // 2
        )
        sides = {way for way in (N, E, S, W) if walk(cell, way) is None}
        if not sides:
            ways = [escapes(cell, *way) for way in ((W, N), (E, N), (S, W), (S, E))]
            counts[zone, [*ways, True].index(True)] += 1
        elif sides in opened:
            counts[zone, 5 + opened.index(sides)] += 1
    return counts / max(counts.sum(), 1)


@given(st.integers(0, 999), st.integers(1, 14), st.integers(1, 14))
def test_concavities_follow_their_definition(seed, height, width):
    ink = np.random.default_rng(seed).random((height, width)) < 0.35
    ink[0, 0] = ink[-1, -1] = True
    features = digit_features(np.pad(ink, 2)[None]).reshape(6, 22)
    np.testing.assert_allclose(features[:, :13], concavities_by_walking(ink))


def test_the_contour_is_the_longest_outer_border():
    image = np.zeros((14, 14), bool)
    image[0, 0] = True  # a speck, met first
    image[2:12, 3:9] = True
    image[3:11, 4:8] = False
    steps = digit_features(image[None]).reshape(6, 22)[:, 13:21].sum(axis=0)
    np.testing.assert_allclose(steps, np.array([9, 0, 5, 0, 9, 0, 5, 0]) / 28)


def test_small_grey_images_are_enlarged_as_pillow_does(digits):
    images = digits.images(np.arange(0, 5000, 250)).astype(np.float32)
    enlarged = [
        np.array(Image.fromarray(image).resize((128, 128), Image.LANCZOS)) > image.max() * 96 / 255
        for image in images
    ]
    np.testing.assert_allclose(
        digit_features(images), digit_features(np.array(enlarged)), atol=2e-3
    )


@pytest.mark.parametrize("kind", ["contour", "root_contour", "gradient"])
def test_scale_position_and_batch_do_not_matter(digits, kind):
    images = digits.images(np.arange(0, 5000, 20))
    features = digit_features(images, kind)
    np.testing.assert_allclose(digit_features(images / 256, kind), features, atol=1e-6)
    np.testing.assert_array_equal(digit_features(images[7:8], kind), features[7:8])
    binary = images > 100
    np.testing.assert_allclose(
        digit_features(np.pad(binary, ((0, 0), (9, 0), (0, 3))), kind), digit_features(binary, kind)
    )
    assert not digit_features(np.zeros((1, 5, 5)), kind).any()


def test_gradient_features_tell_digits_apart(digits):
    X = digit_features(digits.images(np.arange(5000)), "gradient")
    np.testing.assert_allclose(np.linalg.norm(X, axis=1), 1)
    assert SVC(C=10).fit(X[::5], digits.labels[::5]).score(X[1::5], digits.labels[1::5]) > 0.97


@pytest.mark.parametrize(
    ("images", "message"), [(np.full((1, 3, 3), np.nan), "NaN"), (np.ones((3, 9)), "shape")]
)
def test_bad_images(images, message):
    with pytest.raises(ValueError, match=message):
        digit_features(images)
