"""What a metric is.

The share of right answers: among all rows, or as a mean over the classes.

Metrics of the confusion matrix.

Metrics of how true the probabilities are.

Metrics of how well the probabilities rank the rows.

Of two classes the second is ranked. Of more, each is ranked against the rest, and the mean is
taken over those that have rows. The score is NaN if all rows are of one class.

The metrics by name. To add one, write a module with its `Metric` and list it here.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coterie.core import Array


@dataclass(frozen=True)
class Metric:
    """A way to score (rows, classes) probabilities against the true class codes.

    Attributes
    ----------
    name, title : str
        For programs, and for people.
    measure : (truth, probabilities, weights) -> float
        Every weight that it is given is above zero.
    needs_probabilities : bool
        False if only the most probable class counts.
    of_positive_class : bool
        Of two classes it scores only the second, so which that is must be said.
    perfect : float
        The score whose loss is zero.
    style : str
        The format of a score.
    per_row : (truth, probabilities) -> (rows,), optional
        For a metric that is a plain mean over the rows.
    gain_per_hit : (classes,) total weights -> (classes,), optional
        For a metric that adds up right answers: what one is worth in each class. Searches count
        such a metric much faster, and the blend knows its best threshold without looking.
    """

    name: str
    title: str
    measure: Callable[[Array, Array, Array], float]
    greater_is_better: bool = True
    needs_probabilities: bool = False
    of_positive_class: bool = False
    perfect: float = 1.0
    style: str = ".4f"
    per_row: Callable[[Array, Array], Array] | None = None
    gain_per_hit: Callable[[Array], Array] | None = None
    positive: int = 1

    def for_positive(self, positive: int) -> "Metric":
        """The same metric where, of two classes, the one with this code is the positive one."""
        return replace(self, positive=positive)

    def arranged(
        self, truth: Array, probabilities: Array, predicted: Array | None = None
    ) -> tuple[Array, Array]:
        """The truth and the probabilities as `measure` and `per_row` take them.

        Those take the most probable class for the answer, and the second of two classes for the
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
        truth, probabilities = self.arranged(truth, probabilities, predicted)
        weights = np.ones(len(truth)) if weights is None else np.asarray(weights, float)
        if not (kept := weights > 0).all():
            truth, probabilities, weights = truth[kept], probabilities[kept], weights[kept]
        return float(self.measure(truth, probabilities, weights))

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


def mean_of(
    per_row: Callable[[Array, Array], Array], truth: Array, probabilities: Array, weights: Array
) -> float:
    return np.average(per_row(truth, probabilities), weights=weights)


def _hits(truth: Array, probabilities: Array) -> Array:
    return (probabilities.argmax(axis=1) == truth).astype(float)


def _rows_alike(totals: Array) -> Array:
    return np.full(len(totals), 1 / totals.sum())


def _classes_alike(totals: Array) -> Array:
    return 1 / np.where(totals > 0, totals, totals.max())


def _mean_recall(truth: Array, probabilities: Array, weights: Array) -> float:
    worth = _classes_alike(np.bincount(truth, weights))
    return mean_of(_hits, truth, probabilities, weights * worth[truth])


ACCURACY = Metric(
    "accuracy",
    "accuracy",
    partial(mean_of, _hits),
    style=".2%",
    per_row=_hits,
    gain_per_hit=_rows_alike,
)
BALANCED_ACCURACY = Metric(
    "balanced_accuracy", "balanced accuracy", _mean_recall, style=".2%", gain_per_hit=_classes_alike
)


def _margins(truth: Array, probabilities: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Per class, the weight of the rows rightly given it, truly in it, and given it."""
    labels, n_classes = probabilities.argmax(axis=1), probabilities.shape[1]
    return (
        np.bincount(truth, weights * (labels == truth), n_classes),
        np.bincount(truth, weights, n_classes),
        np.bincount(labels, weights, n_classes),
    )


def _f1(truth: Array, probabilities: Array, weights: Array) -> float:
    """The second class's of two; the mean over the classes of more."""
    hits, actual, given = _margins(truth, probabilities, weights)
    counted = actual + given > 0
    counted[0] &= len(counted) != 2
    return (2 * hits[counted] / (actual + given)[counted]).mean() if counted.any() else 0.0


def _mcc(truth: Array, probabilities: Array, weights: Array) -> float:
    hits, actual, given = _margins(truth, probabilities, weights)
    spread = (actual @ (actual.sum() - actual)) * (given @ (given.sum() - given))
    return (hits.sum() * actual.sum() - actual @ given) / np.sqrt(spread) if spread > 0 else 0.0


F1 = Metric("f1", "F1", _f1, of_positive_class=True)
MCC = Metric("mcc", "Matthews correlation", _mcc)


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


def _one_against_rest(
    area: Callable[[Array, Array], float], truth: Array, probabilities: Array, weights: Array
) -> float:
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


def _under_roc(positives: Array, negatives: Array) -> float:
    return negatives @ (positives.cumsum() - positives / 2) / (positives.sum() * negatives.sum())


def _under_precision(positives: Array, negatives: Array) -> float:
    return positives @ (positives.cumsum() / (positives + negatives).cumsum()) / positives.sum()


ROC_AUC = Metric(
    "roc_auc", "ROC AUC", partial(_one_against_rest, _under_roc), needs_probabilities=True
)
AVERAGE_PRECISION = Metric(
    "average_precision",
    "average precision",
    partial(_one_against_rest, _under_precision),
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
