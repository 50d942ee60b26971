"""The second goals of the searches that have two. To add one, list its `Objective` here."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from coterie.arrays import Array
from coterie.voting.measures import LEAST_DIVERSE

if TYPE_CHECKING:
    from coterie.search.problem import Problem
    from coterie.voting.scores import Scores


class Objective(NamedTuple):
    column: str  # of the history
    measure: Callable[["Problem", Array, "Scores"], Array]  # of some ensembles
    maximised: bool = False


def _diversity(name: str, problem: "Problem", ensembles: Array, _: "Scores") -> Array:
    return problem.failures.measure(name, ensembles)


OBJECTIVES = {
    "cardinality": Objective("cardinality", lambda _, __, scores: scores.cardinality),
    "cost": Objective("cost", lambda problem, ensembles, _: problem.budget.cost(ensembles)),
    "max_ambiguity": Objective("ambiguity", lambda _, __, scores: scores.ambiguity, True),
    "min_ambiguity": Objective("ambiguity", lambda _, __, scores: scores.ambiguity),
} | {
    name: Objective(name, partial(_diversity, name), maximised=least == 0)
    for name, least in LEAST_DIVERSE.items()
}
