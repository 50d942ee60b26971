"""How the chosen members' answers become the ensemble's: a vote, a mean or a blend."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coterie.voting.combiners.base import Ask, Combiner
from coterie.voting.combiners.blend import Blend
from coterie.voting.combiners.tallies import Mean, Tally, Vote

__all__ = ["Ask", "Blend", "Combiner", "Mean", "Tally", "Vote", "combiner_from", "mean", "vote"]

_KINDS: dict[str, type[Combiner]] = {kind.kind: kind for kind in (Vote, Mean, Blend)}


def vote(votes: ArrayLike, n_classes: int) -> Vote:
    """A plurality vote, from the whole number of votes of each member of a pool; 0 leaves one out.

    Examples
    --------
    >>> vote([2, 0, 1], n_classes=2).apply(np.array([[0, 1, 1]])).round(2)
    array([[0.67, 0.33]])
    """
    return Vote(np.flatnonzero(votes), n_classes, np.extract(votes, votes).astype(float))


def mean(weights: ArrayLike, n_classes: int) -> Mean:
    """A mean of probabilities, from the weight of each member of a pool; 0 leaves one out."""
    return Mean(np.flatnonzero(weights), n_classes, np.extract(weights, weights).astype(float))


def combiner_from(stored: dict[str, Any]) -> Combiner:
    """The inverse of `Combiner.as_dict`."""
    values: dict[str, Any] = {
        name: np.array(value) if isinstance(value, list) else value
        for name, value in stored.items()
    }
    return _KINDS[values.pop("kind")](**values)
