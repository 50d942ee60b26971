"""The metrics by name. To add one, write a module with its `Metric` and list it here."""

from typing import Any

from numpy.typing import ArrayLike

from coterie.voting.metrics.accuracy import ACCURACY, BALANCED_ACCURACY
from coterie.voting.metrics.base import Metric
from coterie.voting.metrics.confusion import F1, MCC
from coterie.voting.metrics.probability import BRIER, LOG_LOSS
from coterie.voting.metrics.ranking import AVERAGE_PRECISION, ROC_AUC

__all__ = ["METRICS", "Metric", "metric_of"]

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
    from coterie.voting.metrics.scorer import from_scorer  # scikit-learn is slow to load

    return from_scorer(metric, classes, METRICS)
