"""The fusion paper's figure, and the rules' mean ranks."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from coterie.report.figures.drawing import BLUE, GREY, ORANGE, ladder, panels
from coterie.study.rankings import ORACLE


def accuracies(means: pd.DataFrame) -> Figure:
    """A panel per task, from (tasks, rules) accuracies."""
    rules = list(means.columns)
    figure, each = panels(means.index, 0.6 + 0.24 * len(rules), sharey=True)
    for axes, (_, row) in zip(each, means.iterrows(), strict=True):
        axes.scatter(
            100 * row, range(len(rules)), color=[_colour(rule) for rule in rules], zorder=3
        )
        if "single_best" in row:
            axes.axvline(100 * row["single_best"], color=GREY, ls=":")
        axes.set(xlabel="test accuracy (%)", ylim=(len(rules) - 0.4, -0.6))
        axes.set_yticks(range(len(rules)), rules)
    return figure


def ranks(summary: pd.DataFrame) -> Figure:
    ordered = summary["mean_rank"].dropna().sort_values(kind="stable")
    figure, axes = ladder(ordered.index, "mean rank (1 is best)")
    colours = [_colour(rule) for rule in ordered.index]
    axes.bar_label(
        axes.barh(np.arange(len(ordered)), ordered, color=colours), fmt="%.1f", padding=3
    )
    axes.grid(axis="y", visible=False)
    return figure


def _colour(rule: str) -> str:
    return {"stabilizer": ORANGE, ORACLE: GREY}.get(rule, BLUE)
