"""The metrics that score an ensemble, and the `Metric` type that describes one.

Some judge the labels (accuracy, balanced accuracy, F1, Matthews correlation), some how true the
probabilities are (log loss, Brier score), and some how well they rank the rows (ROC AUC, average
precision). They agree with scikit-learn's, but skip its input checks, since a search calls them
thousands of times. To add one, write its measure and list its `Metric` in `METRICS`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coterie.core import Array

LOG_LOSS_FLOOR = 1e-15


@dataclass(frozen=True)
class Metric:
    """A way to score (rows, classes) probabilities against the true class codes.

    Attributes
    ----------
    name : str
        As programs and settings write it.
    title : str
        As people read it.
    measure : (truth, probabilities, weights, predicted) -> float
        Every weight that it is given is above zero. Of two classes, the second is the positive.
    greater_is_better : bool
    needs_probabilities : bool
        False if it judges the labels.
    of_positive_class : bool
        Whether, of two classes, it scores only the positive one.
    perfect : float
        The score whose loss is zero.
    style : str
        The format of a score.
    per_row : (truth, probabilities) -> (rows,), optional
        For a metric that is a plain mean over the rows. Call it on what `arranged` gives.
    gain_per_hit : (classes,) total weights -> (classes,), optional
        For a metric that adds up right answers: what one gains in each class. Searches count
        such a metric much faster, and its best threshold is known without a search.
    positive : int
        Of two classes, the code of the positive one.
    takes_weights : bool
        False for a user's scorer that has no `sample_weight`.
    """

    name: str
    title: str
    measure: Callable[[Array, Array, Array, Array], float]
    greater_is_better: bool = True
    needs_probabilities: bool = False
    of_positive_class: bool = False
    perfect: float = 1.0
    style: str = ".4f"
    per_row: Callable[[Array, Array], Array] | None = None
    gain_per_hit: Callable[[Array], Array] | None = None
    positive: int = 1
    takes_weights: bool = True

    def for_positive(self, positive: int) -> Metric:
        """The same metric where, of two classes, the one with this code is the positive one."""
        return replace(self, positive=positive)

    def arranged(
        self, truth: Array, probabilities: Array, predicted: Array | None = None
    ) -> tuple[Array, Array]:
        """The truth and the probabilities as `per_row` takes them.

        It takes the most probable class for the answer, and the second of two classes for the
        positive one. So `predicted` labels become certainties, and the two classes may swap.
        """
        truth, probabilities = np.asarray(truth, np.intp), np.asarray(probabilities, float)
        if predicted is not None and not self.needs_probabilities:
            probabilities = (predicted[:, None] == np.arange(probabilities.shape[1])).astype(float)
        if self.of_positive_class and self.positive == 0 and probabilities.shape[1] == 2:
            if self.needs_probabilities:
                return 1 - truth, probabilities[:, ::-1]
            return 1 - truth, np.eye(2)[1 - probabilities.argmax(axis=1)]  # ties stay the first's
        return truth, probabilities

    def score(
        self,
        truth: Array,
        probabilities: Array,
        weights: Array | None = None,
        predicted: Array | None = None,
    ) -> float:
        """The metric in its natural direction. A row of weight zero is as good as absent.

        `predicted` are the class codes that a model decided on; by default, the most probable.
        """
        truth, probabilities = np.asarray(truth, np.intp), np.asarray(probabilities, float)
        predicted = probabilities.argmax(axis=1) if predicted is None else np.asarray(predicted)
        weights = np.ones(len(truth)) if weights is None else np.asarray(weights, float)
        if self.of_positive_class and self.positive == 0 and probabilities.shape[1] == 2:
            truth, probabilities, predicted = 1 - truth, probabilities[:, ::-1], 1 - predicted
        columns = [truth, probabilities, weights, predicted]
        if not (kept := weights > 0).all():
            columns = [column[kept] for column in columns]
        return float(self.measure(*columns))

    def loss(
        self,
        truth: Array,
        probabilities: Array,
        weights: Array | None = None,
        predicted: Array | None = None,
    ) -> float:
        """How far the score is from perfect: lower is better."""
        score = self.score(truth, probabilities, weights, predicted)
        return self.perfect - score if self.greater_is_better else score - self.perfect

    def score_of(self, loss: Any) -> Any:
        """The inverse of `loss`, for a number or an array."""
        return self.perfect - loss if self.greater_is_better else self.perfect + loss

    def format(self, value: float) -> str:
        return format(value, self.style)


# Metrics of the labels


def _hits(truth: Array, probabilities: Array) -> Array:
    return (probabilities.argmax(axis=1) == truth).astype(float)


def _gain_per_row(totals: Array) -> Array:
    return np.full(len(totals), 1 / totals.sum())


def _gain_per_class(totals: Array) -> Array:
    return 1 / np.where(totals > 0, totals, totals.max())


def _accuracy(truth: Array, probabilities: Array, weights: Array, predicted: Array) -> float:
    return np.average(predicted == truth, weights=weights)


def _mean_recall(truth: Array, probabilities: Array, weights: Array, predicted: Array) -> float:
    gains = _gain_per_class(np.bincount(truth, weights))
    return np.average(predicted == truth, weights=weights * gains[truth])


def _class_totals(
    truth: Array, predicted: Array, weights: Array, n_classes: int
) -> tuple[Array, Array, Array]:
    """Per class, the weight of the rows rightly given it, truly in it, and given it."""
    return (
        np.bincount(truth, weights * (predicted == truth), n_classes),
        np.bincount(truth, weights, n_classes),
        np.bincount(predicted, weights, n_classes),
    )


def _f1(truth: Array, probabilities: Array, weights: Array, predicted: Array) -> float:
    """Of two classes, the positive one's. Of more, the mean over the classes."""
    hits, actual, given = _class_totals(truth, predicted, weights, probabilities.shape[1])
    counted = actual + given > 0
    if len(counted) == 2:
        counted[0] = False
    return (2 * hits[counted] / (actual + given)[counted]).mean() if counted.any() else 0.0


