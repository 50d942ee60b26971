"""The one rule for what is stale: a result holds while all is as its stage's receipt says.

A folder keeps its receipts in a ledger, and a git revision in dvc.lock.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, Protocol


@dataclass
class Receipt:
    """What a stage read and wrote when it last finished. Files stand with their hashes."""

    settings: dict[str, Any]  # by dotted name
    inputs: dict[str, str | None]
    outputs: dict[str, str | None]
    changed_sources: list[str] = field(default_factory=list)  # data or code outside the results


class Place(Protocol):
    """Where results are kept."""

    settings_file: str
    if_missing: str  # what to do about it
    if_changed: str

    def digest(self, path: str) -> str | None:
        """The hash of a file or folder; None if it is missing."""


def fault(receipt: Receipt, settings: Mapping[str, Any], place: Place) -> str | None:
    """Why one stage's outputs can't be trusted, if so."""
    for path, digest in receipt.outputs.items():
        if digest is None or (found := place.digest(path)) is None:
            return f"{path} is missing; {place.if_missing}"
        if found != digest:
            return f"{path} is stale: it is not as its stage wrote it; {place.if_changed}"
    changes = [
        *(
            f"{place.settings_file}'s {key}"
            for key, old in receipt.settings.items()
            if at(settings, key) != old
        ),
        *receipt.changed_sources,
        *(path for path, digest in receipt.inputs.items() if place.digest(path) != digest),
    ]
    return f"its result is stale: {changes[0]} changed since" if changes else None


def faults(
    receipts: Mapping[str, Receipt], settings: Mapping[str, Any], place: Place
) -> dict[str, str]:
    """By stage, with those that rest on a faulty one. `receipts` are in the order of running."""
    found: dict[str, str] = {}
    for name, receipt in receipts.items():
        spoiled = (f"it rests on {own}" for own in found if _feeds(receipts[own], receipt))
        if reason := fault(receipt, settings, place) or next(spoiled, None):
            found[name] = reason
    return found


def at(settings: Any, dotted_name: str) -> Any:
    for key in dotted_name.split("."):
        settings = settings.get(key) if isinstance(settings, Mapping) else None
    return settings


def _feeds(earlier: Receipt, later: Receipt) -> bool:
    return any(
        PurePosixPath(written).is_relative_to(read) or PurePosixPath(read).is_relative_to(written)
        for written in earlier.outputs
        for read in later.inputs
    )
