"""Turning a model into plain data, and back: JSON, and one flat array for each type of number.

Equal objects and arrays are stored once, whether or not they were one in memory. So the result
depends on the model's values alone, not on the processes that its members were trained in.
"""

import hashlib
import json
import math
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from coterie.core import Array
from coterie.storage.names import dotted, find, name_of
from coterie.storage.states import Parts, build, take_apart

_PLAIN = (type(None), bool, int, float, str)
_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_SHARED_FROM = 4_096  # equal arrays with this many cells are loaded as one, such as prototypes
_BYTES = {kind.__name__: kind for kind in (bytes, bytearray)}


@dataclass
class Packed:
    """A packed model.

    A packed value is a plain JSON value, a JSON object of packed values, or a list that starts with
    its kind, such as `["tuple", 1, 2]` or `["object", 7]` for an entry of `objects`.
    """

    names: list[str]  # every class and function
    objects: list[Any]  # each one's `Parts`, which refer only to earlier objects
    model: Any
    arrays: list[Array]


def pack(model: Any, *, portable: bool = False) -> Packed:
    """Pack a model. With `portable`, what the running script defines is stored as its code."""
    packer = _Packer(portable)
    try:
        root = packer.pack(model)
    except (TypeError, RecursionError, pickle.PicklingError) as error:
        raise ValueError(f"the model holds something that can't be saved: {error}") from error
    if internal := [name for name in packer.names if name.startswith("coterie.")]:
        raise ValueError(
            f"the model holds {dotted(internal[0])}, which can't be saved. To keep an ensemble, "
            "save a fitted EnsembleSelector or FusionClassifier"
        )
    arrays = [np.frombuffer(content, dtype) for dtype, content in packer.stores.items()]
    return Packed(list(packer.names), packer.objects, root, arrays)


def objects_in(model: Any) -> list[Any]:
    """Every object, array, class and function that a saved model holds."""
    packer = _Packer(portable=False)
    packer.pack(model)
    return [thing for thing, _ in packer.seen.values()]


class _Packer:
    """Walks through a model, and collects its names, objects and arrays."""

    def __init__(self, portable: bool) -> None:
        self.portable = portable
        self.names: dict[str, int] = {}
        self.objects: list[Any] = []
        self.stores: dict[np.dtype, bytearray] = {}
        self._places: dict[Any, int] = {}  # of objects and arrays, by their content
        self.seen: dict[int, tuple[Any, Any]] = {}  # keeps each object alive, so no id is reused

    def pack(self, thing: Any) -> Any:
        kind = type(thing)
        if kind in _PLAIN:
            return thing
        if kind is dict:
            if all(type(key) is str for key in thing):
                return {key: self.pack(value) for key, value in thing.items()}
            return ["dict", *map(self.pack, thing.items())]
        if kind in (list, tuple):
            return [kind.__name__, *map(self.pack, thing)]
        if kind in (set, frozenset):
            return [kind.__name__, *map(self.pack, sorted(thing, key=repr))]
        if isinstance(thing, np.generic):
            return ["scalar", self._array(np.asarray(thing))]
        if isinstance(thing, np.dtype):
            return ["dtype", self.pack(dtype_to_descr(thing))]
        if kind in (bytes, bytearray):
            return [kind.__name__, self._array(np.frombuffer(thing, np.uint8))]
        if id(thing) not in self.seen:
            self.seen[id(thing)] = thing, self._object(thing)
        return self.seen[id(thing)][1]

    def _object(self, thing: Any) -> Any:
        if type(thing) in (np.ndarray, np.memmap):
            return self._array(thing)
        if thing is pd.NA:
            return self._name("pandas:NA")
        is_code = callable(thing) and _has_name(thing)
        if is_code and self._is_importable(thing):
            return self._name(name_of(thing))
        parts = _by_value(thing) if is_code else take_apart(thing)
        entry = [self.pack(part) for part in parts]
        place = self._places.setdefault(json.dumps(entry), len(self.objects))
        if place == len(self.objects):
            self.objects.append(entry)
        return ["object", place]

    def _name(self, name: str) -> Any:
        return ["name", self.names.setdefault(name, len(self.names))]

    def _is_importable(self, thing: Any) -> bool:
        name = name_of(thing)
        try:
            return find(name) is thing and not (self.portable and name.startswith("__main__:"))
        except ImportError:
            return False

    def _array(self, array: Array) -> Any:
        if array.dtype.hasobject:
            return ["objects", list(array.shape), *map(self.pack, array.ravel().tolist())]
        order: Any = "F" if np.isfortran(array) else "C"
        flat = array.ravel(order)
        if names := flat.dtype.names:  # the padding between fields holds whatever was in memory
            flat, padded = np.zeros(len(flat), flat.dtype), flat
            for name in names:
                flat[name] = padded[name]
        content = flat.view(np.uint8).data
        store = self.stores.setdefault(flat.dtype, bytearray())
        key = flat.dtype, hashlib.sha256(content).digest()
        if key not in self._places:
            self._places[key] = len(store) // flat.itemsize
            store += content
        store_index = list(self.stores).index(flat.dtype)
        return ["array", store_index, self._places[key], list(array.shape), order]


def _has_name(thing: Any) -> bool:
    """Classes and functions do. Bound methods and callable objects are saved as objects."""
    owner = getattr(thing, "__self__", None)
    is_bound = owner is not None and not isinstance(owner, type(pickle))
    return isinstance(thing, type) or (hasattr(thing, "__name__") and not is_bound)


def _by_value(code: Any) -> Parts:
    """A lambda, or a class that no import finds, is saved as code. Loading it needs trust."""
    import cloudpickle

    return Parts(True, cloudpickle.loads, (cloudpickle.dumps(code),))


def unpack(
    packed: Packed, named: dict[str, Any], upgrade: Callable[[Parts], Parts] | None = None
) -> Any:
    """Build a packed model again.

    `named` holds the class or function that each of `packed.names` stands for. For a file of an
    earlier format, `upgrade` brings each object's parts up to date before it is built.
    """
    objects: list[Any] = []

    def copied_cells(store: int, start: int, size: int) -> Array:
        return packed.arrays[store][start : start + size].copy()

    shared_cells = cache(copied_cells)

    def value_of(value: Any) -> Any:
        if type(value) is dict:
            return {key: value_of(item) for key, item in value.items()}
        if type(value) is not list:
            return value
        match value:
            case ["object", place]:
                return objects[place]
            case ["name", place]:
                return named[packed.names[place]]
            case ["array", store, start, shape, order]:
                size = math.prod(shape)
                cells = (copied_cells if size < _SHARED_FROM else shared_cells)(store, start, size)
                return cells.reshape(shape, order=order)
            case ["scalar", array]:
                return value_of(array)[()]
            case ["objects", shape, *things]:
                return np.fromiter(map(value_of, things), object, len(things)).reshape(shape)
            case ["dict", *pairs]:
                return dict(map(value_of, pairs))
            case ["dtype", description]:
                return descr_to_dtype(value_of(description))
            case [kind, array] if kind in _BYTES:
                return _BYTES[kind](value_of(array).data)
        return _COLLECTIONS[value[0]](map(value_of, value[1:]))

    for entry in packed.objects:
        parts = Parts(*map(value_of, entry))
        objects.append(build(upgrade(parts) if upgrade else parts))
    return value_of(packed.model)
