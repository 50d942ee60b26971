"""What a stage is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from inspect import signature
from pathlib import Path
from typing import Any, Self

from coterie.experiment.artifacts.catalogue import CODE_FINGERPRINTS
from coterie.experiment.artifacts.formats import Artifact, Content


@dataclass(frozen=True)
class Stage:
    """The function named as its `module`, with the settings and artifacts that it uses.

    The function takes by name any of the artifacts that it `reads`, and of `settings`, `workers`,
    `identity` and `results`. It returns the values of those that it `writes`, in that order.
    """

    module: str  # below coterie; imported only when the stage runs
    settings: str = ""  # sections or dotted names, separated by spaces
    reads: Sequence[Artifact[Any]] = ()
    writes: Sequence[Artifact[Any]] = ()
    always: bool = False  # it looks outside the results, so it is never skipped
    per_method: bool = False
    method: str = ""

    @property
    def kind(self) -> str:
        return self.module.rpartition(".")[2]

    @property
    def name(self) -> str:
        return f"{self.kind}@{self.method}" if self.method else self.kind

    @property
    def inputs(self) -> list[str]:
        code = [] if self.always else [CODE_FINGERPRINTS.of(self.kind)]
        return [artifact.path for artifact in (*code, *self.reads)]

    @property
    def outputs(self) -> list[str]:
        return [artifact.path for artifact in self.writes]

    def of(self, method: str) -> Self:
        return replace(self, method=method, writes=[own.of(method) for own in self.writes])

    def compute(self, folder: Path, offers: Mapping[str, Callable[[], Any]]) -> dict[str, Content]:
        """Call the function with what it asks for, and encode what it returns."""
        function = getattr(import_module(f"coterie.{self.module}"), self.kind)
        wanted = signature(function).parameters
        arguments = {name: offer() for name, offer in offers.items() if name in wanted}
        arguments |= {own.name: own.read(folder) for own in self.reads if own.name in wanted}
        returned = function(**arguments)
        values = [returned] if len(self.writes) == 1 else returned
        pairs = zip(self.writes, values, strict=True)
        return {artifact.path: artifact.format.encode(value) for artifact, value in pairs}
