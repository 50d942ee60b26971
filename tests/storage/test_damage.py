"""A damaged file is an error, and never a crash."""

import io
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from helpers import ROOT
from sklearn.datasets import load_iris

from coterie import RandomSubspacePool
from coterie.storage.model_file import load_model, model_bytes

X, y = load_iris(return_X_y=True)


def with_array_changed(content, name, change):
    with ZipFile(io.BytesIO(content)) as old, ZipFile(changed := io.BytesIO(), "w") as new:
        for entry in old.namelist():
            file = old.read(entry)
            if entry == name:
                np.save(saved := io.BytesIO(), change(np.load(io.BytesIO(file))))
                file = saved.getvalue()
            new.writestr(entry, file)
    return changed.getvalue()


def test_any_changed_or_missing_byte_is_noticed_or_harmless(tmp_path):
    model, path = RandomSubspacePool(4, random_state=0).fit(X, y), tmp_path / "model.skops"
    content, refused = model_bytes(model), 0
    for at in np.random.default_rng(0).integers(len(content), size=150):
        flipped = content[:at] + bytes([content[at] ^ 16]) + content[at + 1 :]
        for damaged in (flipped, content[:at]):
            path.write_bytes(damaged)
            try:
                assert model_bytes(load_model(path)) == content
            except ValueError as error:
                refused += "damaged" in str(error)
    assert refused > 250


def test_an_edited_array_is_noticed(tmp_path):
    content = model_bytes(RandomSubspacePool(4).fit(X, y))
    (path := tmp_path / "m.skops").write_bytes(with_array_changed(content, "0.npy", np.ones_like))
    with pytest.raises(ValueError, match="checksum"):
        load_model(path)


def test_format_1_s_indices_are_checked(tmp_path):
    content = ZipFile(ROOT / "tests/fixtures/format-1/models.zip").read("array-subspaces.skops")
    archive, path, refused = ZipFile(io.BytesIO(content)), tmp_path / "m.skops", 0
    for name in (name for name in archive.namelist() if name.endswith(".npy")):
        path.write_bytes(with_array_changed(content, name, lambda array: array * 0 + 30_000))
        try:
            load_model(path)
        except ValueError:
            refused += 1
    assert refused == 2  # the members' columns, and the prototypes' classes


def test_damage_behind_a_valid_checksum_never_crashes(tmp_path):
    command = [sys.executable, Path(__file__).with_name("damage.py"), tmp_path, "40"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-2000:]
    assert "refused" in done.stdout and "answered" in done.stdout
