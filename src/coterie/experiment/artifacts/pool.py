"""Trained members, a model file each, so that a later stage loads only those that it needs."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from coterie.experiment.artifacts.formats import JSON, Artifact, Content, Format

_INDEX = Artifact("members.json", JSON)


class SavedMember(NamedTuple):
    name: str
    file: bytes
    trusted: list[str]  # the types of a user's own model
    run_id: str | None = None  # that logged it in MLflow


class SavedPool:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.entries: dict[str, dict[str, Any]] = _INDEX.read(folder)["members"]

    def path(self, name: str) -> Path:
        return self.folder / self.entries[name]["file"]


def _encode(members: Iterable[SavedMember]) -> Content:
    files: dict[str, Content] = {}
    entries = {}
    for at, member in enumerate(members):
        files[name := f"{at:04d}.skops"] = member.file
        entries[member.name] = {"file": name, "trusted": member.trusted, "run_id": member.run_id}
    return files | _INDEX.files({"members": entries})


FORMAT = Format(SavedPool, _encode)
