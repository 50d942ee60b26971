"""What `select` returns."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.core.answers import MemberAnswers, as_codes
from coterie.core.metrics import ACCURACY, Metric
from coterie.selection.combiners import Ask, Combiner
from coterie.selection.searches.objectives import bit_strings
from coterie.selection.task import Task


class Outcome(NamedTuple):
    """What an ensemble says about some rows."""

    probabilities: Array
    predicted: Array
    ambiguity: Array  # for each row, the share of the members' weight that disagrees with it

    @classmethod
    def joined(cls, outcomes: Iterable["Outcome"]) -> "Outcome":
        return cls(*map(np.concatenate, zip(*outcomes, strict=True)))


def outcome_of(combiner: Combiner, rows: MemberAnswers) -> Outcome:
    probabilities = combiner.apply(rows.answers)
    predicted = combiner.decide(probabilities)
    dissent = as_codes(rows.answers[:, combiner.members]) != predicted[:, None]
    return Outcome(probabilities, predicted, dissent @ combiner.weights)


def scores_of(outcomes: Iterable[Outcome], rows: MemberAnswers, metric: Metric) -> pd.DataFrame:
    """The accuracy, ambiguity and loss of each outcome."""
    return pd.DataFrame(
        {
            "accuracy": ACCURACY.score(rows.truth, probabilities, rows.weights, predicted),
            "ambiguity": ambiguity.mean(),
            "loss": metric.loss(rows.truth, probabilities, rows.weights, predicted),
        }
        for probabilities, predicted, ambiguity in outcomes
    )


class Selection(ABC):
    """What `select` found: an ensemble that predicts, and the others that were weighed.

    Attributes
    ----------
    names : list
        The chosen members' names, or positions.
    support : (members,) booleans
    weights : (members,) floats
        Each member's share of the ensemble. One that only serves early exit has none.
    members : DataFrame
        The chosen members' `name`, `weight` and `cost`, and what each `adds`: by how much the
        loss would rise without it, on the rows that the ensemble was found on.
    candidates : DataFrame
        The ensembles that the choice was made from, smallest first. `loss` is on the rows that
        found them; `validation_loss` is on other rows.
    ensembles : (candidates, members) integers
        The candidates' votes per member; 0 or 1 for a blend.
    history : DataFrame
        The ensembles evaluated, in order. `members` has a 0 or 1 for each member of the pool.
    method : str
    classes : array
        The labels of the columns of `predict_proba`.
    combiner : Combiner
        The chosen ensemble as plain numbers.
    combiners : list of Combiner
        The same for each candidate, without early exit.
    """

    def __init__(self, method: str, task: Task, combiner: Combiner) -> None:
        self.method, self.classes, self.combiner = method, task.layout.classes, combiner
        self.names = [task.layout.names[at] for at in combiner.members]
        self.support = np.isin(np.arange(task.rows.n_members), combiner.members)
        self.weights = np.zeros(len(self.support))
        self.weights[self.support] = combiner.weights
        self.positive, self.threshold = None, None
        if len(self.classes) == 2:
            self.positive = self.classes.tolist()[task.metric.positive]
            self.threshold = combiner.threshold(task.metric.positive)
        self._task = task

    def predict(self, predictions: Any) -> Array:
        """Labels for new predictions. Of named members, only the chosen need be there."""
        return self.classes[self.combiner.predict(*self._asking(predictions))]

    def predict_proba(self, predictions: Any) -> Array:
        """(rows, classes) probabilities for new predictions."""
        return self.combiner.predict_proba(*self._asking(predictions))

    def decide(self, probabilities: Array) -> Array:
        """The labels for probabilities that `predict_proba` gave."""
        return self.classes[self.combiner.decide(probabilities)]

    def asked(self, predictions: Any) -> Array:
        """(rows, members of the pool) booleans: whose answers each row needed."""
        ask, n_rows = self._asking(predictions)
        asked = np.zeros((n_rows, len(self.support)), bool)
        asked[:, self.support] = self.combiner.asked(ask, n_rows)
        return asked

    @cached_property
    def members(self) -> pd.DataFrame:
        adds = self._gains()
        columns = {
            "name": self.names,
            "weight": self.combiner.weights,
            "adds": [adds.get(at, 0.0) for at in self.combiner.members],
        }
        if self._task.has_costs:
            columns["cost"] = self._task.budget.costs[self.support]
        table = pd.DataFrame(columns)
        return table.sort_values("weight", ascending=False, kind="stable", ignore_index=True)

    @property
    @abstractmethod
    def candidates(self) -> pd.DataFrame: ...

    @property
    @abstractmethod
    def ensembles(self) -> Array: ...

    @property
    @abstractmethod
    def combiners(self) -> list[Combiner]: ...

    @property
    @abstractmethod
    def history(self) -> pd.DataFrame: ...

    def __repr__(self) -> str:
        return (
            f"Selection of {len(self.names)} of {len(self.support)} members, by {self.method}, "
            f"for {self._task.metric.title}\n"
            + self.members.to_string(index=False, float_format="{:.4g}".format, max_rows=60)
        )

    @abstractmethod
    def _gains(self) -> Mapping[int, float]:
        """By position in the pool: how much the loss would rise without each member."""

    def _asking(self, predictions: Any) -> tuple[Ask, int]:
        answers = self._task.layout.answers(predictions, self.combiner.members)
        return self.combiner.asking(answers, np.arange(answers.shape[1])), len(answers)

    def _scores(self, combiners: Iterable[Combiner], rows: MemberAnswers) -> pd.DataFrame:
        outcomes = (outcome_of(combiner, rows) for combiner in combiners)
        return scores_of(outcomes, rows, self._task.metric)

    def _table(self, ensembles: Array, found: Any, validated: Any, chosen: int) -> pd.DataFrame:
        """The candidates, from their accuracy, ambiguity and loss on two sets of rows."""
        names = self._task.layout.names
        table = pd.DataFrame(
            {
                "members": bit_strings(ensembles),
                "names": [[names[at] for at in np.flatnonzero(row)] for row in ensembles],
                "cardinality": np.count_nonzero(ensembles, axis=1),
                "accuracy": found.accuracy,
                "ambiguity": found.ambiguity,
                "validation_accuracy": validated.accuracy,
                "validation_ambiguity": validated.ambiguity,
                "chosen": np.arange(len(ensembles)) == chosen,
                "loss": found.loss,
                "validation_loss": validated.loss,
            }
        )
        if self._task.has_costs:
            table["cost"] = self._task.budget.cost(ensembles)
        return table
