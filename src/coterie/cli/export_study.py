"""coterie export-study"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from coterie.cli.options import RUN_HELP
from coterie.cli.track import opened


def export_study(
    method: Annotated[str, Argument(help="Such as optuna_cardinality.")],
    journal: Annotated[Path, Argument(help="The file to write.")],
    source: Annotated[str, Option("--from", help=RUN_HELP)] = "workspace",
    replication: Annotated[int, Option(help="Counted from 0.")] = 0,
) -> None:
    """Write a finished Optuna study as a journal for optuna-dashboard."""
    from coterie.tracking.journal import write_journal

    with opened(source) as (results,):
        trials = write_journal(results, method, replication, journal)
    print(f"Wrote {trials:,} trials. Open them with: optuna-dashboard {journal}")
