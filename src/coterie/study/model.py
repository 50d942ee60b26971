"""Saved models: the file format, and applying one to a user's file."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import skops.io
from skops.io.exceptions import UntrustedTypesFoundException

from coterie.arrays import Array
from coterie.data.encoding import DigitEncoder
from coterie.data.files import read_cells
from coterie.data.images import ink_high, read_images
from coterie.fusion.rules import RULES
from coterie.study.running.files import FORMAT, require_format, write_files

# Beyond what skops trusts itself, a file may hold only these. None runs code from its state.
TRUSTED = [
    *(f"{rule.__module__}.{rule.__name__}" for rule in RULES.values()),
    "coterie.data.encoding.DigitEncoder",
    "coterie.data.encoding.TableEncoder",
    "coterie.data.schema.TableSchema",
    "coterie.fusion.base.Options",
    "coterie.fusion.classifier.FusionClassifier",
    "coterie.fusion.influence.Influence",
    "coterie.pool.members.Members",
    "coterie.pool.neighbours.NeighbourClassifier",
    "coterie.pool.neighbours.Neighbours",
    "coterie.pool.smooth.PairwiseSVM",
    "coterie.pool.smooth.QuadraticDiscriminant",
    "coterie.pool.subspaces.RandomSubspacePool",
    "coterie.pool.subspaces.Subspace",
    "coterie.search.selector.EnsembleSelector",
    "collections.OrderedDict",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "numpy.dtype",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.tree._tree.Tree",
]


def save_model(model: Any, path: str | Path) -> None:
    """Write a fitted estimator as a skops file with a format version."""
    write_files(Path(path).parent, {Path(path).name: model_bytes(model)})


def model_bytes(model: Any) -> bytes:
    return skops.io.dumps({"format": FORMAT, "model": model}, compression=8, compresslevel=1)


def load_model(path: str | Path, *, trusted: Iterable[str] = ()) -> Any:
    """Read a saved model without running code from the file.

    `trusted` names further types that the file may hold, such as your own members' classes.
    """
    try:
        content = skops.io.load(path, trusted=[*TRUSTED, *trusted])
    except UntrustedTypesFoundException as error:
        raise ValueError(f"refusing to load {path}. {str(error).splitlines()[0]}") from None
    except (BadZipFile, KeyError):
        content = None
    if not isinstance(content, dict) or "model" not in content:
        raise ValueError(f"{path} is not a coterie model, or it is damaged")
    require_format(content.get("format"), Path(path))
    return content["model"]


def read_rows(model: Any, path: Path, header: bool | None = None) -> Any:
    """A file's content as the model takes it."""
    if takes_images(model):
        return read_images(path)
    first = model[0] if hasattr(model, "steps") else None
    if not hasattr(first, "columns"):
        raise ValueError("this model was not saved by a run; apply it with coterie.load_model")
    return read_cells(path, model[0].columns, header)


def takes_images(model: Any) -> bool:
    return hasattr(model, "steps") and isinstance(model[0], DigitEncoder)


class _Served:
    def __init__(self, model: Any) -> None:
        self.model = model

    def predict(self, rows: Any) -> Array:
        return self.model.predict(ink_high(np.asarray(rows)) if takes_images(self.model) else rows)


def _load_pyfunc(path: str) -> _Served:
    """MLflow calls this to serve a logged model."""
    return _Served(load_model(path))
