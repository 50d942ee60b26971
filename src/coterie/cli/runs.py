"""The commands for finished runs: `track`, `ui` and `export-study`.

A run is named by its folder or by a git revision. `opened` finds it, for other commands too.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from coterie.cli.options import RUN_HELP

if TYPE_CHECKING:
    from coterie.study.artifacts.results import Results


def track(revisions: Annotated[list[str] | None, Argument(help=RUN_HELP)] = None) -> None:
    """Log results to MLflow, without a checkout. By default, the workspace's."""
    with opened(*revisions or ["workspace"]) as runs:
        _log(runs)


def prepare_to_finish() -> None:
    """Do the slow imports of `finish`, at a time when they keep nobody waiting."""
    import_module("coterie.tracking.runs")
    import_module("mlflow.store.tracking.sqlalchemy_store")


def finish(name: str) -> None:
    """Log a study that has just run, and give its answer, also if MLflow is down."""
    from coterie.report.answer import Answer
    from coterie.report.terminal import print_answer

    with opened(name) as (results,):
        results.made_here = True
        try:
            _log([results])
        finally:
            if not results.unusable:
                print_answer(Answer(results))


@contextmanager
def opened(*names: str) -> Iterator[list[Results]]:
    """Open runs by folder or revision. Stages that can't be trusted are named and left out."""
    from coterie.papers.stages import study_of
    from coterie.study.runner.folder import STATE
    from coterie.study.runner.run import open_folder

    with ExitStack() as stack:
        runs = []
        for name in names:
            if Path(name, STATE).is_dir():
                runs.append(stack.enter_context(open_folder(Path(name), study_of)))
            else:
                from coterie.tracking.revisions import open_revision

                runs.append(stack.enter_context(open_revision(name)))
            for stage, reason in runs[-1].unusable.items():
                print(f"{runs[-1].name}: left out {stage}: {reason}", file=sys.stderr)
        yield runs


def _log(runs: list[Results]) -> None:
    from coterie.tracking.runs import track
    from coterie.tracking.store import Store

    store = Store()
    experiment_id = track(store, runs)
    if store.is_server:
        print(f"See the runs at {store.link(experiment_id)}")
    else:
        print("See the runs with: coterie ui")
    if any(results.unusable for results in runs):
        raise ValueError("some results were missing or stale, and were not logged")


def ui(
    port: Annotated[int, Option(min=1, max=65535, help="On 127.0.0.1.")] = 5000,
    browser: Annotated[bool, Option(help="Open the runs in a browser.")] = True,
) -> None:
    """Browse the runs in MLflow. Stop with Ctrl-C."""
    from coterie.tracking.server import serve
    from coterie.tracking.store import Store

    serve(Store(), port, browser=browser)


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
