"""A run's folder. Stages work in a draft, and only what is finished is moved into place."""

import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from coterie.study.running.files import digest_of, digests, json_bytes, read_json, write_files


class Folder:
    """Keeps a ledger of what each stage wrote, to skip finished stages and spare others' files."""

    def __init__(self, path: Path) -> None:
        self.path, self._state = path, path / ".coterie"

    @contextmanager
    def locked(self) -> Iterator[None]:
        self._state.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self._state / "lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            print(f"Waiting for another run that is writing to {self.path}", file=sys.stderr)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def draft(self, stage: str, identity: str) -> Path:
        """Where a stage works. It keeps what an interrupted run of this identity finished."""
        draft = self._state / "drafts" / stage / identity
        for outdated in set(draft.parent.glob("*")) - {draft}:
            shutil.rmtree(outdated)
        draft.mkdir(parents=True, exist_ok=True)
        return draft

    def publish(self, stage: str, draft: Path, outputs: list[str], basis: dict) -> None:
        written = _digests(draft, outputs)
        # Both generations count as ours until the last move, wherever a crash falls.
        self._record(stage, {"files": written, "replaced": _digests(self.path, outputs)})
        for at, name in enumerate(outputs):
            target = self.path / name
            target.parent.mkdir(parents=True, exist_ok=True)
            if target.is_dir():
                target.rename(draft.with_name(f"replaced-{at}"))
            (draft / name).replace(target)
        self._record(stage, {"files": written, "identity": draft.name, **basis})
        shutil.rmtree(draft.parent)

    def is_finished(self, stage: str, identity: str | None, outputs: list[str]) -> bool:
        """Whether the outputs are as the stage left them, for this identity if one is given."""
        entry = self._entry(stage)
        finished = "identity" in entry and identity in (None, entry["identity"])
        return finished and entry["files"] == _digests(self.path, outputs)

    def is_behind(self, stage: str, settings: dict) -> bool:
        """Whether a finished stage ran with other settings, or on inputs that changed since."""
        entry = self._entry(stage)
        return entry != entry | self.basis(settings, entry["settings"], entry["inputs"])

    def basis(self, settings: dict, keys: Iterable[str], inputs: Iterable[str]) -> dict:
        """The settings' values and the inputs' hashes that a stage's result rests on."""
        return {
            "settings": {key: settings[key] for key in keys},
            "inputs": {name: digest_of(digests(self.path, name)) for name in inputs},
        }

    def require_ours(self, stage: str, outputs: list[str]) -> None:
        entry = self._entry(stage)
        for name, digest in _digests(self.path, outputs).items():
            if digest not in (entry.get(key, {}).get(name) for key in ("files", "replaced")):
                raise ValueError(
                    f"{self.path / name} is not as coterie wrote it, so it won't be overwritten; "
                    "move it away or choose another --out"
                )

    def _entry(self, stage: str) -> dict:
        path = self._state / "ledger" / f"{stage}.json"
        return read_json(path) if path.exists() else {}

    def _record(self, stage: str, entry: dict) -> None:
        write_files(self._state / "ledger", {f"{stage}.json": json_bytes(entry)})


def _digests(root: Path, names: list[str]) -> dict[str, str]:
    return {path: digest for name in names for path, digest in digests(root, name).items()}
