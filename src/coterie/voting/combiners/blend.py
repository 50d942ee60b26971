"""The log-linear blend, with or without early exit."""

from dataclasses import dataclass, field, replace

import numpy as np

from coterie.arrays import Array
from coterie.voting.combiners.base import (
    EVERY_ROW,
    Ask,
    Combiner,
    leads,
    narrowed,
    no_values,
    softmax,
)


@dataclass(frozen=True, eq=False)
class Blend(Combiner):
    """The softmax of a weighted sum of the members' log probabilities, plus a bias per class.

    The last stage is the whole ensemble. An earlier one answers the rows on which its best class
    leads by more than its gap.

    Attributes
    ----------
    floors : (classes,)
        Added to the probabilities before their logs, so that no member has a veto.
    coefficients : (stages, members)
        A stage doesn't ask a member whose coefficient is 0.
    biases : (stages, classes)
    gaps : (stages - 1,)
    """

    kind = "blend"

    floors: Array
    coefficients: Array
    biases: Array
    gaps: Array = field(default_factory=no_values)

    @property
    def weights(self) -> Array:
        return self.coefficients[-1] / self.coefficients[-1].sum()

    def shifted(self, shift: Array) -> "Blend":
        """With (classes,) added to the biases, which acts as class weights of exp(shift) would."""
        return replace(self, biases=self.biases + shift)

    def predict_proba(self, ask: Ask, n_rows: int) -> Array:
        return softmax(self.scores(ask, n_rows))

    def scores(self, ask: Ask, n_rows: int) -> Array:
        """(rows, classes) log probabilities, up to a constant per row."""
        scores = np.empty((n_rows, self.n_classes))
        rows: Array | slice = EVERY_ROW
        logs: dict[int, Array] = {}  # of the members asked so far, on the rows still in doubt
        for stage, coefficients in enumerate(self.coefficients.tolist()):
            total = self.biases[stage]
            for at, coefficient in enumerate(coefficients):
                if coefficient:
                    if at not in logs:
                        logs[at] = np.log(
                            np.add(ask(at, rows), self.floors, dtype=float, order="C")
                        )
                    total = total + coefficient * logs[at]
            scores[rows] = total
            if stage == len(self.gaps) or not (doubt := leads(total) <= self.gaps[stage]).any():
                break
            rows, logs = narrowed(rows, doubt), {at: own[doubt] for at, own in logs.items()}
        return scores
