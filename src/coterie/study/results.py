"""Reading a run's results, wherever they are kept."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from coterie.arrays import Array
from coterie.study.outcomes import MEASURES, best_outcome, replication_folder
from coterie.study.running.files import read_json, read_npz
from coterie.study.settings import Settings

REFERENCES = ("single", "mlp", "all")


@dataclass
class MethodResult:
    name: str
    folder: str
    fetch: Callable[[str], Path]

    @cached_property
    def _content(self) -> dict[str, Any]:
        return read_json(self.fetch(f"{self.folder}/method.json"))

    @property
    def identity(self) -> str:
        return self._content["identity"]

    @property
    def outcomes(self) -> list[dict[str, Any]]:
        """The chosen ensemble of each replication."""
        return self._content["replications"]

    @property
    def best(self) -> int:
        """The replication that is best on validation."""
        return self.outcomes.index(best_outcome(self.outcomes))

    @cached_property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.outcomes)[["cardinality", *MEASURES, "evaluated"]]

    @cached_property
    def right(self) -> Array:
        """For each test row, the share of the replications that get it right."""
        return read_npz(self.fetch(f"{self.folder}/right.npz"))["times"] / len(self.outcomes)

    def replication(self, number: int) -> str:
        return f"{self.folder}/{replication_folder(number)}"

    def candidates(self, number: int) -> pd.DataFrame:
        return pd.read_csv(self.fetch(f"{self.replication(number)}/candidates.csv"))

    def curves(self, number: int) -> pd.DataFrame:
        return pd.read_csv(self.fetch(f"{self.replication(number)}/curves.csv"))

    def front(self) -> pd.DataFrame:
        """The best replication's candidates: of each size, the best in the search."""
        ordered = self.candidates(self.best).sort_values("optimization_accuracy", kind="stable")
        return ordered.drop_duplicates("cardinality", keep="last").sort_values("cardinality")


@dataclass
class Results:
    name: str
    settings: Settings
    fetch: Callable[[str], Path]  # a file or folder of the results, as a local path
    unusable: dict[str, str] = field(default_factory=dict)  # stages with missing or stale outputs

    @classmethod
    def in_folder(cls, folder: Path, settings: Settings | None = None) -> Self:
        if settings is None:
            if not (folder / "study.json").is_file():
                raise ValueError(f"{folder} holds no finished run")
            settings = Settings.model_validate(read_json(folder / "study.json")["settings"])
        return cls(folder.resolve().name, settings, folder.joinpath)

    def read(self, name: str) -> dict[str, Any]:
        return read_json(self.fetch(name))

    @cached_property
    def about(self) -> dict[str, Any]:
        return self.read("data/about.json")

    @cached_property
    def searches(self) -> dict[str, MethodResult]:
        names = [name for name in self.settings.methods if f"search@{name}" not in self.unusable]
        return {name: MethodResult(name, f"methods/{name}", self.fetch) for name in names}

    @cached_property
    def methods(self) -> dict[str, MethodResult]:
        """The references, then the searches."""
        if "references" in self.unusable:
            return self.searches
        names = [name for name in REFERENCES if (self.fetch("references") / name).exists()]
        return {
            name: MethodResult(name, f"references/{name}", self.fetch) for name in names
        } | self.searches

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row per method: means over the replications, and the total evaluated."""
        summary = pd.DataFrame({name: own.table.mean() for name, own in self.methods.items()}).T
        summary["evaluated"] = [own.table["evaluated"].sum() for own in self.methods.values()]
        summary["replications"] = [len(own.table) for own in self.methods.values()]
        return summary

    @cached_property
    def rule_accuracies(self) -> pd.DataFrame:
        return pd.DataFrame(self.read("rules.json")["accuracies"])
