"""The command line. Commands import what they need, so that --help stays instant."""

import json
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from coterie.study.results import Results

app = typer.Typer(
    help="Pick a small, accurate ensemble out of a large pool of classifiers, and fuse it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_TARGET_HELP = "The class column: its name, first, last, or a position counted from 0."
_RUN_HELP = "A branch, tag, DVC experiment, 'workspace', or the folder of a run."
Header = Annotated[bool | None, Option(help="Whether the table has a header, if it can't be told.")]
WorkerCount = Annotated[
    int | None, Option(min=1, envvar="COTERIE_WORKERS", help="By default, one per core.")
]
Scheduler = Annotated[
    str | None, Option(envvar="COTERIE_SCHEDULER", help="A Dask scheduler's address.")
]


@app.command()
def run(
    settings: Annotated[
        str | None, Argument(help="A YAML file, or a ready-made one such as sd19.")
    ] = None,
    *,
    out: Annotated[Path, Option(help="The folder for the results.")],
    data: Annotated[str | None, Option(help="A table, images (.npz), or SD19's archive.")] = None,
    target: Annotated[str | None, Option(help=_TARGET_HELP)] = None,
    header: Header = None,
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
) -> None:
    """Run the whole study without git or DVC, and log it to MLflow."""
    from coterie.stages import run_all
    from coterie.study.running.workers import Workers
    from coterie.study.settings import load_settings

    chosen = load_settings(settings, source=data, target=target, header=header)
    with Workers(workers, scheduler) as helpers:
        run_all(chosen, out, helpers)
    _finish(str(out.resolve()))


@app.command(hidden=True)
def stage(name: str, workers: WorkerCount = None, scheduler: Scheduler = None) -> None:
    """Run one stage of dvc.yaml."""
    from coterie.stages import run_for_dvc
    from coterie.study.running.workers import Workers
    from coterie.study.settings import load_settings

    if name != "track":
        with Workers(workers, scheduler) as helpers:
            run_for_dvc(name, load_settings("params.yaml"), helpers)
    elif Path(os.environ.get("DVC_ROOT", ".")).samefile("."):
        _finish("workspace")
    else:
        print("This experiment runs in a copy of the repository; log it with coterie track NAME.")


@app.command()
def select(
    table: Annotated[
        Path, Argument(help="A column of predicted labels per model, and the true one.")
    ],
    target: Annotated[str, Option(help=_TARGET_HELP)],
    max_members: Annotated[int | None, Option(help="The most models to keep.")] = None,
    method: Annotated[str, Option(help="margin, greedy, ranked, ga, nsga2, ...")] = "margin",
    metric: Annotated[str, Option(help="accuracy or balanced_accuracy.")] = "accuracy",
    seed: Annotated[int, Option(min=0, help="For the split and the search.")] = 0,
    header: Header = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Choose among the models of a table of predictions."""
    from coterie.data.tables import read_predictions
    from coterie.report.terminal import print_choice
    from coterie.study.choosing import choose_models

    predictions, truth, notes = read_predictions(table, target, header)
    for note in notes:
        print(f"Note: {note}", file=sys.stderr)
    choice = choose_models(
        predictions, truth, seed, method=method, metric=metric, max_members=max_members
    )
    if as_json:
        print(json.dumps(choice, indent=1))
    else:
        print_choice(choice)


@app.command()
def predict(
    model: Annotated[Path, Argument(help="A run's model.skops.")],
    data: Annotated[Path, Argument(help="A table, images (.npz, .npy), or one picture.")],
    header: Header = None,
) -> None:
    """Apply a saved ensemble. Prints CSV: the label, then each class's probability."""
    from coterie.report.terminal import print_predictions
    from coterie.study.model import load_model, read_rows

    fitted = load_model(model)
    print_predictions(fitted.classes_, fitted.predict_proba(read_rows(fitted, data, header)))


@app.command()
def track(revisions: Annotated[list[str] | None, Argument(help=_RUN_HELP)] = None) -> None:
    """Log results to MLflow, without a checkout. By default, the workspace's."""
    with _opened(*revisions or ["workspace"]) as runs:
        _track(runs)


@app.command()
def compare(
    first: Annotated[str, Argument(help=_RUN_HELP)],
    second: Annotated[str, Argument(help=_RUN_HELP)],
    html: Annotated[
        Path | None, Option(help="Also write this page, with the fronts overlaid.")
    ] = None,
) -> None:
    """Show two runs side by side."""
    from coterie.report.comparison import Comparison
    from coterie.report.terminal import print_comparison

    with _opened(first, second) as runs:
        if not runs[0].methods.keys() & runs[1].methods.keys():
            raise ValueError(f"{first} and {second} have no usable method in common")
        comparison = Comparison(*runs)
        print_comparison(comparison)
        if html:
            html.write_bytes(comparison.page())


@app.command()
def ui(
    port: Annotated[int, Option(min=1, max=65535, help="On 127.0.0.1.")] = 5000,
    browser: Annotated[bool, Option(help="Open the runs in a browser.")] = True,
) -> None:
    """Browse the runs in MLflow. Stop with Ctrl-C."""
    from coterie.tracking.server import serve
    from coterie.tracking.store import Store

    serve(Store(), port, browser=browser)


@app.command()
def export_study(
    method: Annotated[str, Argument(help="Such as optuna_cardinality.")],
    journal: Annotated[Path, Argument(help="The file to write.")],
    source: Annotated[str, Option("--from", help=_RUN_HELP)] = "workspace",
    replication: Annotated[int, Option(help="Counted from 0.")] = 0,
) -> None:
    """Write a finished Optuna study as a journal for optuna-dashboard."""
    from coterie.study import journal as journals

    with _opened(source) as (results,):
        trials = journals.export_study(results, method, replication, journal)
    print(f"Wrote {trials:,} trials. Open them with: optuna-dashboard {journal}")


@contextmanager
def _opened(*names: str) -> Iterator[list["Results"]]:
    """Runs by folder or revision. What can't be trusted in them is named and left out."""
    from coterie.stages import open_folder

    with ExitStack() as stack:
        runs = []
        for name in names:
            if Path(name, ".coterie").is_dir():
                runs.append(stack.enter_context(open_folder(Path(name))))
            else:
                from coterie.tracking.revisions import open_revision

                runs.append(stack.enter_context(open_revision(name)))
            for stage_name, reason in runs[-1].unusable.items():
                print(f"{runs[-1].name}: left out {stage_name}: {reason}", file=sys.stderr)
        yield runs


def _finish(name: str) -> None:
    from coterie.report.terminal import print_results

    with _opened(name) as runs:
        if not runs[0].unusable:
            print_results(runs[0])
        _track(runs)


def _track(runs: list["Results"]) -> None:
    from coterie.tracking.runs import track
    from coterie.tracking.store import Store

    store = Store()
    link = store.link(track(store, runs))
    print(
        f"See the runs at\n{link}"
        if store.is_server
        else f"Run `coterie ui`, or `mlflow ui` and open\n{link}"
    )
    if any(results.unusable for results in runs):
        raise ValueError("some results were missing or stale, and were not logged")


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop workers and servers too
    try:
        app()
    except (ValueError, OSError) as error:
        sys.exit(f"Error: {error}")
