"""Running a study's stages into a folder, and opening a folder in which one has finished.

`coterie fit` and `coterie run` run every stage that is stale. DVC decides that for itself, and
asks for one stage at a time.
"""

import json
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from coterie.study.artifacts.catalogue import METHODS, STUDY
from coterie.study.artifacts.formats import digest_of
from coterie.study.artifacts.methods import SUMMARY
from coterie.study.artifacts.results import Results
from coterie.study.runner.fingerprints import code_fingerprints
from coterie.study.runner.folder import Folder, exchange
from coterie.study.runner.progress import Progress, summarised_warnings
from coterie.study.runner.project import DeclaredStage, current_branch
from coterie.study.runner.stage import Stage
from coterie.study.runner.staleness import fault, faults, setting_at
from coterie.study.runner.workers import Workers
from coterie.study.settings import Settings


@dataclass
class Run:
    """A study, with the folder that it writes to and the workers that it may use.

    Parameters
    ----------
    settings : Settings
    study : list of Stage
        In the order of running. The first is `check`, which fingerprints the data and the code.
    folder : Folder
    workers : Workers
    declared : dict
        Under DVC, what dvc.yaml says of each kind of stage. An earlier release may have written it.
    """

    settings: Settings
    study: Sequence[Stage]
    folder: Folder
    workers: Workers
    declared: Mapping[str, DeclaredStage] = field(default_factory=dict)

    @property
    def stages(self) -> dict[str, Stage]:
        return by_name(self.study, self.settings)

    def all(
        self, progress: Progress | None = None, meanwhile: Callable[[], None] | None = None
    ) -> None:
        """Bring every stage up to date.

        Parameters
        ----------
        progress : Progress, optional
            Is told of each stage that is computed.
        meanwhile : function, optional
            Prepares what follows the study. The last stage leaves a core idle, so it runs then.
        """
        stages = list(self.stages.values())
        with self.folder.locked():
            for stage in stages:
                self.folder.require_ours(stage.name, stage.outputs)
            for number, stage in enumerate(stages, 1):
                if not stage.always and self._is_current(stage):
                    continue
                entry = self._ledger_entry(stage)
                identity = entry["identity"]
                if stage.always or not self.folder.has_kept(stage.name, identity, stage.outputs):
                    if progress:
                        progress.begin(stage.name, number, len(stages))
                    self._compute(stage, entry, meanwhile if stage is stages[-1] else None)
                self.folder.publish(stage.name, identity, stage.outputs)

    def for_dvc(self, name: str) -> None:
        """Compute one stage, even if its result is kept here.

        DVC restores earlier results from its own cache. If it asks for one anyway, as it does in
        `dvc repro --force`, the user wants it computed.
        """
        stage = self.stages[name]
        spare = self.folder.state / "spare"
        with self.folder.locked():
            # DVC has deleted the outputs. They come back at once, in case the stage fails.
            self._copy_outputs([stage], spare, self.folder.path)
            entry = self._ledger_entry(stage)
            self._compute(stage, entry)
            self.folder.publish(name, entry["identity"], stage.outputs)
            if stage is self.study[0]:  # a run begins, and the outputs may be another branch's
                self._forget_removed_methods()
                shutil.rmtree(spare, ignore_errors=True)
                self._copy_outputs(self.stages.values(), self.folder.path, spare)
            else:
                self._copy_outputs([stage], self.folder.path, spare)

    def _is_current(self, stage: Stage) -> bool:
        receipt = self.folder.receipt(stage.name)
        if receipt is None or list(receipt.inputs) != self._inputs(stage):
            return False
        return not fault(receipt, self.settings.model_dump(), self.folder)

    def _ledger_entry(self, stage: Stage) -> dict[str, Any]:
        """What the stage reads now, with the hash of it all, which is its result's identity."""
        entry = {
            "settings": self._settings_of(stage),
            "inputs": {path: self.folder.digest(path) for path in self._inputs(stage)},
        }
        return {**entry, "identity": digest_of([stage.name, entry])}

    def _compute(
        self, stage: Stage, entry: dict[str, Any], meanwhile: Callable[[], None] | None = None
    ) -> None:
        """Run a stage, and keep its results until they are published."""
        started = time.monotonic()
        self.workers.checkpoints = self.folder.draft(stage.name, entry["identity"])
        compute = partial(stage.compute, self.folder.path, self._offers(stage, entry["identity"]))
        with summarised_warnings(stage.name):
            files = self.workers.overlap(compute, meanwhile) if meanwhile else compute()
        self.folder.keep(stage.name, files, entry | {"seconds": time.monotonic() - started})

    def _settings_of(self, stage: Stage) -> dict[str, Any]:
        values = self.settings.model_dump()
        return {name: setting_at(values, name) for name in stage.settings.split()}

    def _inputs(self, stage: Stage) -> list[str]:
        """Of the methods, only those in the settings count: a removed one's folder may linger."""
        methods = [f"{METHODS.path}/{name}" for name in self.settings.methods]
        paths = []
        for path in stage.inputs:
            paths += methods if path == METHODS.path else [path]
        return paths

    def _offers(self, stage: Stage, identity: str) -> dict[str, Callable[[], Any]]:
        """How to make each argument, besides artifacts, that a stage's function may take."""
        return {
            "settings": lambda: self.settings,
            "map_tasks": lambda: self.workers.map,
            "identity": lambda: identity,
            "method": lambda: stage.method,
            "results": lambda: Results(current_branch(), self.settings, self.folder.path.joinpath),
            "code": lambda: {each.kind: self._fingerprints(each) for each in self.study},
        }

    def _fingerprints(self, stage: Stage) -> dict[str, str]:
        """Those of its code. DVC also learns here of any setting that an older dvc.yaml omits."""
        fingerprints = code_fingerprints(stage, self.settings)
        if declared := self.declared.get(stage.kind):
            for name, value in self._settings_of(stage).items():
                if not declared.watches(name):
                    fingerprints[f"setting:{name}"] = json.dumps(value)
        return fingerprints

    def _copy_outputs(self, stages: Iterable[Stage], source: Path, target: Path) -> None:
        for stage in stages:
            for path in stage.outputs:
                if (source / path).exists():
                    exchange(source / path, target / path, self.folder.state / "exchange")

    def _forget_removed_methods(self) -> None:
        """DVC's cache has them. Left here, they would count as inputs of later stages."""
        for summary in list((self.folder.path / METHODS.path).glob(f"*/{SUMMARY.path}")):
            if summary.parent.name not in self.settings.methods:
                shutil.rmtree(summary.parent)


