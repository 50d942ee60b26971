"""A real multi-objective Optuna study with the NSGA-II sampler, in time linear in its trials.

Optuna keeps the trials and selects the elite. An ensemble is a few integer parameters rather than
one per member, and children come from the genetic operators that the other searches use.

`quiet_optuna` keeps this study, and any other, from logging a line for each trial.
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
    """Run a study with a trial for each evaluation. Returns the Pareto front of all trials."""
    children = Children(problem)
    with quiet_optuna():
        sampler = LinearSampler(children)
        study = optuna.create_study(directions=["minimize", "minimize"], sampler=sampler)
        study.optimize(children.objective, problem.population_size * problem.generations)
    return problem.evaluated()[pareto.front(np.concatenate(children.points))]


class Children:
    """Optuna's child generation strategy, and the study's objective.

    Optuna asks for one child at a time, but scoring is fast only in batches. So this breeds and
    scores a whole generation at once, and then hands out its children and their values one by one.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.space = search_space(problem.n_members)
        self.points: list[Array] = []  # the two goals' values, for each generation
        self._breeder = Breeder(problem, novel=True, uniform=True)  # as Optuna's own crossover is
        self._waiting: list[dict[str, int]] = []  # children to hand out, the next one last
        self._values: dict[tuple[int, ...], list[float]] = {}  # by a child's parameters

    def __call__(self, study: Any, space: Any, parents: list[FrozenTrial]) -> dict[str, int]:
        """The next child, as a trial's parameters."""
        if not self._waiting:
            masks = self._breed(parents)
            self.points.append(self.problem.evaluate(masks))
            self._waiting = pack(masks)[::-1]
            keys = [tuple(params.values()) for params in self._waiting]
            self._values = dict(zip(keys, self.points[-1][::-1].tolist(), strict=True))
        return self._waiting.pop()

    def objective(self, trial: optuna.Trial) -> list[float]:
        """Look up the values of the trial's ensemble, which was scored when it was bred."""
        words = [trial.suggest_int(name, 0, word.high) for name, word in self.space.items()]
        return self._values[tuple(words)]

    def _breed(self, parents: list[FrozenTrial]) -> Array:
        if not parents:
            return self._breeder.first_population()
        parents = sorted(parents, key=lambda trial: trial.number)
        masks = unpack([list(parent.params.values()) for parent in parents], self.problem.n_members)
        ranks = pareto.crowded_order(np.array([parent.values for parent in parents])).argsort()
        return self._breeder.children(masks[self._breeder.tournaments(ranks)])


class LinearSampler(optuna.samplers.NSGAIISampler):
    """Optuna's NSGA-II sampler, without its scan of the whole study for every trial.

    It remembers the current parents and the trials that have finished since they were chosen. That
    needs a study that runs in one process, with no failed or enqueued trials.
    """

    def __init__(self, children: Children) -> None:
        self._children = children
        self._size = children.problem.population_size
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
            number=trial.number,
            state=state,
            value=None,
            values=values,
            datetime_start=None,
            datetime_complete=None,
            params=trial.params,
            distributions={},
            user_attrs={},
            system_attrs={},
            intermediate_values={},
            trial_id=-1,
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
    """The integer parameters of an ensemble, each of which has a bit for up to 50 members."""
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
    """The masks of trials, from the values of their parameters."""
    bits = (np.array(words)[:, :, None] & _PLACE_VALUES) > 0
    return bits.reshape(len(words), -1)[:, :n_members]


class _Quiet:
    """The first thread to enter silences Optuna, and the last to leave undoes that.

    If each thread restored what it had found, the later one would restore the silence.
    """

    def __init__(self) -> None:
        self._undo = ExitStack()
        self._lock = Lock()
        self._users = 0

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
    """A context in which Optuna logs only errors, and doesn't warn of experimental features."""
    return _QUIET
