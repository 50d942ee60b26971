"""The study's pool: the untrained members that the settings describe, and the trained ones."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from coterie.core import Array
from coterie.core.checks import require_pool_size
from coterie.images.features import FAMILIES
from coterie.members.fitting import fit_member
from coterie.members.listing import screened
from coterie.models.catalogue import MODELS, draw_settings, make_model
from coterie.models.portfolio import portfolio
from coterie.models.subspaces import RandomSubspacePool, Subspace
from coterie.storage.model_file import load_model
from coterie.study import defaults
from coterie.study.artifacts.catalogue import SavedPool
from coterie.study.encoded import Encoded
from coterie.study.settings import Settings


def subspace_pool(settings: Settings) -> RandomSubspacePool:
    plan = settings.pool
    return RandomSubspacePool(
        plan.members,
        n_features=plan.features,
        n_neighbors=plan.neighbours,
        random_state=settings.seed,
    )


def subspace_names(settings: Settings) -> list[str]:
    return [f"knn{at}" for at in range(settings.pool.members)]


def untrained_models(settings: Settings, encoded: Encoded) -> dict[str, Any]:
    """By name, for a pool of unlike models."""
    plan, seed, views = settings.pool, settings.seed, _views(encoded)
    shape = len(training_rows(encoded)), encoded.X.shape[1]
    if settings.study == "short" and plan.models == plan.variants == "auto":
        models = portfolio(*shape, seed)
    else:
        kinds = defaults.affordable(list(MODELS), *shape) if plan.models == "auto" else plan.models
        count = defaults.variants(*shape) if plan.variants == "auto" else plan.variants
        require_pool_size(len(kinds) * count * len(views))
        models = {}
        for kind in kinds:
            rng = np.random.default_rng([seed, *kind.encode()])
            for variant in range(count):
                drawn = draw_settings(kind, rng) if variant else {}
                models[f"{kind}{variant}"] = make_model(kind, seed + variant, **drawn)
    return {
        name + view: Subspace(model, columns) if view else model
        for name, model in models.items()
        for view, columns in views.items()
    }


def training_rows(encoded: Encoded) -> Array:
    splits = encoded.data.splits
    return np.concatenate([splits[name] for name in ("training", "distorted") if name in splits])


def trained(model: Any, encoded: Encoded, rows: Array) -> Any:
    """A copy of the model, fitted on the rows' class codes."""
    data, codes = encoded.data, np.arange(len(encoded.classes))
    return fit_member(model, encoded.X[rows], data.truth[rows], data.column("weights", rows), codes)


def trained_members(
    settings: Settings, encoded: Encoded, saved: SavedPool, names: Iterable[str]
) -> dict[str, Any]:
    """As they gave their answers. Nearest neighbours are not saved: they are the training rows."""
    if defaults.pool_kind(settings) != "subspaces":
        return {name: load_member(saved, name, encoded) for name in names}
    pool = trained(subspace_pool(settings), encoded, training_rows(encoded))
    places = {name: at for at, name in enumerate(subspace_names(settings))}
    return {name: pool.member(places[name]) for name in names}


def load_member(saved: SavedPool, name: str, encoded: Encoded) -> Any:
    model = load_model(saved.path(name), trusted=saved.entries[name]["trusted"])
    if not saved.entries[name].get("run_id"):
        return model
    data = encoded.data
    rows = np.concatenate([rows for part, rows in data.scored.items() if part != "test"])
    X, y = encoded.take(rows), encoded.classes[data.truth[rows]]
    member = screened(name, FrozenEstimator(model), X, y, skippable=True)
    if member == "drop":
        raise ValueError("see the warning above")
    return member


def _views(encoded: Encoded) -> dict[str, Array]:
    """With several feature families, members see each one alone, and all together."""
    columns, families = np.arange(encoded.X.shape[1]), encoded.data.about.get("families", [])
    if len(families) < 2:
        return {"": columns}
    parts = np.split(columns, np.cumsum([FAMILIES[kind].size for kind in families])[:-1])
    return {f"-{kind}": part for kind, part in zip(families, parts, strict=True)} | {"": columns}
