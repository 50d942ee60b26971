"""A real multi-objective Optuna study with the NSGA-II sampler, in time linear in its trials.

Optuna keeps the trials and selects the elite. An ensemble is a few integer parameters rather than
one per member, and children come from the genetic operators that the other searches use.

Optuna without its line per trial.
"""

import warnings
from contextlib import AbstractContextManager, ExitStack
from threading import Lock
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, IntDistribution
from optuna.trial import FrozenTrial

from coterie.core import Array
from coterie.selection.searches import pareto
from coterie.selection.searches.operators import Breeder
from coterie.selection.searches.problem import Problem

_BITS = 50  # Optuna stores parameters as floats, which would round wider integers
_PLACE_VALUES = 1 << np.arange(_BITS, dtype=np.int64)


def search(problem: Problem) -> Array:
    """The Pareto front of all trials."""
    children = Children(problem)
    with quiet_optuna():
        sampler = LinearSampler(children)
        study = optuna.create_study(directions=["minimize", "minimize"], sampler=sampler)
        study.optimize(children.objective, problem.population_size * problem.generations)
    return problem.evaluated()[pareto.front(np.concatenate(children.points))]


class Children:
    """Optuna's child generation strategy. Breeds and scores a generation at once, then deals it."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.space = problem, search_space(problem.n_members)
        self.points: list[Array] = []  # of every generation
        self._breeder = Breeder(problem, novel=True, uniform=True)  # as Optuna's own crossover is
        self._waiting: list[dict[str, int]] = []
        self._values: dict[tuple[int, ...], list[float]] = {}

    def __call__(self, study: Any, space: Any, parents: list[FrozenTrial]) -> dict[str, int]:
        if not self._waiting:
            masks = self._generation(parents)
            self.points.append(self.problem.evaluate(masks))
            self._waiting = pack(masks)[::-1]
            keys = [tuple(params.values()) for params in self._waiting]
            self._values = dict(zip(keys, self.points[-1][::-1].tolist(), strict=True))
        return self._waiting.pop()

    def objective(self, trial: optuna.Trial) -> list[float]:
        words = [trial.suggest_int(name, 0, word.high) for name, word in self.space.items()]
        return self._values[tuple(words)]

    def _generation(self, parents: list[FrozenTrial]) -> Array:
        if not parents:
            return self._breeder.first_population()
        parents = sorted(parents, key=lambda trial: trial.number)
        masks = unpack([list(parent.params.values()) for parent in parents], self.problem.n_members)
        places = pareto.crowded_order(np.array([parent.values for parent in parents])).argsort()
        return self._breeder.children(masks[self._breeder.tournaments(places)])


class LinearSampler(optuna.samplers.NSGAIISampler):
    """NSGA-II that never rescans the study. Needs one process and no failed or enqueued trials."""

    def __init__(self, children: Children) -> None:
        self._children, self._size = children, children.problem.population_size
        super().__init__(population_size=self._size, child_generation_strategy=children)
        self._finished: list[FrozenTrial] = []
        self._parents: dict[int, list[FrozenTrial]] = {0: []}

    def infer_relative_search_space(self, study: Any, trial: Any) -> dict[str, BaseDistribution]:
        return dict(self._children.space)

    def sample_relative(self, study: Any, trial: FrozenTrial, search_space: Any) -> dict[str, Any]:
        parents = self.get_parent_population(study, trial.number // self._size)
        return self._children(study, search_space, parents)

    def after_trial(self, study: Any, trial: FrozenTrial, state: Any, values: Any) -> None:
        finished = FrozenTrial(
            trial.number, state, None, None, None, trial.params, {}, {}, {}, {}, -1, values=values
        )
        self._finished.append(finished)

    def get_population(self, study: Any, generation: int) -> list[FrozenTrial]:
        population, self._finished = self._finished, []
        return population

    def get_parent_population(self, study: Any, generation: int) -> list[FrozenTrial]:
        if generation not in self._parents:
            elite = self.select_parent(study, generation)
            self._parents = {generation: sorted(elite, key=lambda trial: trial.number)}
        return self._parents[generation]


def search_space(n_members: int) -> dict[str, IntDistribution]:
    return {
        f"members_from_{first}": IntDistribution(0, 2 ** min(_BITS, n_members - first) - 1)
        for first in range(0, n_members, _BITS)
    }


def pack(masks: Array) -> list[dict[str, int]]:
    """Each mask as a trial's parameters."""
    padded = np.pad(masks, ((0, 0), (0, -masks.shape[1] % _BITS)))
    words = padded.reshape(len(masks), -1, _BITS) @ _PLACE_VALUES
    names = list(search_space(masks.shape[1]))
    return [dict(zip(names, row, strict=True)) for row in words.tolist()]


def unpack(words: list[list[int]], n_members: int) -> Array:
    bits = (np.array(words)[:, :, None] & _PLACE_VALUES) > 0
    return bits.reshape(len(words), -1)[:, :n_members]


class _Quiet:
    """The first thread to enter silences Optuna, and the last to leave undoes that.

    If each thread restored what it had found, the later one would restore the silence.
    """

    def __init__(self) -> None:
        self._undo, self._lock, self._users = ExitStack(), Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._undo.callback(optuna.logging.set_verbosity, optuna.logging.get_verbosity())
                optuna.logging.set_verbosity(optuna.logging.ERROR)
                self._undo.enter_context(warnings.catch_warnings())
                warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


_QUIET = _Quiet()


def quiet_optuna() -> AbstractContextManager[None]:
    return _QUIET
