"""How a study appears in a DVC project: the entries that we write in dvc.yaml, and read back.

A project is either a user's repository, where our stages and settings stand beside theirs, or
coterie's own clone, which runs its own source. A user's stages may look like ours, so
`parse_command` is the one place that tells ours from theirs. This module also completes
params.yaml, and asks git for the project's branch and commit.
"""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from coterie.study.artifacts.catalogue import SELECTION, STUDY
from coterie.study.artifacts.formats import Artifact
from coterie.study.runner.stage import Stage
from coterie.study.runner.yaml_edits import edited_yaml, on_one_line, read_yaml, replace_file
from coterie.study.settings import OWN_KEY, Settings, is_listed

PIPELINE, PARAMS = Path("dvc.yaml"), Path("params.yaml")
SOURCE, ENTRY_SCRIPT = "src/coterie", "pipelines/stage.py"  # in coterie's own clone
# It logs the results to MLflow. It has no function, since the command line runs it.
TRACK = Stage("track", "", reads=[SELECTION, STUDY], always=True)
OUTPUT_FIELDS = ("outs", "metrics", "plots")
UNCOMMITTED = "uncommitted"  # stands for the commit of results that no commit holds yet

_OUT_OPTION = re.compile(r"""--out[ =](["']?)(.+?)\1(?:\s|$)""")


@dataclass(frozen=True)
class Project:
    """Where and how DVC runs a study.

    Parameters
    ----------
    out : str
        The folder for the results.
    shared : bool
        It is a user's repository, so our stages and settings carry our name.
    sources : list of str
        The user's data and source files that DVC should know the study to depend on.
    """

    out: str
    shared: bool
    sources: Sequence[str] = ()

    def dvc_stages(self, study: Sequence[Stage]) -> dict[str, Any]:
        """The entries for dvc.yaml, by name. The first fingerprints the sources for the others."""
        prefix = f"{OWN_KEY}-" if self.shared else ""
        return {
            prefix + stage.kind: self._entry(stage, self.sources if stage is study[0] else [])
            for stage in (*study, TRACK)
        }

    def gitignore(self, study: Sequence[Stage]) -> list[str]:
        """The lines for the results' .gitignore. Git keeps the small files, and DVC the rest."""
        small = [
            artifact for stage in study for artifact in stage.writes if _is_kept_in_git(artifact)
        ]
        kept = dict.fromkeys([".git*", *(artifact.path.partition("/")[0] for artifact in small)])
        return ["/*", *(f"!/{name}" for name in kept)]

    def _entry(self, stage: Stage, sources: Sequence[str]) -> dict[str, Any]:
        section = f"{OWN_KEY}." if self.shared else ""
        program = "coterie stage" if self.shared else f"python {ENTRY_SCRIPT}"
        if stage.per_method:
            stage = stage.of("${item}")
        # Double quotes are the only ones that both a Unix shell and cmd.exe understand.
        out = f"{self.out}/" if re.fullmatch(r"[\w./-]+", self.out) else f'"{self.out}/"'
        entry: dict[str, Any] = {
            "cmd": f"{program} {stage.name} --out {out}",
            "always_changed": stage.always,
            "params": on_one_line([section + name for name in stage.settings.split()]),
            "deps": [*sources, *(f"{self.out}/{path}" for path in stage.inputs)],
            **{name: [] for name in OUTPUT_FIELDS},
        }
        for artifact in stage.writes:
            listed_in = "metrics" if artifact.metrics else "plots" if artifact.axes else "outs"
            entry[listed_in].append(self._output(artifact, stage))
        entry = {name: value for name, value in entry.items() if value}
        if stage.per_method:
            return {"foreach": "${" + section + "methods}", "do": entry}
        return entry

    def _output(self, artifact: Artifact[Any], stage: Stage) -> Any:
        options: dict[str, Any] = {"persist": True} if stage.always else {}
        if _is_kept_in_git(artifact):
            options["cache"] = False
        if artifact.axes:
            template = "scatter" if self.shared else "pipelines/by-method.json"
            options |= {"x": artifact.axes[0], "y": artifact.axes[1], "template": template}
        path = f"{self.out}/{artifact.path}"
        return {path: on_one_line(options)} if options else path


def _is_kept_in_git(artifact: Artifact[Any]) -> bool:
    return bool(artifact.metrics or artifact.axes)


@dataclass(frozen=True)
class DeclaredStage:
    """What dvc.yaml says of one of our stages."""

    key: str  # its name there
    out: str  # the folder of the results
    settings: list[str]  # that DVC watches, by our names for them

    def watches(self, setting: str) -> bool:
        return is_listed(setting, self.settings)


def kind_of(name: str) -> str:
    """A stage's name without its method: DVC calls the copies of a stage `search@ga` and so on."""
    return name.partition("@")[0]


