"""What a selection works from: `Options` are the user's arguments, and a method gets a `Task`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.core.answers import MemberAnswers
from coterie.core.budget import Budget
from coterie.core.checks import require_choice, require_count
from coterie.core.labels import positive_class
from coterie.core.metrics import Metric, metric_of
from coterie.core.splits import Splitter
from coterie.selection.decision import Decision, decision_of
from coterie.selection.layout import Layout
from coterie.selection.searches import METHODS
from coterie.selection.searches.objectives import OBJECTIVES


@dataclass(frozen=True)
class Options:
    """See `select` for each option. A bad one is refused here, before any work."""

    method: str = "auto"
    objective: str = "cardinality"
    metric: Any = "accuracy"  # as given; a `Metric` after `for_classes`
    positive: Any = None
    decision: Any = None  # as given; a `Decision` or None after `for_classes`
    max_members: int | None = None
    max_cost: float | None = None
    early_exit: float | None = None
    population_size: int = 128
    generations: int = 1000
    rounds: int = 25
    global_validation: bool = False

    def __post_init__(self) -> None:
        require_choice("method", self.method, ["auto", *METHODS])
        require_choice("objective", self.objective, OBJECTIVES)
        metric_of(self.metric)  # this and the next raise an error for a bad value
        decision_of(self.decision)
        require_count("population_size", self.population_size, 2)
        require_count("generations", self.generations, 1)
        require_count("rounds", self.rounds, 1, 255)
        if self.max_members is not None:
            require_count("max_members", self.max_members, 1)
        if self.max_cost is not None and not _is_from_zero(self.max_cost):
            raise ValueError(f"max_cost must be a number of at least 0, not {self.max_cost!r}")
        if self.early_exit is not None and not (
            _is_from_zero(self.early_exit) and self.early_exit < 1
        ):
            raise ValueError(
                "early_exit must be a share of the rows from 0 to under 1, such as 0.002, "
                f"not {self.early_exit!r}"
            )

    def for_classes(self, classes: Array, counts: Array) -> Self:
        """The options once the classes and their numbers of rows are known.

        The `metric` is then a `Metric` that knows the positive class, and the `decision` a
        `Decision` or None.
        """
        positive = positive_class(classes, counts, self.positive)
        return replace(
            self,
            metric=metric_of(self.metric, classes).for_positive(positive),
            decision=decision_of(self.decision, len(classes)),
        )


@dataclass(frozen=True)
class Task:
    """What every method is given.

    Attributes
    ----------
    layout : Layout
        The members' names and the classes, and how new predictions are read.
    rows : MemberAnswers
        The answers to choose by. Their weights are above zero, and have a mean of 1.
    validation : MemberAnswers or None
        Other rows, if the user gave any. If not, `splitter` splits the `rows`.
    splitter : Splitter
        Makes the folds of the `rows`, and holds the random generator.
    metric : Metric
        What the ensemble should be good at. It knows the positive class.
    budget : Budget
        The members' costs, and the limits on the ensemble.
    has_costs : bool
        Whether the user gave costs. If not, the `budget` has a cost of 1 for each member.
    early_exit : float or None
        The share of the labels that early exit may change.
    decision : Decision or None
        What the user asks of the threshold.
    """

    layout: Layout
    rows: MemberAnswers
    validation: MemberAnswers | None
    splitter: Splitter
    metric: Metric
    budget: Budget
    has_costs: bool
    early_exit: float | None
    decision: Decision | None = None

    @property
    def all_rows(self) -> MemberAnswers:
        """The rows, followed by any validation rows."""
        return self.rows if self.validation is None else self.rows.followed_by(self.validation)


def checked_costs(costs: Any, names: list[Any]) -> Array:
    """The user's costs, given in order or by name, as a number for each of the named members."""
    # A Series of costs is by name too, unless its index only counts or the members have no names.
    if isinstance(costs, pd.Series) and not isinstance(costs.index, pd.RangeIndex):
        costs = costs.to_dict() if names != list(range(len(names))) else costs
    if isinstance(costs, Mapping):
        if missing := [name for name in names if name not in costs]:
            raise ValueError(f"costs has nothing for the members {missing}")
        costs = [costs[name] for name in names]
    costs = np.asarray(costs, float)
    if costs.shape != (len(names),):
        raise ValueError(f"there are {len(names)} members, but costs has shape {costs.shape}")
    if not (np.isfinite(costs).all() and costs.min() >= 0):
        raise ValueError("costs must be finite, and not negative")
    return costs


def budget_of(names: list[Any], costs: Array | None, options: Options) -> Budget:
    """The options' limits on the named members. It is an error if none is cheap enough."""
    costs = np.ones(len(names)) if costs is None else costs
    max_cost = np.inf if options.max_cost is None else float(options.max_cost)
    if costs.min() > max_cost:
        raise ValueError(
            f"no member fits in max_cost={max_cost:g}: the cheapest, "
            f"{names[costs.argmin()]!r}, costs {costs.min():g}"
        )
    return Budget(costs, min(options.max_members or len(names), len(names)), max_cost)


def _is_from_zero(value: Any) -> bool:
    return isinstance(value, Real) and float(value) >= 0
