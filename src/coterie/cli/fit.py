"""coterie fit"""

from typing import Annotated, Any

from typer import Argument

from coterie.cli.options import Scheduler, WorkerCount, with_setting_options
from coterie.cli.run import Out, run_study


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
    from coterie.experiment.settings.files import SHORT_STUDY

    run_study(SHORT_STUDY, changes | {"data.source": data}, out, workers, scheduler)
