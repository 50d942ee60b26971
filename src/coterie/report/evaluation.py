"""A saved model on a new file: its score there, and the columns that have drifted."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.core.checks import require_choice
from coterie.core.metrics import METRICS, Metric
from coterie.report.answer import recall_and_precision
from coterie.report.text import counted, direction, first_few, sentence
from coterie.serving.drift import drifted_columns, sampled
from coterie.serving.rows import first_step, predictions, read_rows, takes_cells, takes_images
from coterie.study.scoring import ScoredRows
from coterie.study.shipped import SavedModel
from coterie.tables.cells import MISSING, spelling_key, text_of
from coterie.tables.columns import number_column
from coterie.tables.files import read_cells
from coterie.tables.headers import find_column, name_key
from coterie.tables.roles import read_groups, read_weights
from coterie.tables.schema import TableSchema


@dataclass(frozen=True)
class DataFile:
    """A user's file, with the options of the command that say how to read it."""

    path: Path
    target: str | None = None
    header: bool | None = None
    sheet: str | None = None


class NewRows:
    """A file as one model reads it.

    Attributes
    ----------
    inputs : DataFrame or array
        What the model predicts from.
    cells : DataFrame
        All the file's columns, as written.
    target : str or None
        The column of classes, if the file has one.
    notes : list of str
        What was left out or assumed.
    """

    target: str | None

    def __init__(self, saved: SavedModel, file: DataFile) -> None:
        self.saved, self.file = saved, file
        self.notes: list[str] = []
        model = saved.model
        if takes_images(model):
            from coterie.images.reading import open_digits  # which tables have no need to load

            digits = open_digits(file.path)
            self.inputs: Any = digits.images(np.arange(len(digits.labels)))
            self.cells, self.target = pd.DataFrame({"labels": digits.labels}), "labels"
        elif takes_cells(model):
            schema = first_step(model)
            self.cells = schema.read(file.path, file.header, sheet=file.sheet, allow_unknown=True)
            self.inputs = self.cells
            if file.target:
                self.target = find_column(self.cells, file.target)
            else:
                self.target = self._column_named(saved.record["target"])
        else:
            self._read_for_estimator()

    def _read_for_estimator(self) -> None:
        """A model from Python doesn't know its class column: it is the one that is no feature."""
        model, file = self.saved.model, self.file
        names = [str(name) for name in getattr(model, "feature_names_in_", [])]
        self.cells = read_cells(file.path, names, file.header, every_row=True, sheet=file.sheet)
        others = self.cells.columns.difference(names)
        if not file.target and (not names or len(others) != 1):
            raise ValueError(
                f"{self.saved.name} was saved from Python, so it knows neither its class column "
                "nor its training table; name the class column with --target"
            )
        self.target = find_column(self.cells, file.target or others[0])
        if names:
            self.inputs = read_rows(model, file.path, file.header, sheet=file.sheet)
            return
        numbers = self.cells.drop(columns=self.target)
        schema = TableSchema([*numbers], "", [*map(number_column, numbers.columns)])
        self.inputs = schema.transform(numbers).to_numpy()

    def _column_named(self, name: str | None) -> str | None:
        """The file's column of that name, in any spelling, unless it is absent or empty."""
        if name is None or name_key(name) not in map(name_key, self.cells.columns):
            return None
        found = find_column(self.cells, name)
        is_filled = any(text_of(cell) not in MISSING for cell in self.cells[found].unique())
        return found if is_filled else None

    def _role(self, role: str, otherwise: str) -> str | None:
        name = self.saved.record[role]
        found = self._column_named(name)
        if name and not found:
            self.notes.append(f"the file lacks the {role} column {name!r}, so {otherwise}")
        return found

    @cached_property
    def groups(self) -> Array | None:
        name = self._role("group", "its rows are taken to be independent")
        return read_groups(self.cells[name], self.notes) if name else None

    @cached_property
    def weights(self) -> Array | None:
        name = self._role("weight", "its rows count equally")
        return read_weights(self.cells, name) if name else None

    def truth(self, classes: Sequence[Any]) -> Array:
        """Each row's position among `classes`, or -1 if its class is not given."""
        positions, cells = pd.factorize(self.cells[self.target], use_na_sentinel=False)
        codes = class_codes(cells, classes)
        if unknown := [text for text in map(text_of, cells[codes < 0]) if text not in MISSING]:
            raise ValueError(
                f"column {self.target!r} of {self.file.path} has {first_few(map(repr, unknown))}, "
                f"which is none of the model's classes: {first_few(map(repr, classes), 10)}"
            )
        return codes[positions]

    def scored(self, classes: Sequence[Any]) -> ScoredRows:
        """The model's answers for the rows with a class and a weight, in the codes of `classes`."""
        truth = self.truth(classes)
        is_labelled = truth >= 0
        if not is_labelled.all():
            unlabelled = counted(int((~is_labelled).sum()), "row")
            self.notes.append(f"left out {unlabelled} with no {self.target!r}")
        is_counted = is_labelled if self.weights is None else is_labelled & (self.weights > 0)
        if not is_counted.any():
            raise ValueError(f"no row of {self.file.path} has both a class and a weight above 0")
        answers = predictions(self.saved.model, self.inputs)
        known = np.asarray(self.saved.model.classes_)
        predicted = pd.Index(known).get_indexer(answers["label"])
        probabilities = answers.iloc[:, 1:].to_numpy(float)
        probabilities, predicted = recoded(probabilities, predicted, known.tolist(), classes)
        rows = ScoredRows(truth, probabilities, predicted, self.weights, self.groups)
        return rows.take(np.flatnonzero(is_counted))

    def metric(self, name: str | None, classes: Sequence[Any], rows: ScoredRows) -> Metric:
        """The metric of that name, or else the model's, for the model's positive class."""
        name = name or self.saved.record["metric"] or "accuracy"
        require_choice("metric", name, METRICS)
        counts = pd.Series(np.bincount(rows.truth, minlength=len(classes)), classes)
        return METRICS[name].for_positive(list(classes).index(self.saved.positive_label(counts)))

    def drifted(self) -> dict[str, str] | None:
        """What has changed in each column that has drifted; None if the model can't tell."""
        if (summaries := self.saved.record["columns"]) is None:
            return None
        schema = self.saved.model[0]
        dates = [name for name, kind in schema.kinds.items() if kind == "date"]
        cells, groups = sampled(self.cells, self.groups)
        return drifted_columns(summaries, schema.transform(cells), groups, dates)


