"""The stage `tune`: the members that the fusion paper's rules are compared on.

Each table is split several times. On each split, one model of every kind is tuned with Optuna, and
its answers on the validation and test rows are stored for the stage `fuse`.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import optuna

from coterie.core import Array
from coterie.core.labels import encode_labels
from coterie.core.parallel import Map
from coterie.fusion.instability import instabilities
from coterie.members.members import Members
from coterie.models.catalogue import MODELS, make_model
from coterie.selection.searches.optuna_study import quiet_optuna
from coterie.study.defaults import affordable, fusion_tasks, task_sizes
from coterie.study.settings import Settings
from coterie.study.tables import split_table, splitter_for, task_table
from coterie.tables.encoding import TableEncoder
from coterie.tables.loading import Table

_MOST_MOVED = 64  # features per object in an instability; wider tables get the cheaper estimate

Labelled = tuple[Array, Array]


def tune(settings: Settings, map_tasks: Map) -> dict[str, dict[str, Any]]:
    """For each task and split, the members' answers on its validation and test rows."""
    tables = {}
    for name, task in fusion_tasks(settings).items():
        table = task_table(settings, task)
        tables[name] = table, task_sizes(name, task, len(table.labels))
    largest_first = sorted(tables, key=lambda name: -tables[name][0].features.size)
    tasks = [(name, split) for name in largest_first for split in range(settings.members.splits)]
    done = map_tasks(_answers, (settings, tables), tasks, "tuning", resumable=True)
    numbers = {name: number for number, name in enumerate(tables)}
    return {f"{numbers[each['task']]:03d}-{each['split']:03d}": each for each in done}


def _answers(
    shared: tuple[Settings, dict[str, tuple[Table, list[float]]]], task: tuple[str, int]
) -> dict[str, Any]:
    """Tune the members on one split of one table, and return the arrays to store."""
    settings, tables = shared
    name, split = task
    table, sizes = tables[name]
    plan = settings.members
    classes, (truth,) = encode_labels(table.labels)
    rng = np.random.default_rng([settings.seed, split])
    splitter = replace(splitter_for(table, rng), weights=None)  # this study doesn't weigh rows
    training, validation, test = split_table(splitter, sizes)
    learning_rows = len(training) + len(validation)
    validation = validation if sizes[1] else training
    X = TableEncoder().fit(table.features.iloc[training]).transform(table.features)
    kinds = (
        affordable(list(MODELS), len(training), X.shape[1])
        if plan.models == "auto"
        else plan.models
    )
    sets = [(X[indices], truth[indices]) for indices in (training, validation)]
    codes = np.arange(len(classes))
    tuned = {
        kind: _tuned(kind, sets[0], sets[1], codes, plan.trials, settings.seed + split)
        for kind in kinds
    }
    members = Members(tuned, codes)
    space = TableEncoder().fit(X[validation])  # as FusionClassifier measures distances
    arrays = {
        "task": name,
        "split": split,
        "test_ratio": len(test) / learning_rows,
        "names": kinds,
        "instability": instabilities(members, X[validation], max_features=_MOST_MOVED),
    }
    for part, indices in (("validation", validation), ("test", test)):
        arrays[part] = members.probabilities(X[indices])
        arrays[f"{part}_truth"], arrays[f"{part}_points"] = (
            truth[indices],
            space.transform(X[indices]),
        )
    return arrays


def _tuned(
    kind: str, training: Labelled, validation: Labelled, classes: Array, trials: int, seed: int
) -> Any:
    """The trained model with the least Brier score. The first trial has the default settings."""
    ranges = MODELS[kind][1]
    models = []
    targets = validation[1][:, None] == classes

    def brier_score(trial: optuna.Trial) -> float:
        drawn = {
            key: trial.suggest_int(key, int(least), int(most), log=True)
            if isinstance(default, int)
            else trial.suggest_float(key, least, most, log=True)
            for key, (default, least, most) in ranges.items()
        }
        models.append(make_model(kind, seed, **drawn).fit(*training))
        answers = Members({kind: models[-1]}, classes).probabilities(validation[0])[:, 0]
        return float(((answers - targets) ** 2).sum())

    with quiet_optuna():
        sampler = optuna.samplers.TPESampler(n_startup_trials=4, seed=seed)
        study = optuna.create_study(sampler=sampler)
        study.enqueue_trial({key: default for key, (default, _, _) in ranges.items()})
        study.optimize(brier_score, n_trials=trials)
    return models[study.best_trial.number]
