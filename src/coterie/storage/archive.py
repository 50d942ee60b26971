"""The file around a packed model: a skops archive that holds nothing but JSON and arrays.

So skops's tools and older versions of coterie can open it. It is written and read here because
importing skops imports all of scikit-learn, and its archives differ from one run to the next.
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
from coterie.storage.boosters import require
from coterie.storage.packing import Packed

FORMAT = 3
_SKOPS = {"protocol": 2, "_skops_version": "0.16.0"}  # whose layout this is


def archive_bytes(packed: Packed, to_trust: list[str]) -> bytes:
    text = json.dumps([packed.names, packed.objects, packed.model], separators=(",", ":"))
    files = {f"{at}.npy": _npy(array) for at, array in enumerate(packed.arrays)}
    arrays = [_node("NdArrayNode", "numpy:ndarray", type="numpy", file=name) for name in files]
    content = {
        "format": _json_node(str(FORMAT)),
        "model": _json_node(text),
        "arrays": _list_node(arrays),
        "checksum": _json_node(json.dumps(_checksum(text, files.values()))),
        "to_trust": _list_node([_node("TypeNode", name) for name in to_trust]),
    }
    keys = _list_node([_node("TypeNode", "builtins:str")] * len(content))
    schema = _node("DictNode", "builtins:dict", content=content, key_types=keys) | _SKOPS
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        _add(archive, "schema.json", json.dumps(schema).encode())
        for name, file in files.items():
            _add(archive, name, file)
    return buffer.getvalue()


def read_content(archive: ZipFile) -> tuple[Any, dict[str, Any]]:
    """The format, and skops's description of each thing in the archive."""
    content = json.loads(archive.read("schema.json"))["content"]
    return json.loads(content["format"]["content"]), content


def read_packed(archive: ZipFile, content: dict[str, Any]) -> Packed:
    text = content["model"]["content"]
    files = [archive.read(node["file"]) for node in content["arrays"]["content"]]
    checksum = json.loads(content["checksum"]["content"])
    require(checksum == _checksum(text, files), "its checksum is wrong")
    names, objects, model = json.loads(text)
    return Packed(names, objects, model, [array_in(file) for file in files])


def array_in(file: bytes) -> Array:
    return np.load(io.BytesIO(file), allow_pickle=False)


def _npy(array: Array) -> bytes:
    """As `np.save`, which would fill the padding of a tree's nodes with whatever is in memory."""
    write_array_header_1_0(header := io.BytesIO(), header_data_from_array_1_0(array))
    return header.getvalue() + array.view(np.uint8).data


def _checksum(text: str, files: Iterable[bytes]) -> str:
    digest = hashlib.sha256(text.encode())
    for file in files:
        digest.update(file)
    return digest.hexdigest()


def _add(archive: ZipFile, name: str, content: bytes) -> None:
    entry = ZipInfo(name)  # dated 1980
    entry.create_system, entry.external_attr = 3, 0o644 << 16  # the same on Windows
    archive.writestr(entry, content, ZIP_DEFLATED, compresslevel=1)


def _node(loader: str, name: str, **fields: Any) -> dict[str, Any]:
    module, _, kind = name.partition(":")
    return {"__class__": kind, "__module__": module, "__loader__": loader, **fields}


def _json_node(text: str) -> dict[str, Any]:
    return _node("JsonNode", "builtins:str", content=text, is_json=True)


def _list_node(nodes: list[dict[str, Any]]) -> dict[str, Any]:
    return _node("ListNode", "builtins:list", content=nodes)
