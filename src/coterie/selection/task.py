"""A call of `select`, checked: its rows, its options and its budget."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from coterie.core.answers import MemberAnswers, checked_weights
from coterie.core.budget import Budget
from coterie.core.checks import require_choice, require_count
from coterie.core.metrics import Metric, metric_of
from coterie.selection.decision import Decision
from coterie.selection.layout import Layout
from coterie.selection.searches import METHODS
from coterie.selection.searches.objectives import OBJECTIVES
from coterie.selection.splitting import Splitter


@dataclass(frozen=True)
class Task:
    """What every method works from."""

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
        """With the validation rows, and without the groups."""
        if self.validation is None:
            return self.rows
        return self.rows.followed_by(self.validation)


def check_options(
    method: str,
    objective: str,
    max_members: int | None,
    metric: Any,
    population_size: int,
    generations: int,
    max_cost: float | None = None,
    early_exit: float | None = None,
) -> None:
    """Refuse bad options of `select`, before any work is done."""
    require_choice("method", method, ["auto", *METHODS])
    require_choice("objective", objective, OBJECTIVES)
    metric_of(metric)
    require_count("population_size", population_size, 2)
    require_count("generations", generations, 1)
    if max_members is not None:
        require_count("max_members", max_members, 1)
    if max_cost is not None and not (isinstance(max_cost, Real) and float(max_cost) >= 0):
        raise ValueError(f"max_cost must be a number of at least 0, not {max_cost!r}")
    if early_exit is not None and not (isinstance(early_exit, Real) and 0 <= float(early_exit) < 1):
        raise ValueError(
            f"early_exit must be a share of the rows from 0 to under 1, such as 0.002, "
            f"not {early_exit!r}"
        )


def rows_of(
    layout: Layout,
    what: str,
    predictions: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
) -> MemberAnswers:
    answers, truth = layout.answers(predictions, what=what), layout.codes(y, "y")
    if truth.shape != answers.shape[:1] or not len(truth):
        raise ValueError(f"{what} have {len(answers)} rows, but y has shape {truth.shape}")
    if groups is not None:
        if np.shape(groups) != truth.shape:
            raise ValueError(
                f"there are {len(truth)} rows, but groups has shape {np.shape(groups)}"
            )
        groups = pd.factorize(np.asarray(groups))[0]
        if groups.min() < 0:
            raise ValueError("groups has missing values")
    weights = checked_weights(sample_weight, len(truth))
    return MemberAnswers(answers, truth.astype(np.intp), len(layout.classes), weights, groups)


def budget_of(
    names: list[Any], costs: Any, max_members: int | None, max_cost: float | None
) -> Budget:
    # A Series of costs is by name too, unless its index only counts the rows.
    if isinstance(costs, pd.Series) and not isinstance(costs.index, pd.RangeIndex):
        costs = costs.to_dict() if names != list(range(len(names))) else costs
    if isinstance(costs, Mapping):
        if missing := [name for name in names if name not in costs]:
            raise ValueError(f"costs has nothing for the members {missing}")
        costs = [costs[name] for name in names]
    costs = np.ones(len(names)) if costs is None else np.asarray(costs, float)
    if costs.shape != (len(names),):
        raise ValueError(f"there are {len(names)} members, but costs has shape {costs.shape}")
    if not (np.isfinite(costs).all() and costs.min() >= 0):
        raise ValueError("costs must be finite, and not negative")
    if max_cost is not None and costs.min() > max_cost:
        raise ValueError(
            f"no member fits in max_cost={max_cost:g}: the cheapest, "
            f"{names[costs.argmin()]!r}, costs {costs.min():g}"
        )
    most = min(max_members or len(names), len(names))
    return Budget(costs, most, np.inf if max_cost is None else float(max_cost))
