"""The main data set as the stages share it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from coterie.experiment.artifacts.formats import JSON, NPZ, PARQUET, Artifact, record_of

if TYPE_CHECKING:
    import pandas as pd

    from coterie.arrays import Array

SCORED_SETS = ("optimization", "validation", "test")  # the short study has no validation set


@dataclass
class Dataset:
    features: "pd.DataFrame"
    # Each set's positions; and for every row its `truth` (a class code), its `source_rows`, and
    # its `groups` and `weights` if it has any.
    splits: dict[str, "Array"]
    about: dict[str, Any]

    @property
    def truth(self) -> "Array":
        return self.splits["truth"]

    @property
    def scored(self) -> dict[str, "Array"]:
        return {name: self.splits[name] for name in SCORED_SETS if name in self.splits}

    def column(self, name: str, rows: "Array") -> "Array | None":
        return self.splits[name][rows] if name in self.splits else None


ABOUT = Artifact("about.json", JSON)
FORMAT = record_of(
    Dataset, Artifact("features.parquet", PARQUET), Artifact("splits.npz", NPZ), ABOUT
)
