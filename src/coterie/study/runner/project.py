"""A DVC project's files: dvc.yaml is written from the stages, and params.yaml is kept complete."""

import io
import os
import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from coterie.study.artifacts.catalogue import SELECTION, STUDY
from coterie.study.artifacts.formats import Artifact
from coterie.study.runner.stage import Stage
from coterie.study.settings import OWN_KEY

# Finds the stage's name in a command of ours, whatever else the user's dvc.yaml holds.
STAGE_COMMAND = re.compile(r"(?:coterie stage|pipelines/stage\.py) (\S+)")
SOURCE = "src/coterie"


@dataclass(frozen=True)
class Project:
    """coterie's own clone, which runs its own source; or a repository shared with a user's work."""

    out: str = "results"
    shared: bool = True
    data_file: bool = False

    def dvc_stages(self, study: Sequence[Stage]) -> dict[str, Any]:
        prefix = f"{OWN_KEY}-" * self.shared
        entries = {prefix + stage.kind: self._entry(stage, stage is study[0]) for stage in study}
        last = self._entry(Stage("track", "", reads=[SELECTION, STUDY], always=True), False)
        return entries | {f"{prefix}track": last}

    def gitignore(self, study: Sequence[Stage]) -> str:
        """For the results' folder: DVC keeps all but the small files."""
        small = (own for stage in study for own in stage.writes if own.metrics or own.axes)
        kept = dict.fromkeys([".git*", *(own.path.partition("/")[0] for own in small)])
        return "".join(["/*\n", *(f"!/{name}\n" for name in kept)])

    def _entry(self, stage: Stage, first: bool) -> dict[str, Any]:
        key = f"{OWN_KEY}." * self.shared
        stage = stage.of("${item}") if stage.per_method else stage
        program = "coterie stage" if self.shared else "python pipelines/stage.py"
        data = [f"${{{key}data.source}}"] * (first and self.data_file)
        entry = {
            "cmd": f"{program} {stage.name} --out {shlex.quote(f'{self.out}/')}",
            "always_changed": stage.always,
            "params": _one_line([key + name for name in stage.settings.split()]),
            "deps": data + [f"{self.out}/{path}" for path in stage.inputs],
            "outs": [
                self._out(own, stage) for own in stage.writes if not (own.metrics or own.axes)
            ],
            "metrics": [self._out(own, stage) for own in stage.writes if own.metrics],
            "plots": [self._out(own, stage) for own in stage.writes if own.axes],
        }
        entry = {name: value for name, value in entry.items() if value}
        return {"foreach": f"${{{key}methods}}", "do": entry} if stage.per_method else entry

    def _out(self, artifact: Artifact[Any], stage: Stage) -> Any:
        options: dict[str, Any] = {"persist": True} if stage.always else {}
        if artifact.metrics or artifact.axes:
            options["cache"] = False
        if artifact.axes:
            template = "scatter" if self.shared else "pipelines/by-method.json"
            options |= dict(zip("xy", artifact.axes, strict=True)) | {"template": template}
        path = f"{self.out}/{artifact.path}"
        return {path: _one_line(options)} if options else path


def is_ours(entry: Any) -> bool:
    """Whether an entry of dvc.yaml's stages runs coterie."""
    return bool(STAGE_COMMAND.search(str(entry.get("do", entry).get("cmd"))))


def complete(stated: dict[str, Any], defaults: Mapping[str, Any]) -> bool:
    """Add the settings that DVC would miss. Returns whether there were any."""
    missing = {name: value for name, value in defaults.items() if name not in stated}
    sections = [
        complete(stated[name], own)
        for name, own in defaults.items()
        if isinstance(own, Mapping) and isinstance(stated.get(name), dict)
    ]
    stated.update(missing)
    return bool(missing) or any(sections)


def yaml_bytes(content: Any) -> bytes:
    writer = YAML()
    writer.width = 200
    writer.indent(mapping=2, sequence=4, offset=2)
    writer.representer.add_representer(
        type(None), lambda own, _: own.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    writer.dump(content, buffer := io.BytesIO())
    return buffer.getvalue()


def git(*arguments: str) -> str:
    """What git prints; nothing outside a repository, or without git."""
    try:
        return subprocess.run(["git", *arguments], capture_output=True, text=True).stdout.strip()
    except FileNotFoundError:
        return ""


def current_branch() -> str:
    return os.environ.get("DVC_EXP_NAME") or git("branch", "--show-current")


def _one_line(values: list[str] | dict[str, Any]) -> Any:
    styled = CommentedSeq(values) if isinstance(values, list) else CommentedMap(values)
    styled.fa.set_flow_style()
    return styled
