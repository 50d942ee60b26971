"""Two classic models, changed as in the fusion paper so that they give probabilities."""

from typing import Self

import numpy as np
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC
from sklearn.utils import gen_batches

from coterie.arrays import Array
from coterie.data.labels import encode_labels


class _Probabilistic(ClassifierMixin, BaseEstimator):
    def predict(self, X: Array) -> Array:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class PairwiseSVM(_Probabilistic):
    """An RBF SVM whose one-against-one margins are coupled into probabilities (Price et al., 1994).

    Unlike Platt scaling this needs no inner folds, so it works with classes of one or two rows.
    `width` multiplies scikit-learn's default gamma.
    """

    def __init__(self, C: float = 10.0, width: float = 1.0, sharpness: float = 4.0) -> None:
        self.C = C
        self.width = width
        self.sharpness = sharpness

    def fit(self, X: Array, y: Array) -> Self:
        self.gamma_ = self.width / (X.shape[1] * X.var(axis=0).mean() or 1)
        svm = SVC(C=self.C, gamma=self.gamma_).fit(X, y)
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
        parts = np.stack([dual @ own.T for own, dual in zip(kernels, duals, strict=True)])
        first, second = np.triu_indices(len(self.classes_), 1)
        margins = parts[first, second - 1] + parts[second, first] + self.intercepts_[:, None]
        odds = np.exp((self.sharpness * margins).clip(-50, 50))
        against = np.zeros((len(self.classes_), len(self.classes_), len(X)))
        against[first, second], against[second, first] = 1 / odds, odds
        supports = 1 / (1 + against.sum(axis=1).T)
        return supports / supports.sum(axis=1, keepdims=True)


class QuadraticDiscriminant(_Probabilistic):
    """A Gaussian per class, shrunk toward a sphere so that a class of one row still has one."""

    def __init__(self, shrinkage: float = 0.2) -> None:
        self.shrinkage = shrinkage

    def fit(self, X: Array, y: Array) -> Self:
        self.classes_, (codes,) = encode_labels(y)
        counts = np.bincount(codes)
        groups = [X[codes == code] for code in range(len(counts))]
        sphere = self.shrinkage * (X.var(axis=0).mean() or 1) * np.eye(X.shape[1])
        self.log_priors_ = np.log(counts / len(X))
        self.means_ = np.array([rows.mean(axis=0) for rows in groups])
        self.covariances_ = np.array(
            [(1 - self.shrinkage) * np.cov(rows.T, bias=True) + sphere for rows in groups]
        )
        return self

    def predict_proba(self, X: Array) -> Array:
        pairs = zip(self.means_, self.covariances_, strict=True)
        densities = [multivariate_normal.logpdf(X, mean, spread) for mean, spread in pairs]
        return softmax(np.reshape(densities, (-1, len(X))).T + self.log_priors_, axis=1)
