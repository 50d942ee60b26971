"""Which of two models is better, judged on the same rows in the first one's metric."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.core.metrics import Metric
from coterie.report.evaluation import DataFile, NewRows, class_codes, recoded
from coterie.report.statistics import Difference, Score, difference
from coterie.report.text import direction, p_equals, scored_class, sentence
from coterie.study.artifacts import catalogue
from coterie.study.artifacts.results import Results
from coterie.study.scoring import ScoredRows
from coterie.study.shipped import SavedModel, metric_of_run, tested

_LEAST_ROWS = 20
_LEAST_OF_A_CLASS = 5  # rows, or groups if there are any


@dataclass
class Verdict:
    """Two models' scores on the same rows; or an `obstacle`, which says why there are none."""

    names: list[str]
    obstacle: str = ""
    metric: Metric | None = None
    scores: list[Score] = field(default_factory=list)
    rows: str = ""  # which rows were scored, in words
    notes: list[str] = field(default_factory=list)

    @cached_property
    def change(self) -> Difference:
        """The second model's score less the first's."""
        return difference(*self.scores)  # type: ignore[arg-type]

    @property
    def outcome(self) -> str:
        """The second model is "better", "worse" or "level"; "unknown" if it can't be judged."""
        if self.metric is None:
            return "unknown"
        if not self.change.significant:
            return "level"
        return "better" if self.change.is_gain(self.metric) else "worse"

    @property
    def headline(self) -> str:
        if self.metric is None:
            return f"There is no verdict, because {self.obstacle}."
        names, title = self.names, self.metric.title
        values = [self.metric.format(score.value) for score in self.scores]
        if self.scores[0].equals(self.scores[1]):
            return (
                f"The two models do equally well: {self.rows}, the {title} of both is {values[0]}."
            )
        if self.outcome == "level":
            return (
                f"Neither model is clearly better: {self.rows}, the {title} is {values[0]} for "
                f"{names[0]} and {values[1]} for {names[1]}, a difference that chance could give "
                f"({p_equals(self.change.p)})."
            )
        winner, loser = (1, 0) if self.outcome == "better" else (0, 1)
        return (
            f"The model of {names[winner]} is better: {self.rows}, its {title} is "
            f"{values[winner]}, against {values[loser]} for {names[loser]}, and the difference is "
            f"real ({p_equals(self.change.p)})."
        )

    def as_json(self) -> dict[str, Any]:
        content: dict[str, Any] = {"verdict": self.outcome, "summary": self.headline}
        content |= {"models": self.names, "notes": self.notes}
        if self.metric is None:
            return content | dict.fromkeys(["metric", "scores", "difference", "interval", "p"])
        return content | {
            "metric": self.metric.name,
            "scores": [score.value for score in self.scores],
            "difference": self.change.value,
            "interval": [self.change.low, self.change.high],
            "p": self.change.p,
        }


def have_same_test_rows(first: Results, second: Results) -> bool:
    digests = ("test_rows", "test_lines")
    return any(key in first.about and first.about[key] == second.about.get(key) for key in digests)


def _common_test_rows(first: Results, second: Results) -> list[Array] | None:
    """Where the rows that both runs tested on are among each one's; None unless most are common.

    Runs on one file may differ in a few, as when dropping a column makes two rows equal.
    """
    runs = [first, second]
    if have_same_test_rows(first, second):
        return [np.arange(run.about["sizes"]["test"]) for run in runs]
    files = [run.read(catalogue.DATA_FINGERPRINT)["content"] for run in runs]
    if files[0] != files[1] or first.settings.data.sheet != second.settings.data.sheet:
        return None
    ours, theirs = (run.read(catalogue.SPLITS) for run in runs)
    if not all(np.array_equal(ours[key], theirs[key]) for key in ("truth", "source_rows")):
        return None
    common, *places = np.intersect1d(ours["test"], theirs["test"], return_indices=True)
    return places if len(common) > max(len(ours["test"]), len(theirs["test"])) / 2 else None


