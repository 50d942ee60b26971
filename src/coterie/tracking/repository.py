"""Adding a study to a git repository, beside whatever is there."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dvc.exceptions import DvcException, NotDvcRepoError
from dvc.repo import Repo

from coterie.core.sources import FILES, SCIKIT_LEARN_TABLES
from coterie.study.artifacts.formats import write
from coterie.study.runner.folder import STATE
from coterie.study.runner.project import SOURCE, Project, git, is_ours, yaml_bytes
from coterie.study.runner.stage import Stage
from coterie.study.settings import OWN_KEY, Settings, parse_yaml

PIPELINE, PARAMS = Path("dvc.yaml"), Path("params.yaml")
_LOCAL_STORE = ["/mlflow.db*", "/mlruns/*"]


def is_own_clone() -> bool:
    return Path(SOURCE).is_dir() and Path("pipelines/stage.py").is_file()


def planned_files(settings: Settings, study: Sequence[Stage], out: str | None) -> dict[Path, bytes]:
    """The files that must change for DVC to run this study here, with their new content."""
    pipeline, params = _editable(PIPELINE), _editable(PARAMS)
    entries = pipeline["stages"] = pipeline.get("stages") or {}
    ours = {name: entry for name, entry in entries.items() if is_ours(entry)}
    theirs = {name: entry for name, entry in entries.items() if name not in ours}
    project = Project(
        _results_folder(out, ours, theirs),
        shared=not is_own_clone(),
        data_file=not is_own_clone() and settings.data.source not in (*FILES, *SCIKIT_LEARN_TABLES),
    )
    stages = project.dvc_stages(study)
    if taken := theirs.keys() & stages.keys():
        raise ValueError(f"{PIPELINE} has a stage of yours named {min(taken)}; rename it")
    for name in ours:
        del entries[name]
    entries.update(stages)
    _assign(params, {OWN_KEY: settings.model_dump()} if project.shared else settings.model_dump())
    return {
        **_if_changed(PIPELINE, pipeline),
        **_if_changed(PARAMS, params),
        **_with_lines(Path(".gitignore"), _LOCAL_STORE),
        **_with_lines(Path(project.out, ".gitignore"), project.gitignore(study).split()),
        # Were git to convert their line ends, DVC would take the small results for changed.
        **_with_lines(Path(project.out, ".gitattributes"), ["* -text"]),
    }


def set_up(settings: Settings, study: Sequence[Stage], out: str | None) -> list[Path]:
    """Returns the files that changed."""
    if not (root := git("rev-parse", "--show-toplevel")):
        raise ValueError("this folder is not in a git repository; run git init first")
    files, made = planned_files(settings, study, out), []
    try:
        Repo.find_root()
    except NotDvcRepoError:
        try:
            repo = Repo.init(".", subdir=not Path(root).samefile("."))
        except DvcException as error:
            raise ValueError(f"dvc init failed: {error}") from None
        with repo, repo.config.edit() as config:
            config["core"]["analytics"] = False
        made = [Path(Repo.DVC_DIR)]
    for path, content in files.items():
        write(path, content)
    return [*made, *files]


def _results_folder(asked: str | None, ours: dict[str, Any], theirs: dict[str, Any]) -> str:
    commands = [shlex.split(entry["cmd"]) for entry in ours.values() if "cmd" in entry]
    in_use = [Path(words[-1] if "--out" in words else "results").as_posix() for words in commands]
    if asked and (Path(asked).is_absolute() or ".." in Path(asked).parts or "$" in asked):
        raise ValueError(f"--out must be a folder below this one, not {asked}")
    for name in [Path(asked).as_posix()] if asked else in_use[:1] or ["results", "coterie-results"]:
        folder = Path(name)
        empty = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
        claimed = any(mark in str(theirs) for mark in (f"'{name}/", f"'{name}'"))
        if name in in_use or (folder / STATE).is_dir() or (empty and not claimed):
            return name
    raise ValueError(f"{name} holds files or outputs of yours; name another folder with --out")


def _editable(path: Path) -> Any:
    return parse_yaml(_text(path), path, editable=True)


def _assign(stated: dict[str, Any], values: dict[str, Any]) -> None:
    """In place, so that the comments stay."""
    for name, value in values.items():
        is_section = isinstance(stated.get(name), dict) and isinstance(value, dict)
        if is_section and stated[name].keys() <= value.keys():
            _assign(stated[name], value)
        elif name not in stated or stated[name] != value:
            stated[name] = value


def _if_changed(path: Path, content: Any) -> dict[Path, bytes]:
    before, after = parse_yaml(_text(path), path), yaml_bytes(content)
    if parse_yaml(after.decode(), path) == before:
        return {}
    return {path: after if before else _ended(_text(path)).encode() + after}  # it has only comments


def _with_lines(path: Path, lines: list[str]) -> dict[Path, bytes]:
    text = _text(path)
    missing = "".join(f"{line}\n" for line in lines if line not in text.splitlines())
    return {path: (_ended(text) + missing).encode()} if missing else {}


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig") if path.exists() else ""


def _ended(text: str) -> str:
    return text if text.endswith("\n") or not text else f"{text}\n"
