"""Setting up a study in a git repository, which is what `coterie init` does.

The repository is the user's. We add and update our own entries in dvc.yaml and params.yaml, and
append lines to .gitignore files. Everything else stays as it is, byte for byte.
"""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dvc.exceptions import DvcException, NotDvcRepoError
from dvc.repo import Repo

from coterie.core.sources import FILES, SCIKIT_LEARN_TABLES
from coterie.study.runner.fingerprints import user_code
from coterie.study.runner.folder import STATE
from coterie.study.runner.project import (
    OUTPUT_FIELDS,
    PARAMS,
    PIPELINE,
    DeclaredStage,
    Project,
    body_of,
    declared_stages,
    git,
    is_own_clone,
    paths_in,
)
from coterie.study.runner.stage import Stage
from coterie.study.runner.yaml_edits import edited_yaml, read_text, read_yaml, replace_file
from coterie.study.settings import OWN_KEY, Settings, settings_in

_LOCAL_STORE = ["/mlflow.db*", "/mlruns/*"]
_DATA_SOURCE = f"${{{OWN_KEY}.data.source}}"  # DVC fills this in from params.yaml
_OUR_FIELDS = ("always_changed", "params", "deps", *OUTPUT_FIELDS)


def set_up(settings: Settings, study: Sequence[Stage], out: str | None) -> list[Path]:
    """Make the current folder a DVC project that runs the study, and return the changed files.

    Parameters
    ----------
    settings : Settings
    study : list of Stage
    out : str or None
        The folder for the results. By default the one in use, or else a free one.
    """
    if not (root := git("rev-parse", "--show-toplevel")):
        raise ValueError("this folder is not in a git repository; run git init first")
    files = planned_files(settings, study, out)  # first, so that a refusal changes nothing
    changed = list(files)
    try:
        Repo.find_root()
    except NotDvcRepoError:
        _init_dvc(in_subfolder=not Path(root).samefile("."))
        changed.insert(0, Path(Repo.DVC_DIR))
    for path, content in files.items():
        replace_file(path, content)
    return changed


def planned_files(settings: Settings, study: Sequence[Stage], out: str | None) -> dict[Path, bytes]:
    """The files that must change for DVC to run this study here, with their new content."""
    pipeline, params = read_yaml(PIPELINE), read_yaml(PARAMS)
    declared = declared_stages(pipeline)
    entries = pipeline.get("stages") or {}
    our_keys = {stage.key for stage in declared.values()}
    theirs = {key: entry for key, entry in entries.items() if key not in our_keys}
    if OWN_KEY in params and not declared:
        settings_in(params, PARAMS)  # refuses a key of our name that is the user's
    out = _results_folder(out, declared, theirs)
    if is_own_clone():
        project = Project(out, shared=False)
        params |= settings.model_dump()
    else:
        project = Project(out, shared=True, sources=_sources(settings))
        params[OWN_KEY] = settings.model_dump()

    ours = project.dvc_stages(study)
    if taken := theirs.keys() & ours.keys():
        raise ValueError(f"{PIPELINE} has a stage of yours named {min(taken)}; rename it")
    for stage in declared.values():
        if stage.key in ours:
            ours[stage.key] = _updated(entries[stage.key], ours[stage.key], stage.out, out)
    files = {
        PIPELINE: edited_yaml(PIPELINE, pipeline | {"stages": theirs | ours}),
        PARAMS: edited_yaml(PARAMS, params),
        Path(".gitignore"): _with_lines(Path(".gitignore"), _LOCAL_STORE),
    }
    # Were git to convert their line ends, DVC would take the small results for changed.
    for name, lines in {
        ".gitignore": project.gitignore(study),
        ".gitattributes": ["* -text"],
    }.items():
        files[Path(out, name)] = _with_lines(Path(out, name), lines)
    return {path: content for path, content in files.items() if content is not None}


def _init_dvc(*, in_subfolder: bool) -> None:
    try:
        repo = Repo.init(".", subdir=in_subfolder)
    except DvcException as error:
        raise ValueError(f"dvc init failed: {error}") from None
    with repo, repo.config.edit() as config:
        config["core"]["analytics"] = False


