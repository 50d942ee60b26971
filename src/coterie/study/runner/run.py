"""Running stages into a folder: all that are stale, or the one that DVC asks for."""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coterie.study.artifacts.catalogue import METHODS, STUDY
from coterie.study.artifacts.formats import digest_of
from coterie.study.artifacts.results import Results
from coterie.study.runner.folder import Folder, exchange
from coterie.study.runner.project import current_branch
from coterie.study.runner.stage import Stage, code_fingerprints
from coterie.study.runner.staleness import at, fault, faults
from coterie.study.runner.warned import summarised_warnings
from coterie.study.runner.workers import Workers
from coterie.study.settings import Settings


@dataclass
class Run:
    settings: Settings
    study: Sequence[Stage]
    folder: Folder
    workers: Workers

    @property
    def stages(self) -> dict[str, Stage]:
        return by_name(self.study, self.settings)

    def all(self) -> None:
        with self.folder.locked():
            for stage in self.stages.values():
                self.folder.require_ours(stage.name, stage.outputs)
            for stage in self.stages.values():
                if stage.always or not self._is_current(stage):
                    self._bring_up_to_date(stage, announce=True)

    def for_dvc(self, name: str) -> None:
        """DVC deletes a stage's outputs first. They come back at once, in case the stage fails."""
        stage, spare = self.stages[name], self.folder.state / "spare"
        with self.folder.locked():
            self._copy([stage], spare, self.folder.path)
            self._bring_up_to_date(stage, announce=False)
            if stage is self.study[0]:
                self._forget_removed_methods()
                shutil.rmtree(spare, ignore_errors=True)
            saved = self.stages.values() if stage is self.study[0] else [stage]
            self._copy([*saved], self.folder.path, spare)

    def _is_current(self, stage: Stage) -> bool:
        receipt = self.folder.receipt(stage.name)
        if receipt is None or [*receipt.inputs] != self._inputs(stage):
            return False
        return not fault(receipt, self.settings.model_dump(), self.folder)

    def _bring_up_to_date(self, stage: Stage, *, announce: bool) -> None:
        values = self.settings.model_dump()
        entry: dict[str, Any] = {
            "settings": {key: at(values, key) for key in stage.settings.split()},
            "inputs": {path: self.folder.digest(path) for path in self._inputs(stage)},
        }
        identity = entry["identity"] = digest_of([stage.name, entry])
        if stage.always or not self.folder.has_kept(stage.name, identity, stage.outputs):
            if announce:
                print(f"Running stage '{stage.name}'", flush=True)
            started = time.monotonic()
            self.workers.checkpoints = self.folder.draft(stage.name, identity)
            with summarised_warnings(stage.name):
                files = stage.compute(self.folder.path, self._offers(stage, identity))
            self.folder.keep(stage.name, files, entry | {"seconds": time.monotonic() - started})
        else:
            print(f"Stage '{stage.name}' was computed before", flush=True)
        self.folder.publish(stage.name, identity, stage.outputs)

    def _inputs(self, stage: Stage) -> list[str]:
        """Of the methods, only those in the settings: a removed method's folder may linger."""
        methods = [f"{METHODS.path}/{name}" for name in self.settings.methods]
        return [
            own for path in stage.inputs for own in (methods if path == METHODS.path else [path])
        ]

    def _offers(self, stage: Stage, identity: str) -> dict[str, Any]:
        return {
            "settings": lambda: self.settings,
            "map_tasks": lambda: self.workers.map,
            "identity": lambda: identity,
            "method": lambda: stage.method,
            "results": lambda: Results(current_branch(), self.settings, self.folder.path.joinpath),
            "code": lambda: {own.kind: code_fingerprints(own.module) for own in self.study},
        }

    def _copy(self, stages: list[Stage], source: Path, target: Path) -> None:
        for path in (path for stage in stages for path in stage.outputs):
            if (source / path).exists():
                exchange(source / path, target / path, self.folder.state / "exchange")

    def _forget_removed_methods(self) -> None:
        """DVC's cache has them. Left here, they would count as inputs of later stages."""
        for folder in (self.folder.path / METHODS.path).glob("*/"):
            if folder.name not in self.settings.methods:
                shutil.rmtree(folder)


def by_name(study: Sequence[Stage], settings: Settings) -> dict[str, Stage]:
    """With a stage that runs per method once for each."""
    each = ([*map(own.of, settings.methods)] if own.per_method else [own] for own in study)
    return {stage.name: stage for stages in each for stage in stages}


@contextmanager
def open_folder(path: Path, study_of: Callable[[Settings], Sequence[Stage]]) -> Iterator[Results]:
    """A finished run's results, less the stages whose outputs no longer hold."""
    folder = Folder(path)
    with folder.locked(reading=True):
        if not (path / STUDY.path).is_file():
            raise ValueError(f"{path} holds no finished run")
        stored = STUDY.read(path)["settings"]
        settings = Settings.model_validate(stored)
        stages = by_name(study_of(settings), settings)
        receipts = {name: own for name in stages if (own := folder.receipt(name))}
        results = Results(_short_path(path), settings, path.joinpath)
        results.unusable = faults(receipts, stored, folder)
        results.seconds = seconds_spent(folder, [*stages])
        yield results


def seconds_spent(folder: Folder, stages: Sequence[str]) -> dict[str, float]:
    """By identity, for the stages that were computed in this folder."""
    entries = (folder.entry(stage) for stage in stages)
    return {entry["identity"]: entry["seconds"] for entry in entries if "seconds" in entry}


def _short_path(path: Path) -> str:
    path, here = path.resolve(), Path.cwd().resolve()
    return path.relative_to(here).as_posix() if here in path.parents else path.name
