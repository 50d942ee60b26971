"""How a model file names classes and functions, and which of them are safe to load.

A name has the form "module:Class". Our own classes are "coterie:Name" wherever they live, so that
they can move. A name is trusted by default only if loading it runs no code from the file.
"""

import sys
from collections.abc import Iterable
from functools import reduce
from importlib import import_module
from types import FunctionType
from typing import Any

import numpy as np

# Files hold the keys for good. When a class moves or is renamed, change only its path.
OURS = {
    "DigitEncoder": "images.encoding.DigitEncoder",
    "TableEncoder": "tables.encoding.TableEncoder",
    "FeatureEncoder": "tables.features.FeatureEncoder",
    "CategoryTable": "tables.categories.CategoryTable",
    "TextScorer": "tables.text.TextScorer",
    "MemberInputs": "tables.inputs.MemberInputs",
    "TableSchema": "tables.schema.TableSchema",
    "AutoRule": "fusion.learned.Auto",
    "Options": "fusion.base.Options",
    "Blend": "fusion.learned.LeastSquares",
    "ShrunkStabilizer": "fusion.learned.ShrunkStabilizer",
    "FusionClassifier": "fusion.classifier.FusionClassifier",
    "Majority": "fusion.fixed.Majority",
    "Maximum": "fusion.fixed.Maximum",
    "Mean": "fusion.fixed.Sum",
    "Median": "fusion.fixed.Median",
    "Minimum": "fusion.fixed.Minimum",
    "Product": "fusion.fixed.Product",
    "Influence": "fusion.stabilizer.Influence",
    "Clustering": "fusion.local.Clustering",
    "KnoraEliminate": "fusion.local.KnoraEliminate",
    "KnoraUnion": "fusion.local.KnoraUnion",
    "LocalAccuracy": "fusion.local.LocalAccuracy",
    "LocalClassAccuracy": "fusion.local.LocalClassAccuracy",
    "NaiveBayes": "fusion.learned.NaiveBayes",
    "SingleBest": "fusion.learned.SingleBest",
    "Stacking": "fusion.learned.Stacking",
    "Templates": "fusion.learned.Templates",
    "Stabilizer": "fusion.stabilizer.Stabilizer",
    "Coded": "models.adapters.Coded",
    "CompiledMember": "predictor.member.CompiledMember",
    "Reader": "predictor.inputs.Reader",
    "CategoryReader": "predictor.inputs.CategoryReader",
    "LeadingNumberReader": "predictor.tables.LeadingNumberReader",
    "TextReader": "predictor.tables.TextReader",
    "StudyModel": "selection.pipeline.StudyModel",
    "StoppedBooster": "models.stopping.StoppedBooster",
    "StoppedNetwork": "models.stopping.StoppedNetwork",
    "TextColumns": "models.imported.TextColumns",
    "Members": "members.members.Members",
    "NeighbourClassifier": "models.neighbours.NeighbourClassifier",
    "Neighbours": "models.neighbours.Neighbours",
    "PairwiseSVM": "models.catalogue.PairwiseSVM",
    "QuadraticDiscriminant": "models.catalogue.QuadraticDiscriminant",
    "RandomSubspacePool": "models.subspaces.RandomSubspacePool",
    "Subspace": "models.subspaces.Subspace",
    "EnsembleSelector": "selection.selector.EnsembleSelector",
    "UncalibratedScores": "storage.older_estimators.UncalibratedScores",
    "Auto": "storage.migrations.CorrectedBlend",
    "BoosterClassifier": "members.wrappers.BoosterClassifier",
    "FunctionClassifier": "members.wrappers.FunctionClassifier",
    "PyfuncClassifier": "tracking.flavours.PyfuncClassifier",
    "BundledClassifier": "tracking.flavours.BundledClassifier",
    "BlendCombiner": "selection.combiners.Blend",
    "MeanCombiner": "selection.combiners.Mean",
    "VoteCombiner": "selection.combiners.Vote",
}
_BY_PATH = {f"coterie.{path}": f"coterie:{name}" for name, path in OURS.items()}


def name_of(thing: Any) -> str:
    """The name of a class or a function."""
    name = getattr(thing, "__qualname__", None) or thing.__name__
    module = getattr(thing, "__module__", None) or "scipy.special"  # whose ufuncs name none
    return _BY_PATH.get(f"{module}.{name}") or f"{public_module(module)}:{name}"


