"""The command line, whose commands import their work late, so that --help is instant."""

import atexit
import gc
import os
import signal
import sys
from typing import Annotated

import typer

from coterie.cli import compare, evaluate, export, predict, runs, select, studies
from coterie.study.runner.progress import DEBUG
from coterie.tracking import quiet_mlflow

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    studies.fit,
    select.select,
    predict.predict,
    export.export,
    evaluate.evaluate,
    studies.run,
    studies.init,
    runs.track,
    compare.compare,
    runs.ui,
    runs.export_study,
):
    app.command()(command)
app.command(hidden=True)(studies.stage)


@app.callback()
def _coterie(
    debug: Annotated[
        bool, typer.Option("--debug", envvar=DEBUG, help="Show tracebacks and every warning.")
    ] = False,
) -> None:
    """Pick a small, accurate ensemble out of a large pool of classifiers, and fuse it."""
    os.environ[DEBUG] = "1" if debug else ""


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop workers and servers too
    # Imports make many lasting objects. Searching them for garbage is up to a third of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    quiet_mlflow()
    try:
        app()
    except (ValueError, OSError) as error:
        if os.environ.get(DEBUG):
            raise
        sys.exit(f"Error: {error}")
