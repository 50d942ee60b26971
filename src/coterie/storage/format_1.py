"""Reading a model file of format 1, which skops wrote as a tree of nodes, one for each object.

skops itself can't be used for that. It would look for our classes where they were at the time, and
it would build trees without our checks.
"""

import io
import json
from collections.abc import Iterator
from functools import partial
from typing import Any
from zipfile import ZipFile

import numpy as np
from scipy import sparse

from coterie.storage.archive import read_npy
from coterie.storage.migrations import upgraded
from coterie.storage.names import name_of, public_module
from coterie.storage.states import Parts, build

UNCHECKED = {"xgboost.core:Booster"}  # stored as a blob, so it needs `trusted=` as it did then

Node = dict[str, Any]
_PLAIN_NODES = {"JsonNode", "NdArrayNode", "DTypeNode", "BytesNode", "BytearrayNode"}
_COLLECTIONS = {"ListNode": list, "TupleNode": tuple, "SetNode": set}
_SEARCH_TREES = {"KDTree", "BallTree"}  # these are built anew, so they are never read


def names_in(root: Node) -> list[str]:
    """The classes and functions that reading will need."""
    return sorted({_name(node) for node in _nodes(root) if node["__loader__"] not in _PLAIN_NODES})


def read(archive: ZipFile, root: Node, named: dict[str, Any]) -> Any:
    """Build the model. `named` holds the class or function that each of `names_in` stands for."""
    built: dict[int, Any] = {}

    def value_of(node: Node) -> Any:
        if node["__id__"] not in built:
            built[node["__id__"]] = None if node["__class__"] in _SEARCH_TREES else make(node)
        return built[node["__id__"]]

    def make(node: Node) -> Any:
        content: Any = node.get("content")
        kind: Any = named.get(_name(node))
        match node["__loader__"]:
            case "JsonNode":
                return json.loads(content)
            case "TypeNode" | "FunctionNode":
                return kind
            case "TupleNode" if hasattr(kind, "_fields"):
                return build(Parts(False, kind, tuple(map(value_of, content))))
            case "ListNode" | "TupleNode" | "SetNode" as loader:
                return _COLLECTIONS[loader](map(value_of, content))
            case "DictNode":
                keys = zip(value_of(node["key_types"]), content.items(), strict=True)
                pairs = [(_key(text, key), value_of(item)) for key, (text, item) in keys]
                return dict(pairs) if kind is dict else build(Parts(False, kind, pairs=pairs))
            case "DefaultDictNode":
                return kind(value_of(content["default_factory"]), value_of(content["main"]))
            case "NdArrayNode" if node["type"] == "json":
                cells = np.fromiter(map(value_of, content), object, len(content))
                return cells if len(value_of(node["shape"])) == 1 else np.array([*cells], object)
            case "NdArrayNode":
                array = read_npy(archive.read(node["file"]))
                return array if node["__class__"] == "ndarray" else array[()]
            case "DTypeNode":
                return value_of(content).dtype
            case "MaskedArrayNode":
                return np.ma.MaskedArray(value_of(content["data"]), value_of(content["mask"]))
            case "SparseMatrixNode":
                matrix = sparse.load_npz(io.BytesIO(archive.read(node["file"])))
                return build(Parts(False, type(matrix), state=vars(matrix)))
            case "BytesNode" | "BytearrayNode":
                return bytearray(archive.read(node["file"]))
            case "SliceNode":
                return slice(content["start"], content["stop"], content["step"])
            case "PartialNode":
                function, args, options = (value_of(content[k]) for k in ("func", "args", "kwds"))
                return partial(function, *args, **options)
            case "RandomStateNode":
                return build(Parts(True, np.random.RandomState, (), value_of(content)))
            case "RandomGeneratorNode":
                bits = build(Parts(True, np.random.PCG64, (), value_of(content["bit_generator"])))
                return np.random.Generator(bits)
            case "MethodNode":
                return getattr(value_of(content["obj"]), content["func"])
            case "OperatorFuncNode":
                return build(Parts(True, kind, value_of(node["attrs"])))
            case "TreeNode" | "LossNode":
                args = value_of(node["__reduce__"]["args"])
                return build(upgraded(Parts(True, kind, args, value_of(content) or None), 1))
            case "ConstructorFromReduceNode":
                return build(Parts(True, kind, value_of(content)))
            case "ObjectNode":
                return _revive(kind, content and value_of(content))
        raise ValueError(f"it holds a {node['__loader__']}")

    return value_of(root)


def _revive(kind: Any, state: Any) -> Any:
    if name_of(kind) in UNCHECKED:
        booster = kind.__new__(kind)
        booster.__setstate__(state)
        return booster
    return build(upgraded(Parts(False, kind, state=state), version=1))


def _nodes(value: Any) -> Iterator[Node]:
    if isinstance(value, dict) and isinstance(value.get("__loader__"), str):
        if value["__class__"] in _SEARCH_TREES:
            return
        yield value
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, dict | list):
            yield from _nodes(item)


def _name(node: Node) -> str:
    module = node["__module__"]
    module = "coterie" if module.startswith("coterie.") else public_module(module)
    method = f".{node['content']['func']}" if node["__loader__"] == "MethodNode" else ""
    return f"{module}:{node['__class__']}{method}"


def _key(text: str, kind: Any) -> Any:
    """A dictionary's key, which JSON turned into text."""
    return kind(text) if issubclass(kind, str) else kind(json.loads(text))
