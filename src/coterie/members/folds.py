"""Training many members on the folds of a cross-validation, with what they share done once.

Pipelines often begin with the same preprocessing. Where the members of a pool hold the very same
transformer object, it is fitted once in each fold, and its output goes to all of them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

from coterie.core import Array
from coterie.core.parallel import Map
from coterie.core.rows import take_rows
from coterie.members.fitting import fit_member, fit_step
from coterie.members.members import Members
from coterie.models.adapters import protected_rows

Measure = Callable[[Members, Any], Array]  # of some members on some rows: (rows, members, ...)


@dataclass(frozen=True)
class LabelledRows:
    """The rows that members learn from. `classes` may have labels that `y` lacks."""

    X: Any
    y: Array
    classes: Array
    weights: Array | None = None
    groups: Array | None = None
    times: Array | None = None

    def features(self, indices: Array) -> Any:
        is_whole = np.array_equal(indices, np.arange(len(self.y)))
        return self.X if is_whole else take_rows(self.X, indices)

    def fit_arguments(self, indices: Array) -> dict[str, Any]:
        """What `fit_member` needs to know about some of the rows, besides their features."""
        by_row = {"y": self.y, "weights": self.weights, "groups": self.groups, "times": self.times}
        return {name: values[indices] for name, values in by_row.items() if values is not None}


class Round(NamedTuple):
    """Train on some rows; then measure the members on others, or keep them, or both."""

    train: Array
    test: Array | None = None
    keep_members: bool = False


class Outcome(NamedTuple):
    """What a round gave: the `Measure` of all the members, and the trained members by name."""

    measured: Any
    members: dict[Any, Any]


class _Preprocessed(NamedTuple):
    """A member's leading transformers, fitted, and what they made of a round's rows."""

    transformers: list[Any]
    train: Any
    test: Any


def train_in_rounds(
    members: Mapping[Any, Any],
    rows: LabelledRows,
    rounds: list[Round],
    map_tasks: Map,
    measure: Measure = Members.probabilities,
    *,
    share_steps: bool = True,
) -> list[Outcome]:
    """Train a copy of each member in each round.

    Turn `share_steps` off for a `measure` that must see the rows as the user gave them.
    """
    is_refit = all(round_.test is None for round_ in rounds)
    preprocessed: list[dict[Any, _Preprocessed]] = [{} for _ in rounds]
    if share_steps and _sharing_a_step(members, 0):
        preprocessed = map_tasks(_preprocess, (members, rows), rounds, "preprocessing")
    tasks = [(name, at) for name in members for at in range(len(rounds))]
    shared = members, rows, rounds, preprocessed, measure
    label = "refit" if is_refit else "members"
    done = map_tasks(_train, shared, tasks, label, light=is_refit, resumable=not is_refit)

    outcomes = []
    for at, round_ in enumerate(rounds):
        measured, trained = zip(*done[at :: len(rounds)], strict=True)
        kept = {
            name: _joined(members[name], preprocessed[at].get(name), rest)
            for name, rest in zip(members, trained, strict=True)
            if round_.keep_members
        }
        outcomes.append(Outcome(None if round_.test is None else np.hstack(measured), kept))
    return outcomes


def _preprocess(
    shared: tuple[Mapping[Any, Any], LabelledRows], round_: Round
) -> dict[Any, _Preprocessed]:
    """Fit the shared steps. A member that shares none is not in the result."""
    members, rows = shared
    known, found = rows.fit_arguments(round_.train), {}

    def extend(among: Mapping[Any, Any], so_far: _Preprocessed) -> None:
        depth = len(so_far.transformers)
        for sharing in _sharing_a_step(among, depth):
            step, train = fit_step(next(iter(sharing.values()))[depth], so_far.train, **known)
            test = (
                None if so_far.test is None else step.transform(protected_rows(so_far.test, step))
            )
            further = _Preprocessed([*so_far.transformers, step], train, test)
            found.update(dict.fromkeys(sharing, further))
            extend(sharing, further)

    if (known["y"] != known["y"][0]).any():  # with one class, the members are not trained at all
        test = None if round_.test is None else rows.features(round_.test)
        extend(members, _Preprocessed([], rows.features(round_.train), test))
    return found


def _sharing_a_step(members: Mapping[Any, Any], depth: int) -> list[dict[Any, Any]]:
    """The sets of plain pipelines that have the same transformer object at this position."""
    by_step: dict[int, dict[Any, Any]] = {}
    for name, member in members.items():
        # We pass no `X_val`, so it doesn't matter that a pipeline would transform it.
        is_plain = type(member) is Pipeline and {*(member.transform_input or ())} <= {"X_val"}
        if is_plain and depth < len(member) - 1 and hasattr(member[depth], "fit_transform"):
            by_step.setdefault(id(member[depth]), {})[name] = member
    return [sharing for sharing in by_step.values() if len(sharing) > 1]


def _train(shared: tuple[Any, ...], task: tuple[Any, int]) -> tuple[Array | None, Any]:
    """Train what a member doesn't share. Returns its measure, and itself if it is to be kept."""
    members, rows, rounds, preprocessed, measure = shared
    name, at = task
    member, round_ = members[name], rounds[at]
    if name in preprocessed[at]:
        transformers, train, test = preprocessed[at][name]
        member = member[len(transformers) :]
    else:
        train = rows.features(round_.train)
        test = None if round_.test is None else rows.features(round_.test)
    trained = fit_member(member, train, classes=rows.classes, **rows.fit_arguments(round_.train))
    alone = Members({name: trained}, rows.classes)
    measured = None if test is None else measure(alone, test)
    return measured, trained if round_.keep_members else None


def _joined(member: Any, preprocessed: _Preprocessed | None, rest: Any) -> Any:
    """A whole trained pipeline, from its shared steps and the rest."""
    if preprocessed is None:
        return rest
    names = [name for name, _ in member.steps]
    leading = list(zip(names, preprocessed.transformers, strict=False))
    return Pipeline(leading + (rest.steps if type(rest) is Pipeline else [(names[-1], rest)]))
