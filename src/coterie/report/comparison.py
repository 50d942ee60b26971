"""Two runs side by side: the verdict on their models, then their settings and their methods."""

import filecmp
from dataclasses import dataclass
from functools import cached_property

from coterie.core.metrics import ACCURACY, METRICS, Metric
from coterie.report.statistics import Score, difference
from coterie.report.text import Table, first_few, p_value, setting, with_interval
from coterie.report.verdict import Verdict, have_same_test_rows
from coterie.study.artifacts import catalogue
from coterie.study.artifacts.results import Results
from coterie.study.shipped import SavedModel, row_milliseconds


@dataclass
class Comparison:
    """What `coterie compare` shows. A table that there is nothing to put in has no rows."""

    sides: list[SavedModel]  # whose `model` is None if it could not be opened
    verdict: Verdict
    is_on_test_rows: bool = True  # or else on new rows, for which the methods have no scores

    @cached_property
    def runs(self) -> list[Results]:
        """Both sides' results; none if either is a bare model."""
        runs = [side.results for side in self.sides if side.results]
        return runs if len(runs) == len(self.sides) else []

    @cached_property
    def shared_methods(self) -> list[str]:
        """The methods of both runs. Their scores compare only on the same test rows."""
        if not (self.is_on_test_rows and self.runs and have_same_test_rows(*self.runs)):
            return []
        return [name for name in self.runs[0].methods if name in self.runs[1].methods]

    @cached_property
    def method_metric(self) -> Metric:
        """The runs' metric if they agree on it, or else accuracy, which every method stores."""
        first, second = (METRICS[run.metric] for run in self.runs)
        positives = {run.model.get("positive", 1) for run in self.runs if _has_model(run)}
        agree = first == second and not (first.of_positive_class and len(positives) > 1)
        return first if agree else ACCURACY

    @cached_property
    def models(self) -> Table:
        verdict = self.verdict
        columns = {"shipped model": verdict.names}
        if metric := verdict.metric:
            columns[metric.title] = [metric.format(score.value) for score in verdict.scores]
            columns["change, 95% interval"] = ["", with_interval(verdict.change, metric)]
        if self.runs and all(map(_has_model, self.runs)):
            if not metric:
                columns["on its own test rows"] = [*map(_stored_score, self.runs)]
            columns["members"] = [str(run.model["ensemble"]["cardinality"]) for run in self.runs]
        columns["latency"] = [_latency(side) for side in self.sides]
        rows = [list(row) for row in zip(*columns.values(), strict=True)]
        return Table("Latency is for one row, timed just now on this machine.", [*columns], rows)

    @cached_property
    def settings(self) -> Table:
        differing = self.runs[0].settings.differences(self.runs[1].settings) if self.runs else {}
        rows = [[key, *map(setting, values)] for key, values in differing.items()]
        return Table("Settings that differ.", ["setting", *self.verdict.names], rows, words=2)

    @cached_property
    def methods(self) -> Table:
        if not self.shared_methods:
            return Table("", [], [])
        metric = self.method_metric
        scores = {
            name: [Score.of_method(run.methods[name], metric.name) for run in self.runs]
            for name in self.shared_methods
        }
        differing = sum(not first.equals(second) for first, second in scores.values())
        shipped = {run.model["ensemble"]["method"] for run in self.runs if _has_model(run)}
        rows = []
        for name, (first, second) in scores.items():
            test = ["identical", ""]
            if not first.equals(second):
                change = difference(first, second, comparisons=differing)
                test = [with_interval(change, metric), p_value(change.p)]
            means = [run.summary.loc[name] for run in self.runs]
            rows.append(
                [
                    f"{name} (shipped)" if name in shipped else name,
                    f"{metric.format(first.value)} → {metric.format(second.value)}",
                    *test,
                    " → ".join(f"{mean['cardinality']:.1f}" for mean in means),
                    " → ".join(f"{mean['test_ambiguity']:.1%}" for mean in means),
                ]
            )
        caption = "Each method's means on the runs' test rows."
        if any(run.metric != metric.name for run in self.runs):
            caption += " They are in accuracy, the one score that both runs stored for each method."
        tests = ["change, 95% interval", "p"]
        if differing > 1:
            tests = ["change, corrected interval", "corrected p"]
            caption += (
                f" Since {differing} methods differ, intervals and p-values have Bonferroni's "
                "correction, and are larger than in the verdict, which tests one pair of models."
            )
        marked = next((at for at, name in enumerate(scores) if name in shipped), None)
        headings = ["method", metric.title, *tests, "members", "ambiguity"]
        return Table(caption, headings, rows, marked=marked)

    def members(self, most: int = 1_000) -> Table:
        """The members that each method gained and lost, of which a cell names at `most` so many."""
        rows = []
        for name in self.shared_methods:
            methods = (run.methods[name] for run in self.runs)
            before, after = (method.outcomes[method.best]["members"] for method in methods)
            gained = [member for member in after if member not in before]
            lost = [member for member in before if member not in after]
            if gained or lost:
                rows.append([name, first_few(gained, most), first_few(lost, most)])
        caption = "Members gained and lost by each method's best replication."
        return Table(caption, ["method", "members gained", "members lost"], rows, words=2)

    @cached_property
    def notes(self) -> list[str]:
        notes = list(self.verdict.notes)
        if not self.runs:
            return notes
        first, second = self.runs
        if not self.settings.rows:
            notes.append("The settings are the same.")
        if first.metric != second.metric:
            titles = (f"{run.name} by {METRICS[run.metric].title}" for run in self.runs)
            notes.append(f"The models were chosen by different metrics: {', '.join(titles)}.")
        if not self.shared_methods:
            return notes
        ours, theirs = (run.fetch(catalogue.PREDICTIONS.path) for run in self.runs)
        if not filecmp.cmp(ours, theirs, shallow=False):
            notes.append("The pools differ: members of one name may be different models.")
        for run in self.runs:
            if only := [name for name in run.methods if name not in self.shared_methods]:
                notes.append(f"Only {run.name} has {', '.join(only)}.")
        return notes

    def page(self) -> bytes:
        from coterie.report import figures  # the terminal needs no Matplotlib
        from coterie.report.drawing import drawn
        from coterie.report.page import render

        pictures = {}
        searches = [name for name in self.shared_methods if name in self.runs[0].searches]
        if searches and all(run.metric == self.method_metric.name for run in self.runs):
            pictures["fronts"] = drawn(figures.fronts, self.runs, panels=True)
        return render("comparison.html", comparison=self, figures=pictures)


def _has_model(run: Results) -> bool:
    return "ship" not in run.unusable


def _stored_score(run: Results) -> str:
    metric = METRICS[run.model["metric"]]
    return f"{metric.format(run.model[f'test_{metric.name}'])} {metric.title}"


def _latency(side: SavedModel) -> str:
    if not side.is_from_run:
        return "unknown"
    return f"{row_milliseconds(side.model):.3g} ms"
