"""From the objects that coterie 0.1 saved to today's, which predict the same.

Reads a model that skops wrote object by object, as in format 1.

skops itself would look for our classes where they were then, and build trees without our checks.
"""

import io
import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from zipfile import ZipFile

import numpy as np
from scipy import sparse
from sklearn.metrics import euclidean_distances
from sklearn.utils import gen_batches

from coterie.core import Array
from coterie.fusion.base import WeightingRule, normalised
from coterie.selection.combiners import mean, vote
from coterie.storage.archive import array_in
from coterie.storage.names import name_of, public_module
from coterie.storage.states import Parts, build
from coterie.tables.columns import category_column, number_column

State = dict[str, Any]
UNCHECKED = {"xgboost.core:Booster"}  # stored as a blob, so it needs `trusted=` as it did then
_FLOOR = 0.05  # of the blend's probability, which a correction can't take away


def revive(kind: Any, state: Any) -> Any:
    if name_of(kind) in UNCHECKED:
        (thing := kind.__new__(kind)).__setstate__(state)
        return thing
    upgrade = _UPGRADES.get(name_of(kind))
    return build(Parts(False, kind, state=upgrade(state) if upgrade else state))


def _schema(old: State) -> State:
    known = old["spellings_"]
    features = [
        category_column(name, known[name]) if name in known else number_column(name)
        for name in old["features_"]
    ]
    return {
        "columns": old["columns"],
        "target": old["target"],
        "features": features,
        "header": True,
    }


def _encoder(old: State) -> State:
    """Its `categories_` was a OneHotEncoder, in which rare values shared a last column."""
    hot, start, categories = old.get("categories_"), len(old["medians_"]), []
    columns = zip(hot.categories_, hot.infrequent_categories_, strict=True) if hot else ()
    for values, infrequent in columns:
        rare = set() if infrequent is None else set(infrequent)
        common = [value for value in values if value not in rare]
        places = {value: start + at for at, value in enumerate(common)}
        places |= dict.fromkeys(sorted(rare), start + len(common))
        start += len(common) + bool(rare)
        categories.append({value.removesuffix(".0"): at for value, at in places.items()} | places)
    return old | {"categories_": categories, "names_": None}


def _selector(old: State) -> State:
    state: State = old | dict.fromkeys(
        ["costs", "max_cost", "max_latency_ms", "early_exit", "costs_"]
    )
    if "members_" in state:
        votes, n_classes = state.pop("_votes"), len(old["classes_"])
        is_soft = old["voting"] == "soft" or old["metric"] == "log_loss"
        state["combiner_"] = mean(old["weights_"], n_classes) if is_soft else vote(votes, n_classes)
    return state


def _fusion(old: State) -> State:
    """Every rule read the members' probabilities, and measured distances in all columns."""
    return old | {"reads_": "probabilities", "columns_": None} if "members_" in old else old


class CorrectedBlend(WeightingRule):
    """Format 1's `auto` rule: a blend, plus a kernel regression on its errors. It only predicts."""

    shares: Array
    landmarks: Array
    corrections: list[tuple[float, Array]]  # a Cauchy kernel's scale, and its coefficients

    def weights(self, points: Array) -> Array:
        return np.tile(self.shares, (len(points), 1))

    def fuse(self, ask: Callable[[int, Any], Array], n_members: int, points: Any) -> Array:
        blended = super().fuse(ask, n_members, points)
        corrected = blended.copy()
        for rows in gen_batches(len(points), 256) if self.corrections else ():
            distances = euclidean_distances(points[rows], self.landmarks, squared=True)
            for scale, coefficients in self.corrections:
                corrected[rows] += 1 / (1 + scale * distances) @ coefficients
        return normalised(np.maximum(corrected, _FLOOR * blended))


_UPGRADES: dict[str, Callable[[State], State]] = {
    "coterie:EnsembleSelector": _selector,
    "coterie:FusionClassifier": _fusion,
    "coterie:TableEncoder": _encoder,
    "coterie:TableSchema": _schema,
}


Node = dict[str, Any]
_PLAIN_NODES = {"JsonNode", "NdArrayNode", "DTypeNode", "BytesNode", "BytearrayNode"}
_COLLECTIONS = {"ListNode": list, "TupleNode": tuple, "SetNode": set}
_SEARCH_TREES = {"KDTree", "BallTree"}  # planted anew, so they are never read


def names_in(node: Node) -> list[str]:
    """The classes and functions that reading will need."""
    return sorted({_name(own) for own in _nodes(node) if own["__loader__"] not in _PLAIN_NODES})


def read(archive: ZipFile, root: Node, named: dict[str, Any], revive: Callable[..., Any]) -> Any:
    """`revive(kind, state)` builds each object that has attributes."""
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
                pairs = [(_key(text, key), value_of(own)) for key, (text, own) in keys]
                return dict(pairs) if kind is dict else build(Parts(False, kind, pairs=pairs))
            case "DefaultDictNode":
                return kind(value_of(content["default_factory"]), value_of(content["main"]))
            case "NdArrayNode" if node["type"] == "json":
                cells = np.fromiter(map(value_of, content), object, len(content))
                return cells if len(value_of(node["shape"])) == 1 else np.array([*cells], object)
            case "NdArrayNode":
                array = array_in(archive.read(node["file"]))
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
                return build(Parts(True, kind, args, value_of(content) or None))
            case "ConstructorFromReduceNode":
                return build(Parts(True, kind, value_of(content)))
            case "ObjectNode":
                return revive(kind, content and value_of(content))
        raise ValueError(f"it holds a {node['__loader__']}")

    return value_of(root)


def _nodes(value: Any) -> Iterator[Node]:
    if isinstance(value, dict) and isinstance(value.get("__loader__"), str):
        if value["__class__"] in _SEARCH_TREES:
            return
        yield value
    for own in value.values() if isinstance(value, dict) else value:
        if isinstance(own, dict | list):
            yield from _nodes(own)


def _name(node: Node) -> str:
    module = node["__module__"]
    module = "coterie" if module.startswith("coterie.") else public_module(module)
    method = f".{node['content']['func']}" if node["__loader__"] == "MethodNode" else ""
    return f"{module}:{node['__class__']}{method}"


def _key(text: str, kind: Any) -> Any:
    """A dictionary's key, which JSON turned into text."""
    return kind(text) if issubclass(kind, str) else kind(json.loads(text))
