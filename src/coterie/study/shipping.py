"""The `ship` stage: the ensemble that was best on validation, fused and saved."""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from coterie.data.encoding import DigitEncoder
from coterie.data.schema import TableSchema
from coterie.fusion.classifier import FusionClassifier
from coterie.fusion.rules import RULES
from coterie.study.dataset import Dataset
from coterie.study.model import model_bytes
from coterie.study.outcomes import best_outcome
from coterie.study.pools import Bench
from coterie.study.running.files import json_bytes, read_json
from coterie.study.running.job import Job


def ship(job: Job) -> None:
    settings, dataset = job.settings, Dataset.load(job.results)
    outcome = best_outcome(
        [
            outcome | {"method": name, "replication": number}
            for name in settings.methods
            for number, outcome in enumerate(
                read_json(job.results / f"methods/{name}/method.json")["replications"]
            )
        ]
    )
    bench, labels = Bench(dataset, settings), np.array(dataset.about["classes"])[dataset.truth]
    members = {name: bench.members[name] for name in outcome["members"]}
    if not dataset.cross_fitted:
        rows = bench.sets["training"]
        fitted = dict(
            job.workers.map(
                _frozen,
                (members, bench.X[rows], labels[rows]),
                list(members),
                "members",
                light=True,
            )
        )
        members = {name: fitted[name] for name in members}
    if not RULES[settings.model.rule].trained:  # a rule that learns no weights keeps greedy's
        members |= {
            f"{name} ({vote + 1})": members[name]
            for name, votes in outcome["members"].items()
            for vote in range(1, votes)
        }
    held_out = np.r_[bench.sets["optimization"], bench.sets["validation"]]
    fusion = FusionClassifier(members, settings.model.rule, random_state=settings.seed)
    fusion.fit(bench.X[held_out], labels[held_out])
    test = bench.sets["test"]
    about = {
        "identity": job.identity,
        "rule": settings.model.rule,
        "test_accuracy": fusion.score(bench.X[test], labels[test]),
        "pool_size": len(bench.members),
        "ensemble": outcome,
    }
    model = Pipeline([*_preprocessing(dataset, bench), ("fuse", fusion)])
    job.write({"model.skops": model_bytes(model), "model.json": json_bytes(about)})


def _frozen(shared: tuple[dict[str, Any], Any, Any], name: str) -> FrozenEstimator:
    members, X, y = shared
    return FrozenEstimator(members[name].fit(X, y))


def _preprocessing(dataset: Dataset, bench: Bench) -> list[tuple[str, Any]]:
    if bench.families:
        return [("features", DigitEncoder(bench.families))]
    schema = TableSchema(dataset.about["columns"], dataset.about["target"])
    return [
        ("columns", schema.fit(dataset.features.iloc[bench.sets["training"]])),
        ("encode", bench.encoder),
    ]