def public_module(module: str) -> str:
    """The module that users import from, where a library defines things in a private one."""
    if module == "_pickle":  # whose `loads` is cloudpickle's
        return "cloudpickle"
    return next(filter(module.startswith, ("numpy.random", "scipy.special")), module)


def find(name: str) -> Any:
    """Import the class or function that a name stands for."""
    module, _, path = name.partition(":")
    if module == "coterie" and path in OURS:
        module, _, path = f"coterie.{OURS[path]}".rpartition(".")
    try:
        return reduce(getattr, path.split("."), import_module(module))
    except AttributeError as error:
        raise ImportError(str(error)) from None


def dotted(name: str) -> str:
    """The name as users write it in `trusted=`."""
    return name.replace(":", ".")


def _listed(names: dict[str, str]) -> frozenset[str]:
    return frozenset(f"{module}:{name}" for module in names for name in names[module].split())


# A file may call these with arguments of its choice. Other classes only get their attributes set.
CALLABLE = _listed(
    {
        "builtins": "complex range slice",
        "collections": "OrderedDict defaultdict",
        "datetime": "date datetime time timedelta timezone",
        "decimal": "Decimal",
        "functools": "partial",
        "numpy.ma": "MaskedArray",
        "numpy.random": "Generator MT19937 PCG64 RandomState",
        "pandas": "CategoricalDtype DataFrame Index Series Timestamp",
        "pandas.api.types": "pandas_dtype",
        "sklearn._loss._loss": "CyAbsoluteError CyExponentialLoss CyHalfBinomialLoss CyHuberLoss "
        "CyHalfMultinomialLoss CyHalfSquaredError CyPinballLoss",
        "sklearn.linear_model._sgd_fast": "EpsilonInsensitive Hinge ModifiedHuber SquaredHinge "
        "SquaredEpsilonInsensitive",
        "sklearn.tree._tree": "Tree",
    }
)
_HOLDING_CODE = {"BundledClassifier", "PyfuncClassifier"}
_TRUSTED = CALLABLE | _listed(
    {
        "builtins": "bool dict float int list object set str tuple",
        "catboost.core": "CatBoostClassifier",
        "coterie": " ".join(OURS.keys() - _HOLDING_CODE),
        "lightgbm.basic": "Booster",
        "lightgbm.sklearn": "LGBMClassifier LGBMRegressor",
        "numpy": "max mean median min sum",
        "pandas": "NA",
        "scipy._lib.array_api_compat.numpy._aliases": "asarray",  # held by a BSpline
        "scipy.sparse._csc": "csc_array csc_matrix",
        "scipy.sparse._csr": "csr_array csr_matrix",
        "scipy.interpolate._bsplines": "BSpline _BSpline",
        "sklearn.utils._bunch": "Bunch",
        "sklearn.utils._metadata_requests": "MetadataRequest MethodMetadataRequest",
        "sklearn.utils.validation": "check_array",
        "xgboost.core": "Booster",
        "xgboost.sklearn": "XGBClassifier XGBRFClassifier",
    }
)
# Every class that these parts of scikit-learn define in Python is trusted.
_MODELLING = frozenset(
    """_loss calibration cluster compose covariance cross_decomposition decomposition
    discriminant_analysis dummy ensemble feature_extraction feature_selection frozen
    gaussian_process impute isotonic kernel_approximation kernel_ridge linear_model manifold metrics
    mixture model_selection multiclass multioutput naive_bayes neighbors neural_network pipeline
    preprocessing random_projection semi_supervised svm tree""".split()  # noqa: SIM905
)


def is_stock(name: str) -> bool:
    """Whether a class or function may be loaded without being trusted by the user."""
    module, _, path = name.partition(":")
    package, part, *_ = [*module.split("."), ""]
    if name in _TRUSTED:
        return True
    if module in ("numpy", "scipy.special"):
        thing = getattr(import_module(module), path, None)
        return isinstance(thing, np.ufunc) or thing in np.sctypeDict.values()
    if package != "sklearn" or part not in _MODELLING or ".tests" in module or "." in path:
        return False
    thing = find(name)
    is_score = isinstance(thing, FunctionType) and part in ("feature_selection", "metrics")
    in_python = str(sys.modules[module].__file__).endswith(".py")
    return in_python and (isinstance(thing, type) or is_score) and thing.__module__ == module


def untrusted(names: Iterable[str]) -> list[str]:
    """Those of the names that the user must trust before the file is loaded."""
    return sorted({name for name in names if not is_stock(name)})
