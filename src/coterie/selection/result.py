"""`Selection`, which `select` returns: an ensemble that predicts, and the record of its choice.

`blended` and `searched` each fill it in for their methods. They score ensembles with the helpers
here, so that every score counts the labels that an ensemble decides on.
"""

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


class EarlyExit(NamedTuple):
    """What early exit costs and saves, on the rows that `select` was given.

    Attributes
    ----------
    labels_changed : float
        The share of the rows whose label differs from the whole ensemble's.
    loss : float
        How much worse the metric is than the whole ensemble's. It may be below zero.
    cost : float
        The mean cost of a row, in the unit of `costs`; without those, in members asked.
    whole_cost : float
        The cost of a row without early exit.
    """

    labels_changed: float
    loss: float
    cost: float
    whole_cost: float


class Outcome(NamedTuple):
    """What an ensemble says about some rows."""

    probabilities: Array
    predicted: Array
    ambiguity: Array  # for each row, the share of the members' weight on another class

    @classmethod
    def joined(cls, outcomes: Iterable[Outcome]) -> Outcome:
        return cls(*map(np.concatenate, zip(*outcomes, strict=True)))


def outcome_of(combiner: Combiner, rows: MemberAnswers) -> Outcome:
    probabilities = combiner.apply(rows.answers)
    predicted = combiner.decide(probabilities)
    dissent = as_codes(rows.answers[:, combiner.members]) != probabilities.argmax(axis=1)[:, None]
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


def kept_metrics(task: Task) -> list[Metric]:
    """The metrics that early exit must keep: the task's, and those behind the user's decision."""
    if task.decision is None:
        return [task.metric]
    return [task.metric, *task.decision.metrics(task.metric.positive)]


def outdoes(single: Combiner, staged: Combiner, task: Task, rows: MemberAnswers) -> bool:
    """Whether one member should ship in place of an ensemble with early exit.

    It must be no worse by any kept metric. If it is only as good, it must give the same labels.
    """
    excess = [
        single.loss(rows, metric) - staged.loss(rows, metric) for metric in kept_metrics(task)
    ]
    if max(excess) > 0:
        return False
    labels = [outcome_of(combiner, rows).predicted for combiner in (single, staged)]
    return min(excess) < 0 or np.array_equal(labels[0], labels[1])


def members_asked(combiner: Combiner, rows: MemberAnswers) -> Array:
    """(rows, the combiner's members) booleans: whose answers each row needs."""
    return combiner.asked(combiner.asking(rows.answers, combiner.members), len(rows))


def cost_per_row(combiner: Combiner, task: Task) -> float:
    """The mean cost of the members that the task's rows are shown to."""
    asked = members_asked(combiner, task.rows)
    return float(asked.mean(axis=0) @ task.budget.costs[combiner.members])


class Selection(ABC):
    """What `select` found: an ensemble that predicts, and the others that were weighed.

    Attributes
    ----------
    names : list
        The chosen members' names, or their positions if they have none.
    support : (members,) booleans
        True for the chosen members of the pool.
    weights : (members,) floats
        Each member's share of the ensemble. One that only serves early exit has none.
    members : DataFrame
        The chosen members' `name`, `weight` and `cost`, and what each `adds`: by how much the
        loss would rise without it, on the rows that the ensemble was found on.
    classes : array
        The labels of the columns of `predict_proba`.
    positive : label or None
        The positive one of two classes; None if there are more.
    threshold : float or None
        Of two classes, the probability above which `predict` gives the positive one.
    early_exit : EarlyExit or None
        What early exit costs and saves, if it was asked for.
    candidates : DataFrame
        The ensembles that the choice was made from, smallest first. `loss` is on the rows that
        found them; `validation_loss` is on other rows. The `chosen` one's scores include what
        early exit costs.
    ensembles : (candidates, members) integers
        The candidates' votes per member; 0 or 1 for a blend.
    history : DataFrame
        The ensembles evaluated, in order. `members` has a 0 or 1 for each member of the pool.
    method : str
        The method that was used. It is never "auto".
    combiner : Combiner
        The chosen ensemble as plain numbers.
    whole : Combiner
        The same without early exit.
    combiners : list of Combiner
        Each candidate as plain numbers, without early exit.
    """

    def __init__(self, method: str, task: Task, combiner: Combiner, whole: Combiner) -> None:
        self.method = method
        self.classes = task.layout.classes
        self.combiner = combiner
        self.whole = whole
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

    def scores_on(self, rows: MemberAnswers) -> pd.DataFrame:
        """Each candidate's `accuracy`, `ambiguity` and `loss`; the chosen one's with early exit."""
        scores = self._candidate_scores(rows)
        if self.combiner is not self.whole:
            scores.loc[self._chosen_index] = self._scores([self.combiner], rows).loc[0]
        return scores

    @cached_property
    def early_exit(self) -> EarlyExit | None:
        task, rows = self._task, self._task.rows
        if not task.early_exit:
            return None
        outcomes = [outcome_of(combiner, rows) for combiner in (self.combiner, self.whole)]
        loss, whole_loss = scores_of(outcomes, rows, task.metric)["loss"]
        changed = outcomes[0].predicted != outcomes[1].predicted
        return EarlyExit(
            labels_changed=float(np.average(changed, weights=rows.weights)),
            loss=loss - whole_loss,
            cost=cost_per_row(self.combiner, task),
            whole_cost=float(task.budget.costs[self.whole.members].sum()),
        )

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
        title = self._task.metric.title
        lines = [
            f"Selection of {len(self.names)} of {len(self.support)} members, by {self.method}, "
            f"for {title}",
            self.members.to_string(index=False, float_format="{:.4g}".format, max_rows=60),
        ]
        if self.threshold is not None and self.combiner.class_weights is not None:
            lines.append(f"Predicts {self.positive!r} above a probability of {self.threshold:.3g}.")
        if (found := self.early_exit) is not None:
            lines.append(
                f"Early exit takes a row's cost from {found.whole_cost:.3g} to {found.cost:.3g}, "
                f"changes {found.labels_changed:.2%} of the labels, "
                f"and costs {found.loss:.4f} of {title}."
            )
        return "\n".join(lines)

    @property
    @abstractmethod
    def _chosen_index(self) -> int:
        """The chosen ensemble's place among the candidates."""

    def _candidate_scores(self, rows: MemberAnswers) -> pd.DataFrame:
        return self._scores(self.combiners, rows)

    @abstractmethod
    def _gains(self) -> Mapping[int, float]:
        """By position in the pool: how much the loss would rise without each member."""

    def _asking(self, predictions: Any) -> tuple[Ask, int]:
        answers = self._task.layout.answers(predictions, self.combiner.members)
        return self.combiner.asking(answers, np.arange(answers.shape[1])), len(answers)

    def _scores(self, combiners: Iterable[Combiner], rows: MemberAnswers) -> pd.DataFrame:
        outcomes = (outcome_of(combiner, rows) for combiner in combiners)
        return scores_of(outcomes, rows, self._task.metric)

    def _table(self, found: pd.DataFrame, validated: pd.DataFrame) -> pd.DataFrame:
        """The candidates, from their scores on two sets of rows."""
        ensembles = self.ensembles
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
                "chosen": np.arange(len(ensembles)) == self._chosen_index,
                "loss": found.loss,
                "validation_loss": validated.loss,
            }
        )
        if self._task.has_costs:
            table["cost"] = self._task.budget.cost(ensembles)
        return table
