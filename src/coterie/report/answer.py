"""A run's answer in plain sentences, for the terminal, the report and MLflow alike."""

from functools import cached_property

import numpy as np

from coterie.core import Array
from coterie.core.metrics import METRICS, Metric
from coterie.report.statistics import Score, interval, share_interval
from coterie.report.text import listed, scored_class
from coterie.study.artifacts.methods import choice_order
from coterie.study.artifacts.results import Results
from coterie.study.scoring import score_parts
from coterie.study.shipped import tested

_POOR_RECALL = 0.8  # of the accuracy


class Answer:
    """The shipped model, and how it did on the test rows."""

    def __init__(self, results: Results) -> None:
        self.results, self.model, self.about = results, results.model, results.about
        self.metric, self.ensemble = METRICS[self.model["metric"]], self.model["ensemble"]

    @cached_property
    def rows(self) -> dict[str, Array]:
        return tested(self.results)

    def score(self, metric: Metric) -> Score:
        rows = self.rows["truth"], self.rows["probabilities"], self.rows.get("weights")
        return Score(metric.score(*rows), score_parts(metric, *rows, self.rows.get("groups")))

    @cached_property
    def confusion(self) -> Array:
        """(true, predicted) classes: the rows' total weight."""
        size = len(self.about["classes"])
        cells = self.rows["truth"].astype(int) * size + self.rows["probabilities"].argmax(axis=1)
        return np.bincount(cells, self.rows.get("weights"), size**2).reshape(size, size)

    @cached_property
    def recall(self) -> Array:
        """NaN for a class that the test rows lack."""
        with np.errstate(invalid="ignore"):
            return self.confusion.diagonal() / self.confusion.sum(axis=1)

    def baseline(self, metric: Metric) -> float:
        """The score of always giving the classes' shares, and so the commonest class."""
        shares = self.confusion.sum(axis=1) / self.confusion.sum()
        constant = np.broadcast_to(shares, self.rows["probabilities"].shape)
        return metric.score(self.rows["truth"], constant, self.rows.get("weights"))

    @property
    def _singles(self) -> list[str]:
        """The single models of every kind with their test scores, the best on validation first."""
        methods, score = self.results.methods, f"test_{self.metric.name}"
        outcomes = (methods[name].outcomes[0] for name in ("single", "mlp") if name in methods)
        return [
            f"{next(iter(own['members']))}, scores {self.metric.format(own[score])}"
            for own in sorted(outcomes, key=choice_order)
        ]

    @property
    def headline(self) -> str:
        score = self.metric.format(self.model[f"test_{self.metric.name}"])
        return (
            f"Use {self.ensemble['cardinality']} of the {self.model['pool_size']} members: "
            f"{score} test {self.metric.title} on {self.about['name']}"
        )

    @property
    def _interval(self) -> tuple[float, float]:
        score, truth = self.score(self.metric), self.rows["truth"]
        if not self.metric.greater_is_better:
            _, low, high, _ = interval(score)
            return max(low, 0), high
        # A metric that is no mean over the rows rests on those of the rarest class.
        count = len(truth) if self.metric.per_row else np.unique_counts(truth).counts.min()
        groups = self.rows.get("groups")
        return share_interval(score, count if groups is None else min(count, len(set(groups))))

    @property
    def details(self) -> list[str]:
        metric, (low, high) = self.metric, self._interval
        sentences = [
            f"The 95% interval is {metric.format(low)} to {metric.format(high)}, from "
            f"{self.about['sizes']['test']:,} {'later ' * self.about.get('in_time_order', False)}"
            "rows that no search, fit or choice saw.",
            f"On those rows the best single model, {'; another, '.join(self._singles)}; and the "
            f"majority-class baseline {metric.format(self.baseline(metric))}.",
        ]
        sentences += scored_class(metric, self.about["classes"])
        worst = np.nanargmin(self.recall)
        if self.recall[worst] < _POOR_RECALL * self.model["test_accuracy"]:
            label = self.about["classes"][worst]
            sentences.append(f"Its recall of class {label} is only {self.recall[worst]:.0%}.")
        return sentences + self._conditions + self.about.get("hints", [])

    @property
    def _conditions(self) -> list[str]:
        settings, asked = self.results.settings, self.ensemble.get("members_asked", 0)
        conditions = {
            "The blend recalibrates its one member, so it may score otherwise than that alone.": (
                self.ensemble["method"] == "blend" and self.ensemble["cardinality"] == 1
            ),
            f"With early exit, a row asks {asked:.1f} members on average.": (
                settings.search.early_exit is not None
            ),
            "The score is from before the refit: the members were then trained on all rows.": (
                self.model.get("refitted")
            ),
            "The score holds only if all these rows are new to the models from MLflow.": (
                settings.pool.from_mlflow
            ),
            f"Loading the model needs trusted={self.model.get('trusted')}.": self.model.get(
                "trusted"
            ),
        }
        return [sentence for sentence, holds in conditions.items() if holds]

    @property
    def origin(self) -> str:
        rule = self.model["rule"]
        return f"Members, found by {self.ensemble['method']}" + f" and fused by {rule}" * (
            rule != "auto"
        )

    @property
    def members(self) -> str:
        return listed(self.ensemble["members"])
