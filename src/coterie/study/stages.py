"""The short study, as a list of stages: from a data file to a saved model and its report.

`coterie fit` follows the list, and `coterie init` writes dvc.yaml from it. A stage runs again when
the settings, the artifacts or the code that it reads have changed.
"""

from typing import Any

from coterie.study.artifacts import catalogue as files
from coterie.study.artifacts.formats import Artifact
from coterie.study.runner.stage import Stage
from coterie.study.settings import Settings

SCORING = "search.metric search.positive search.miss_cost search.min_precision search.min_recall"


def short_study(settings: Settings) -> list[Stage]:
    """The stages in order. Where the pool is a sweep in MLflow, one more fetches its models."""
    sweep = [files.SWEEP] if settings.pool.from_mlflow else []
    members: list[Artifact[Any]] = [files.DATASET, files.PREDICTIONS, files.POOL, *sweep]
    stages = [
        Stage("check", "study.check.check", writes=[files.INPUTS], always=True),
        Stage(
            "prepare",
            "study.prepare.prepare",
            settings="study seed data pool.from_mlflow",
            reads=[files.DATA_FINGERPRINT],
            writes=[files.DATASET],
        ),
        Stage(
            "fetch", "tracking.sweeps.fetch", settings="pool.from_mlflow", writes=sweep, always=True
        ),
        Stage(
            "predict",
            "study.training.train_pool",
            settings="study seed pool",
            reads=[files.DATASET, *sweep],
            writes=[files.PREDICTIONS, files.POOL],
        ),
        Stage(
            "measure",
            "study.training.measure_costs",
            settings="seed pool search.costs search.max_latency_ms",
            reads=members,
            writes=[files.COSTS],
        ),
        Stage(
            "references",
            "study.outcomes.references",
            settings=SCORING,
            reads=[files.ABOUT, files.PREDICTIONS],
            writes=[files.REFERENCES],
        ),
        Stage(
            "search",
            "study.search.search",
            settings="seed search",
            reads=[files.ABOUT, files.PREDICTIONS, files.COSTS],
            writes=[files.METHOD],
            per_method=True,
        ),
        Stage(
            "summarise",
            "study.summarise.summarise",
            settings="methods",
            reads=[files.ABOUT, files.REFERENCES, files.METHODS],
            writes=[files.SELECTION, files.BY_METHOD, files.FRONTS, files.CURVES],
        ),
        Stage(
            "ship",
            "study.ship.ship",
            settings="study seed pool methods search model.rule",
            reads=[*members, files.COSTS, files.METHODS],
            writes=[files.MODEL_FILE, files.MODEL, files.TESTED],
        ),
        Stage(
            "report",
            "report.page.report",
            settings=" ".join(Settings.model_fields),
            reads=[
                *(files.ABOUT, files.COSTS, files.REFERENCES, files.METHODS),
                *(files.MODEL, files.TESTED),
            ],
            writes=[files.REPORT, files.FIGURES, files.STUDY],
        ),
    ]
    return [stage for stage in stages if stage.writes]
