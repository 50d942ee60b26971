"""Users' data to the standardised numbers that members and distances need."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from coterie.arrays import Array
from coterie.data.features import digit_features

MAX_CATEGORIES = 32  # per text column; rarer values share one


class TableEncoder(TransformerMixin, BaseEstimator):
    """Fills missing numbers with the median, one-hot codes text, and standardises."""

    def fit(self, X: Any, y: Any = None) -> Self:
        self.numeric_ = numeric_columns(X)
        self.medians_ = pd.DataFrame(numbers_of(X, self.numeric_)).median().fillna(0).to_numpy()
        if not self.numeric_.all():
            self.categories_ = OneHotEncoder(
                handle_unknown="ignore", max_categories=MAX_CATEGORIES, sparse_output=False
            ).fit(self._text(X))
        scaler = StandardScaler().fit(self._filled(X))
        self.means_, self.scales_ = scaler.mean_, scaler.scale_
        return self

    def transform(self, X: Any) -> Array:
        return (self._filled(X) - self.means_) / self.scales_

    def _filled(self, X: Any) -> Array:
        numbers = numbers_of(X, self.numeric_)
        if np.isinf(numbers).any():
            raise ValueError("the data holds infinite values (inf)")
        numbers = np.where(np.isnan(numbers), self.medians_, numbers)
        if self.numeric_.all():
            return numbers
        return np.hstack([numbers, self.categories_.transform(self._text(X))])

    def _text(self, X: Any) -> Array:
        return pd.DataFrame(X).loc[:, ~self.numeric_].astype("str").fillna("").to_numpy(object)


def numeric_columns(X: Any) -> Array:
    if isinstance(X, np.ndarray) and X.dtype.kind in "buif":
        return np.ones(X.shape[1], bool)
    return np.array([dtype.kind in "buif" for dtype in pd.DataFrame(X).infer_objects().dtypes])


def numbers_of(X: Any, columns: Array) -> Array:
    """The masked columns as floats, with NaN where a cell is missing."""
    if isinstance(X, np.ndarray) and X.dtype.kind in "buif":
        return np.asarray(X if columns.all() else X[:, columns], float)
    return pd.DataFrame(X).loc[:, columns].to_numpy(float, na_value=np.nan)


class DigitEncoder(TransformerMixin, BaseEstimator):
    """Images to their feature families, side by side."""

    def __init__(self, kinds: Sequence[str]) -> None:
        self.kinds = kinds

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> Array:
        families = [digit_features(X, kind) for kind in self.kinds]
        return families[0] if len(families) == 1 else np.hstack(families)

    def __sklearn_is_fitted__(self) -> bool:
        return True
