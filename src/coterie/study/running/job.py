"""What a stage is given."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coterie.study.running.files import write_files
from coterie.study.running.workers import Workers
from coterie.study.settings import Settings


@dataclass
class Job:
    settings: Settings
    results: Path  # where earlier stages' outputs are
    draft: Path  # where this stage's go, under the same names
    identity: str  # a hash of the settings, code and inputs that the stage reads
    workers: Workers
    item: str = ""  # the method, in a stage that runs once for each

    def write(self, files: dict[str, bytes]) -> None:
        write_files(self.draft, files)

    def fill(
        self,
        work: Callable[[Any, Any], dict[str, bytes]],
        shared: Any,
        tasks: dict[str, Any],
        label: str,
        *,
        light: bool = False,
    ) -> None:
        """Put each task's files in the folder that names it, unless an interrupted run did."""
        folders = {task: name for name, task in tasks.items() if not (self.draft / name).exists()}
        if len(folders) < len(tasks):
            print(f"{label}: resuming with {len(tasks) - len(folders)} of {len(tasks)} done")
        for task, files in self.workers.map(work, shared, list(folders), label, light=light):
            staging, target = self.draft / "staging", self.draft / folders[task]
            shutil.rmtree(staging, ignore_errors=True)
            write_files(staging, files)
            target.parent.mkdir(parents=True, exist_ok=True)
            staging.rename(target)
