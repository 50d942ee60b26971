"""Pick a small, accurate ensemble out of a large pool of classifiers, and fuse it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from coterie.data.features import digit_features
    from coterie.fusion.classifier import FusionClassifier
    from coterie.fusion.instability import instability
    from coterie.pool.subspaces import RandomSubspacePool
    from coterie.search.selection import select
    from coterie.search.selector import EnsembleSelector
    from coterie.serving.model_file import load_model, save_model
    from coterie.tracking.registry import log_model
    from coterie.tracking.sweeps import from_mlflow
    from coterie.voting.diversity import diversity
    from coterie.voting.votes import Votes

__version__ = "0.2.0"

__all__ = [
    "EnsembleSelector",
    "FusionClassifier",
    "RandomSubspacePool",
    "Votes",
    "digit_features",
    "diversity",
    "from_mlflow",
    "instability",
    "load_model",
    "log_model",
    "save_model",
    "select",
]

# Names load on first use, so that `coterie --help` and light stages import nothing heavy.
_HOMES = {
    "EnsembleSelector": "search.selector",
    "FusionClassifier": "fusion.classifier",
    "RandomSubspacePool": "pool.subspaces",
    "Votes": "voting.votes",
    "digit_features": "data.features",
    "diversity": "voting.diversity",
    "from_mlflow": "tracking.sweeps",
    "log_model": "tracking.registry",
    "instability": "fusion.instability",
    "load_model": "serving.model_file",
    "save_model": "serving.model_file",
    "select": "search.selection",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'coterie' has no attribute {name!r}")
    return getattr(import_module(f"coterie.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
