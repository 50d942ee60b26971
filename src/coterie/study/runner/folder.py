"""A run's folder, in which old results are exchanged for new ones without ever being half there.

Beside the results, the hidden folder `.coterie` holds:

- `ledger/`: for each stage, what it read and wrote when it last finished;
- `kept/`: each stage's last few results, so that a setting changed back computes nothing;
- `drafts/`: the finished tasks of an interrupted stage, from which it resumes;
- `lock`: held by the one run that may write.
"""

import hashlib
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from tqdm import tqdm

from coterie.study.artifacts.formats import JSON, Content, digest_of, write
from coterie.study.runner.staleness import Receipt

STATE = ".coterie"
KEPT = 4  # results of each stage


class Folder:
    """The folder at `path`, which need not exist yet. It is a `staleness.Place`."""

    settings_file = "study.json"
    if_missing = if_changed = "finish the run"

    def __init__(self, path: Path) -> None:
        self.path = path
        self.state = path / STATE

    @contextmanager
    def locked(self, *, reading: bool = False) -> Iterator[None]:
        """Hold the folder's lock, waiting for any other run that has it."""
        lock = FileLock(self.state.resolve() / "lock", is_singleton=True)
        with ExitStack() as stack:
            # Nobody writes to a read-only folder, so its readers need no lock.
            with suppress(OSError) if reading else ExitStack():
                try:
                    stack.enter_context(lock.acquire(timeout=0))
                except Timeout:
                    tqdm.write(f"Waiting for another run that writes to {self.path}", sys.stderr)
                    stack.enter_context(lock)
            yield

    def digest(self, path: str) -> str | None:
        """The hash of a file or folder of the results; None if it is missing."""
        return digest_of(_digests(self.path, [path])) if (self.path / path).exists() else None

    def entry(self, stage: str) -> dict[str, Any]:
        """What the ledger says of a stage."""
        path = self.state / "ledger" / f"{stage}.json"
        try:
            return JSON.read(path) if path.exists() else {}
        except ValueError as error:
            raise ValueError(f"{error}. Delete {self.path}, or choose another --out") from None

    def receipt(self, stage: str) -> Receipt | None:
        """What a stage read and wrote when it last finished; None if it never has."""
        if "identity" not in (entry := self.entry(stage)):
            return None
        outputs = {name: digest_of({name: digest}) for name, digest in entry["files"].items()}
        return Receipt(entry["settings"], entry["inputs"], dict(outputs))

    def seconds_spent(self, stages: Iterable[str]) -> dict[str, float]:
        """How long each of the stages that were computed here took, by its result's identity."""
        entries = map(self.entry, stages)
        return {entry["identity"]: entry["seconds"] for entry in entries if "seconds" in entry}

    def require_ours(self, stage: str, outputs: list[str]) -> None:
        """Refuse to go on if a stage would overwrite a file that it did not write."""
        entry = self.entry(stage)
        for name, digest in _digests(self.path, outputs).items():
            if digest not in (entry.get(key, {}).get(name) for key in ("files", "replaced")):
                raise ValueError(
                    f"{self.path / name} is not as coterie wrote it, so it won't be overwritten; "
                    "move it away or choose another --out"
                )

    def draft(self, stage: str, identity: str) -> Path:
        """Where a stage works. It keeps what an interrupted run of this identity finished."""
        draft = self.state / "drafts" / stage / identity
        for outdated in set(draft.parent.glob("*")) - {draft}:
            shutil.rmtree(outdated)
        draft.mkdir(parents=True, exist_ok=True)
        return draft

    def keep(self, stage: str, files: dict[str, Content], entry: dict[str, Any]) -> None:
        """Store a stage's new results under their identity, and forget its oldest."""
        kept = self._kept(stage, entry["identity"])
        shutil.rmtree(kept, ignore_errors=True)
        write(kept, files)
        write(kept / STATE, JSON.encode(entry | {"files": _digests(kept, files)}))
        others = sorted(set(kept.parent.iterdir()) - {kept}, key=os.path.getmtime, reverse=True)
        for outdated in others[KEPT - 1 :]:
            shutil.rmtree(outdated)

    def has_kept(self, stage: str, identity: str, outputs: list[str]) -> bool:
        """Whether the results of this identity are kept, and unchanged."""
        kept = self._kept(stage, identity)
        with suppress(OSError, ValueError):
            return JSON.read(kept / STATE)["files"] == _digests(kept, outputs)
        return False

    def publish(self, stage: str, identity: str, outputs: list[str]) -> None:
        """Put kept results in place."""
        kept = self._kept(stage, identity)
        draft = self.draft(stage, identity)
        entry = JSON.read(kept / STATE)
        kept.touch()  # the results that were used last are kept longest
        # Both generations count as ours until the last move, wherever a crash falls.
        self._record(stage, {"files": entry["files"], "replaced": _digests(self.path, outputs)})
        for name in outputs:
            exchange(kept / name, self.path / name, draft / "exchange")
        self._record(stage, entry)
        shutil.rmtree(draft.parent)

    def _kept(self, stage: str, identity: str) -> Path:
        return self.state / "kept" / stage / identity

    def _record(self, stage: str, entry: dict[str, Any]) -> None:
        write(self.state / "ledger" / f"{stage}.json", JSON.encode(entry))


def exchange(source: Path, target: Path, scratch: Path) -> None:
    """Replace `target` by a copy of `source` in one move. The copy is made of hard links."""
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    if source.is_dir():
        shutil.copytree(source, scratch / "new", copy_function=_link)
    else:
        _link(source, scratch / "new")
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.is_dir():
        target.rename(scratch / "old")
    (scratch / "new").replace(target)
    shutil.rmtree(scratch)


def _link(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # a file system without hard links
        shutil.copy(source, target)


def _digests(root: Path, names: Iterable[str]) -> dict[str, str]:
    """The hash of each file at or below the names, by its path from `root`."""
    paths = (path for name in names for path in [root / name, *sorted((root / name).rglob("*"))])
    return {path.relative_to(root).as_posix(): _digest(path) for path in paths if path.is_file()}


def _digest(path: Path) -> str:
    status = path.stat()
    return _digest_of_version(path, status.st_ino, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=2**14)
def _digest_of_version(path: Path, *version: int) -> str:
    """`version` is only a key to the cache: a file is hashed again once it changes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
