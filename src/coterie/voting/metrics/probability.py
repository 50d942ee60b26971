"""Metrics of how true the probabilities are."""

from functools import partial

import numpy as np

from coterie.arrays import Array
from coterie.voting.metrics.base import Metric, mean_of

LOG_LOSS_FLOOR = 1e-15


def _surprises(truth: Array, probabilities: Array) -> Array:
    return -np.log(probabilities[np.arange(len(truth)), truth].clip(LOG_LOSS_FLOOR))


def _squared_errors(truth: Array, probabilities: Array) -> Array:
    """Summed over the classes; halved for two, as is the custom."""
    errors = probabilities - (truth[:, None] == np.arange(probabilities.shape[1]))
    return np.einsum("rc,rc->r", errors, errors) / (2 if errors.shape[1] == 2 else 1)


_loss = partial(Metric, greater_is_better=False, needs_probabilities=True, perfect=0.0)
LOG_LOSS = _loss("log_loss", "log loss", partial(mean_of, _surprises), per_row=_surprises)
BRIER = _loss("brier", "Brier score", partial(mean_of, _squared_errors), per_row=_squared_errors)
