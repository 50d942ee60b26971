"""The results of a branch, tag, DVC experiment or folder, read without a checkout."""

import logging
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from dvc.api import DVCFileSystem
from dvc.dependency import ParamsDependency
from dvc.exceptions import DvcException
from dvc.repo import Repo
from dvc_data.hashfile.build import build
from scmrepo.exceptions import SCMError

from coterie.study.results import Results
from coterie.study.settings import parse_settings

WORKSPACE = "workspace"


@contextmanager
def open_revision(revision: str) -> Iterator[Results]:
    """A revision's results, with the stages whose outputs don't agree with its dvc.lock."""
    logging.disable(logging.ERROR)  # DVC would log each missing file; we name the stages
    try:
        files = DVCFileSystem(rev=None if revision == WORKSPACE else revision)
        settings = parse_settings(files.read_text("/params.yaml"), f"params.yaml of {revision}")
        unusable = _unusable(files.repo, revision)
    except (DvcException, SCMError, FileNotFoundError) as error:
        raise ValueError(
            f"{revision!r} is not a run's folder or a revision of the pipeline: {error}"
        ) from None
    finally:
        logging.disable(logging.NOTSET)
    if revision == WORKSPACE:
        yield Results(
            _workspace_name(), settings, Path(files.repo.root_dir, "results").joinpath, unusable
        )
        return
    with tempfile.TemporaryDirectory() as scratch:

        @cache
        def fetch(name: str) -> Path:
            copy = Path(tempfile.mkdtemp(dir=scratch), Path(name).name)
            files.get(f"/results/{name}", str(copy), recursive=True)
            return copy

        yield Results(revision, settings, fetch, unusable)


def _workspace_name() -> str:
    branch = subprocess.run(["git", "branch", "--show-current"], capture_output=True, text=True)
    return os.environ.get("DVC_EXP_NAME") or branch.stdout.strip() or WORKSPACE


def _unusable(repo: Any, revision: str) -> dict[str, str]:
    stages = [stage for stage in repo.index.stages if stage.outs and hasattr(stage, "name")]
    outputs = [out for stage in stages for out in stage.outs]
    if revision != WORKSPACE and any(out.use_cache and out.changed_cache() for out in outputs):
        with suppress(DvcException), Repo(repo.scm.root_dir) as local:
            # Left to itself, DVC resolves a relative remote of another revision from "/".
            local.fetch(revs=[revision], config={"remote": repo.config["remote"]})

    @cache
    def actual_hash(path: str) -> str | None:
        place, system = f"/{path}", repo.dvcfs
        if revision == WORKSPACE:
            place, system = str(Path(repo.root_dir, path)), repo.fs
        with suppress(DvcException, OSError):
            return build(
                repo.cache.local, place, system, "md5", dry_run=True, ignore=repo.dvcignore
            )[2].hash_info.value
        return None

    def own_fault(stage: Any) -> str | None:
        for out in stage.outs:
            absent = revision != WORKSPACE and out.use_cache and out.changed_cache()
            if absent or not out.hash_info or actual_hash(out.def_path) is None:
                return f"{out.def_path} is missing; run dvc repro and dvc push there, or dvc pull"
            if actual_hash(out.def_path) != out.hash_info.value:
                return f"{out.def_path} is stale: it differs from dvc.lock; run dvc checkout"
        for dep in [] if stage.always_changed else stage.deps:
            if (
                dep.status()
                if isinstance(dep, ParamsDependency)
                else actual_hash(dep.def_path) != dep.hash_info.value
            ):
                return f"{stage.outs[0].def_path} is stale: {dep.def_path} changed since"
        return None

    @cache
    def fault(stage: Any) -> str | None:
        upstream = sorted(
            own.name for own in repo.index.graph.successors(stage) if own in stages and fault(own)
        )
        return own_fault(stage) or (f"it rests on {upstream[0]}" if upstream else None)

    return {stage.name: reason for stage in stages if (reason := fault(stage))}
