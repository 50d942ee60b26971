"""The base class of `EnsembleSelector` and `FusionClassifier`.

It opens the user's pool for `fit`, makes the members' settings reachable by `set_params`, and
brings the columns of new rows into the order that `fit` saw.
"""

import warnings
from collections.abc import Mapping
from functools import partial
from numbers import Integral
from types import MappingProxyType
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_consistent_length, column_or_1d, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted

from coterie.core import Array
from coterie.core.answers import checked_weights
from coterie.core.parallel import joblib_map
from coterie.core.repeats import copies_in_features
from coterie.core.rows import as_rows, by_name, column_names, count_rows, numbered_columns, width_of
from coterie.core.splits import Splitter, checked_cv, checked_groups
from coterie.members.listing import is_dropped, named
from coterie.members.members import Members
from coterie.members.routes import finds_columns_by_name
from coterie.members.training import Pool
from coterie.predictor.inputs import is_records


class PoolClassifier(ClassifierMixin, BaseEstimator):
    """Passes X to the members as it is, so it takes whatever they take."""

    pool: Any
    cv: Any
    n_jobs: int | None
    members_: Members
    _numbered: list[int] | None = None  # a data frame's column labels, if they are numbers
    _column_types: Mapping[str, str] = MappingProxyType({})  # of those that don't hold numbers

    def predict_proba(self, X: Any) -> Array:
        raise NotImplementedError

    def predict(self, X: Any) -> Array:
        """The most probable class; the first in sorted order wins a tie."""
        return self.decide(self.predict_proba(X))

    def decide(self, probabilities: Array) -> Array:
        """The labels that `predict` gives for the result of `predict_proba`."""
        return self.classes_[probabilities.argmax(axis=1)]

    @property
    def estimators_(self) -> list[Any]:
        """The trained members that predictions use."""
        return list(self.members_.estimators.values())

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Listed members and their settings are included, as `pool__NAME` and `pool__NAME__KEY`."""
        params = super().get_params(deep)
        for name, member in named(self.pool) if deep else ():
            settings = member.get_params() if hasattr(member, "get_params") else {}
            params[f"pool__{name}"] = member
            params |= {f"pool__{name}__{key}": value for key, value in settings.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """`pool__NAME` replaces a listed member, or with "drop" leaves it out."""
        self.pool = params.pop("pool", self.pool)
        pairs = named(self.pool)
        replaced = [(name, params.pop(f"pool__{name}", member)) for name, member in pairs]
        if any(new is not old for (_, new), (_, old) in zip(replaced, pairs, strict=True)):
            self.pool = dict(replaced) if isinstance(self.pool, Mapping) else replaced
        for name, member in replaced:
            keys = [key for key in params if key.startswith(f"pool__{name}__")]
            settings = {key.removeprefix(f"pool__{name}__"): params.pop(key) for key in keys}
            if settings and not is_dropped(member):
                member.set_params(**settings)
        if pairs and (unknown := [key for key in params if key.startswith("pool__")]):
            raise ValueError(f"invalid parameter {unknown[0]!r}: the pool has no such member")
        return super().set_params(**params)

    def _open_pool(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, rng: np.random.Generator
    ) -> Pool:
        if self.pool is None:
            raise ValueError(
                "pool is None. A saved model keeps only its compiled members, so call "
                "set_params(pool=...) before you fit it again"
            )
        if y is None:
            raise ValueError(
                f"This {type(self).__name__} requires y to be passed, but the target y is None."
            )
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
        X = as_rows(X)
        groups = None if groups is None else column_or_1d(groups)
        check_consistent_length(X, y, groups)
        self._learn_columns(X)
        # Another estimator of this kind, as the pool, stands for the members that it would keep.
        nested: list[PoolClassifier] = [self]
        while isinstance(nested[-1].pool, PoolClassifier):
            nested.append(nested[-1].pool)
        cv = next((each.cv for each in nested if not isinstance(each.cv, Integral)), self.cv)
        splitter = Splitter(
            y,
            rng,
            checked_cv(cv, X, y, groups),
            checked_groups(groups, len(y)),
            weights=checked_weights(sample_weight, len(y)),
            find_copies=partial(copies_in_features, X, y),
        )
        pool = Pool(nested[-1].pool, X, y, splitter, joblib_map(self.n_jobs))
        for inner in reversed(nested[1:]):
            pool.names = inner._kept_names(pool)
        self.classes_ = pool.classes
        return pool

    def _kept_names(self, pool: Pool) -> list[Any]:
        return pool.names

    def _learn_columns(self, X: Any) -> None:
        self.__dict__.pop("n_features_in_", None)
        self.__dict__.pop("feature_names_in_", None)
        if (width := width_of(X)) is not None:
            self.n_features_in_ = width
        if names := column_names(X):
            self.feature_names_in_ = np.array(names, object)
        self._numbered = numbered_columns(X)
        types = X.dtypes.items() if names and isinstance(X, pd.DataFrame) else ()
        self._column_types = {name: str(dtype) for name, dtype in types if dtype.kind in "OM"}

    def _checked(self, X: Any) -> Any:
        """The rows with their columns as in `fit`. The members check the values."""
        if not hasattr(self, "members_"):  # scikit-learn's check takes longer than a prediction
            check_is_fitted(self, "members_")
        X = self._from_records(X) if is_records(X) else as_rows(X)
        if not count_rows(X):
            raise ValueError("X has no rows")
        if self._numbered and set(self._numbered) == set(numbered_columns(X) or ()):
            return X if X.columns.tolist() == self._numbered else X[self._numbered]
        names, given = getattr(self, "feature_names_in_", None), column_names(X)
        if names is not None and given is not None:
            if given == names.tolist():
                return X
            if set(names) - set(given) and all(map(finds_columns_by_name, self.estimators_)):
                self.members_.codes(X[:1])  # names any that one of them needs
                return X
            return by_name(X, names.tolist())
        width, expected = width_of(X), getattr(self, "n_features_in_", None)
        if width is not None and expected not in (None, width):
            raise ValueError(
                f"X has {width} features, but {type(self).__name__} is expecting {expected} "
                "features as input."
            )
        if names is not None and isinstance(X, np.ndarray | pd.DataFrame) and X.ndim == 2:
            warnings.warn("X has no column names; taking them to be as in fit", stacklevel=3)
            return pd.DataFrame(np.asarray(X), columns=names).infer_objects()
        return X

    def _from_records(self, X: Any) -> Any:
        """One dict or a list of them, as a data frame with the types that `fit` saw."""
        records = X if isinstance(X, list) else [X]
        if not hasattr(self, "feature_names_in_"):  # then the members take dicts themselves
            return records
        table = pd.DataFrame(
            [{k: np.nan if v is None else v for k, v in row.items()} for row in records]
        )
        return table.astype(
            {name: kind for name, kind in self._column_types.items() if name in table}
        )

    def __str__(self) -> str:
        return repr(self) + (self.members_.notes() if hasattr(self, "members_") else "")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        members = [member for _, member in named(self.pool) if not is_dropped(member)]
        if all(hasattr(member, "__sklearn_tags__") for member in members or [self.pool]):
            inputs = [get_tags(member).input_tags for member in members or [self.pool]]
            tags.input_tags.allow_nan = all(each.allow_nan for each in inputs)
            tags.input_tags.sparse = all(each.sparse for each in inputs)
        return tags
