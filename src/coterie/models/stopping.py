"""Members that find out for themselves how long to train.

Each holds back some of its training rows, and stops when its loss on them no longer falls. The
rows held back are whole groups, or the latest rows. In that last case the member is then trained
again, for as long, on all the rows, since the latest say most about what comes next.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import deepcopy
from itertools import islice
from typing import Any, Self

import numpy as np
from lightgbm import early_stopping
from sklearn.base import BaseEstimator, ClassifierMixin, clone

from coterie.core import Array
from coterie.tables.features import inner_folds

_PARTS = 8  # of the rows, of which one is held back
_MAX_HELD_ROWS = 20_000
_BOOSTER_PATIENCE = 15  # trees
_UNJUDGED_TREES = 100  # where no row can be held back

_NETWORK_PATIENCE = 5  # rounds
_MAX_ROUNDS = 80
_UNJUDGED_ROUNDS = 10
_STEPS_PER_ROUND = 25, 200  # the fewest and the most
_AVERAGING = 0.2  # the share of a round's weights in the running average


class _Stopped(ClassifierMixin, BaseEstimator, ABC):
    """Chooses the rows to hold back. A subclass trains its model on the others."""

    random_state: int

    def fit(
        self,
        X: Array,
        y: Array,
        sample_weight: Array | None = None,
        groups: Array | None = None,
        times: Array | None = None,
    ) -> Self:
        # LightGBM doesn't encode the labels of the rows that it stops on.
        self.classes_, codes = np.unique(y, return_inverse=True)
        weights = np.ones(len(y)) if sample_weight is None else sample_weight / sample_weight.mean()
        held = _held_back(codes, self.random_state, groups, times)
        self._train(X, codes, weights, held, retrain=times is not None or not held.any())
        return self

    def predict(self, X: Array) -> Array:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    @abstractmethod
    def predict_proba(self, X: Array) -> Array: ...

    @abstractmethod
    def _train(self, X: Array, codes: Array, weights: Array, held: Array, retrain: bool) -> None:
        """Find how long to train from any `held` rows. To `retrain` is to use all rows then."""


class StoppedBooster(_Stopped):
    """A LightGBM classifier that adds trees for as long as they help on rows that it holds back.

    Parameters
    ----------
    booster : LGBMClassifier
        Its `n_estimators` is the most trees that are grown.
    random_state : int
        Seeds the choice of the rows that are held back.

    Attributes
    ----------
    booster_ : LGBMClassifier
        The trained copy. Its columns of probabilities are in the order of `classes_`.
    """

    def __init__(self, booster: Any, random_state: int = 0) -> None:
        self.booster = booster
        self.random_state = random_state

    def _train(self, X: Array, codes: Array, weights: Array, held: Array, retrain: bool) -> None:
        n_trees = _UNJUDGED_TREES
        if held.any():
            self.booster_ = clone(self.booster).fit(
                X[~held],
                codes[~held],
                weights[~held],
                eval_X=X[held],
                eval_y=codes[held],
                eval_sample_weight=[weights[held]],
                callbacks=[early_stopping(_BOOSTER_PATIENCE, verbose=False)],
            )
            n_trees = self.booster_.best_iteration_
        if retrain:
            booster = clone(self.booster).set_params(n_estimators=n_trees)
            self.booster_ = booster.fit(X, codes, weights)

    def predict_proba(self, X: Array) -> Array:
        return self.booster_.predict_proba(X)


class StoppedNetwork(_Stopped):
    """A neural network that trains for as long as that helps on rows that it holds back.

    scikit-learn's own early stopping follows the accuracy, which says little about rare classes.
    This follows the log loss of a running average of the weights, which is also what predicts.

    Parameters
    ----------
    network : MLPClassifier
        Its `batch_size` must be a number.
    random_state : int
        Seeds the choice of the rows that are held back, and the order of the others.

    Attributes
    ----------
    network_ : MLPClassifier
        The trained copy. Its columns of probabilities are in the order of `classes_`.
    """

    def __init__(self, network: Any, random_state: int = 0) -> None:
        self.network = network
        self.random_state = random_state

    def _train(self, X: Array, codes: Array, weights: Array, held: Array, retrain: bool) -> None:
        n_rounds = _UNJUDGED_ROUNDS
        if held.any():
            rounds = self._rounds(X, codes, weights, np.flatnonzero(~held))
            self.network_, n_rounds = _best_of(rounds, X[held], codes[held], weights[held])
        if retrain:
            rounds = self._rounds(X, codes, weights, np.arange(len(codes)))
            self.network_ = next(islice(rounds, n_rounds - 1, None))

    def _rounds(self, X: Array, codes: Array, weights: Array, indices: Array) -> Iterator[Any]:
        """Train on some rows without end, and yield the averaged network after each round."""
        network, averaged = clone(self.network), None
        rng = np.random.default_rng(self.random_state)
        n_steps = np.clip(len(indices) // (2 * network.batch_size), *_STEPS_PER_ROUND)
        while True:
            drawn = np.resize(rng.permutation(indices), n_steps * network.batch_size)
            network.partial_fit(
                X[drawn],
                codes[drawn],
                sample_weight=weights[drawn].astype(X.dtype),
                classes=np.arange(len(self.classes_)),
            )
            averaged = averaged or deepcopy(network)
            for average, current in zip(_weights_of(averaged), _weights_of(network), strict=True):
                average += _AVERAGING * (current - average)
            yield averaged

    def predict_proba(self, X: Array) -> Array:
        return self.network_.predict_proba(X)


def _weights_of(network: Any) -> list[Array]:
    return [*network.coefs_, *network.intercepts_]


def _best_of(rounds: Iterator[Any], X: Array, codes: Array, weights: Array) -> tuple[Any, int]:
    """The network with the least log loss on these rows, and the number of its round."""
    best, best_round, least_loss, last_gain = None, 0, np.inf, 0
    for number, network in enumerate(islice(rounds, _MAX_ROUNDS), start=1):
        of_truth = network.predict_proba(X)[np.arange(len(codes)), codes]
        loss = -np.average(np.log(of_truth + 1e-6), weights=weights)
        if loss < 0.999 * least_loss:
            last_gain = number
        if loss < least_loss:
            best, best_round, least_loss = deepcopy(network), number, loss
        if number - last_gain >= _NETWORK_PATIENCE:
            break
    return best, best_round


def _held_back(codes: Array, seed: int, groups: Array | None, times: Array | None) -> Array:
    """A mask of the rows to stop on. Every class keeps rows to train on."""
    held = np.zeros(len(codes), bool)
    n_parts = max(_PARTS, len(codes) // _MAX_HELD_ROWS)
    if folds := inner_folds(codes, n_parts, np.random.default_rng(seed), groups, times):
        held[folds[-1][1]] = True
    is_trained_on = np.bincount(codes[~held], minlength=codes.max() + 1) > 0
    return held & is_trained_on[codes]