def on_test_rows(first: Results, second: Results) -> Verdict:
    """Judge two runs by their stored answers, if those are for the same rows."""
    runs = [first, second]
    names = [run.name for run in runs]
    if obstacle := _lacking_model(runs):
        return Verdict(names, obstacle)
    if (common := _common_test_rows(first, second)) is None:
        advice = "To score both on rows that are new to both, add --on DATA."
        return Verdict(names, "the two runs were tested on different rows", notes=[advice])
    classes = _all_classes(*(run.about["classes"] for run in runs))
    ours, theirs = (tested(run).take(indices) for run, indices in zip(runs, common, strict=True))
    groups = theirs.groups if ours.groups is None else ours.groups
    both = []
    for run, rows in ((first, ours), (second, theirs)):
        answers = recoded(rows.probabilities, rows.predicted, run.about["classes"], classes)
        both.append(ScoredRows(ours.truth, *answers, ours.weights, groups))
    notes = ["Both models are scored on the same rows, so the tests are paired."]
    where = f"on their {len(both[0].truth):,} common test rows"
    return _judged(names, both, metric_of_run(first), classes, where, notes)


def on_new_rows(models: list[SavedModel], file: DataFile) -> Verdict:
    """Judge two models by their answers for a file's rows."""
    names = [saved.name for saved in models]
    if obstacle := _lacking_model([saved.results for saved in models if saved.results]):
        return Verdict(names, obstacle)
    if closed := [saved.name for saved in models if saved.model is None]:
        return Verdict(names, f"the model of {closed[0]} holds types that need --trust")
    ours, theirs = (np.asarray(saved.model.classes_).tolist() for saved in models)
    if (class_codes(theirs, ours) >= 0).sum() < 2:
        return Verdict(names, "the two models predict different classes")
    classes = _all_classes(ours, theirs)
    first = NewRows(models[0], file)
    second = NewRows(models[1], replace(file, target=first.target))
    if first.target is None:
        target = models[0].record["target"]
        return Verdict(names, f"{file.path} has no classes in a column {target!r}")
    if not np.array_equal(first.truth(classes), second.truth(classes)):
        return Verdict(names, f"the two models read different rows from {file.path}")

    notes = []
    for new in (first, second):
        seen = new.saved.share_seen(new.cells)
        if seen:
            name = new.saved.name
            return Verdict(names, f"{name} was trained on {seen:.0%} of the rows of {file.path}")
        if seen is None:
            notes.append(f"nothing shows whether these rows are new to {new.saved.name}")
    first.groups = second.groups = (first if models[0].record["group"] else second).groups
    first.weights = second.weights = (first if models[0].record["weight"] else second).weights
    both = [new.scored(classes) for new in (first, second)]
    metric = first.metric(
        models[0].record["metric"] or models[1].record["metric"], classes, both[0]
    )
    notes = [sentence(note) for note in dict.fromkeys([*first.notes, *second.notes, *notes])]
    where = f"on {len(both[0].truth):,} rows of {file.path}"
    return _judged(names, both, metric, classes, where, notes)


def _lacking_model(runs: list[Results]) -> str:
    return next((f"{run.name} has no usable model" for run in runs if "ship" in run.unusable), "")


def _all_classes(first: list[Any], second: list[Any]) -> list[Any]:
    """The first model's classes, which so keep their codes, then those that only the second has."""
    codes = class_codes(second, first)
    return first + [label for label, code in zip(second, codes, strict=True) if code < 0]


def _judged(
    names: list[str],
    both: list[ScoredRows],
    metric: Metric,
    classes: list[Any],
    where: str,
    notes: list[str],
) -> Verdict:
    if not _are_enough(both[0]):
        obstacle = (
            f"the rows are too few: it takes {_LEAST_ROWS}, and two classes with "
            f"{_LEAST_OF_A_CLASS} rows or groups each"
        )
        return Verdict(names, obstacle, notes=notes)
    scores = [Score.of_rows(rows, metric) for rows in both]
    notes = [direction(metric), *scored_class(metric, classes), *notes]
    return Verdict(names, "", metric, scores, where, notes)


def _are_enough(rows: ScoredRows) -> bool:
    sizes = np.bincount(rows.truth)
    if rows.groups is not None:
        sizes = pd.Series(rows.groups).groupby(rows.truth).nunique().to_numpy()
    return len(rows.truth) >= _LEAST_ROWS and int((sizes >= _LEAST_OF_A_CLASS).sum()) >= 2
