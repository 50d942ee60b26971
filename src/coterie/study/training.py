"""The `predict` stage: train the pool, and keep its members with their answers."""

from textwrap import shorten
from typing import Any

import numpy as np

from coterie.core import Array
from coterie.core.answers import MemberAnswers
from coterie.core.parallel import Parallel
from coterie.core.splits import folds
from coterie.members.members import Members
from coterie.models.subspaces import RandomSubspacePool
from coterie.storage.model_file import model_bytes
from coterie.study.artifacts.catalogue import Dataset, SavedMember, SavedPool, ScoredSets
from coterie.study.defaults import pool_kind
from coterie.study.encoded import Encoded
from coterie.study.pool import (
    load_member,
    subspace_names,
    subspace_pool,
    trained,
    training_rows,
    untrained_models,
)
from coterie.study.settings import Settings
from coterie.tables.encoding import MAX_CELLS

FOLDS = 5

Fold = tuple[Array, Array]  # the rows to train on, and those to answer for


def predict(
    settings: Settings, data: Dataset, workers: Parallel, sweep: SavedPool | None = None
) -> tuple[ScoredSets, list[SavedMember]]:
    encoded, saved = Encoded(data), []
    if sweep:
        names, answers = _sweep_answers(encoded, sweep)
    elif pool_kind(settings) == "subspaces":
        names = subspace_names(settings)
        _require_room(data, len(names))
        answers = held_out_answers(subspace_pool(settings), encoded, settings.seed)
    else:
        models = untrained_models(settings, encoded)
        _require_room(data, len(names := [*models]) * len(encoded.classes))
        plan = _folds(encoded, settings.seed)
        tasks = [(models[name], fold, fold is plan[-1]) for name in names for fold in plan]
        done = workers.map(_train, encoded, tasks, "members", resumable=True)
        each = [done[at : at + len(plan)] for at in range(0, len(done), len(plan))]
        answers = np.hstack([_in_order(data, plan, [own for own, _ in runs]) for runs in each])
        saved = [SavedMember(name, runs[-1][1], []) for name, runs in zip(names, each, strict=True)]
    return ScoredSets(names, by_set(data, answers), data.about.get("in_time_order", False)), saved


def held_out_answers(model: Any, encoded: Encoded, seed: int) -> Array:
    """A model's answers on the scored sets in order, none from a row that it trained on."""
    plan = _folds(encoded, seed)
    parts = [_answers(trained(model, encoded, rows), encoded, asked) for rows, asked in plan]
    return _in_order(encoded.data, plan, parts)


def by_set(data: Dataset, answers: Array) -> dict[str, MemberAnswers]:
    parts = np.split(answers, np.cumsum([len(rows) for rows in data.scored.values()])[:-1])
    n_classes = len(data.about["classes"])
    return {
        name: MemberAnswers(
            part,
            data.truth[rows],
            n_classes,
            data.column("weights", rows),
            data.column("groups", rows),
        )
        for (name, rows), part in zip(data.scored.items(), parts, strict=True)
    }


def _folds(encoded: Encoded, seed: int) -> list[Fold]:
    """The last one trains on all the training rows."""
    data, rows = encoded.data, training_rows(encoded)
    if not data.about["cross_fitted"]:
        return [(rows, _scored_rows(data))]
    inner = folds(data.truth[rows], FOLDS, np.random.default_rng(seed), data.column("groups", rows))
    return [*((rows[fit], rows[held]) for fit, held in inner), (rows, data.splits["test"])]


def _train(encoded: Encoded, task: tuple[Any, Fold, bool]) -> tuple[Array, bytes]:
    model, (rows, asked), is_kept = task
    model = trained(model, encoded, rows)
    return _answers(model, encoded, asked), model_bytes(model) if is_kept else b""


def _answers(model: Any, encoded: Encoded, rows: Array) -> Array:
    if isinstance(model, RandomSubspacePool):
        return model.predict_members(encoded.X[rows])
    member = Members({0: model}, np.arange(len(encoded.classes)))
    return member.probabilities(encoded.X[rows]).astype(np.float32)


def _in_order(data: Dataset, plan: list[Fold], parts: list[Array]) -> Array:
    place = np.zeros(len(data.truth), int)
    place[np.concatenate([asked for _, asked in plan])] = np.arange(sum(map(len, parts)))
    return np.concatenate(parts)[place[_scored_rows(data)]]


def _scored_rows(data: Dataset) -> Array:
    return np.concatenate([*data.scored.values()])


def _sweep_answers(encoded: Encoded, sweep: SavedPool) -> tuple[list[str], Array]:
    _require_room(encoded.data, len(sweep.entries) * len(encoded.classes))
    X, answers = encoded.take(_scored_rows(encoded.data)), {}
    for name in sweep.entries:
        try:
            member = Members({name: load_member(sweep, name, encoded)}, encoded.classes)
            answers[name] = member.probabilities(X).astype(np.float32)
        except Exception as error:  # a user's model may raise anything
            print(f"  skipped {name}, which can't predict these rows: {shorten(str(error), 400)}")
    if not answers:
        raise ValueError("none of the sweep's models can predict this table")
    return [*answers], np.hstack([*answers.values()])


def _require_room(data: Dataset, cells_per_row: int) -> None:
    if (cells := len(_scored_rows(data)) * cells_per_row) > MAX_CELLS:
        raise ValueError(
            f"the members' answers would take {cells:,} cells, over the limit of "
            f"{MAX_CELLS:,}; use fewer members, or smaller sets in data.split"
        )
