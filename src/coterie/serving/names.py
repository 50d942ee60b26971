"""The names that a model file has for classes and functions.

A name is "module:Class". Our own classes are "coterie:Name" wherever they live.
"""

from functools import reduce
from importlib import import_module
from typing import Any

# Files hold the keys for good. When a class moves or is renamed, change only its path.
OURS = {
    "DigitEncoder": "data.encoding.DigitEncoder",
    "TableEncoder": "data.encoding.TableEncoder",
    "TableSchema": "data.schema.TableSchema",
    "AutoRule": "fusion.auto.Auto",
    "Options": "fusion.base.Options",
    "Blend": "fusion.blend.Blend",
    "ShrunkStabilizer": "fusion.blend.ShrunkStabilizer",
    "FusionClassifier": "fusion.classifier.FusionClassifier",
    "Majority": "fusion.fixed.Majority",
    "Maximum": "fusion.fixed.Maximum",
    "Mean": "fusion.fixed.Mean",
    "Median": "fusion.fixed.Median",
    "Minimum": "fusion.fixed.Minimum",
    "Product": "fusion.fixed.Product",
    "Influence": "fusion.influence.Influence",
    "Clustering": "fusion.local.Clustering",
    "KnoraEliminate": "fusion.local.KnoraEliminate",
    "KnoraUnion": "fusion.local.KnoraUnion",
    "LocalAccuracy": "fusion.local.LocalAccuracy",
    "LocalClassAccuracy": "fusion.local.LocalClassAccuracy",
    "NaiveBayes": "fusion.profiles.NaiveBayes",
    "SingleBest": "fusion.profiles.SingleBest",
    "Stacking": "fusion.profiles.Stacking",
    "Templates": "fusion.profiles.Templates",
    "Stabilizer": "fusion.stabilizer.Stabilizer",
    "Coded": "pool.coded.Coded",
    "StoppedBooster": "pool.portfolio.StoppedBooster",
    "Members": "pool.members.Members",
    "NeighbourClassifier": "pool.neighbours.NeighbourClassifier",
    "Neighbours": "pool.neighbours.Neighbours",
    "PairwiseSVM": "pool.smooth.PairwiseSVM",
    "QuadraticDiscriminant": "pool.smooth.QuadraticDiscriminant",
    "RandomSubspacePool": "pool.subspaces.RandomSubspacePool",
    "Subspace": "pool.subspaces.Subspace",
    "EnsembleSelector": "search.selector.EnsembleSelector",
    "Auto": "serving.format_1.CorrectedBlend",
    "BoosterClassifier": "serving.native.BoosterClassifier",
    "PyfuncClassifier": "tracking.pyfunc.PyfuncClassifier",
    "BlendCombiner": "voting.combiners.blend.Blend",
    "MeanCombiner": "voting.combiners.tallies.Mean",
    "VoteCombiner": "voting.combiners.tallies.Vote",
}
_BY_PATH = {f"coterie.{path}": f"coterie:{name}" for name, path in OURS.items()}


def name_of(thing: Any) -> str:
    """The name of a class or a function."""
    name = getattr(thing, "__qualname__", None) or thing.__name__
    module = getattr(thing, "__module__", None) or "scipy.special"  # whose ufuncs name none
    return _BY_PATH.get(f"{module}.{name}") or f"{public_module(module)}:{name}"


def public_module(module: str) -> str:
    if module == "_pickle":  # whose `loads` is cloudpickle's
        return "cloudpickle"
    return next((m for m in ("numpy.random", "scipy.special") if module.startswith(m)), module)


def find(name: str) -> Any:
    module, _, path = name.partition(":")
    if module == "coterie" and path in OURS:
        module, _, path = f"coterie.{OURS[path]}".rpartition(".")
    try:
        return reduce(getattr, path.split("."), import_module(module))
    except AttributeError as error:
        raise ImportError(str(error)) from None


def dotted(name: str) -> str:
    """As users write it in `trusted=`."""
    return name.replace(":", ".")
