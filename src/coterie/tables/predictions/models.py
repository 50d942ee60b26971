"""One model that was found in a prediction file: its columns, its name, and what it costs to run.

The costs come from a file of their own: a table of two columns, or a JSON or YAML mapping::

    model,ms        {"xgb": 1.5, "mlp": 20}
    xgb,1.5
    mlp,20
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

import numpy as np
from ruamel.yaml import YAML, YAMLError
from scipy.special import expit, softmax

from coterie.core import Array
from coterie.tables.cells import number_of, text_of
from coterie.tables.columns import read_numbers
from coterie.tables.files import read_cells, read_text
from coterie.tables.predictions.names import model_key
from coterie.tables.predictions.sources import PredictionTable


class Clue(Enum):
    """What a file says about the class that each of a model's columns is for."""

    NAMES = auto()  # the columns name the classes, as `p_churn` does
    ORDER = auto()  # the columns are numbered, so they should follow the sorted classes
    NONE = auto()  # only the true classes can tell


@dataclass(eq=False)
class Model:
    """One model's columns in a table, and what they hold."""

    table: PredictionTable
    stem: str  # the name of its column, or what the names of its columns share
    columns: list[str]
    values: Array  # labels (rows,), or numbers (rows, columns)
    column_classes: list[int] = field(default_factory=list)  # each column's class, as a code
    clue: Clue = Clue.NONE
    is_logits: bool = False
    why_left_out: str = ""  # if it turned out to be no model, or none that we can use
    stated_classes: list[int] = field(init=False)  # the `column_classes` before they were checked

    def __post_init__(self) -> None:
        self.stated_classes = self.column_classes

    @property
    def gives_labels(self) -> bool:
        return self.values.ndim == 1

    @property
    def has_lone_probability(self) -> bool:
        """Whether a single column stands for both of two classes."""
        return len(self.column_classes) == 1

    def answers(self, true_classes: Array, all_classes: Array) -> Array:
        """Return the labels, or a column of probabilities for each of `all_classes`.

        `all_classes` may have more than the `true_classes`: those that only some model's labels
        name. Their probability is 0.
        """
        if self.gives_labels:
            return self._typed_labels(true_classes)
        if self.has_lone_probability:
            lone = expit(self.values) if self.is_logits else self.values
            probabilities = np.hstack([lone, 1 - lone])
            codes = [self.column_classes[0], 1 - self.column_classes[0]]
        else:
            weights = softmax(self.values, axis=1) if self.is_logits else self.values
            probabilities = weights / weights.sum(axis=1, keepdims=True)  # undoes their rounding
            codes = self.column_classes
        if codes == list(range(len(all_classes))):
            return probabilities
        answers = np.zeros((len(probabilities), len(all_classes)))
        answers[:, np.searchsorted(all_classes, true_classes[codes])] = probabilities
        return answers

    def description(self, classes: Array) -> str:
        """Say which columns were taken for what."""
        columns = ", ".join(self.columns)
        if self.columns[0].isdigit():
            columns = f"column {columns}"
        place = f" of {self.table}" if self.table.name else ""
        return f"took {columns}{place} for {self.meaning(classes)}"

    def meaning(self, classes: Array) -> str:
        """What its columns hold, in words."""
        if self.gives_labels:
            return "labels"
        labels = ", ".join(map(repr, classes[self.column_classes].tolist()))
        if self.has_lone_probability:
            return f"the {'logit' if self.is_logits else 'probability'} of {labels}"
        return f"the {'logits' if self.is_logits else 'probabilities'} of {labels}"

    def _typed_labels(self, classes: Array) -> Array:
        try:
            return self.values.astype(int if classes.dtype.kind == "i" else str)
        except ValueError as error:
            raise ValueError(
                f"the classes are whole numbers, but a prediction in column {self.stem!r} of "
                f"{self.table} is not: {error}"
            ) from None


def by_name(models: list[Model]) -> dict[str, Model]:
    """Name each model after its file, and after its column if the file has several models."""
    n_models_in = Counter(model.table for model in models)
    named: dict[str, Model] = {}
    for model in models:
        table = model.table
        parts = [table.name, table.model]
        if n_models_in[table] > 1:
            parts.append(model.stem)
        name = "/".join(filter(None, parts)) or model.stem or table.path.stem
        if name in named:
            raise ValueError(f"{named[name].table} and {table} both have a model {name!r}")
        named[name] = model
    return named


def read_costs(path: str | Path, names: Iterable[str]) -> dict[str, float]:
    """Return the cost of each named model.

    Parameters
    ----------
    path : str or Path
        The file of costs.
    names : iterable of str
        The models. The file may say `xgb` for a model that is named `oof_xgb`.
    """
    path = Path(path)
    is_mapping = path.suffix.lower() in (".json", ".yaml", ".yml") and path.is_file()
    by_name: dict[str, list[object]] = {}
    by_key: dict[str, list[object]] = {}
    for name, entry in _read_mapping(path) if is_mapping else _read_table(path):
        by_name.setdefault(name, []).append(entry)
        if key := model_key(name):
            by_key.setdefault(key, []).append(entry)
    costs = {}
    for name in names:
        entries = by_name.get(name) or by_key.get(model_key(name), [])
        if len(entries) != 1:
            raise ValueError(f"{path} has {'several costs' if entries else 'no cost'} for {name!r}")
        cost = number_of(entries[0])
        if cost is None or not 0 <= cost < float("inf"):
            raise ValueError(f"in {path}, the cost of {name!r} must be a number, 0 or more")
        costs[name] = cost
    return costs


def _read_mapping(path: Path) -> list[tuple[str, object]]:
    try:
        # JSON is YAML but for its tabs. The base loader leaves a name such as "no" as text.
        mapping = YAML(typ="base").load(read_text(path).replace("\t", " "))
    except YAMLError as error:
        raise ValueError(f"can't read {path}: {error}") from None
    if not isinstance(mapping, dict):
        raise ValueError(f"{path} should map each model's name to its cost")
    return list(mapping.items())


def _read_table(path: Path) -> list[tuple[str, object]]:
    cells = read_cells(path, ["model", "name", "cost"])
    numbers = read_numbers(cells, [])
    if cells.shape[1] != 2 or not numbers:
        raise ValueError(
            f"{path} should have two columns: a model's name, and its cost as a number"
        )
    cost_column = [name for name in cells if name in numbers][-1]
    _, costs = numbers[cost_column]
    names = cells.drop(columns=cost_column).iloc[:, 0]
    return list(zip(map(text_of, names), costs.tolist(), strict=True))
