"""Which classes and functions a model file may hold without the user's say."""

import sys
from collections.abc import Iterable
from importlib import import_module
from types import FunctionType

import numpy as np

from coterie.serving.names import OURS, find


def _listed(names: dict[str, str]) -> frozenset[str]:
    return frozenset(f"{module}:{name}" for module, own in names.items() for name in own.split())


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
_TRUSTED = CALLABLE | _listed(
    {
        "builtins": "bool dict float int list object set str tuple",
        "coterie": " ".join(OURS.keys() - {"PyfuncClassifier"}),  # which holds a model's code
        "lightgbm.basic": "Booster",
        "lightgbm.sklearn": "LGBMClassifier LGBMRegressor",
        "numpy": "max mean median min sum",
        "pandas": "NA",
        "scipy._lib.array_api_compat.numpy._aliases": "asarray",  # held by a BSpline
        "scipy.sparse._csc": "csc_array csc_matrix",
        "scipy.sparse._csr": "csr_array csr_matrix",
        "scipy.interpolate._bsplines": "BSpline",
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
    """Whether loading it is safe: it runs no code from the file, and its indices get checked."""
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
    return sorted({name for name in names if not is_stock(name)})
