"""Reading the results of a branch, tag, DVC experiment or the workspace, without a checkout.

The files come through DVC's own file system, from its cache or its remote. Each is checked against
the revision's dvc.lock, so that a missing or stale result is never taken for the revision's own.
"""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from dvc.dependency import ParamsDependency
from dvc.exceptions import DvcException
from dvc.repo import Repo
from dvc_data.hashfile.build import build
from dvc_data.index.index import DataIndexDirError
from dvc_objects.fs.base import RemoteMissingDepsError
from dvc_objects.fs.errors import AuthError
from scmrepo.exceptions import SCMError

from coterie.core.sources import FILES, SCIKIT_LEARN_TABLES
from coterie.study.artifacts import catalogue
from coterie.study.artifacts.formats import fingerprint
from coterie.study.artifacts.results import Results
from coterie.study.runner.fingerprints import source_files
from coterie.study.runner.folder import Folder
from coterie.study.runner.project import (
    ENTRY_SCRIPT,
    SOURCE,
    commit_of_results,
    current_branch,
    is_our_script,
    kind_of,
    parse_command,
)
from coterie.study.runner.staleness import Receipt, faults
from coterie.study.settings import parse_yaml, settings_in

WORKSPACE = "workspace"


@contextmanager
def open_revision(name: str) -> Iterator[Results]:
    """Open a revision. Stages that don't agree with its dvc.lock are marked as unusable."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        logging.disable(logging.ERROR)  # DVC would log each missing file; we name the stages
        try:
            repo = stack.enter_context(Repo())
            root = Path(repo.root_dir)  # on the disk; DVC changes it as it switches
            commit = stack.enter_context(repo.switch(name))
            results = _Revision(name, commit, repo, root, scratch).results()
        except (ImportError, RemoteMissingDepsError, AuthError) as error:
            raise ValueError(f"can't reach the DVC remote for {name}: {error}") from None
        except (DvcException, SCMError, FileNotFoundError) as error:
            raise ValueError(
                f"{name!r} is not a run's folder or a revision of the pipeline: {error}"
            ) from None
        finally:
            logging.disable(logging.NOTSET)
        yield results


class _Revision:
    """One revision of a DVC repository. It is a `staleness.Place`.

    Paths are as in dvc.yaml: relative to `home`, the folder that holds it.
    """

    settings_file = "params.yaml"
    if_missing = "run dvc repro and dvc push there, or dvc pull"
    if_changed = "run dvc checkout"

    def __init__(self, name: str, commit: str, repo: Any, root: Path, scratch: Path) -> None:
        self.name = name
        self.commit = commit
        self.checked_out = name == WORKSPACE
        self.repo = repo
        self.root = root
        self.scratch = scratch  # for copies of the revision's files
        self.files = repo.dvcfs.fs
        self.stages = self._our_stages()
        report = self.stages["report"]
        self.home = Path(os.path.relpath(report.wdir, self.repo.root_dir))
        self.out = Path(report.outs[0].def_path).parent
        self.outputs = {out.def_path: out for stage in self.stages.values() for out in stage.outs}
        self.digest = cache(self._digest)
        self.fetch = cache(self._fetch)

    def results(self) -> Results:
        with self._open(self.settings_file) as file:
            stated = parse_yaml(file.read().decode("utf-8-sig"), self.settings_file)
        settings = settings_in(stated, f"{self.settings_file} of {self.name}")
        self._fetch_from_remote()
        receipts = {name: self._receipt(name, settings.data.source) for name in self.stages}
        results = Results(self.name, settings, self.fetch, faults(receipts, stated, self))
        results.commit = self.commit
        if self.checked_out:
            results.name = current_branch() or WORKSPACE
            results.commit = commit_of_results(self._local("."))
        with suppress(ValueError):  # a damaged ledger costs only the durations
            results.seconds = Folder(self._local(self.out)).seconds_spent(self.stages)
        return results

    def _our_stages(self) -> dict[str, Any]:
        """Our stages, by our names for them. Of several projects, those of the current folder."""
        projects: dict[str, dict[str, Any]] = {}
        for stage in self.repo.index.stages:
            if not (stage.cmd and stage.outs):
                continue
            home = os.path.relpath(stage.wdir, self.repo.root_dir)
            paths = [each.def_path for each in (*stage.deps, *stage.outs)]
            if ours := parse_command(stage.name, stage.cmd, paths, self._is_own_clone(stage.wdir)):
                projects.setdefault(home, {})[ours[0]] = stage
        here = Path.cwd().relative_to(self.root)
        near = [projects[str(home)] for home in (here, *here.parents) if str(home) in projects]
        if not near and len(projects) != 1:
            raise DvcException(f"it has {len(projects)} pipelines of coterie's, and none here")
        return (near or [*projects.values()])[0]

    def _is_own_clone(self, folder: str) -> bool:
        script = self.repo.fs.join(folder, ENTRY_SCRIPT)
        return self.repo.fs.isfile(script) and is_our_script(self.repo.fs.read_bytes(script))

    def _fetch_from_remote(self) -> None:
        """Fetch those of our outputs that the cache lacks. The revision may hold much else."""
        absent = [path for path, out in self.outputs.items() if not self._is_stored(out)]
        if targets := [os.path.relpath(self._local(path)) for path in absent]:
            with suppress(DvcException), Repo() as local:
                # Left to itself, DVC resolves a relative remote of another revision from "/".
                local.fetch(targets, revs=[self.commit], config={"remote": local.config["remote"]})

    def _is_stored(self, out: Any) -> bool:
        return self.checked_out or not (out.use_cache and out.changed_cache())

    def _receipt(self, name: str, data: str) -> Receipt:
        """What dvc.lock says that a stage read and wrote. `data` is the settings' data source."""
        stage = self.stages[name]
        receipt = Receipt({}, {}, {out.def_path: out.hash_info.value for out in stage.outs})
        for dep in [] if stage.always_changed else stage.deps:
            if isinstance(dep, ParamsDependency):
                receipt.settings |= {
                    key: (dep.hash_info.value or {}).get(key) for key in dep.params
                }
            else:
                receipt.inputs[dep.def_path] = dep.hash_info.value
        with suppress(OSError, ValueError, DvcException):  # then `check` is at fault already
            sources = self._sources(kind_of(name), data)
            receipt.changed_sources = [
                path for path in sources if self._differs(path, sources[path])
            ]
        return receipt

    def _sources(self, kind: str, data: str) -> dict[str, str]:
        """The code and data that a stage ran on, by path. Format 1 has its code in dvc.lock."""
        stored = catalogue.INPUTS.format.read(self.fetch(catalogue.INPUTS.path))
        code = stored.get(Path(catalogue.CODE_FINGERPRINTS.of(kind).path).stem, {})
        sources = source_files(code, SOURCE)
        if code and kind == "prepare" and data not in (*FILES, *SCIKIT_LEARN_TABLES):
            sources[data] = stored["data"]["content"]
        return sources

    def _differs(self, path: str, recorded: str) -> bool:
        """Whether a file has changed. One outside the revision, as in a library, has not."""
        with suppress(OSError, DvcException, DataIndexDirError), self._open(path) as file:
            return fingerprint(file) != recorded
        return False

    def _digest(self, path: str) -> str | None:
        """The hash that DVC would give a file or folder; None if it is missing."""
        if path in self.outputs and not self._is_stored(self.outputs[path]):
            return None
        place, system = self._inside(path), self.repo.dvcfs
        if self.checked_out:
            place, system = str(self._local(path)), self.repo.fs
        with suppress(DvcException, DataIndexDirError, OSError):
            store, ignore = self.repo.cache.local, self.repo.dvcignore
            _, _, hashed = build(store, place, system, "md5", dry_run=True, ignore=ignore)
            return hashed.hash_info.value
        return None

    def _fetch(self, name: str) -> Path:
        """A file or folder of the results, as a path on this machine."""
        if self.checked_out:
            return self._local(self.out / name)
        copy = Path(tempfile.mkdtemp(dir=self.scratch), Path(name).name)
        with suppress(DataIndexDirError):  # a folder that neither the cache nor the remote has
            if self.files.exists(self._inside(self.out / name)):
                self.files.get(self._inside(self.out / name), str(copy), recursive=True)
                return copy
        raise FileNotFoundError(f"{self.name} has no {self.out / name}")

    def _open(self, path: str) -> Any:
        if self.checked_out:
            return self._local(Path(path).expanduser()).open("rb")
        if os.path.normpath(self.home / path).startswith(os.pardir):
            raise FileNotFoundError(f"{path} lies outside the repository")
        return self.files.open(self._inside(path))

    def _local(self, path: str | Path) -> Path:
        """The path in the workspace."""
        return self.root / self.home / path

    def _inside(self, path: str | Path) -> str:
        """The path in DVC's file system of the revision."""
        return Path(os.path.normpath(Path("/", self.home, path))).as_posix()