def _mcc(truth: Array, probabilities: Array, weights: Array, predicted: Array) -> float:
    hits, actual, given = _class_totals(truth, predicted, weights, probabilities.shape[1])
    spread = (actual @ (actual.sum() - actual)) * (given @ (given.sum() - given))
    return (hits.sum() * actual.sum() - actual @ given) / np.sqrt(spread) if spread > 0 else 0.0


ACCURACY = Metric(
    "accuracy", "accuracy", _accuracy, style=".2%", per_row=_hits, gain_per_hit=_gain_per_row
)
BALANCED_ACCURACY = Metric(
    "balanced_accuracy",
    "balanced accuracy",
    _mean_recall,
    style=".2%",
    gain_per_hit=_gain_per_class,
)
F1 = Metric("f1", "F1", _f1, of_positive_class=True)
MCC = Metric("mcc", "Matthews correlation", _mcc)


# Metrics of how true the probabilities are


def _log_losses(truth: Array, probabilities: Array) -> Array:
    return -np.log(probabilities[np.arange(len(truth)), truth].clip(LOG_LOSS_FLOOR))


def _squared_errors(truth: Array, probabilities: Array) -> Array:
    """Summed over the classes; halved for two, as is the custom."""
    errors = probabilities - (truth[:, None] == np.arange(probabilities.shape[1]))
    return np.einsum("rc,rc->r", errors, errors) / (2 if errors.shape[1] == 2 else 1)


def _mean_over_rows(
    per_row: Callable[[Array, Array], Array],
    truth: Array,
    probabilities: Array,
    weights: Array,
    predicted: Array,
) -> float:
    return np.average(per_row(truth, probabilities), weights=weights)


def _loss_metric(name: str, title: str, per_row: Callable[[Array, Array], Array]) -> Metric:
    return Metric(
        name,
        title,
        partial(_mean_over_rows, per_row),
        greater_is_better=False,
        needs_probabilities=True,
        perfect=0.0,
        per_row=per_row,
    )


LOG_LOSS = _loss_metric("log_loss", "log loss", _log_losses)
BRIER = _loss_metric("brier", "Brier score", _squared_errors)


# Metrics of how well the probabilities rank the rows


def _one_against_rest(
    area: Callable[[Array, Array], float],
    truth: Array,
    probabilities: Array,
    weights: Array,
    predicted: Array,
) -> float:
    """Of two classes, the positive one's area. Of more, the mean over those that have rows.

    It is NaN if all rows are of one class.
    """
    present = np.flatnonzero(np.bincount(truth))
    if len(present) < 2:
        return np.nan
    ranked = [1] if probabilities.shape[1] == 2 else present
    areas = [area(*_levels(truth == code, probabilities[:, code], weights)) for code in ranked]
    return float(np.mean(areas))


def _levels(positive: Array, scores: Array, weights: Array) -> tuple[Array, Array]:
    """The weight of the positive and of the negative rows at each distinct score, highest first."""
    order = np.argsort(-scores)
    starts = np.flatnonzero(np.diff(scores[order], prepend=np.inf))
    return (
        np.add.reduceat((weights * positive)[order], starts),
        np.add.reduceat((weights * ~positive)[order], starts),
    )


def _area_under_roc(positives: Array, negatives: Array) -> float:
    return negatives @ (positives.cumsum() - positives / 2) / (positives.sum() * negatives.sum())


def _average_precision(positives: Array, negatives: Array) -> float:
    return positives @ (positives.cumsum() / (positives + negatives).cumsum()) / positives.sum()


ROC_AUC = Metric(
    "roc_auc", "ROC AUC", partial(_one_against_rest, _area_under_roc), needs_probabilities=True
)
AVERAGE_PRECISION = Metric(
    "average_precision",
    "average precision",
    partial(_one_against_rest, _average_precision),
    needs_probabilities=True,
    of_positive_class=True,
)


METRICS = {
    metric.name: metric
    for metric in (
        ACCURACY,
        BALANCED_ACCURACY,
        LOG_LOSS,
        ROC_AUC,
        AVERAGE_PRECISION,
        F1,
        MCC,
        BRIER,
    )
}


def metric_of(metric: Any, classes: ArrayLike | None = None) -> Metric:
    """The `Metric` for one of our names, or for a scikit-learn scorer or its name.

    A scorer is shown the labels in `classes`, or else the class codes.
    """
    if isinstance(metric, Metric):
        return metric
    if isinstance(metric, str) and metric in METRICS:
        return METRICS[metric]
    from coterie.core.scorers import from_scorer  # scikit-learn is slow to load

    return from_scorer(metric, classes, METRICS)
