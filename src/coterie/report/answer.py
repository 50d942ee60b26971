"""A run's answer in plain sentences, for the terminal, the report and MLflow alike."""

import shlex
from functools import cached_property
from pathlib import Path

import numpy as np

from coterie.report.statistics import Score, difference
from coterie.report.text import counted, direction, first_few, listed, p_equals, sentence
from coterie.study.artifacts.methods import choice_order
from coterie.study.artifacts.results import Results
from coterie.study.scoring import ScoredRows
from coterie.study.shipped import metric_of_run, tested

_POOR_RECALL = 0.8  # of the accuracy
_SET_USES = {
    "training": "train the members",
    "optimization": "drive the search",
    "validation": "make the choice",
    "test": "only give the scores",
}


class Answer:
    """The shipped model of a run, and how it did on the test rows."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self.model = results.model
        self.about = results.about
        self.ensemble = self.model["ensemble"]
        self.metric = metric_of_run(results)

    @cached_property
    def rows(self) -> ScoredRows:
        return tested(self.results)

    @cached_property
    def score(self) -> Score:
        return Score.of_rows(self.rows, self.metric)

    @property
    def positive(self) -> str | None:
        """The positive class's name. More than two classes have none."""
        classes = self.about["classes"]
        return str(classes[self.metric.positive]) if len(classes) == 2 else None

    @property
    def source(self) -> str:
        return Path(self.results.settings.data.source).name

    @property
    def headline(self) -> str:
        score = self.metric.format(self.model[f"test_{self.metric.name}"])
        return (
            f"Use {self.ensemble['cardinality']} of the {self.model['pool_size']} members: "
            f"{score} test {self.metric.title}, on rows held out from {self.source}"
        )

    @property
    def details(self) -> list[str]:
        """What follows the headline, a short paragraph each."""
        return [
            *self._suspects,
            self._interval,
            self._rivals,
            *self._classes,
            *self._conditions,
            *self._hints,
        ]

    @property
    def origin(self) -> str:
        origin = f"Members, found by {self.ensemble['method']}"
        rule = self.model["rule"]
        return origin if rule == "auto" else f"{origin} and fused by {rule}"

    @property
    def members(self) -> str:
        return listed(self.ensemble["members"])

    @property
    def data(self) -> list[str]:
        """How the rows were used, in counts that add up, and what was noted in reading them."""
        sizes, uses = self.about["sizes"], _SET_USES
        if self.about.get("cross_fitted"):
            uses = {
                "training": "train the members and, in cross-validation, choose among them",
                "test": uses["test"],
            }
        parts = [f"{sizes[name]:,} {use}" for name, use in uses.items() if name in sizes]
        total = sum(sizes.get(name, 0) for name in uses)
        sentences = [
            f"Of {total:,} rows in {len(self.about['classes'])} classes, {'; '.join(parts)}."
        ]
        if copies := sizes.get("distorted"):
            sentences.append(f"{copies:,} distorted copies of the training rows were added.")
        return sentences + [sentence(note) for note in self.about["notes"]]

    @property
    def _suspects(self) -> list[str]:
        suspects = self.model.get("suspects", {})
        sentences = []
        if restating := suspects.get("restating"):
            first, *others = restating
            also = f" (so does each of {first_few(map(repr, others))})" if others else ""
            sentences.append(
                f"This score may be too good to be true: column {first!r} alone gives the class "
                f"away{also}. If it is not known when you predict, add --drop {shlex.quote(first)}"
            )
        if memorised := suspects.get("memorised"):
            sentences.append(
                "This score may be too good to be true: rows with the same value in column "
                f"{memorised[0]!r} nearly always have the same class, so the model can memorise "
                f"it. If the model is for new values, add --group {shlex.quote(memorised[0])}"
            )
        return sentences

    @property
    def _hints(self) -> list[str]:
        """The guesses made on reading the table, but for any that the suspects have settled."""
        hints = self.about.get("hints", [])
        if self.model.get("suspects", {}).get("memorised"):
            return [hint for hint in hints if "--group" not in hint]
        return hints

    @property
    def _interval(self) -> str:
        low, high = map(self.metric.format, self.rows.interval(self.metric))
        kind = "later test rows" if self.about.get("in_time_order") else "test rows"
        return (
            f"{direction(self.metric)} The 95% interval is {low} to {high}, from "
            f"{len(self.rows.truth):,} {kind} that no search, fit or choice saw."
        )

    @property
    def _rivals(self) -> str:
        metric, methods = self.metric, self.results.methods
        singles = [methods[name] for name in ("single", "mlp") if name in methods]
        single = min(singles, key=lambda method: choice_order(method.outcomes[0]))
        score = Score.of_method(single, metric.name)
        change = difference(score, self.score)
        if change.significant:
            verdict = f"the shipped model is {'better' if change.is_gain(metric) else 'worse'}"
        else:
            verdict = "the two are level, within chance"
        return (
            f"The best single model, {next(iter(single.outcomes[0]['members']))}, was also chosen "
            f"without the test rows. It scores {metric.format(score.value)} on them, so {verdict} "
            f"({p_equals(change.p)}). Knowing only how common each class is scores "
            f"{metric.format(self.rows.baseline().score(metric))}."
        )

    @property
    def _classes(self) -> list[str]:
        if self.positive is not None:
            found = recall_and_precision(self.rows, self.metric.positive, self.positive)
            return [f"The positive class is '{self.positive}'. {self._threshold}{found}"]
        worst = np.nanargmin(recall := self.rows.recall)
        if recall[worst] >= _POOR_RECALL * self.model["test_accuracy"]:
            return []
        label = self.about["classes"][worst]
        return [
            f"The hardest class is '{label}'. {recall_and_precision(self.rows, int(worst), label)}"
        ]

    @property
    def _threshold(self) -> str:
        threshold, decision = self.model.get("threshold", 0.5), self.model.get("decision")
        if threshold == 0.5 and not decision:
            return ""
        aims = {
            "miss_cost": "since a miss costs as much as {:g} false alarms",
            "min_precision": "to aim at a precision of at least {:.4g}",
            "min_recall": "to aim at a recall of at least {:.4g}",
        }
        aim = " ".join(aims[name].format(value) for name, value in (decision or {}).items())
        return (
            f"A row is flagged if its probability is above the threshold {threshold:.3g}, "
            f"{aim or f'which suits the {self.metric.title}'}. "
        )

    @property
    def _conditions(self) -> list[str]:
        settings, ensemble = self.results.settings, self.ensemble
        sentences = []
        if ensemble["method"] == "blend" and ensemble["cardinality"] == 1:
            sentences.append("The blend recalibrates its one member, which may change its score.")
        if settings.search.early_exit is not None:
            sentences.append(self._early_exit)
        if self.model.get("refitted"):
            sentences.append(
                "The score is from before the refit, in which the members were trained on all rows."
            )
        if settings.pool.from_mlflow:
            sentences.append("The score holds only if the rows are new to the models from MLflow.")
        if trusted := self.model.get("trusted"):
            sentences.append(f"Loading the model needs trusted={trusted}.")
        return [" ".join(sentences)] if sentences else []

    @property
    def _early_exit(self) -> str:
        asked = f"With early exit, a row asks {self.ensemble['members_asked']:.1f} members"
        if "validation_loss_without_exit" not in self.ensemble:
            return f"{asked} on average."
        without, shipped = (
            self.metric.format(self.metric.score_of(self.ensemble[key]))
            for key in ("validation_loss_without_exit", "validation_loss")
        )
        return (
            f"{asked} on average. In validation, the {self.metric.title} is {shipped} with early "
            f"exit and {without} without."
        )


def recall_and_precision(rows: ScoredRows, code: int, label: object) -> str:
    """Say how many rows of one class a model finds, and how many of those it flags are right."""
    is_real, is_flagged = rows.truth == code, rows.predicted == code
    hits = (is_real & is_flagged).sum()
    by_weight = "" if rows.weights is None else " by weight"

    def rate(name: str, value: float) -> str:
        return "" if np.isnan(value) else f" ({name} {value:.1%}{by_weight})"

    found = f"Of {counted(is_real.sum(), f'real {str(label)!r} row')} the model finds {hits:,}"
    found += rate("recall", rows.recall[code])
    if not is_flagged.any():
        return f"{found}; it flags no row."
    return (
        f"{found}; of the {is_flagged.sum():,} that it flags, {hits:,} "
        f"{'is' if hits == 1 else 'are'} real{rate('precision', rows.precision[code])}."
    )
