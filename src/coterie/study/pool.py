"""A study's pool: the members that the settings describe, as a `Pool` of the library.

The study adds only what a stored run needs. Its folds follow the sets that the `prepare` stage
made, and members that an earlier stage trained are read from their files.
"""

import warnings
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from coterie.core import Array
from coterie.core.answers import MemberAnswers
from coterie.core.checks import require_pool_size
from coterie.core.parallel import Map
from coterie.core.rows import take_rows
from coterie.core.splits import Fold, Splitter
from coterie.images.encoding import DigitEncoder
from coterie.images.features import FAMILIES
from coterie.members import listing
from coterie.members.members import Members
from coterie.members.training import Pool
from coterie.models.catalogue import MODELS, draw_settings, make_model
from coterie.models.imported import allow_local_imports, for_table, imported_model, is_import_path
from coterie.models.portfolio import behind_dense_inputs, portfolio
from coterie.models.subspaces import RandomSubspacePool, Subspace
from coterie.storage.model_file import load_model, model_bytes, types_to_trust
from coterie.study import defaults
from coterie.study.artifacts.catalogue import Dataset, SavedMember, SavedPool
from coterie.study.settings import Settings
from coterie.tables.encoding import TableEncoder
from coterie.tables.features import FeatureEncoder
from coterie.tables.schema import TableSchema


