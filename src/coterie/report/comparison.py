"""Two runs side by side."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from coterie.report.drawing import BLUE, ORANGE, draw_front, log_axis, png
from coterie.report.pages import render
from coterie.report.statistics import LEVEL, accuracy_difference, holm
from coterie.study.results import Results
from coterie.study.running.files import file_digest

_PANELS = 3  # side by side


@dataclass
class Comparison:
    first: Results
    second: Results

    @property
    def paired(self) -> bool:
        return self.first.about["test_rows"] == self.second.about["test_rows"]

    @cached_property
    def settings(self) -> list[tuple[str, Any, Any]]:
        """Those that differ."""
        first, second = (
            pd.json_normalize(side.settings.model_dump()).iloc[0].to_dict() for side in self._sides
        )
        return [
            (key, first.get(key), second.get(key))
            for key in first | second
            if first.get(key) != second.get(key)
        ]

    @cached_property
    def methods(self) -> list[dict[str, Any]]:
        """A row for each method that both runs have. Members are those of the best replications."""
        rows = []
        for name in (name for name in self.first.methods if name in self.second.methods):
            first, second = (side.methods[name] for side in self._sides)
            before, after = (own.outcomes[own.best]["members"] for own in (first, second))
            rows.append(
                {
                    "name": name,
                    "first": first.table.mean(),
                    "second": second.table.mean(),
                    "difference": accuracy_difference(first, second, paired=self.paired),
                    "gained": [member for member in after if member not in before],
                    "lost": [member for member in before if member not in after],
                }
            )
        adjusted = holm([row["difference"].p for row in rows])
        return [
            row | {"holm": p, "significant": p < LEVEL}
            for row, p in zip(rows, adjusted, strict=True)
        ]

    @property
    def notes(self) -> list[str]:
        notes = [
            "Both runs used the same test rows, so the tests are paired."
            if self.paired
            else "The runs used different test rows, so the tests are not paired."
        ]
        if len({file_digest(side.fetch("predictions.npz")) for side in self._sides}) > 1:
            notes.append(
                "The pools' predictions differ: members of one name may be different models."
            )
        for side, other in (self._sides, self._sides[::-1]):
            if only := [name for name in side.methods if name not in other.methods]:
                notes.append(f"Only {side.name} has {', '.join(only)}.")
        return notes

    def page(self) -> bytes:
        shared = [name for name in self.first.searches if name in self.second.searches]
        figures = {"fronts": png(self._fronts, shared)} if shared else {}
        return render("comparison.html", comparison=self, figures=figures)

    def _fronts(self, names: list[str]) -> Figure:
        lines = -(-len(names) // _PANELS)
        figure = Figure((9, 0.8 + 2.4 * lines))
        for at, name in enumerate(names, 1):
            axes = figure.add_subplot(lines, min(len(names), _PANELS), at, title=name)
            for side, colour, line in zip(self._sides, (BLUE, ORANGE), ("-", "--"), strict=True):
                draw_front(axes, side.searches[name].front(), side.name, color=colour, ls=line)
            if axes.get_xlim()[1] > 10 * max(axes.get_xlim()[0], 1):
                log_axis(axes)
        figure.legend(
            axes.lines, [side.name for side in self._sides], loc="outside upper right", ncols=2
        )
        figure.supxlabel("members")
        figure.supylabel("validation accuracy (%)")
        return figure

    @property
    def _sides(self) -> tuple[Results, Results]:
        return self.first, self.second
