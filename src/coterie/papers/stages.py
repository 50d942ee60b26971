"""The full study, as a list of stages: the short one, with the two papers' experiments.

This is what `dvc repro` runs in coterie's own repository, and what `coterie run` runs by default.
"""

from dataclasses import replace

from coterie.study.artifacts import catalogue as files
from coterie.study.runner.stage import Stage
from coterie.study.settings import Settings
from coterie.study.stages import SCORING, short_study

EXPLORE = Stage(
    "explore",
    "papers.selection_study.explore",
    settings="seed data pool references preliminary",
    reads=[files.DATA_FINGERPRINT, files.DATASET],
    writes=[files.PRELIMINARY],
)
REFERENCES = Stage(
    "references",
    "papers.selection_study.references",
    settings=f"seed references {SCORING}",
    reads=[files.DATASET, files.PREDICTIONS],
    writes=[files.REFERENCES],
)
TUNE = Stage(
    "tune",
    "papers.fusion_study.tune",
    settings="seed members",
    reads=[files.TASK_FINGERPRINTS],
    writes=[files.MEMBERS],
)
FUSE = Stage(
    "fuse",
    "papers.fuse.fuse",
    settings="fusion",
    reads=[files.MEMBERS],
    writes=[files.RULES, files.FUSION],
)


def full_study(settings: Settings) -> list[Stage]:
    stages = []
    for stage in short_study(settings):
        match stage.kind:
            case "predict":
                stages += [EXPLORE, stage]
            case "references":
                stages.append(REFERENCES)
            case "summarise":
                stages += [TUNE, FUSE, stage]
            case "report":
                reads = [*stage.reads, files.PRELIMINARY, files.RULES]
                stages.append(replace(stage, function="papers.report.report", reads=reads))
            case _:
                stages.append(stage)
    return stages


def study_of(settings: Settings) -> list[Stage]:
    """The stages of whichever study the settings ask for."""
    return full_study(settings) if settings.study == "full" else short_study(settings)
