"""The model file itself: a zip archive of JSON and NumPy arrays.

It holds `header.json`, with the format and a checksum, `model.json`, and the arrays `0.npy`,
`1.npy` and so on. Formats 1 and 2 were skops archives, hence the suffix `.skops`. Their
`schema.json` is still read, but no longer written.
"""

import hashlib
import io
import json
from collections.abc import Iterable
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import numpy as np
from numpy.lib.format import header_data_from_array_1_0, write_array_header_1_0

from coterie.core import Array
from coterie.core.checks import require
from coterie.storage.packing import Packed

FORMAT = 3
_HEADER, _MODEL, _SKOPS_SCHEMA = "header.json", "model.json", "schema.json"


def archive_bytes(packed: Packed) -> bytes:
    """The content of a model file. Equal models give equal bytes, on any system at any time."""
    text = json.dumps([packed.names, packed.objects, packed.model], separators=(",", ":"))
    arrays = {f"{index}.npy": _npy(array) for index, array in enumerate(packed.arrays)}
    header = {
        "format": FORMAT,
        "arrays": list(arrays),
        "checksum": _checksum(text, arrays.values()),
    }
    files = {_HEADER: json.dumps(header).encode(), _MODEL: text.encode(), **arrays}
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            entry = ZipInfo(name)  # its fixed default date keeps the bytes equal
            entry.create_system = 3  # Unix, also when written on Windows
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, content, ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def read_header(archive: ZipFile) -> dict[str, Any]:
    """The file's `format`, and what else is needed to read a file of that format."""
    if _HEADER in archive.namelist():
        return dict(json.loads(archive.read(_HEADER)))
    nodes = json.loads(archive.read(_SKOPS_SCHEMA))["content"]  # formats 1 and 2
    header = {"format": json.loads(nodes["format"]["content"]), "model": nodes["model"]}
    if "arrays" in nodes:  # format 2
        header["arrays"] = [node["file"] for node in nodes["arrays"]["content"]]
        header["checksum"] = json.loads(nodes["checksum"]["content"])
    return header


def read_packed(archive: ZipFile, header: dict[str, Any]) -> Packed:
    """The packed model in a file of format 2 or later."""
    text = header["model"]["content"] if header["format"] == 2 else archive.read(_MODEL).decode()
    arrays = [archive.read(name) for name in header["arrays"]]
    require(header["checksum"] == _checksum(text, arrays), "its checksum is wrong")
    names, objects, model = json.loads(text)
    return Packed(names, objects, model, [read_npy(content) for content in arrays])


def read_npy(content: bytes) -> Array:
    """The array in a `.npy` file, which may not hold pickled objects."""
    return np.load(io.BytesIO(content), allow_pickle=False)


def _npy(array: Array) -> bytes:
    """Like `np.save`, but with the raw bytes: it would leave random padding in a tree's nodes."""
    write_array_header_1_0(header := io.BytesIO(), header_data_from_array_1_0(array))
    return header.getvalue() + array.view(np.uint8).data


def _checksum(text: str, arrays: Iterable[bytes]) -> str:
    digest = hashlib.sha256(text.encode())
    for content in arrays:
        digest.update(content)
    return digest.hexdigest()
