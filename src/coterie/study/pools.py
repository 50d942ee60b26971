"""The study's pool, and the `predict` stage that caches its members' answers."""

from functools import cached_property
from typing import Any

import numpy as np

from coterie.arrays import Array
from coterie.checks import require_count
from coterie.data.encoding import TableEncoder
from coterie.data.features import FAMILIES
from coterie.pool.members import Members, Pool
from coterie.pool.models import MODELS, draw_settings, make_model
from coterie.pool.neighbours import NeighbourClassifier
from coterie.pool.subspaces import RandomSubspacePool, Subspace, draw_subspaces
from coterie.study import sizing
from coterie.study.dataset import SCORED_SETS, Dataset
from coterie.study.running.files import npz_bytes
from coterie.study.running.job import Job
from coterie.study.settings import Settings
from coterie.voting.scores import MAX_MEMBERS


class Bench:
    """The data set as numbers, with the untrained members that the settings describe."""

    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        self.settings, self.kind = settings, sizing.pool_kind(settings)
        self.truth, self.sets = dataset.truth, dataset.sets
        self.cross_fitted, self.families = dataset.cross_fitted, dataset.about.get("families", [])
        self.n_classes = len(dataset.about["classes"])
        if self.families:
            self.encoder, self.X = None, np.ascontiguousarray(dataset.features)
        else:
            self.encoder = TableEncoder().fit(dataset.features.iloc[self.sets["training"]])
            self.X = self.encoder.transform(dataset.features)

    def rows(self, name: str) -> tuple[Array, Array]:
        return self.X[self.sets[name]], self.truth[self.sets[name]]

    @cached_property
    def members(self) -> dict[str, Any]:
        pool, seed = self.settings.pool, self.settings.seed
        if self.kind == "subspaces":
            draws = draw_subspaces(pool.members, pool.features, self.X.shape[1], seed)
            rule = NeighbourClassifier(pool.neighbours)
            return {f"knn{at}": Subspace(rule, columns) for at, columns in enumerate(draws)}
        shape = len(self.sets["training"]), self.X.shape[1]
        models = sizing.affordable(list(MODELS), *shape) if pool.models == "auto" else pool.models
        count = sizing.variants(*shape) if pool.variants == "auto" else pool.variants
        require_count(
            "the number of members", len(models) * count * len(self._views), 1, MAX_MEMBERS
        )
        members = {}
        for name in models:
            rng = np.random.default_rng([seed, *name.encode()])
            for variant in range(count):
                drawn = draw_settings(name, rng) if variant else {}
                for view, columns in self._views.items():
                    model = make_model(name, seed + variant, **drawn)
                    members[f"{name}{variant}{view}"] = Subspace(model, columns) if view else model
        return members

    @cached_property
    def _views(self) -> dict[str, Array]:
        """With several feature families, members see each one alone, and all together."""
        columns = np.arange(self.X.shape[1])
        if len(self.families) < 2:
            return {"": columns}
        parts = np.split(columns, np.cumsum([FAMILIES[kind].size for kind in self.families])[:-1])
        alone = {f"-{kind}": part for kind, part in zip(self.families, parts, strict=True)}
        return alone | {"": columns}

    def answers(self, model: Any, *, soft: bool) -> Array:
        """One model's answers on the scored sets in order, none from a row that it trained on."""
        pool = Pool([model], *self.rows("training"), np.random.default_rng(self.settings.seed))
        pool.classes = np.arange(self.n_classes)
        measure = Members.probabilities if soft else Members.codes
        trained = pool.train()
        if not self.cross_fitted:
            return np.concatenate([measure(trained, self.rows(name)[0]) for name in SCORED_SETS])
        held_out = pool.held_out(measure, sizing.FOLDS)
        return np.concatenate([held_out, measure(trained, self.rows("test")[0])])

    def by_set(self, answers: Array) -> dict[str, Array]:
        cuts = np.cumsum([len(self.sets[name]) for name in SCORED_SETS])[:-1]
        return dict(zip(SCORED_SETS, np.split(answers, cuts), strict=True))


def predict(job: Job) -> None:
    bench = Bench(Dataset.load(job.results), job.settings)
    names, scored = list(bench.members), sum(len(bench.sets[name]) for name in SCORED_SETS)
    cells = scored * len(names) * (bench.n_classes if bench.kind == "models" else 1)
    if cells > sizing.MAX_CELLS:
        raise ValueError(
            f"the members' answers would take {cells:,} cells, over the limit of "
            f"{sizing.MAX_CELLS:,}; use fewer members, or smaller sets in data.split"
        )
    if bench.kind == "subspaces" and not bench.cross_fitted:
        plan, seed = job.settings.pool, job.settings.seed
        pool = RandomSubspacePool(
            plan.members, n_features=plan.features, n_neighbors=plan.neighbours, random_state=seed
        )
        pool.fit(*bench.rows("training"))
        answers = {name: pool.predict_members(bench.rows(name)[0]) for name in SCORED_SETS}
    else:
        done = dict(job.workers.map(_member_answers, bench, names, "members"))
        answers = bench.by_set(np.concatenate([done[name] for name in names], axis=1))
    truths = {f"{name}_truth": bench.truth[bench.sets[name]] for name in SCORED_SETS}
    job.write({"predictions.npz": npz_bytes(names=names, **answers, **truths)})


def _member_answers(bench: Bench, name: str) -> Array:
    answers = bench.answers(bench.members[name], soft=bench.kind == "models")
    return answers.astype(np.float32) if answers.ndim == 3 else answers
