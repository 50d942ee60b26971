"""coterie run"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from coterie.cli.options import Data, Scheduler, SettingsFile, WorkerCount, with_setting_options
from coterie.cli.track import finish

Out = Annotated[Path, Option(help="The folder for the results.")]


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
    run_study(settings, changes | {"data.source": data}, out, workers, scheduler)


def run_study(
    file: str | Path | None,
    changes: dict[str, Any],
    out: Path,
    count: int | None,
    scheduler: str | None,
) -> None:
    from coterie.experiment.check import check_settings
    from coterie.experiment.settings.files import load_settings
    from coterie.runner.folder import Folder
    from coterie.runner.run import Run
    from coterie.runner.workers import Workers
    from coterie.stages import study_of

    settings = load_settings(file, changes)
    check_settings(settings)  # before the methods' names become paths
    with Workers(count, scheduler) as workers:
        Run(settings, study_of(settings), Folder(out), workers).all()
    finish(str(out.resolve()))
