"""Two runs side by side."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from coterie.report.drawing import png
from coterie.report.pages import render
from coterie.report.selection_figures import fronts
from coterie.report.statistics import LEVEL, accuracy_difference, holm
from coterie.study.results import Results
from coterie.study.running.files import file_digest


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
        shared = self.first.searches.keys() & self.second.searches.keys()
        figures = {"fronts": png(fronts, list(self._sides))} if shared else {}
        return render("comparison.html", comparison=self, figures=figures)

    @property
    def _sides(self) -> tuple[Results, Results]:
        return self.first, self.second
