"""The first step of a model of images: the transformer from digits to their features.

It learns nothing. It exists so that a saved model takes images, and computes the same features
from them as it was trained on.
"""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from coterie.core import Array


class DigitEncoder(TransformerMixin, BaseEstimator):
    """Turn (n, height, width) images into one or more families of features, side by side.

    Parameters
    ----------
    kinds : sequence of str
        The families, out of "contour", "root_contour" and "gradient". See `digit_features`.
    """

    def __init__(self, kinds: Sequence[str]) -> None:
        self.kinds = kinds

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> Array:
        from coterie.images.features import digit_features  # here, so that tables load no kernel

        families = [digit_features(X, kind) for kind in self.kinds]
        return families[0] if len(families) == 1 else np.hstack(families)

    def __sklearn_is_fitted__(self) -> bool:
        return True
