import hashlib
import io
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from zipfile import ZipFile

import numpy as np
import pytest
from PIL import Image

from coterie.core.sources import download, mnist_sample
from coterie.images.reading import open_digits, read_images
from coterie.study.digits import digit_sets
from coterie.study.settings import Data, Split


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """SD19's layout, with MNIST digits enlarged to its frame."""
    path, sample = tmp_path_factory.mktemp("sd19") / "by_class.zip", open_digits(mnist_sample())
    expected = {}
    with ZipFile(path, "w") as file:
        for at, row in enumerate(range(0, 5000, 35)):
            ink = np.array(Image.fromarray(sample.images(row)).resize((128, 128))) > 128
            Image.fromarray(~ink).convert("RGB").save(picture := io.BytesIO(), "PNG")
            label, series = sample.labels[row], [0, 1, 2, 3, 4, 6, 7][at % 7]
            for folder in (
                f"3{label}/hsf_{series}",
                f"3{label}/train_3{label}",
                f"4{label}/hsf_{series}",
            ):
                file.writestr(f"by_class/{folder}/hsf_{series}_{at:05d}.png", picture.getvalue())
            if series not in (4, 6):
                expected[(255 * ink).astype(np.uint8).tobytes()] = label, series
    return path, expected


@pytest.fixture
def server(archive, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=archive[0].parent)
    ) as http:
        threading.Thread(target=http.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


def test_reads_only_the_studys_digits_from_a_download(archive, server):
    path, expected = archive
    digits = open_digits(
        download(f"{server}/by_class.zip", f"md5:{hashlib.md5(path.read_bytes()).hexdigest()}")
    )
    images = digits.images(np.arange(len(digits.labels)))
    assert len(images) == len(expected)
    assert [expected[image.tobytes()] for image in images] == list(
        zip(digits.labels, digits.series, strict=True)
    )
    split = Split(training=30, optimization=20, validation=10, test="hsf_7")
    sets = digit_sets(digits, Data(split=split), 0)
    assert sets["test"].tolist() == np.flatnonzero(digits.series == 7).tolist()
    assert np.bincount(digits.labels[sets["training"]]).tolist() == [3] * 10
    assert len(set(np.concatenate(list(sets.values())))) == 60 + len(sets["test"])


def test_truncated_files_are_named(archive, server, tmp_path):
    whole, cut = archive[0].read_bytes(), archive[0].with_name("cut.zip")
    cut.write_bytes(whole[:-500])
    with pytest.raises(ValueError, match="checksum is wrong"):
        download(f"{server}/cut.zip", f"md5:{hashlib.md5(whole).hexdigest()}")
    assert not list(tmp_path.rglob("*cut.zip"))
    with pytest.raises(ValueError, match="unreachable"):
        download(f"{server}/absent.zip", None)
    with pytest.raises(ValueError, match="truncated"):
        open_digits(cut)


def test_dark_ink_on_white_paper_reads_as_ink_high(tmp_path):
    image = open_digits(mnist_sample()).images(0)
    Image.fromarray(255 - image).save(tmp_path / "scan.png")
    np.testing.assert_array_equal(read_images(tmp_path / "scan.png")[0], image)


def test_pictures_read_as_a_viewer_shows_them(tmp_path):
    image = open_digits(mnist_sample()).images(0)
    Image.fromarray((255 - image).astype(np.uint16) * 257).save(tmp_path / "deep.png")
    np.testing.assert_array_equal(read_images(tmp_path / "deep.png")[0], image)
    exif = Image.Exif()
    exif[0x0112] = 6  # a viewer turns it clockwise
    Image.fromarray(np.rot90(255 - image)).save(tmp_path / "photo.jpg", exif=exif, quality=100)
    np.testing.assert_allclose(read_images(tmp_path / "photo.jpg")[0], image, atol=4)
