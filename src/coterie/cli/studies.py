"""coterie run

coterie fit

coterie init

coterie stage, which DVC calls.
"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from coterie.cli.options import Data, Scheduler, SettingsFile, WorkerCount, with_setting_options
from coterie.cli.runs import finish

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
    from coterie.papers.stages import study_of
    from coterie.study.check import check_settings
    from coterie.study.runner.folder import Folder
    from coterie.study.runner.run import Run
    from coterie.study.runner.workers import Workers
    from coterie.study.settings import load_settings

    settings = load_settings(file, changes)
    check_settings(settings)  # before the methods' names become paths
    with Workers(count, scheduler) as workers:
        Run(settings, study_of(settings), Folder(out), workers).all()
    finish(str(out.resolve()))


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

    run_study(SHORT_STUDY, changes | {"data.source": data}, out, workers, scheduler)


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
    from coterie.study.settings import OWN_KEY, SHORT_STUDY, load_settings, parse_yaml
    from coterie.tracking.repository import PARAMS, is_own_clone, set_up

    stated = parse_yaml(PARAMS.read_text("utf-8-sig"), PARAMS) if PARAMS.exists() else {}
    is_set_up = OWN_KEY in stated or is_own_clone()
    if not (settings or is_set_up or data):
        raise ValueError("name your table and its class column, with --data and --target")
    base = settings or (PARAMS if is_set_up else SHORT_STUDY)
    chosen = load_settings(base, changes | {"data.source": data})
    check_settings(chosen)
    check_data(chosen)
    changed = set_up(chosen, study_of(chosen), out)
    print(f"Wrote {', '.join(map(str, changed))}." if changed else "Nothing to change.")
    print("Next: dvc repro")


if TYPE_CHECKING:
    from coterie.study.runner.run import Run

_PARAMS = Path("params.yaml")


def stage(
    name: str, out: Path = Path("results"), workers: WorkerCount = None, scheduler: Scheduler = None
) -> None:
    """Run one stage of dvc.yaml."""
    from coterie.study.runner.resident import in_resident

    in_resident(partial(_run_stage, name, out, workers, scheduler), last=name == "track")


def _run_stage(name: str, out: Path, workers: int | None, scheduler: str | None) -> None:
    from coterie.papers.stages import study_of
    from coterie.study.runner.folder import Folder
    from coterie.study.runner.run import Run
    from coterie.study.runner.workers import Workers
    from coterie.study.settings import load_settings

    if name != "track":
        settings = load_settings(_PARAMS)
        with Workers(workers, scheduler) as helpers:
            run = Run(settings, study_of(settings), Folder(out), helpers)
            if name == run.study[0].name:
                _keep_project_current(run)
            run.for_dvc(name)
    elif "/.dvc/tmp/exps/" in Path.cwd().as_posix():
        print("This experiment runs in a copy of the repository; log it with coterie track NAME.")
    else:
        finish("workspace")


def _keep_project_current(run: "Run") -> None:
    from coterie.study.runner.project import STAGE_COMMAND, complete, yaml_bytes
    from coterie.study.settings import OWN_KEY, parse_yaml

    declared = {
        name.partition("@")[0]
        for name in STAGE_COMMAND.findall(Path("dvc.yaml").read_text("utf-8"))
    }
    if declared != {"track", *(stage.kind for stage in run.study)}:
        raise ValueError("these settings need other stages than dvc.yaml has; run coterie init")
    params = parse_yaml(_PARAMS.read_text("utf-8-sig"), _PARAMS, editable=True)
    if complete(params.get(OWN_KEY, params), run.settings.model_dump()):
        _PARAMS.write_bytes(yaml_bytes(params))
        print(
            f"Added the settings that {_PARAMS} left out, with their defaults: DVC needs them all."
        )
