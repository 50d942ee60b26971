"""The searches for a good ensemble, by name.

To add one, write a module with `search(problem)` and list it in `METHODS`. `search` gets a
`problem.Problem` and returns its candidates as an (ensembles, members) array. The candidate that
is best on held-out rows wins, unless the module has a function `choose`, as `margin` does. The
blend is fitted rather than searched for, so it lives in `selection.blended`.
"""

from typing import Any, NamedTuple

from coterie.core import Array
from coterie.core.answers import only_votes


class Method(NamedTuple):
    """Where a search is found, and which options apply to it."""

    module: str  # imported on use: Optuna is slow to load
    random: bool = True  # whether it draws a population in each generation, so that runs differ
    two_goals: bool = False  # whether it takes a second objective beside the loss


METHODS = {
    "blend": Method("blended", random=False),
    "ranked": Method("ranked", random=False),
    "stochastic": Method("stochastic"),
    "ga": Method("ga"),
    "nsga": Method("nsga", two_goals=True),
    "nsga2": Method("nsga2", two_goals=True),
    "optuna": Method("optuna_study", two_goals=True),
    "greedy": Method("greedy", random=False),
    "margin": Method("margin", random=False),
}


def default_method(answers: Array, metric: Any = None) -> str:
    """What "auto" means: "blend" if any member gives real probabilities, else "margin".

    Fractions of a vote have no useful log loss, so that metric gets the blend too.
    """
    if getattr(metric, "name", metric) == "log_loss":
        return "blend"
    return "margin" if only_votes(answers) else "blend"


def split_name(name: str) -> tuple[str, str]:
    """The method and objective in a name such as "ga" or "nsga_max_ambiguity"."""
    for method, properties in METHODS.items():
        if properties.two_goals and name.startswith(f"{method}_"):
            return method, name.removeprefix(f"{method}_")
    return name, "cardinality"
