"""The studies, as lists of stages. `coterie run` follows them, and `coterie init` writes dvc.yaml.

A stage runs again when the settings, artifacts or code that it reads have changed.
"""

from coterie.experiment.artifacts import catalogue as a
from coterie.experiment.settings.schema import Settings
from coterie.runner.stage import Stage

EVERY_SETTING = " ".join(Settings.model_fields)


def study_of(settings: Settings) -> list[Stage]:
    """The short study is the full one without the papers' experiments."""
    papers, fetched = settings.study == "full", bool(settings.pool.from_mlflow)
    sweep, from_papers = [a.SWEEP] * fetched, [a.PRELIMINARY, a.RULES] * papers
    # fmt: off
    return [
        Stage("experiment.check", writes=[a.INPUTS], always=True),
        Stage("experiment.prepare", "study seed data pool.from_mlflow",
              [a.DATA_FINGERPRINT], [a.DATASET]),
        *fetched * [Stage("tracking.fetch", "pool.from_mlflow", [], sweep, always=True)],
        *papers * [Stage("experiment.explore", "seed data pool references preliminary",
                         [a.DATA_FINGERPRINT, a.DATASET], [a.PRELIMINARY])],
        Stage("experiment.predict", "study seed pool",
              [a.DATASET, *sweep], [a.PREDICTIONS, a.POOL]),
        Stage("experiment.measure", "seed pool search.costs search.max_latency_ms",
              [a.DATASET, a.PREDICTIONS, a.POOL, *sweep], [a.COSTS]),
        Stage("experiment.references", "seed references search.metric",
              [a.DATASET, a.PREDICTIONS], [a.REFERENCES]),
        Stage("experiment.search", "seed search",
              [a.PREDICTIONS, a.COSTS], [a.METHOD], per_method=True),
        *papers * [Stage("experiment.tune", "seed members", [a.TASK_FINGERPRINTS], [a.MEMBERS]),
                   Stage("experiment.fuse", "fusion", [a.MEMBERS], [a.RULES, a.FUSION])],
        Stage("experiment.summarise", "methods", [a.ABOUT, a.REFERENCES, a.METHODS],
              [a.SELECTION, a.BY_METHOD, a.FRONTS, a.CURVES]),
        Stage("experiment.ship", "study seed pool methods search.metric model.rule",
              [a.DATASET, a.PREDICTIONS, a.POOL, a.METHODS, *sweep],
              [a.MODEL_FILE, a.MODEL, a.TESTED]),
        Stage("report.report", EVERY_SETTING,
              [a.ABOUT, a.COSTS, a.REFERENCES, a.METHODS, a.MODEL, a.TESTED, *from_papers],
              [a.REPORT, a.FIGURES, a.STUDY]),
    ]
    # fmt: on
