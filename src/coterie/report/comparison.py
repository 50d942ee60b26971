"""Two runs side by side: first their shipped models, then the detail."""

import filecmp
from dataclasses import dataclass
from functools import cached_property

from coterie.core.metrics import METRICS, Metric
from coterie.report.answer import Answer
from coterie.report.statistics import Estimate, Score, difference
from coterie.report.text import Table, p_value, setting, with_interval
from coterie.study.artifacts import catalogue
from coterie.study.artifacts.results import Results
from coterie.study.shipped import load_shipped, row_milliseconds


@dataclass
class Comparison:
    first: Results
    second: Results

    @property
    def sides(self) -> tuple[Results, Results]:
        return self.first, self.second

    @property
    def paired(self) -> bool:
        first, second = (side.about for side in self.sides)
        return any(
            key in first and first[key] == second.get(key) for key in ("test_rows", "test_lines")
        )

    @cached_property
    def conclusion(self) -> list[str]:
        """Which model is better, in the first run's metric, and whether by more than chance."""
        if lacking := [side.name for side in self.sides if "ship" in side.unusable]:
            return [f"{lacking[0]} has no usable model, so only the methods are compared."]
        metric, names = self._answers[0].metric, [side.name for side in self.sides]
        scores = [answer.score(metric) for answer in self._answers]
        gap = difference(*scores, paired=self.paired)
        ahead = int((gap.value > 0) == metric.greater_is_better)
        values = [metric.format(score.value) for score in scores]
        if scores[0].equals(scores[1]):
            verdict = (
                f"The two models do equally well: both have a test {metric.title} of {values[0]}."
            )
        elif gap.significant:
            verdict = (
                f"The model of {names[ahead]} is better: its test {metric.title} is "
                f"{values[ahead]}, against {values[1 - ahead]} for {names[1 - ahead]}, and the "
                f"difference is real ({_p(gap)})."
            )
        else:
            verdict = (
                f"Neither model is clearly better: test {metric.title} is {values[0]} for "
                f"{names[0]} and {values[1]} for {names[1]}, a difference that chance could give "
                f"({_p(gap)})."
            )
        sizes = [answer.ensemble["cardinality"] for answer in self._answers]
        costs = (
            f"The model of {names[0]} has {sizes[0]} member{'s' * (sizes[0] > 1)} and takes "
            f"{self._latencies[0]} for a row; that of {names[1]} has {sizes[1]} and takes "
            f"{self._latencies[1]}."
        )
        return [verdict, costs]

    @cached_property
    def models(self) -> Table | None:
        if any("ship" in side.unusable for side in self.sides):
            return None
        metric = self._answers[0].metric
        scores = [answer.score(metric) for answer in self._answers]
        changes = ["", with_interval(difference(*scores, paired=self.paired), metric)]
        rows = [
            [
                side.name,
                metric.format(score.value),
                change,
                str(ensemble["cardinality"]),
                latency,
                ensemble["method"],
            ]
            for side, score, change, latency in zip(
                self.sides, scores, changes, self._latencies, strict=True
            )
            for ensemble in [side.model["ensemble"]]
        ]
        headings = [
            "shipped model",
            f"test {metric.title}",
            "change, 95% interval",
            "members",
            "latency",
            "found by",
        ]
        return Table("Latency is for one row, timed just now on this machine.", headings, rows, 1)

    @cached_property
    def settings(self) -> Table:
        differing = self.first.settings.differences(self.second.settings)
        rows = [[key, *map(setting, values)] for key, values in differing.items()]
        return Table(
            "Settings that differ.", ["setting", self.first.name, self.second.name], rows, 2
        )

    @cached_property
    def methods(self) -> Table:
        """A row for each method that both runs have."""
        metric = METRICS[
            self.first.metric if self.first.metric == self.second.metric else "accuracy"
        ]
        scores = {
            name: [Score.of(side.methods[name], metric.name) for side in self.sides]
            for name in self._shared
        }
        differing = [name for name, pair in scores.items() if not pair[0].equals(pair[1])]
        rows = [
            self._method_row(name, pair, metric, len(differing)) for name, pair in scores.items()
        ]
        return Table(
            "Each method's means on the test rows. Intervals and p-values both have Bonferroni's "
            f"correction for the {len(differing)} whose results differ. Ambiguity is the share of "
            "members that disagree with the decision.",
            ["method", metric.title, "change, 95% interval", "p", "members", "ambiguity"],
            rows,
        )

    def _method_row(self, name: str, scores: list[Score], metric: Metric, family: int) -> list[str]:
        test = ["identical", ""]
        if not scores[0].equals(scores[1]):
            gap = difference(*scores, paired=self.paired, family=family)
            test = [with_interval(gap, metric), p_value(gap.p)]
        means = [side.summary.loc[name] for side in self.sides]
        return [
            name,
            " → ".join(metric.format(score.value) for score in scores),
            *test,
            " → ".join(f"{own['cardinality']:.1f}" for own in means),
            " → ".join(f"{own['test_ambiguity']:.1%}" for own in means),
        ]

    @cached_property
    def members(self) -> Table:
        rows = []
        for name in self._shared:
            methods = (side.methods[name] for side in self.sides)
            before, after = (own.outcomes[own.best]["members"] for own in methods)
            gained, lost = (
                [own for own in new if own not in old]
                for new, old in ((after, before), (before, after))
            )
            rows += [[name, ", ".join(gained), ", ".join(lost)]] * bool(gained or lost)
        caption = "Members gained and lost by each method's best replication."
        return Table(caption, ["method", "members gained", "members lost"], rows, 2)

    @property
    def notes(self) -> list[str]:
        notes = [
            "Both runs used the same test rows, so the tests are paired."
            if self.paired
            else "The runs used different test rows, so the tests are not paired."
        ]
        if self.first.metric != self.second.metric:
            titles = (f"{side.name} by {METRICS[side.metric].title}" for side in self.sides)
            notes.append(f"They were chosen by different metrics: {', '.join(titles)}.")
        ours, theirs = (side.fetch(catalogue.PREDICTIONS.path) for side in self.sides)
        if not filecmp.cmp(ours, theirs, shallow=False):
            notes.append(
                "The pools' predictions differ: members of one name may be different models."
            )
        for side, other in (self.sides, self.sides[::-1]):
            if only := [name for name in side.methods if name not in other.methods]:
                notes.append(f"Only {side.name} has {', '.join(only)}.")
        return notes

    def page(self) -> bytes:
        from coterie.report.figures.drawing import drawn  # the terminal needs no Matplotlib
        from coterie.report.figures.selection import fronts
        from coterie.report.pages import render

        shared = self.first.searches.keys() & self.second.searches.keys()
        figures = {"fronts": drawn(fronts, list(self.sides), panels=True)} if shared else {}
        return render("comparison.html", comparison=self, figures=figures)

    @cached_property
    def _answers(self) -> list[Answer]:
        return [Answer(side) for side in self.sides]

    @cached_property
    def _latencies(self) -> list[str]:
        models = map(load_shipped, self.sides)
        return [f"{row_milliseconds(own):.2f} ms" if own else "an unknown time" for own in models]

    @property
    def _shared(self) -> list[str]:
        return [name for name in self.first.methods if name in self.second.methods]


def _p(gap: Estimate) -> str:
    return "p < 0.001" if gap.p < 0.001 else f"p = {gap.p:.2g}"
