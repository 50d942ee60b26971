"""The first stage: refuse bad settings before long work, and fingerprint the data files."""

from collections import Counter

from coterie.checks import require_choice, require_count
from coterie.data.features import FAMILIES
from coterie.data.sources import SCIKIT_LEARN_TABLES, holds_images, locate
from coterie.data.tables import load_table
from coterie.fusion.rules import RULES
from coterie.pool.models import MODELS
from coterie.search.methods import split_name
from coterie.search.selection import MAX_HISTORY, check_options
from coterie.study.running.files import file_digest, json_bytes
from coterie.study.running.job import Job
from coterie.study.settings import Settings
from coterie.study.sizing import pool_kind
from coterie.study.tasks import fusion_tasks, task_header, task_sizes
from coterie.voting.scores import MAX_MEMBERS


def check(job: Job) -> None:
    settings = job.settings
    check_settings(settings)
    main = _fingerprint(settings.data.source)
    tasks = {}
    for name, task in fusion_tasks(settings).items():
        if holds_images(task.source):
            raise ValueError(f"task {name}: fusion tasks must be tables, not images")
        header = task_header(settings, task)
        if settings.members.tasks != "auto":
            task_sizes(name, task, len(load_table(task.source, task.target, header).labels))
        tasks[name] = [_fingerprint(task.source), task.target, header]
    job.write(
        {
            "inputs/data.json": json_bytes({"content": main}),
            "inputs/tasks.json": json_bytes({"tasks": tasks}),
        }
    )


def check_settings(settings: Settings) -> None:
    """What the settings' types can't say: the names that exist, and the values that go together."""
    search, pool, data = settings.search, settings.pool, settings.data
    for name in settings.methods:
        check_options(
            *split_name(name), None, search.metric, search.population_size, search.generations
        )
    for name in search.max_members if isinstance(search.max_members, dict) else ():
        require_choice("method in search.max_members", name, settings.methods)
    listed = {
        "method": (settings.methods, settings.methods),
        "kind of features": (data.features, FAMILIES),
        "model in pool.models": (pool.models, MODELS),
        "model in members.models": (settings.members.models, MODELS),
        "fusion rule": (settings.fusion.rules, RULES),
        "model.rule": ([settings.model.rule], RULES),
    }
    for what, (names, choices) in listed.items():
        for name, times in Counter(names if isinstance(names, list) else []).items():
            require_choice(what, name, choices)
            if times > 1:
                raise ValueError(f"the {what} {name!r} is listed twice")
    require_count("pool.members", pool.members, 1, MAX_MEMBERS)
    if search.population_size * search.generations * pool.members > MAX_HISTORY:
        raise ValueError(f"population_size x generations x pool.members is over {MAX_HISTORY:,}")
    if pool_kind(settings) == "subspaces" and search.metric == "log_loss":
        raise ValueError("search.metric log_loss needs probabilities: set pool.kind to models")
    if data.damaged_contours and not (holds_images(data.source) and data.features == ["contour"]):
        raise ValueError("data.damaged_contours needs images, with features: [contour]")
    if holds_images(data.source) and pool_kind(settings) == "subspaces":
        width = sum(FAMILIES[kind].size for kind in data.features)
        require_count("pool.features", pool.features, 1, width)
        for size in settings.preliminary.features:
            require_count("preliminary.features", size, 1, width)


def _fingerprint(source: str) -> str:
    return source if source in SCIKIT_LEARN_TABLES else file_digest(locate(source))
