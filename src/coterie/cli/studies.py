"""The commands that run a study: `fit` and `run` by themselves, `init` and `stage` through DVC."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from coterie.cli.options import Data, Scheduler, SettingsFile, WorkerCount, with_setting_options
from coterie.cli.runs import finish, prepare_to_finish
from coterie.study.runner.progress import Progress

Out = Annotated[Path, Option(help="The folder for the results.")]


@with_setting_options
def fit(
    data: Annotated[str, Argument(help="A table: CSV, Excel, Parquet or ARFF.")],
    *,
    out: Out,
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
    changes: dict[str, Any],
) -> None:
    """Train a small pool on a table, select from it, score the ensemble and save it."""
    from coterie.study.settings import SHORT_STUDY

    _run_study(SHORT_STUDY, changes | {"data.source": data}, out, workers, scheduler)


@with_setting_options
def run(
    settings: SettingsFile = None,
    *,
    out: Out,
    data: Data = None,
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
    changes: dict[str, Any],
) -> None:
    """Run the whole study without git or DVC, and log it to MLflow."""
    _run_study(settings, changes | {"data.source": data}, out, workers, scheduler)


def _run_study(
    settings_file: str | Path | None,
    changes: dict[str, Any],
    out: Path,
    n_workers: int | None,
    scheduler: str | None,
) -> None:
    with Progress() as progress:  # before the imports, which take a second or two
        from coterie.papers.stages import study_of
        from coterie.study.check import check_settings
        from coterie.study.runner.folder import Folder
        from coterie.study.runner.run import Run
        from coterie.study.runner.workers import Workers
        from coterie.study.settings import load_settings

        settings = load_settings(settings_file, changes)
        check_settings(settings)  # before the methods' names become paths
        with Workers(n_workers, scheduler) as workers:
            study = Run(settings, study_of(settings), Folder(out), workers)
            study.all(progress, meanwhile=prepare_to_finish)
    finish(str(out.resolve()))


@with_setting_options
def init(
    settings: SettingsFile = None,
    *,
    data: Data = None,
    out: Annotated[str | None, Option(help="The folder for the results.")] = None,
    changes: dict[str, Any],
) -> None:
    """Add coterie's stages and settings to this git repository; by default, those of `fit`."""
    from coterie.papers.stages import study_of
    from coterie.study.check import check_data, check_settings
    from coterie.study.runner.project import PARAMS, is_own_clone
    from coterie.study.runner.yaml_edits import read_yaml
    from coterie.study.settings import OWN_KEY, SHORT_STUDY, load_settings
    from coterie.tracking.repository import set_up

    is_set_up = OWN_KEY in read_yaml(PARAMS) or is_own_clone()
    if not (settings or is_set_up or data):
        raise ValueError("name your table and its class column, with --data and --target")
    base = settings or (PARAMS if is_set_up else SHORT_STUDY)
    chosen = load_settings(base, changes | {"data.source": data})
    check_settings(chosen)
    check_data(chosen)
    changed = set_up(chosen, study_of(chosen), out)
    print(f"Wrote {', '.join(map(str, changed))}." if changed else "Nothing to change.")
    print("Next: dvc repro")


def stage(
    name: str, out: Path = Path("results"), workers: WorkerCount = None, scheduler: Scheduler = None
) -> None:
    """Run one stage of dvc.yaml. DVC calls this, so it is hidden from --help."""
    from coterie.study.runner.resident import in_resident

    if name == "track":
        in_resident(_track_stage, last=True)
    else:
        in_resident(partial(_run_stage, name, out, workers, scheduler), last=False)


def _run_stage(name: str, out: Path, n_workers: int | None, scheduler: str | None) -> None:
    from coterie.papers.stages import study_of
    from coterie.study.runner import project
    from coterie.study.runner.folder import Folder
    from coterie.study.runner.run import Run
    from coterie.study.runner.workers import Workers
    from coterie.study.runner.yaml_edits import read_yaml
    from coterie.study.settings import load_settings

    settings = load_settings(project.PARAMS)
    study = study_of(settings)
    declared = {}
    if name == study[0].name:
        declared = project.declared_stages(read_yaml(project.PIPELINE))
        project.require_stages(declared, study)
        project.complete_params(settings)
    with Workers(n_workers, scheduler) as workers:
        Run(settings, study, Folder(out), workers, declared).for_dvc(name)


def _track_stage() -> None:
    if "/.dvc/tmp/exps/" in Path.cwd().as_posix():
        print("This experiment runs in a copy of the repository; log it with coterie track NAME.")
    else:
        finish("workspace")