class StudyPool:
    """The data set as the members take it, and the members.

    Attributes
    ----------
    kind : {"subspaces", "models", "sweep"}
    X, y : all the rows of the data set, and their labels
    classes : array
    steps : list of (name, transformer)
        These make such rows from what a user gives to the finished model.
    """

    def __init__(self, settings: Settings, data: Dataset, map_tasks: Map) -> None:
        self.settings, self.data, self._map_tasks = settings, data, map_tasks
        self.kind = defaults.pool_kind(settings)
        self.classes = np.array(data.about["classes"])
        self.y = self.classes[data.truth]
        self.X: Any = data.features
        self.steps: list[tuple[str, Any]]
        self.is_table = "families" not in data.about
        if not self.is_table:
            self.X = np.ascontiguousarray(data.features)
            self.steps = [("features", DigitEncoder(data.about["families"]))]
            return
        self.steps = [("columns", TableSchema.from_dict(data.about["schema"]))]
        if self.kind == "subspaces":  # they are drawn from the columns of one matrix
            encoder = TableEncoder().fit(data.features.iloc[data.splits["training"]])
            self.X = encoder.transform(data.features)
            self.steps.append(("encode", encoder))

    def labelled(self, name: str) -> tuple[Any, Array]:
        """One set's features and class codes."""
        indices = self.data.splits[name]
        return take_rows(self.X, indices), self.data.truth[indices]

    def of(self, members: Any) -> Pool:
        """Any untrained members as a pool, whose held-out answers are for the scored sets."""
        splitter = self._splitter(np.arange(len(self.y)), cv=self._folds)
        return Pool(members, self.X, self.y, splitter, self._map_tasks)

    @cached_property
    def untrained(self) -> Pool:
        """The pool that the settings describe."""
        if self.kind == "models":
            return self.of(self.models)
        plan, seed = self.settings.pool, self.settings.seed
        subspaces = RandomSubspacePool(
            plan.members, n_features=plan.features, n_neighbors=plan.neighbours, random_state=seed
        )
        return self.of(subspaces)

    @property
    def names(self) -> list[str]:
        """The untrained members' names."""
        names = self.untrained.names
        return [f"knn{index}" for index in names] if self.kind == "subspaces" else names

    def by_set(self, answers: Array) -> dict[str, MemberAnswers]:
        """The scored sets, from answers for all their rows in the order of the data set."""
        data, scored = self.data, self.data.scored_indices
        return {
            name: MemberAnswers(
                answers[np.searchsorted(scored, indices)],
                data.truth[indices],
                len(self.classes),
                data.column("weights", indices),
                data.column("groups", indices),
            )
            for name, indices in data.scored.items()
        }

    def judged(self, saved: SavedPool, names: Iterable[str]) -> Members:
        """The named members as they answered for the test rows, which they never saw."""
        if self.kind != "subspaces":
            return Members.of({name: self.load(saved, name) for name in names}, self.classes)
        # Nearest neighbours are not saved, since they are just the training rows.
        trained = self.untrained.train(on=self._folds[-1][0]).estimators.values()
        by_name = dict(zip(self.names, trained, strict=True))
        return Members.of({name: by_name[name] for name in names}, self.classes)

    def load(self, saved: SavedPool, name: str) -> Any:
        """One saved member. That of a sweep is "drop" if it can't answer for this table."""
        allow_local_imports()  # for the classes of the user's own models
        model = load_model(saved.path(name), trusted=saved.entries[name]["trusted"])
        if self.kind != "sweep":
            return model
        held = np.setdiff1d(self.data.scored_indices, self.data.splits["test"])
        X, y = take_rows(self.X, held), self.y[held]
        return listing.screened(name, FrozenEstimator(model), X, y, skippable=True)

    @cached_property
    def _training(self) -> Array:
        splits = self.data.splits
        return np.concatenate(
            [splits[name] for name in ("training", "distorted") if name in splits]
        )

    @cached_property
    def _folds(self) -> list[Fold]:
        """Folds that answer for every scored row. The last one answers for the test rows."""
        training, test = self._training, self.data.splits["test"]
        if self.data.about["cross_fitted"]:
            n_folds = defaults.affordable_folds(len(self.y), self.X.shape[1], len(self.classes))
            inner = self._splitter(training, cv=max(n_folds, defaults.FEWEST_FOLDS)).folds
            return [*((training[fit], training[held]) for fit, held in inner), (training, test)]
        if self.data.about.get("in_time_order"):  # the test rows get a model as recent as can be
            between = np.setdiff1d(self.data.scored_indices, test)
            return [(training, between), (np.concatenate([training, between]), np.sort(test))]
        return [(training, self.data.scored_indices)]

    def _splitter(self, indices: Array, **options: Any) -> Splitter:
        by_row: dict[str, Any] = {
            name: self.data.column(name, indices) for name in ("groups", "times", "weights")
        }
        rng = np.random.default_rng(self.settings.seed)
        return Splitter(self.data.truth[indices], rng, **by_row, **options)

    @cached_property
    def models(self) -> dict[str, Any]:
        """The untrained members of a pool of unlike models, by name."""
        plan, seed = self.settings.pool, self.settings.seed
        listed = ["auto"] if plan.models == "auto" else plan.models
        names = [name for name in listed if name in MODELS]
        is_short = self.settings.study == "short" and plan.variants == "auto"
        if "auto" in listed and not is_short:
            usual = defaults.affordable(list(MODELS), len(self._training), self.X.shape[1])
            names = list(dict.fromkeys([*usual, *names]))
        members = self._variants(names)
        imported = {path: imported_model(path, seed) for path in filter(is_import_path, listed)}
        features = None
        if self.is_table:
            features = FeatureEncoder(self.steps[0][1].kinds, seed)
            members = behind_dense_inputs(members, features)
            imported = {path: for_table(model, features) for path, model in imported.items()}
        if "auto" in listed and is_short:
            members = portfolio(*self.labelled("training"), features, seed) | members
        members |= imported
        return members if self.is_table else _per_family(members, self.data.about["families"])

    def _variants(self, names: list[str]) -> dict[str, Any]:
        """Each named model with its default settings, and then with random ones."""
        if (count := self.settings.pool.variants) == "auto":
            count = defaults.variants(len(self._training), self.X.shape[1])
        if names:
            require_pool_size(len(names) * count)
        seed, models = self.settings.seed, {}
        for name in names:
            rng = np.random.default_rng([seed, *name.encode()])
            for variant in range(count):
                drawn = draw_settings(name, rng) if variant else {}
                models[f"{name}{variant}"] = make_model(name, seed + variant, **drawn)
        return models


def saved_member(name: str, model: Any, run_id: str | None = None) -> SavedMember:
    with warnings.catch_warnings(action="ignore"):  # of types to trust, which are noted here
        return SavedMember(name, model_bytes(model), types_to_trust(model), run_id)


def _per_family(models: dict[str, Any], families: list[str]) -> dict[str, Any]:
    """With several families of image features, a model sees each alone, and all together."""
    if len(families) == 1:
        return models
    ends = np.cumsum([FAMILIES[family].size for family in families])
    columns = dict(zip(families, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
    members: dict[str, Any] = {}
    for name, model in models.items():
        members |= {f"{name}-{family}": Subspace(model, columns[family]) for family in families}
        members[name] = model
    return members
