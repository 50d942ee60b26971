"""What a metric is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from coterie.arrays import Array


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
    of_second_class : bool
        Of two classes it scores only the second, so which that is must be said.
    perfect : float
        The score whose loss is zero.
    style : str
        The format of a score.
    per_row : (truth, probabilities) -> (rows,), optional
        For a metric that is a plain mean over the rows.
    hit_worth : (classes,) total weights -> (classes,), optional
        For a metric that adds up right answers: what one is worth in each class. Searches count
        such a metric much faster, and the blend knows its best threshold without looking.
    """

    name: str
    title: str
    measure: Callable[[Array, Array, Array], float]
    greater_is_better: bool = True
    needs_probabilities: bool = False
    of_second_class: bool = False
    perfect: float = 1.0
    style: str = ".4f"
    per_row: Callable[[Array, Array], Array] | None = None
    hit_worth: Callable[[Array], Array] | None = None

    def score(self, truth: Array, probabilities: Array, weights: Array | None = None) -> float:
        """The metric in its natural direction. A row of weight zero is as good as absent."""
        truth, probabilities = np.asarray(truth, np.intp), np.asarray(probabilities, float)
        weights = np.ones(len(truth)) if weights is None else np.asarray(weights, float)
        if not (kept := weights > 0).all():
            truth, probabilities, weights = truth[kept], probabilities[kept], weights[kept]
        return float(self.measure(truth, probabilities, weights))

    def loss(self, truth: Array, probabilities: Array, weights: Array | None = None) -> float:
        """How far the score is from perfect: lower is better."""
        score = self.score(truth, probabilities, weights)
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
