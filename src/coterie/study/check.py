"""The `check` stage: refuse bad settings before long work, and fingerprint the data and code."""

from collections import Counter
from typing import Any

from coterie.core.checks import MAX_MEMBERS, require_choice, require_count
from coterie.core.metrics import METRICS
from coterie.core.sources import SCIKIT_LEARN_TABLES, holds_images, locate
from coterie.fusion.rules import RULES
from coterie.images.features import FAMILIES
from coterie.images.reading import open_digits
from coterie.models.catalogue import MODELS
from coterie.models.imported import imported_model, is_import_path
from coterie.selection.searches import split_name
from coterie.selection.selecting import MAX_HISTORY
from coterie.selection.task import Options
from coterie.study.artifacts.formats import fingerprint
from coterie.study.defaults import fusion_tasks, pool_kind, task_sizes
from coterie.study.settings import Settings
from coterie.study.tables import reading_options, study_table, task_table


def check(settings: Settings, code: dict[str, dict[str, str]]) -> dict[str, dict[str, Any]]:
    check_settings(settings)
    tasks = {}
    for name, task in fusion_tasks(settings).items():
        if holds_images(task.source):
            raise ValueError(f"task {name}: fusion tasks must be tables, not images")
        if settings.members.tasks != "auto":
            task_sizes(name, task, len(task_table(settings, task).labels))
        tasks[name] = [_fingerprint(task.source), task.target, reading_options(settings, task)]
    return {
        "data": {"content": _fingerprint(settings.data.source)},
        "tasks": {"tasks": tasks},
        **{f"code-{stage}": files for stage, files in code.items()},
    }


def check_settings(settings: Settings) -> None:
    """What the settings' types can't say: the names that exist, and the values that go together."""
    search, pool, data = settings.search, settings.pool, settings.data
    require_choice("metric", search.metric, METRICS)
    for name in settings.methods:
        Options(*split_name(name), decision=search.decision)
    for name in search.max_members if isinstance(search.max_members, dict) else ():
        require_choice("method in search.max_members", name, settings.methods)
    paths = list(filter(is_import_path, pool.models if isinstance(pool.models, list) else []))
    for path in paths:
        imported_model(path, settings.seed)
    listed = {
        "method": (settings.methods, settings.methods),
        "kind of features": (data.features, FAMILIES),
        "model in pool.models": (pool.models, ["auto", *MODELS, *paths]),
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
    if holds_images(data.source) and pool_kind(settings) == "subspaces":
        width = sum(FAMILIES[kind].size for kind in data.features)
        require_count("pool.features", pool.features, 1, width)
        for size in settings.preliminary.features:
            require_count("preliminary.features", size, 1, width)
    for conflict, found in _conflicts(settings).items():
        if found:
            raise ValueError(conflict)


def check_data(settings: Settings) -> None:
    """Read the data as a run would."""
    if holds_images(settings.data.source):
        open_digits(locate(settings.data.source))
    else:
        study_table(settings)


def _conflicts(settings: Settings) -> dict[str, Any]:
    """For each message about settings that don't go together, whether it applies."""
    search, pool, data = settings.search, settings.pool, settings.data
    images = holds_images(data.source)
    budget = search.population_size * search.generations
    kinds = len(MODELS if pool.models == "auto" else pool.models)
    models = kinds * (1 if pool.variants == "auto" else pool.variants)
    members = {"subspaces": pool.members, "models": models, "sweep": 1}[pool_kind(settings)]
    of_columns = data.group or data.time or data.weight or data.drop or data.keep
    return {
        f"population_size x generations x members is over {MAX_HISTORY:,}": (
            budget * members > MAX_HISTORY
        ),
        f"search.metric {search.metric} needs probabilities: set pool.kind to models": (
            pool_kind(settings) == "subspaces" and METRICS[search.metric].needs_probabilities
        ),
        "MLflow takes no / or : in the name in model.register": (
            {"/", ":"} & {*(settings.model.registered_name or "")}
        ),
        "data.damaged_contours needs images, with features: [contour]": (
            data.damaged_contours and not (images and data.features == ["contour"])
        ),
        "data.distorted_copies needs images": data.distorted_copies and not images,
        "data.group, time, weight, drop and keep name columns of a table": images and of_columns,
        "pool.from_mlflow needs a table, with data.split: auto": (
            pool.from_mlflow and (images or data.split != "auto")
        ),
        "search.max_latency_ms times the members: leave out search.costs and search.max_cost": (
            search.max_latency_ms and (isinstance(search.costs, dict) or search.max_cost)
        ),
        "early exit, a latency budget and a threshold all need model.rule: auto": (
            settings.model.rule != "auto"
            and (search.early_exit is not None or search.max_latency_ms or search.decision)
        ),
    }


def _fingerprint(source: str) -> str:
    if source in SCIKIT_LEARN_TABLES:
        return source
    with locate(source).open("rb") as file:
        return fingerprint(file)
