"""A finished run's results, for the report, MLflow and comparisons.

They may lie in a folder or in a git revision; `Results.fetch` hides which.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coterie.study.artifacts import catalogue
from coterie.study.artifacts.formats import Artifact
from coterie.study.artifacts.methods import MethodResult
from coterie.study.settings import Settings

if TYPE_CHECKING:
    import pandas as pd

REFERENCES = ("single", "mlp", "all")


@dataclass
class Results:
    name: str  # of the branch, other revision or folder
    settings: Settings
    fetch: Callable[[str], Path]  # a file or folder of the results, as a local path
    unusable: dict[str, str] = field(default_factory=dict)  # stages with missing or stale outputs
    seconds: dict[str, float] = field(default_factory=dict)  # by identity, if computed here
    commit: str = ""
    made_here: bool = False  # by this command, so the user's types in its model are trusted

    def read[Value](self, artifact: Artifact[Value]) -> Value:
        return artifact.format.read(self.fetch(artifact.path))

    @cached_property
    def about(self) -> dict[str, Any]:
        return self.read(catalogue.ABOUT)

    @cached_property
    def model(self) -> dict[str, Any]:
        return {"metric": "accuracy"} | self.read(catalogue.MODEL)  # all that format 1 reported

    @property
    def metric(self) -> str:
        return next(iter(self.methods.values())).metric

    @cached_property
    def searches(self) -> dict[str, MethodResult]:
        names = [name for name in self.settings.methods if f"search@{name}" not in self.unusable]
        return {name: self._method(name) for name in names}

    @cached_property
    def methods(self) -> dict[str, MethodResult]:
        """The references, then the searches."""
        found = {} if "references" in self.unusable else self.read(catalogue.REFERENCES)
        return {name: found[name] for name in REFERENCES if name in found} | self.searches

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row per method: means over the replications, and the total evaluated."""
        import pandas as pd

        summary = pd.DataFrame(
            {name: method.table.mean() for name, method in self.methods.items()}
        ).T
        summary["evaluated"] = [method.table["evaluated"].sum() for method in self.methods.values()]
        summary["replications"] = [len(method.table) for method in self.methods.values()]
        return summary

    @cached_property
    def rule_accuracies(self) -> pd.DataFrame:
        """A row per task and split, a column per rule. The short study has none."""
        import pandas as pd

        compared = self.settings.study == "full" and "fuse" not in self.unusable
        return pd.DataFrame(self.read(catalogue.RULES)["accuracies"] if compared else [])

    def _method(self, name: str) -> MethodResult:
        return MethodResult(
            name, lambda path: self.fetch(f"{catalogue.METHOD.of(name).path}/{path}")
        )
