"""coterie stage, which DVC calls."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from coterie.cli.options import Scheduler, WorkerCount
from coterie.cli.track import finish

if TYPE_CHECKING:
    from coterie.runner.run import Run

_PARAMS = Path("params.yaml")


def stage(
    name: str, out: Path = Path("results"), workers: WorkerCount = None, scheduler: Scheduler = None
) -> None:
    """Run one stage of dvc.yaml."""
    from coterie.runner.resident import in_resident

    in_resident(partial(_run_stage, name, out, workers, scheduler), last=name == "track")


def _run_stage(name: str, out: Path, workers: int | None, scheduler: str | None) -> None:
    from coterie.experiment.settings.files import load_settings
    from coterie.runner.folder import Folder
    from coterie.runner.run import Run
    from coterie.runner.workers import Workers
    from coterie.stages import study_of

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
    from coterie.experiment.settings.files import OWN_KEY, parse_yaml
    from coterie.runner.project import STAGE_COMMAND, complete, yaml_bytes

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
