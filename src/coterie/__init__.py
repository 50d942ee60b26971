"""Pick a small, accurate ensemble out of a large pool of classifiers, and fuse it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from coterie.fusion.classifier import FusionClassifier
    from coterie.fusion.instability import instability
    from coterie.images.features import digit_features
    from coterie.models.subspaces import RandomSubspacePool
    from coterie.selection.scoring.diversity import diversity
    from coterie.selection.scoring.votes import Votes
    from coterie.selection.selecting import select
    from coterie.selection.selector import EnsembleSelector
    from coterie.serving.export import export_onnx
    from coterie.storage.model_file import load_model, save_model
    from coterie.tracking.registry import log_model
    from coterie.tracking.sweeps import from_mlflow

__version__ = "0.3.0"

__all__ = [
    "EnsembleSelector",
    "FusionClassifier",
    "RandomSubspacePool",
    "Votes",
    "digit_features",
    "diversity",
    "export_onnx",
    "from_mlflow",
    "instability",
    "load_model",
    "log_model",
    "save_model",
    "select",
]

# Names load on first use, so that `coterie --help` and light stages import nothing heavy.
_HOMES = {
    "EnsembleSelector": "selection.selector",
    "FusionClassifier": "fusion.classifier",
    "RandomSubspacePool": "models.subspaces",
    "Votes": "selection.scoring.votes",
    "digit_features": "images.features",
    "diversity": "selection.scoring.diversity",
    "export_onnx": "serving.export",
    "from_mlflow": "tracking.sweeps",
    "log_model": "tracking.registry",
    "instability": "fusion.instability",
    "load_model": "storage.model_file",
    "save_model": "storage.model_file",
    "select": "selection.selecting",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'coterie' has no attribute {name!r}")
    return getattr(import_module(f"coterie.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
