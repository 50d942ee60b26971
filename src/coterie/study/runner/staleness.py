"""The one rule for whether a stage's result is stale.

When a stage finishes, it leaves a receipt of the settings and files that it read and wrote. Its
result is current while all of them are unchanged. A run's folder keeps the receipts in its ledger,
and a git revision keeps them in dvc.lock.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, Protocol


@dataclass
class Receipt:
    """What a stage read and wrote when it last finished. Each file is given with its hash."""

    settings: dict[str, Any]  # by dotted name
    inputs: dict[str, str | None]
    outputs: dict[str, str | None]
    changed_sources: list[str] = field(default_factory=list)  # data or code outside the results


class Place(Protocol):
    """Where results are kept: a run's folder, or a git revision."""

    settings_file: str  # its name, for messages
    if_missing: str  # the advice for an output that is missing
    if_changed: str  # the advice for an output that was changed

    def digest(self, path: str) -> str | None:
        """The hash of a file or folder; None if it is missing."""


def fault(receipt: Receipt, settings: Mapping[str, Any], place: Place) -> str | None:
    """Why one stage's outputs can't be trusted; None if they can."""
    for path, digest in receipt.outputs.items():
        if digest is None or (found := place.digest(path)) is None:
            return f"{path} is missing; {place.if_missing}"
        if found != digest:
            return f"{path} is stale: it is not as its stage wrote it; {place.if_changed}"
    changes = [
        f"{place.settings_file}'s {name}"
        for name, value in receipt.settings.items()
        if setting_at(settings, name) != value
    ]
    changes += receipt.changed_sources
    changes += [path for path, digest in receipt.inputs.items() if place.digest(path) != digest]
    return f"its result is stale: {changes[0]} changed since" if changes else None


def faults(
    receipts: Mapping[str, Receipt], settings: Mapping[str, Any], place: Place
) -> dict[str, str]:
    """The stages that are at fault, or that rest on one that is, each with the reason.

    The `receipts` must be in the order in which the stages run.
    """
    found: dict[str, str] = {}
    for name, receipt in receipts.items():
        faulty_sources = [earlier for earlier in found if _feeds(receipts[earlier], receipt)]
        if reason := fault(receipt, settings, place):
            found[name] = reason
        elif faulty_sources:
            found[name] = f"it rests on {faulty_sources[0]}"
    return found


def setting_at(settings: Any, dotted_name: str) -> Any:
    """The value of a setting or section in nested dicts; None if it is not there."""
    for key in dotted_name.split("."):
        settings = settings.get(key) if isinstance(settings, Mapping) else None
    return settings


def _feeds(earlier: Receipt, later: Receipt) -> bool:
    """Whether the later stage read something that the earlier one wrote."""
    return any(
        PurePosixPath(written).is_relative_to(read) or PurePosixPath(read).is_relative_to(written)
        for written in earlier.outputs
        for read in later.inputs
    )