def parse_command(
    key: str, command: Any, paths: Iterable[str], own_clone: bool
) -> tuple[str, str] | None:
    """If a DVC stage is ours, return our name for it and the folder of its results.

    It is ours if it has the name that we give a stage, runs that very stage, and reads or writes
    in the folder that it names. So a launcher or an option that the user adds does no harm.

    Parameters
    ----------
    key : str
        The stage's name in DVC.
    command : str or list
        Its `cmd`.
    paths : list of str
        Its dependencies and outputs.
    own_clone : bool
        Whether pipelines/stage.py is our script. Users have scripts of that name too.
    """
    program = re.escape(ENTRY_SCRIPT) if own_clone else r"\bcoterie stage"
    prefix = "" if own_clone else f"{OWN_KEY}-"
    command = " ".join(map(str, command)) if isinstance(command, list) else str(command)
    found = re.search(rf"{program} (\S+)", command)
    if not found or kind_of(key) != prefix + kind_of(found[1]):
        return None
    option = _OUT_OPTION.search(command, found.end())
    out = PurePosixPath(option[2] if option else "results")
    is_ours = any(out in PurePosixPath(path).parents for path in paths)
    return (found[1], str(out)) if is_ours else None


def declared_stages(pipeline: Mapping[str, Any]) -> dict[str, DeclaredStage]:
    """Our stages in the content of the current folder's dvc.yaml, by kind."""
    declared = {}
    own_clone = is_own_clone()
    for key, entry in (pipeline.get("stages") or {}).items():
        body = body_of(entry)
        paths = paths_in(body, "deps", *OUTPUT_FIELDS)
        if ours := parse_command(str(key), body.get("cmd"), paths, own_clone):
            name, out = ours
            settings = [each.removeprefix(f"{OWN_KEY}.") for each in paths_in(body, "params")]
            declared[kind_of(name)] = DeclaredStage(key, out, settings)
    return declared


def body_of(entry: Any) -> Mapping[str, Any]:
    """The fields of an entry in dvc.yaml. A `foreach` stage has them under `do`."""
    body = entry.get("do", entry) if isinstance(entry, Mapping) else None
    return body if isinstance(body, Mapping) else {}


def paths_in(body: Mapping[str, Any], *fields: str) -> list[str]:
    """The paths that some fields of an entry list. Each stands alone, or with its options."""
    items = [item for name in fields for item in body.get(name) or []]
    return [str(next(iter(item), "") if isinstance(item, Mapping) else item) for item in items]


def require_stages(declared: Mapping[str, DeclaredStage], study: Sequence[Stage]) -> None:
    if declared.keys() != {stage.kind for stage in (*study, TRACK)}:
        raise ValueError("dvc.yaml lacks the stages that these settings need; run coterie init")


def complete_params(settings: Settings) -> None:
    """Add the settings that params.yaml leaves out, since DVC fails on one that it can't find."""
    stated = read_yaml(PARAMS)
    values = {OWN_KEY: settings.model_dump()} if OWN_KEY in stated else settings.model_dump()
    if content := edited_yaml(PARAMS, _with_defaults(stated, values)):
        replace_file(PARAMS, content)
        print(f"Added the settings that {PARAMS} lacked, with their defaults.")


def _with_defaults(stated: Any, defaults: Any) -> Any:
    if not (isinstance(stated, dict) and isinstance(defaults, dict)):
        return stated
    completed = {name: _with_defaults(value, defaults.get(name)) for name, value in stated.items()}
    return completed | {name: value for name, value in defaults.items() if name not in stated}


def is_own_clone() -> bool:
    """Whether the current folder is a clone of coterie itself."""
    script = Path(ENTRY_SCRIPT)
    return Path(SOURCE).is_dir() and script.is_file() and is_our_script(script.read_bytes())


def is_our_script(source: bytes) -> bool:
    return b"from coterie.cli import main" in source


def git(*arguments: str) -> str:
    """What git prints. That is nothing outside a repository, or where git is not installed."""
    try:
        return os.fsdecode(subprocess.run(["git", *arguments], capture_output=True).stdout).strip()
    except FileNotFoundError:
        return ""


def commit_of_results(folder: Path) -> str:
    """HEAD, or `UNCOMMITTED` if the dvc.lock or params.yaml in `folder` has changed since."""
    if git("-C", str(folder), "status", "--porcelain", "--ignored", "dvc.lock", str(PARAMS)):
        return UNCOMMITTED
    return git("rev-parse", "--verify", "--quiet", "HEAD")


def current_branch() -> str:
    """The name of the running DVC experiment, or else of the branch that is checked out."""
    return os.environ.get("DVC_EXP_NAME") or git("branch", "--show-current")
