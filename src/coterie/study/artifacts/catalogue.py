"""Every file and folder of a run's results, and the values that they hold.

The three records here are what the stages pass to each other: the data set, the trained members,
and their answers. The list of all artifacts follows them. docs/reference.md describes the files.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from coterie.study.artifacts import methods
from coterie.study.artifacts.formats import (
    CSV,
    FILE,
    JSON,
    METRICS_JSON,
    NPZ,
    PARQUET,
    Artifact,
    Content,
    Format,
    folder_of,
    record_of,
)

if TYPE_CHECKING:
    import pandas as pd

    from coterie.core import Array
    from coterie.core.answers import MemberAnswers

SCORED_SETS = ("optimization", "validation", "test")  # the short study has no validation set


@dataclass
class Dataset:
    """The main data set, read and split.

    Attributes
    ----------
    features : DataFrame
        The table's columns as they were read, or the images' features.
    splits : dict of arrays
        Under each set's name, the positions of its rows. Also, for every row, its `truth` (a class
        code), its `source_rows` in the file, and its `groups`, `times` and `weights` if it has any.
    about : dict
        The classes, the sets' sizes, what became of each column, and the like.
    """

    features: pd.DataFrame
    splits: dict[str, Array]
    about: dict[str, Any]

    @property
    def truth(self) -> Array:
        return self.splits["truth"]

    @property
    def scored(self) -> dict[str, Array]:
        return {name: self.splits[name] for name in SCORED_SETS if name in self.splits}

    @cached_property
    def scored_indices(self) -> Array:
        """The positions of the rows of all scored sets, in order."""
        import numpy as np

        return np.sort(np.concatenate(list(self.scored.values())))

    def column(self, name: str, indices: Array) -> Array | None:
        """The "groups", "times" or "weights" of some rows, if the data set has any."""
        return self.splits[name][indices] if name in self.splits else None


_FEATURES = Artifact("features.parquet", PARQUET)
_SPLITS = Artifact("splits.npz", NPZ)
_ABOUT = Artifact("about.json", JSON)
DATASET_FORMAT = record_of(Dataset, _FEATURES, _SPLITS, _ABOUT)


_INDEX = Artifact("members.json", JSON)


class SavedMember(NamedTuple):
    name: str
    file: bytes
    trusted: list[str]  # the types of a user's own model
    run_id: str | None = None  # that logged it in MLflow


class SavedPool:
    """Trained members in a file each, so that a later stage loads only those that it needs."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.entries: dict[str, dict[str, Any]] = _INDEX.read(folder)["members"]

    def path(self, name: str) -> Path:
        return self.folder / self.entries[name]["file"]


def _encode_pool(members: Iterable[SavedMember]) -> Content:
    files: dict[str, Content] = {}
    entries = {}
    for at, member in enumerate(members):
        files[name := f"{at:04d}.skops"] = member.file
        entries[member.name] = {"file": name, "trusted": member.trusted, "run_id": member.run_id}
    return files | _INDEX.files({"members": entries})


POOL_FORMAT = Format(SavedPool, _encode_pool)


_SUFFIXES = {"answers": "", "truth": "_truth", "weights": "_weights", "groups": "_groups"}


@dataclass
class ScoredSets:
    """The members' answers on each scored set, none from a row that the member was trained on."""

    names: list[str]
    sets: dict[str, MemberAnswers]
    in_time_order: bool = False

    @property
    def choosing(self) -> MemberAnswers:
        """The validation rows; the short study chooses on those that it searches."""
        return self.sets.get("validation", self.sets["optimization"])


def _read_predictions(path: Path) -> ScoredSets:
    from coterie.core.answers import MemberAnswers

    arrays = NPZ.read(path)
    sets = {
        name: MemberAnswers(
            n_classes=int(arrays["n_classes"]),
            **{part: arrays[name + end] for part, end in _SUFFIXES.items() if name + end in arrays},
        )
        for name in SCORED_SETS
        if name in arrays
    }
    return ScoredSets(arrays["names"].tolist(), sets, bool(arrays["in_time_order"]))


def _encode_predictions(predictions: ScoredSets) -> Content:
    arrays = {
        name + end: array
        for name, rows in predictions.sets.items()
        for part, end in _SUFFIXES.items()
        if (array := getattr(rows, part)) is not None
    }
    about = {
        "names": predictions.names,
        "n_classes": predictions.sets["test"].n_classes,
        "in_time_order": predictions.in_time_order,
    }
    return NPZ.encode(about | arrays)


PREDICTIONS_FORMAT = Format(_read_predictions, _encode_predictions)


# Fingerprints: a stage depends on these, so that data and code may lie outside the repository.
INPUTS = Artifact("inputs", folder_of(JSON, ".json"))
DATA_FINGERPRINT = Artifact("inputs/data.json", JSON)
TASK_FINGERPRINTS = Artifact("inputs/tasks.json", JSON)
CODE_FINGERPRINTS = Artifact("inputs/code-{}.json", JSON)

DATASET = Artifact("data", DATASET_FORMAT)
FEATURES = Artifact(f"{DATASET.path}/{_FEATURES.path}", PARQUET)
SPLITS = Artifact(f"{DATASET.path}/{_SPLITS.path}", NPZ)
ABOUT = Artifact(f"{DATASET.path}/{_ABOUT.path}", JSON)
SWEEP = Artifact("sweep", POOL_FORMAT)
POOL = Artifact("pool", POOL_FORMAT)
PREDICTIONS = Artifact("predictions.npz", PREDICTIONS_FORMAT)
COSTS = Artifact("costs.json", JSON)

PRELIMINARY = Artifact("preliminary.json", JSON)
REFERENCES = Artifact("references", methods.FOLDERS)
METHOD = Artifact("methods/{}", methods.FORMAT)
METHODS = Artifact("methods", methods.FOLDERS)

MEMBERS = Artifact("members", folder_of(NPZ, ".npz"))
RULES = Artifact("rules.json", JSON)
FUSION = Artifact("fusion.json", METRICS_JSON, metrics=True)

SELECTION = Artifact("selection.json", METRICS_JSON, metrics=True)
BY_METHOD = Artifact("by-method", folder_of(METRICS_JSON, ".json"), metrics=True)
FRONTS = Artifact("plots/fronts.csv", CSV, axes=("cardinality", "validation_score"))
CURVES = Artifact("plots/curves.csv", CSV, axes=("evaluated", "best_score"))

MODEL_FILE = Artifact("model.skops", FILE)
MODEL = Artifact("model.json", JSON)
TESTED = Artifact("tested.npz", NPZ)

REPORT = Artifact("report.html", FILE)
FIGURES = Artifact("figures", folder_of(FILE, ".png"))
STUDY = Artifact("study.json", JSON)
