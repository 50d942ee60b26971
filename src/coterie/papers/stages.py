"""The studies, as lists of stages. `coterie run` follows them, and `coterie init` writes dvc.yaml.

A stage runs again when the settings, artifacts or code that it reads have changed.
"""

from coterie.study.artifacts import catalogue as a
from coterie.study.runner.stage import Stage
from coterie.study.settings import Settings

EVERY_SETTING = " ".join(Settings.model_fields)


def study_of(settings: Settings) -> list[Stage]:
    """The short study is the full one without the papers' experiments."""
    papers, fetched = settings.study == "full", bool(settings.pool.from_mlflow)
    sweep, from_papers = [a.SWEEP] * fetched, [a.PRELIMINARY, a.RULES] * papers
    return [
        Stage("check", "study.check.check", writes=[a.INPUTS], always=True),
        Stage(
            "prepare",
            "study.prepare.prepare",
            "study seed data pool.from_mlflow",
            [a.DATA_FINGERPRINT],
            [a.DATASET],
        ),
        *fetched
        * [Stage("fetch", "tracking.sweeps.fetch", "pool.from_mlflow", [], sweep, always=True)],
        *papers
        * [
            Stage(
                "explore",
                "papers.preliminary.explore",
                "seed data pool references preliminary",
                [a.DATA_FINGERPRINT, a.DATASET],
                [a.PRELIMINARY],
            )
        ],
        Stage(
            "predict",
            "study.training.predict",
            "study seed pool",
            [a.DATASET, *sweep],
            [a.PREDICTIONS, a.POOL],
        ),
        Stage(
            "measure",
            "study.measure.measure",
            "seed pool search.costs search.max_latency_ms",
            [a.DATASET, a.PREDICTIONS, a.POOL, *sweep],
            [a.COSTS],
        ),
        Stage(
            "references",
            "study.references.references",
            "seed references search.metric",
            [a.DATASET, a.PREDICTIONS],
            [a.REFERENCES],
        ),
        Stage(
            "search",
            "study.search.search",
            "seed search",
            [a.PREDICTIONS, a.COSTS],
            [a.METHOD],
            per_method=True,
        ),
        *papers
        * [
            Stage(
                "tune",
                "papers.fusion_study.tune",
                "seed members",
                [a.TASK_FINGERPRINTS],
                [a.MEMBERS],
            ),
            Stage("fuse", "papers.fuse.fuse", "fusion", [a.MEMBERS], [a.RULES, a.FUSION]),
        ],
        Stage(
            "summarise",
            "study.summarise.summarise",
            "methods",
            [a.ABOUT, a.REFERENCES, a.METHODS],
            [a.SELECTION, a.BY_METHOD, a.FRONTS, a.CURVES],
        ),
        Stage(
            "ship",
            "study.ship.ship",
            "study seed pool methods search.metric model.rule",
            [a.DATASET, a.PREDICTIONS, a.POOL, a.METHODS, *sweep],
            [a.MODEL_FILE, a.MODEL, a.TESTED],
        ),
        Stage(
            "report",
            "report.page.report",
            EVERY_SETTING,
            [a.ABOUT, a.COSTS, a.REFERENCES, a.METHODS, a.MODEL, a.TESTED, *from_papers],
            [a.REPORT, a.FIGURES, a.STUDY],
        ),
    ]
