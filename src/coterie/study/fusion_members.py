"""The `tune` stage: unlike members on repeated splits of each task, cached for every rule."""

import numpy as np

from coterie.data.encoding import TableEncoder
from coterie.data.labels import encode_labels
from coterie.data.splits import repeat_groups, stratified_parts
from coterie.data.tables import Table, load_table
from coterie.fusion.instability import instabilities
from coterie.pool.members import Members
from coterie.pool.models import MODELS
from coterie.study import settings, sizing
from coterie.study.running.files import json_bytes, npz_bytes
from coterie.study.running.job import Job
from coterie.study.tasks import fusion_tasks, task_header, task_sizes
from coterie.study.tuning import tuned_model

_MOST_MOVED = 64  # features per object in an instability; wider tables get the cheaper estimate

Shared = tuple[dict[str, tuple[Table, list[float]]], settings.Members, int]


def tune(job: Job) -> None:
    tables = {}
    for name, task in fusion_tasks(job.settings).items():
        table = load_table(task.source, task.target, task_header(job.settings, task))
        tables[name] = table, task_sizes(name, task, len(table.labels))
    plan = job.settings.members
    folders = {
        name: [f"members/{at}/{split}" for split in range(plan.splits)]
        for at, name in enumerate(tables)
    }
    largest_first = sorted(tables, key=lambda name: -tables[name][0].features.size)
    tasks = {
        folders[name][split]: (name, split)
        for name in largest_first
        for split in range(plan.splits)
    }
    job.fill(tuned_answers, (tables, plan, job.settings.seed), tasks, "tuning")
    job.write({"members/tasks.json": json_bytes({"tasks": folders})})


def tuned_answers(shared: Shared, task: tuple[str, int]) -> dict[str, bytes]:
    (tables, plan, seed), (name, split) = shared, task
    table, sizes = tables[name]
    classes, (truth,) = encode_labels(table.labels)
    rng = np.random.default_rng([seed, split])
    training, validation, test = stratified_parts(truth, sizes, rng, repeat_groups(table.features))
    validation = validation if sizes[1] else training
    X = TableEncoder().fit(table.features.iloc[training]).transform(table.features)
    shape = len(training), X.shape[1]
    names = sizing.affordable(list(MODELS), *shape) if plan.models == "auto" else plan.models
    sets, codes = (
        [(X[rows], truth[rows]) for rows in (training, validation)],
        np.arange(len(classes)),
    )
    tuned = {
        model: tuned_model(model, sets[0], sets[1], codes, plan.trials, seed + split)
        for model in names
    }
    members = Members(tuned, codes)
    space = TableEncoder().fit(X[validation])  # as FusionClassifier measures distances
    arrays = {
        "names": names,
        "instability": instabilities(members, X[validation], max_features=_MOST_MOVED),
    }
    for part, rows in (("validation", validation), ("test", test)):
        arrays[part] = members.probabilities(X[rows])
        arrays[f"{part}_truth"], arrays[f"{part}_points"] = truth[rows], space.transform(X[rows])
    return {"answers.npz": npz_bytes(**arrays)}