def _results_folder(
    asked: str | None, declared: Mapping[str, DeclaredStage], theirs: Mapping[str, Any]
) -> str:
    """The folder that was asked for, or the one in use, or the first free one of our defaults."""
    if asked and (Path(asked).is_absolute() or ".." in Path(asked).parts):
        raise ValueError(f"--out must be a folder below this one, not {asked}")
    if asked and re.search(r'["$%`\\]', Path(asked).as_posix()):
        raise ValueError(f"--out can't hold any of \" $ % ` \\, which a shell would read: {asked}")
    in_use = [stage.out for stage in declared.values()][:1]
    their_paths = [
        Path(path)
        for entry in theirs.values()
        for path in paths_in(body_of(entry), "deps", *OUTPUT_FIELDS)
    ]
    for name in [Path(asked).as_posix()] if asked else in_use or ["results", "coterie-results"]:
        folder = Path(name)
        is_empty = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
        is_claimed = any(
            path.is_relative_to(folder) or path in folder.parents[:-1] for path in their_paths
        )
        if name in in_use or (folder / STATE).is_dir() or (is_empty and not is_claimed):
            return name
    raise ValueError(f"{name} holds files or outputs of yours; name another folder with --out")


def _sources(settings: Settings) -> list[str]:
    """The user's data and source files that dvc.yaml can list as dependencies.

    DVC fails on a dependency that it can't find. It doesn't expand `~`, and the copy of the
    repository in which an experiment runs lacks the files that are ignored or outside. Leaving
    those out loses nothing, since the first stage always runs, and fingerprints them all.
    """
    modules = sorted(Path(os.path.relpath(path)).as_posix() for path in user_code(settings)[0])
    sources = [path for path in modules if _dvc_can_find(path)]
    data = settings.data.source
    if data not in (*FILES, *SCIKIT_LEARN_TABLES) and _dvc_can_find(data):
        sources.insert(0, _DATA_SOURCE)
    return sources


def _dvc_can_find(path: str) -> bool:
    """Whether every copy of the repository will have this file, from git or from DVC."""
    if path.startswith("~"):
        return False
    root = git("rev-parse", "--show-toplevel")
    is_inside = Path(os.path.abspath(path)).is_relative_to(root)  # noqa: PTH100 (links don't count)
    if is_inside and not git("check-ignore", "--", path):
        return True
    try:
        with Repo() as repo:
            outputs = [output.fs_path for output in repo.index.outs]
    except DvcException:
        return False
    return any(Path(os.path.abspath(path)).is_relative_to(output) for output in outputs)  # noqa: PTH100


def _updated(old: Any, new: dict[str, Any], old_out: str, new_out: str) -> dict[str, Any]:
    """Our entry as it should be now, with what the user has added to the old one.

    That may be a launcher or an option in its command, dependencies, or fields such as `desc`.
    """
    if "do" in new:
        return old | new | {"do": _updated(body_of(old), new["do"], old_out, new_out)}
    entry = {name: value for name, value in old.items() if name not in _OUR_FIELDS} | new
    if old_out == new_out:
        entry["cmd"] = old["cmd"]
    added = [
        path
        for path in paths_in(old, "deps")
        if path not in (_DATA_SOURCE, *new.get("deps", []))
        and not Path(path).is_relative_to(old_out)
        and (Path(path).exists() or not path.endswith(".py"))  # a model's file may have gone
    ]
    if added:
        entry["deps"] = [*new.get("deps", []), *added]
    return entry


def _with_lines(path: Path, lines: list[str]) -> bytes | None:
    """The file with the lines that it lacks appended, or None if it has them all."""
    text = read_text(path)
    missing = [line for line in lines if line not in text.splitlines()]
    if not missing:
        return None
    newline = "\r\n" if "\r\n" in text else "\n"
    if text and not text.endswith("\n"):
        text += newline
    return (text + "".join(line + newline for line in missing)).encode()
