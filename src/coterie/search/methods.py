"""The searches by name. Each is a module with `search(problem)`, which returns its candidates."""

from typing import NamedTuple


class Method(NamedTuple):
    module: str  # imported on use: Optuna is slow to load
    random: bool = True
    two_goals: bool = False


METHODS = {
    "ranked": Method("ranked", random=False),
    "stochastic": Method("stochastic"),
    "ga": Method("ga"),
    "nsga": Method("nsga", two_goals=True),
    "nsga2": Method("nsga2", two_goals=True),
    "optuna": Method("optuna_study", two_goals=True),
    "greedy": Method("greedy", random=False),
    "margin": Method("margin", random=False),
}


def split_name(name: str) -> tuple[str, str]:
    """The method and objective in a name such as "ga" or "nsga_max_ambiguity"."""
    for method, traits in METHODS.items():
        if traits.two_goals and name.startswith(f"{method}_"):
            return method, name.removeprefix(f"{method}_")
    return name, "cardinality"