def by_name(study: Sequence[Stage], settings: Settings) -> dict[str, Stage]:
    """The stages by name, with a copy of a `per_method` stage for each method."""
    stages: list[Stage] = []
    for stage in study:
        stages += map(stage.of, settings.methods) if stage.per_method else [stage]
    return {stage.name: stage for stage in stages}


@contextmanager
def open_folder(path: Path, study_of: Callable[[Settings], Sequence[Stage]]) -> Iterator[Results]:
    """Open a finished run. Stages whose outputs are missing or stale are marked as unusable.

    Parameters
    ----------
    path : Path
        The run's folder, which stays locked against writers meanwhile.
    study_of : function
        Gives the stages that some settings need.
    """
    folder = Folder(path)
    with folder.locked(reading=True):
        if not (path / STUDY.path).is_file():
            raise ValueError(f"{path} holds no finished run")
        stored = STUDY.read(path)["settings"]
        settings = Settings.model_validate(stored)
        stages = list(by_name(study_of(settings), settings))
        receipts = {name: receipt for name in stages if (receipt := folder.receipt(name))}
        results = Results(_short_name(path), settings, path.joinpath)
        results.unusable = faults(receipts, stored, folder)
        results.seconds = folder.seconds_spent(stages)
        yield results


def _short_name(path: Path) -> str:
    """Its path from the current folder, if it lies below that; otherwise its last part."""
    path, here = path.resolve(), Path.cwd().resolve()
    return path.relative_to(here).as_posix() if here in path.parents else path.name
