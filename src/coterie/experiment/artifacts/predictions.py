"""The members' answers on the scored sets, none from a row that the member was trained on."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from coterie.experiment.artifacts.dataset import SCORED_SETS
from coterie.experiment.artifacts.formats import NPZ, Content, Format

if TYPE_CHECKING:
    from coterie.voting.answers import Rows

_SUFFIXES = {"answers": "", "truth": "_truth", "weights": "_weights", "groups": "_groups"}


@dataclass
class Predictions:
    names: list[str]
    sets: dict[str, "Rows"]
    in_time_order: bool = False

    @property
    def choosing(self) -> "Rows":
        """The validation rows; the short study chooses on those that it searches."""
        return self.sets.get("validation", self.sets["optimization"])


def _read(path: Path) -> Predictions:
    from coterie.voting.answers import Rows

    arrays = NPZ.read(path)
    sets = {
        name: Rows(
            n_classes=int(arrays["n_classes"]),
            **{part: arrays[name + end] for part, end in _SUFFIXES.items() if name + end in arrays},
        )
        for name in SCORED_SETS
        if name in arrays
    }
    return Predictions(arrays["names"].tolist(), sets, bool(arrays["in_time_order"]))


def _encode(predictions: Predictions) -> Content:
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


FORMAT = Format(_read, _encode)
