"""A stage is one step of a study: a plain function, with the settings and results that it uses."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from inspect import signature
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

from coterie.study.artifacts.catalogue import CODE_FINGERPRINTS
from coterie.study.artifacts.formats import Artifact, Content
from coterie.study.settings import is_listed


@dataclass(frozen=True)
class Stage:
    """One step of a study.

    Parameters
    ----------
    kind : str
        Its name in dvc.yaml and in stored results.
    function : str
        A dotted path below `coterie`, which is imported only when the stage runs. The function
        takes, by name, any of the artifacts in `reads`, and any of `settings`, `map_tasks`,
        `identity`, `method`, `results` and `code`. It returns the values of `writes`, in order.
    settings : str
        The sections or dotted names of the settings that it uses, separated by spaces.
    reads : list of Artifact
        The results of earlier stages that it uses.
    writes : list of Artifact
        Its own results.
    always : bool
        It looks at something outside the results, so it is never skipped.
    per_method : bool
        It runs once for each method in the settings.
    method : str
        The method that this copy of a `per_method` stage runs for.
    """

    kind: str
    function: str
    settings: str = ""
    reads: Sequence[Artifact[Any]] = ()
    writes: Sequence[Artifact[Any]] = ()
    always: bool = False
    per_method: bool = False
    method: str = ""

    @property
    def module(self) -> str:
        return self.function.rpartition(".")[0]

    @property
    def name(self) -> str:
        return f"{self.kind}@{self.method}" if self.method else self.kind

    @property
    def inputs(self) -> list[str]:
        """The paths that it depends on, the fingerprints of its code first."""
        code = [] if self.always else [CODE_FINGERPRINTS.of(self.kind)]
        return [artifact.path for artifact in (*code, *self.reads)]

    @property
    def outputs(self) -> list[str]:
        return [artifact.path for artifact in self.writes]

    def uses(self, setting: str) -> bool:
        """Whether it uses a setting, which is given by its dotted name."""
        return is_listed(setting, self.settings.split())

    def of(self, method: str) -> Self:
        """The copy of a `per_method` stage that runs one method."""
        writes = [artifact.of(method) for artifact in self.writes]
        return replace(self, method=method, writes=writes)

    def compute(self, folder: Path, offers: Mapping[str, Callable[[], Any]]) -> dict[str, Content]:
        """Call the function with what it asks for, and return the files that it writes.

        Parameters
        ----------
        folder : Path
            Holds the results of the earlier stages.
        offers : dict
            For each further argument that the function may take, a function that makes it.
        """
        function = resolve_name(f"coterie.{self.function}")
        wanted = signature(function).parameters
        arguments = {name: offer() for name, offer in offers.items() if name in wanted}
        for artifact in self.reads:
            if artifact.name in wanted:
                arguments[artifact.name] = artifact.read(folder)
        returned = function(**arguments)
        values = [returned] if len(self.writes) == 1 else returned
        pairs = zip(self.writes, values, strict=True)
        return {artifact.path: artifact.format.encode(value) for artifact, value in pairs}
