"""The main data set as the stages share it: features, classes and the four sets."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from coterie.arrays import Array
from coterie.study.running.files import json_bytes, npz_bytes, parquet_bytes, read_json, read_npz

SCORED_SETS = ("optimization", "validation", "test")


@dataclass
class Dataset:
    features: pd.DataFrame
    truth: Array  # class codes
    sets: dict[str, Array]  # positions in the arrays here; training may be the next two together
    source_rows: Array
    about: dict[str, Any]

    @property
    def cross_fitted(self) -> bool:
        return self.about["cross_fitted"]

    def files(self) -> dict[str, bytes]:
        arrays = {"truth": self.truth, "source_rows": self.source_rows}
        return {
            "data/features.parquet": parquet_bytes(self.features),
            "data/splits.npz": npz_bytes(**arrays, **self.sets),
            "data/about.json": json_bytes(self.about),
        }

    @classmethod
    def load(cls, results: Path) -> Self:
        sets = read_npz(results / "data/splits.npz")
        truth, source_rows = sets.pop("truth"), sets.pop("source_rows")
        features = pd.read_parquet(results / "data/features.parquet")
        return cls(features, truth, sets, source_rows, read_json(results / "data/about.json"))
