"""The stages, in order, for both DVC and `coterie run`.

dvc.yaml says what each stage reads and writes. A stage's identity is the hash of exactly that.
"""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from coterie.study.running.files import digest_of, digests
from coterie.study.running.folder import Folder
from coterie.study.running.job import Job
from coterie.study.running.workers import Workers, ignore_training_warnings
from coterie.study.settings import ROOT, Settings

if TYPE_CHECKING:
    from coterie.study.results import Results

# Each is the function of its name in this module, imported only when it runs.
MODULES = {
    "check": "study.inputs",
    "prepare": "study.preparation",
    "explore": "study.preliminary",
    "predict": "study.pools",
    "references": "study.references",
    "search": "study.searches",
    "tune": "study.fusion_members",
    "fuse": "study.fusion_rules",
    "summarise": "study.summary",
    "ship": "study.shipping",
    "report": "report.building",
}

_CODE, _RESULTS, _ITEM = "src/coterie/", "results/", "${item}"


@dataclass
class Stage:
    kind: str
    item: str
    sections: list[str]  # of the settings
    code: list[str]
    inputs: list[str]
    outputs: list[str]
    always: bool

    @property
    def name(self) -> str:
        return f"{self.kind}@{self.item}" if self.item else self.kind

    def identity(self, settings: Settings, folder: Folder) -> str:
        code = [digests(Path(__file__).parent, name) for name in self.code]
        return digest_of([self.name, code, self._basis(settings, folder)])

    def _basis(self, settings: Settings, folder: Folder) -> dict[str, Any]:
        return folder.basis(settings.model_dump(), self.sections, self.inputs)

    def run(self, settings: Settings, folder: Folder, workers: Workers) -> None:
        ignore_training_warnings()
        identity = self.identity(settings, folder)
        draft = folder.draft(self.name, identity)
        work = getattr(import_module(f"coterie.{MODULES[self.kind]}"), self.kind)
        work(Job(settings, folder.path, draft, identity, workers, self.item))
        folder.publish(self.name, draft, self.outputs, self._basis(settings, folder))


def stages_of(settings: Settings) -> list[Stage]:
    declared = yaml.safe_load((ROOT / "dvc.yaml").read_text())["stages"]
    stages = []
    for kind in MODULES:
        entry = declared[kind].get("do", declared[kind])
        written = [
            path for key in ("outs", "metrics") for out in entry.get(key, []) for path in out
        ]
        inputs = _under(_RESULTS, entry.get("deps", []))
        if "methods" in inputs:  # only those in the settings: a removed method's folder may linger
            inputs = [name for name in inputs if name != "methods"]
            inputs += [f"methods/{name}" for name in settings.methods]
        for item in settings.methods if "foreach" in declared[kind] else [""]:
            outputs = [path.replace(_ITEM, item) for path in _under(_RESULTS, written)]
            code, always = _under(_CODE, entry.get("deps", [])), entry.get("always_changed", False)
            stages.append(Stage(kind, item, entry.get("params", []), code, inputs, outputs, always))
    return stages


def run_all(
    settings: Settings, out: Path, workers: Workers, only: Collection[str] = MODULES
) -> None:
    """Run the stages whose settings, code or inputs changed since they last finished in `out`."""
    from coterie.study.inputs import check_settings

    check_settings(settings)  # before the methods' names become paths
    folder, stages = Folder(out), [stage for stage in stages_of(settings) if stage.kind in only]
    with folder.locked():
        for stage in stages:
            folder.require_ours(stage.name, stage.outputs)
        for stage in stages:
            if stage.always or not folder.is_finished(
                stage.name, stage.identity(settings, folder), stage.outputs
            ):
                print(f"Running stage '{stage.name}'", flush=True)
                stage.run(settings, folder, workers)


@contextmanager
def open_folder(path: Path) -> Iterator["Results"]:
    """A finished run's results, with the stages whose outputs have changed since."""
    from coterie.study.results import Results

    folder = Folder(path)
    with folder.locked():
        results, spoiled = Results.in_folder(path), set[str]()
        stored = results.read("study.json")["settings"]
        for stage in stages_of(results.settings):
            if not folder.is_finished(stage.name, None, stage.outputs):
                results.unusable[stage.name] = f"{stage.outputs[0]} is missing or was changed"
            elif spoiled & {*stage.inputs} or folder.is_behind(stage.name, stored):
                results.unusable[stage.name] = f"{stage.outputs[0]} is stale; finish the run"
            spoiled |= {*stage.outputs} if stage.name in results.unusable else set()
        yield results


def run_for_dvc(name: str, settings: Settings, workers: Workers) -> None:
    folder = Folder(Path(_RESULTS))
    with folder.locked():
        {stage.name: stage for stage in stages_of(settings)}[name].run(settings, folder, workers)
        # DVC's cache keeps a removed method; left here, it would count as an input of later stages.
        for removed in folder.path.glob("methods/*") if name == "check" else ():
            if removed.is_dir() and removed.name not in settings.methods:
                shutil.rmtree(removed)


def _under(prefix: str, paths: list[str]) -> list[str]:
    return [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]
