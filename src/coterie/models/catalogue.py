"""The models that `pool.models` can name, with the ranges that their variants are drawn from.

Two of them are classics that are changed, as in the fusion paper, so that they give probabilities.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from lightgbm import LGBMClassifier
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import gen_batches

from coterie.core import Array
from coterie.core.labels import encode_labels
from coterie.models.neighbours import NeighbourClassifier


class _Probabilistic(ClassifierMixin, BaseEstimator):
    def predict(self, X: Array) -> Array:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class PairwiseSVM(_Probabilistic):
    """An RBF SVM whose one-against-one margins are coupled into probabilities (Price et al., 1994).

    Unlike Platt scaling this needs no inner folds, so it works with classes of one or two rows.

    Parameters
    ----------
    C : float
        The penalty for rows on the wrong side of a margin, as in `sklearn.svm.SVC`.
    width : float
        Multiplies scikit-learn's default gamma.
    sharpness : float
        The log odds of one class over another, for each unit of margin.
    """

    def __init__(self, C: float = 10.0, width: float = 1.0, sharpness: float = 4.0) -> None:
        self.C = C
        self.width = width
        self.sharpness = sharpness

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        self.gamma_ = self.width / float(X.shape[1] * X.var(axis=0).mean() or 1)
        weights = None if sample_weight is None else sample_weight / np.mean(sample_weight)
        svm = SVC(C=self.C, gamma=self.gamma_).fit(X, y, weights)
        sign = -1 if len(svm.classes_) == 2 else 1  # scikit-learn flips the two-class case
        self.classes_, self.vectors_ = svm.classes_, svm.support_vectors_
        self.duals_, self.intercepts_ = sign * svm.dual_coef_, sign * svm.intercept_
        self.starts_ = np.cumsum(svm.n_support_)[:-1]
        return self

    def predict_proba(self, X: Array) -> Array:
        batch = 2**21 // (len(self.vectors_) + len(self.classes_) ** 2) + 1
        return np.concatenate([self._coupled(X[rows]) for rows in gen_batches(len(X), batch)])

    def _coupled(self, X: Array) -> Array:
        kernels = np.split(rbf_kernel(X, self.vectors_, gamma=self.gamma_), self.starts_, axis=1)
        duals = np.split(self.duals_, self.starts_, axis=1)
        parts = np.stack([dual @ kernel.T for kernel, dual in zip(kernels, duals, strict=True)])
        first, second = np.triu_indices(len(self.classes_), 1)
        margins = parts[first, second - 1] + parts[second, first] + self.intercepts_[:, None]
        odds = np.exp((self.sharpness * margins).clip(-50, 50))
        against = np.zeros((len(self.classes_), len(self.classes_), len(X)))
        against[first, second], against[second, first] = 1 / odds, odds
        supports = 1 / (1 + against.sum(axis=1).T)
        return supports / supports.sum(axis=1, keepdims=True)


class QuadraticDiscriminant(_Probabilistic):
    """A Gaussian per class, shrunk toward a sphere so that a class of one row still has one.

    Parameters
    ----------
    shrinkage : float
        The sphere's share in each covariance, from 0 to 1.
    """

    def __init__(self, shrinkage: float = 0.2) -> None:
        self.shrinkage = shrinkage

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        self.classes_, (codes,) = encode_labels(y)
        weights = np.ones(len(y)) if sample_weight is None else np.maximum(sample_weight, 1e-12)
        groups = [(X[codes == code], weights[codes == code]) for code in np.unique(codes)]
        sphere = self.shrinkage * (X.var(axis=0).mean() or 1) * np.eye(X.shape[1])
        self.log_priors_ = np.log(np.bincount(codes, weights) / weights.sum())
        self.means_ = np.array([np.average(rows, 0, weights) for rows, weights in groups])
        spreads = [np.cov(rows.T, bias=True, aweights=weights) for rows, weights in groups]
        self.covariances_ = np.array([(1 - self.shrinkage) * each + sphere for each in spreads])
        return self

    def predict_proba(self, X: Array) -> Array:
        pairs = zip(self.means_, self.covariances_, strict=True)
        densities = [multivariate_normal.logpdf(X, mean, spread) for mean, spread in pairs]
        return softmax(np.reshape(densities, (-1, len(X))).T + self.log_priors_, axis=1)


Range = tuple[float, float, float]  # the default, the least and the most, on a log scale


def _mlp(hidden: int, alpha: float) -> Any:
    network = MLPClassifier((hidden,), alpha=alpha, learning_rate_init=0.005, tol=1e-3)
    return make_pipeline(StandardScaler(), network)


def _lightgbm(**settings: Any) -> Any:
    fixed: dict[str, Any] = {
        "colsample_bytree": 0.5,
        "max_bin": 63,
        "reg_lambda": 0.1,
        "deterministic": True,
    }
    return LGBMClassifier(n_jobs=1, verbose=-1, force_col_wise=True, **fixed, **settings)


MODELS: dict[str, tuple[Callable[..., Any], dict[str, Range]]] = {
    "mlp": (_mlp, {"hidden": (64, 16, 256), "alpha": (0.03, 1e-4, 3.0)}),
    "svm": (
        PairwiseSVM,
        {"C": (10.0, 0.3, 300.0), "width": (1.0, 0.05, 3.0), "sharpness": (4.0, 1.5, 6.0)},
    ),
    "lightgbm": (
        _lightgbm,
        {
            "learning_rate": (0.1, 0.03, 0.2),
            "num_leaves": (15, 4, 31),
            "min_child_samples": (10, 2, 30),
        },
    ),
    "forest": (
        RandomForestClassifier,
        {"max_features": (0.2, 0.05, 0.6), "min_samples_leaf": (1, 1, 4)},
    ),
    "tree": (DecisionTreeClassifier, {"min_samples_leaf": (3, 1, 20)}),
    "knn": (NeighbourClassifier, {"n_neighbors": (5, 1, 25)}),
    "lda": (
        lambda shrinkage: LinearDiscriminantAnalysis(solver="lsqr", shrinkage=shrinkage),
        {"shrinkage": (0.05, 1e-3, 0.9)},
    ),
    "qda": (QuadraticDiscriminant, {"shrinkage": (0.2, 1e-3, 0.9)}),
    "logistic": (
        lambda C: LogisticRegression(alpha=1 / C, max_iter=300),
        {"C": (1.0, 0.01, 100.0)},
    ),
    "naive_bayes": (GaussianNB, {"var_smoothing": (0.01, 1e-4, 3.0)}),
}


def make_model(name: str, seed: int, **settings: float) -> Any:
    """An untrained, seeded model; settings that aren't given take their defaults."""
    make, ranges = MODELS[name]
    model = make(**{key: default for key, (default, _, _) in ranges.items()} | settings)
    seeds = {key: seed for key in model.get_params() if key.endswith("random_state")}
    return model.set_params(**seeds)


def draw_settings(name: str, rng: np.random.Generator) -> dict[str, float]:
    """Random settings for a variant of a model."""
    settings = {}
    for key, (default, least, most) in MODELS[name][1].items():
        value = float(np.exp(rng.uniform(np.log(least), np.log(most))))
        settings[key] = round(value) if isinstance(default, int) else value
    return settings
