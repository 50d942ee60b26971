"""Users' own models, which the setting `pool.models` names by their import paths.

A pipeline, or a class of the user's, gets the table's columns by name, just as they were read. A
bare estimator of a library can't read them so, and gets the step that it needs in front.
"""

import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import Pipeline

from coterie.models.adapters import comes_from, nested_parts, untrained_copy
from coterie.models.portfolio import behind_dense_inputs
from coterie.tables.categories import MIN_ROWS_PER_VALUE
from coterie.tables.cells import each, written
from coterie.tables.columns import TEXT_KINDS
from coterie.tables.features import FeatureEncoder

_LIBRARIES = ("sklearn", "lightgbm", "xgboost", "catboost")
_HISTOGRAM_VALUES = 254  # the most that scikit-learn's boosting takes in a column


def is_import_path(name: str) -> bool:
    return "." in name


def allow_local_imports() -> None:
    """Let modules in the working directory be imported, unless a library has the same name."""
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)


def imported_model(path: str, seed: int) -> Any:
    """The untrained classifier that an import path names, or that the class or function makes.

    Wherever its `random_state` is None, it gets the seed, so that a run can be repeated.
    """
    allow_local_imports()
    try:
        found = resolve_name(path)
        model = found() if isinstance(found, type) or not hasattr(found, "fit") else found
    except Exception as error:  # the user's code may raise anything
        raise ValueError(
            f"pool.models: can't get a model from {path} ({type(error).__name__}: {error}). Name a "
            "classifier, its class, or a function without arguments that returns one, in a module "
            "that is installed or lies in the working directory"
        ) from error
    if not all(hasattr(model, method) for method in ("fit", "predict", "get_params")):
        raise ValueError(
            f"pool.models: {path} gives a {type(model).__name__}, which is no scikit-learn "
            "classifier; it needs fit, predict and get_params"
        )
    model = untrained_copy(model)
    parameters = model.get_params()
    unseeded = [
        key for key in parameters if key.endswith("random_state") and parameters[key] is None
    ]
    return model.set_params(**dict.fromkeys(unseeded, seed)) if unseeded else model


def for_table(model: Any, features: FeatureEncoder) -> Any:
    """The model as a member that takes the table's columns."""
    parts = [part for part in nested_parts(model) if hasattr(part, "fit")]
    if any(isinstance(part, Pipeline) or not _is_from_library(part) for part in parts):
        return model
    texts = [name for name, kind in features.kinds.items() if kind in TEXT_KINDS]
    if comes_from(model, "catboost"):
        return _catboost_member(model, texts)
    if all(comes_from(part, "sklearn") for part in parts):
        if not isinstance(model, HistGradientBoostingClassifier):
            return behind_dense_inputs({"": model}, features)[""]
        return Pipeline([("columns", TextColumns(texts, _HISTOGRAM_VALUES)), ("model", model)])
    for part in parts:
        if comes_from(part, "xgboost"):
            part.set_params(enable_categorical=True)
        elif comes_from(part, "lightgbm") and not {"verbose", "verbosity"} & {*part.get_params()}:
            part.set_params(verbose=-1)
    return Pipeline([("columns", TextColumns(texts, sys.maxsize)), ("model", model)])


def _is_from_library(part: Any) -> bool:
    return type(part).__module__.partition(".")[0] in _LIBRARIES


def _catboost_member(model: Any, texts: list[str]) -> Pipeline:
    """CatBoost must be told its categories, and by default prints and writes as it trains."""
    given = model.get_params()
    as_text = [*(given.get("text_features") or [])]
    as_categories = [*(given.get("cat_features") or [])]
    if all(isinstance(name, str) for name in [*as_text, *as_categories]):
        as_categories += [name for name in texts if name not in [*as_text, *as_categories]]
    settings = {"allow_writing_files": False} | given | {"cat_features": as_categories}
    if not {"verbose", "silent", "logging_level"} & given.keys():
        settings["verbose"] = False
    named = [name for name in as_categories if isinstance(name, str)]
    columns = TextColumns(list(dict.fromkeys([*texts, *named])), max_values=None)
    return Pipeline([("columns", columns), ("model", type(model)(**settings))])


class TextColumns(TransformerMixin, BaseEstimator):
    """Gives a booster a table's text in the form that it takes. Other columns pass unchanged.

    Parameters
    ----------
    names : list of str
        The columns to convert.
    max_values : int or None
        Each becomes a pandas Categorical of at most this many common values, and the others are
        missing. With None it stays text, and a missing cell becomes "".
    """

    def __init__(self, names: list[str], max_values: int | None) -> None:
        self.names = names
        self.max_values = max_values

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        self.categories_ = {}
        for name in self.names if self.max_values else ():
            sizes = X[name].value_counts()
            common = sizes.index[sizes >= MIN_ROWS_PER_VALUE][: self.max_values]
            self.categories_[name] = sorted(common) or [""]
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        X = X.copy(deep=False)
        for name in self.names:
            if known := self.categories_.get(name):
                X[name] = pd.Categorical.from_codes(pd.Index(known).get_indexer(X[name]), known)
            else:
                X[name] = each(X[name], written, object)
        return X
