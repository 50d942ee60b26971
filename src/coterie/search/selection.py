"""Run a search, then choose among its candidates on other rows."""

from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from coterie.arrays import Array
from coterie.checks import require_choice, require_count
from coterie.search import pareto
from coterie.search.inputs import member_names, scorer_for, search_and_choice_sets
from coterie.search.methods import METHODS
from coterie.search.problem import OBJECTIVES, Problem, bit_strings
from coterie.voting.scores import METRICS

MAX_HISTORY = 2**31  # ensembles x members


@dataclass(frozen=True)
class Selection:
    """What `select` found.

    Attributes
    ----------
    support : (members,) booleans
        The chosen ensemble.
    weights : (members,) floats
        Each member's share of its vote. They differ only after `greedy`.
    names : list
        The chosen members' column names, or positions.
    candidates : DataFrame
        The solution set, smallest first, with its scores on both sets and a `chosen` column.
    ensembles : (candidates, members) integers
        The candidates' votes per member.
    history : DataFrame
        Every ensemble evaluated, in order. `members` has a 0 or 1 for each member of the pool.
    """

    names: list[Any]
    support: Array = field(repr=False)
    weights: Array = field(repr=False)
    candidates: pd.DataFrame = field(repr=False)
    ensembles: Array = field(repr=False)
    history: pd.DataFrame = field(repr=False)


def select(
    predictions: ArrayLike,
    y: ArrayLike,
    *,
    method: str = "margin",
    objective: str = "cardinality",
    validation: tuple[ArrayLike, ArrayLike] | None = None,
    max_members: int | None = None,
    metric: str = "accuracy",
    population_size: int = 128,
    generations: int = 1000,
    rounds: int = 25,
    global_validation: bool = False,
    classes: ArrayLike | None = None,
    random_state: Any = None,
) -> Selection:
    """Choose a small, accurate ensemble from its members' predictions.

    Parameters
    ----------
    predictions : (samples, members) labels, or (samples, members, classes) probabilities
        Labels are combined by vote and probabilities by their mean. A DataFrame's columns name
        the members.
    y : (samples,) true labels
    method : {"margin", "greedy", "ranked", "stochastic", "ga", "nsga", "nsga2", "optuna"}
    objective : str
        The second goal of `nsga`, `nsga2` and `optuna`: "cardinality", "max_ambiguity",
        "min_ambiguity", or a measure of `diversity`.
    validation : (predictions, y), optional
        The rows that choose among the candidates: the best wins, then the smaller. By default a
        stratified third of the rows is held out.
    max_members : int, optional
    metric : {"accuracy", "balanced_accuracy", "log_loss"}
    population_size, generations : int
        Their product is the budget of the random searches.
    rounds : int
        The votes that `greedy` hands out.
    global_validation : bool
        Validate every evaluated ensemble, and take the validation front as the candidates.
    classes : array, optional
        The labels of the probabilities' columns. By default, y's classes in sorted order.
    random_state : int, optional

    Examples
    --------
    >>> y = np.tile([0, 1], 30)
    >>> table = pd.DataFrame({"always_0": 0 * y, "right": y, "wrong": 1 - y})
    >>> select(table, y, random_state=0).names
    ['right']
    """
    check_options(method, objective, max_members, metric, population_size, generations)
    require_count("rounds", rounds, 1, 255)
    rng = np.random.default_rng(random_state)
    sets = search_and_choice_sets(predictions, y, validation, classes, rng)
    names = member_names(predictions)
    if METHODS[method].random and population_size * generations * len(names) > MAX_HISTORY:
        raise ValueError(f"population_size x generations x members is over {MAX_HISTORY:,}")
    goal = objective if METHODS[method].two_goals else "cardinality"
    most = min(max_members or len(names), len(names))
    problem, check = (
        Problem(scorer_for(*rows, metric), goal, most, population_size, generations, rounds, rng)
        for rows in sets
    )
    ensembles = import_module(f"coterie.search.{METHODS[method].module}").search(problem)
    if global_validation:
        ensembles = problem.evaluated()
        ensembles = ensembles[pareto.front(check.evaluate(ensembles))]
    return _choose(ensembles.astype(np.uint8), problem, check, names)


def check_options(
    method: str,
    objective: str,
    max_members: int | None,
    metric: str,
    population_size: int,
    generations: int,
) -> None:
    require_choice("method", method, METHODS)
    require_choice("objective", objective, OBJECTIVES)
    require_choice("metric", metric, METRICS)
    require_count("population_size", population_size, 2)
    require_count("generations", generations, 1)
    if max_members is not None:
        require_count("max_members", max_members, 1)


def _choose(ensembles: Array, problem: Problem, check: Problem, names: list[Any]) -> Selection:
    ensembles = np.array(list({row.tobytes(): row for row in ensembles}.values()))
    ensembles = ensembles[np.count_nonzero(ensembles, axis=1).argsort(kind="stable")]
    searched, validated = problem.scorer.score(ensembles), check.scorer.score(ensembles)
    best = validated.loss.argmin()  # the first of equals, so the smallest
    candidates = pd.DataFrame(
        {
            "members": bit_strings(ensembles),
            "names": [[names[member] for member in np.flatnonzero(row)] for row in ensembles],
            "cardinality": searched.cardinality,
            "accuracy": searched.accuracy,
            "ambiguity": searched.ambiguity,
            "validation_accuracy": validated.accuracy,
            "validation_ambiguity": validated.ambiguity,
            "chosen": np.arange(len(ensembles)) == best,
        }
    )
    if problem.scorer.metric != "accuracy":
        candidates = candidates.assign(loss=searched.loss, validation_loss=validated.loss)
    votes = ensembles[best]
    return Selection(
        candidates["names"][best],
        votes > 0,
        votes / votes.sum(),
        candidates,
        ensembles,
        problem.history(),
    )