def recoded(
    probabilities: Array, predicted: Array, known: Sequence[Any], classes: Sequence[Any]
) -> tuple[Array, Array]:
    """A model's answers in the codes of `classes`, of which it may have `known` only some."""
    codes = class_codes(known, classes)
    widened = np.zeros((len(probabilities), len(classes)))
    widened[:, codes] = probabilities
    return widened, codes[predicted]


def class_codes(labels: Iterable[Any], classes: Sequence[Any]) -> Array:
    """Each label's position among `classes`, or -1. 1.0 is the class 1, and YES the class yes."""
    exact = {text_of(label): code for code, label in enumerate(classes)}
    loose = {_class_key(text): code for text, code in exact.items()}
    texts = map(text_of, labels)
    return np.array([exact.get(text, loose.get(_class_key(text), -1)) for text in texts], int)


def _class_key(text: str) -> str | float:
    return float(text) if re.fullmatch(r"[+-]?\d+(\.0+)?", text) else spelling_key(text)


class Evaluation:
    """What `coterie evaluate` reports. Without a class column, the scores are None."""

    def __init__(self, saved: SavedModel, file: DataFile, metric: str | None = None) -> None:
        self.saved = saved
        self.new = NewRows(saved, file)
        self.drifted = self.new.drifted()
        self.rows: ScoredRows | None = None
        self.score: float | None = None
        self.interval: tuple[float, float] | None = None
        if self.new.target is not None:
            classes = np.asarray(saved.model.classes_).tolist()
            self.rows = self.new.scored(classes)
            self.metric = self.new.metric(metric, classes, self.rows)
            if self.metric.per_row or np.ptp(self.rows.truth) > 0:  # others need two classes
                self.score = self.rows.score(self.metric)
                self.interval = self.rows.interval(self.metric)
        elif self.drifted is None:
            raise ValueError(
                f"there is nothing to evaluate: {file.path} has no classes in a column "
                f"{saved.record['target']!r}, and {self._why_no_drift}"
            )
        else:
            self.metric = METRICS[saved.record["metric"]]
        is_comparable = self.metric.name == saved.record["metric"]
        self.stored_score = saved.record["score"] if is_comparable else None

    def as_json(self) -> dict[str, Any]:
        return {
            "metric": self.metric.name,
            "score": self.score,
            "interval": self.interval,
            "stored_score": self.stored_score,
            "drifted": None if self.drifted is None else list(self.drifted),
            "drift": self.drifted,
            "rows": len(self.new.cells if self.rows is None else self.rows.truth),
            "notes": self.notes,
        }

    def lines(self) -> list[str]:
        return [*self._scores, *self._drift, *self.notes]

    @cached_property
    def notes(self) -> list[str]:
        notes = list(self.new.notes)
        if self.drifted is None:
            notes.append(f"drift was not checked, since {self._why_no_drift}")
        if self.rows is not None and (seen := self.saved.share_seen(self.new.cells)):
            notes.append(f"the model was trained on {seen:.0%} of these rows, which flatters it")
        return [sentence(note) for note in notes]

    @property
    def _scores(self) -> list[str]:
        metric, path = self.metric, self.new.file.path
        if self.rows is None:
            target = self.saved.record["target"]
            return [f"{path} has no classes in a column {target!r}, so there is no score."]
        if self.score is None or self.interval is None:
            return [f"The rows of {path} are all of one class, so they have no {metric.title}."]
        low, high = self.interval
        lines = [
            f"On {counted(len(self.rows.truth), 'row')} of {path}, the {metric.title} is "
            f"{metric.format(self.score)}. The 95% interval is {metric.format(low)} to "
            f"{metric.format(high)}. {direction(metric)}",
            self._stored(low, high),
        ]
        if len(classes := self.saved.model.classes_) == 2:
            label = classes[metric.positive]
            found = recall_and_precision(self.rows, metric.positive, label)
            lines.append(f"The positive class is '{label}'. {found}")
        return lines

    def _stored(self, low: float, high: float) -> str:
        """Both scores are uncertain, so a change is clear only if their intervals are apart."""
        metric = self.metric
        if self.stored_score is None:
            return f"The model holds no {metric.title} from its training to compare with."
        stored = f"On its own test rows the model scored {metric.format(self.stored_score)}"
        if (interval := self.saved.record["interval"]) is None:
            return f"{stored}."
        stored += " ({} to {})".format(*map(metric.format, interval))
        if low <= interval[1] and interval[0] <= high:
            return f"{stored}. The intervals overlap, so there is no clear change."
        is_better = (low > interval[1]) == metric.greater_is_better
        return f"{stored}. It does clearly {'better' if is_better else 'worse'} on these."

    @property
    def _drift(self) -> list[str]:
        if self.drifted is None:
            return []
        if not self.drifted:
            return ["No column has drifted since training."]
        return [
            f"Drift since training, in {counted(len(self.drifted), 'column')}:",
            *(f"  {name}: {change}" for name, change in self.drifted.items()),
        ]

    @property
    def _why_no_drift(self) -> str:
        if takes_images(self.saved.model):
            return "images have no columns"
        if self.saved.is_from_run:
            return "this file is from an older release, and was given without its run's folder"
        return "a model saved from Python holds no summaries of its table"
