"""The two papers' figures, and those that compare the searches and the fusion rules."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from coterie.core.metrics import METRICS
from coterie.papers.rankings import ORACLE
from coterie.report.drawing import (
    BLUE,
    GREY,
    ORANGE,
    adaptive_axes,
    axes_with_rows,
    log_axis,
    panels,
    scale_of,
)
from coterie.study.artifacts.catalogue import SCORED_SETS
from coterie.study.artifacts.methods import MethodResult
from coterie.study.artifacts.results import Results


def growth(points: pd.DataFrame) -> Figure:
    """The references' accuracy as the training set grows."""
    figure, axes = adaptive_axes("prototypes", "validation accuracy (%)")
    for name, label in {"all": "whole pool", "mlp": "MLP", "single": "single 1-NN"}.items():
        axes.plot(points["prototypes"], 100 * points[name], marker="o", label=label)
    log_axis(axes, steps=(1, 3))
    axes.legend()
    return figure


def pareto_front(search: MethodResult) -> Figure:
    """Size against error, as in the paper; or against the run's metric, if that is another."""
    front, by_error = search.front(), search.metric == "accuracy"
    scale, title = scale_of(METRICS[search.metric])
    figure, axes = adaptive_axes("members", "error (%)" if by_error else title)
    for name, marker in (("optimization", "o-"), ("validation", "s")):
        scores = scale * front[f"{name}_{search.metric}"]
        heights = 100 - scores if by_error else scores
        axes.plot(front["cardinality"], heights, marker, label=name, markersize=4)
    axes.axvline(search.outcomes[search.best]["cardinality"], color=GREY, ls=":", label="chosen")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.legend(title=search.name)
    return figure


def per_set(summary: pd.DataFrame, measure: str) -> Figure:
    """Each method's mean score or ambiguity on the three sets."""
    scale, title = scale_of(METRICS[measure]) if measure in METRICS else (100, f"{measure} (%)")
    figure, axes = axes_with_rows(summary.index, title)
    for name, marker in zip(SCORED_SETS, "^so", strict=True):
        scores = scale * summary[f"{name}_{measure}"]
        axes.plot(scores, range(len(summary)), marker, label=name, alpha=0.85)
    figure.legend(loc="outside upper right", ncols=3, handletextpad=0, columnspacing=1)
    return figure


def cardinality(summary: pd.DataFrame) -> Figure:
    """Each method's mean number of members."""
    figure, axes = axes_with_rows(summary.index, "members")
    bars = axes.barh(range(len(summary)), summary["cardinality"], color=BLUE)
    labels = [f"{size:.1f}".removesuffix(".0") for size in summary["cardinality"]]
    axes.bar_label(bars, labels, padding=3)
    axes.grid(axis="y", visible=False)
    return figure


def boxes(results: Results) -> Figure:
    """The spread of each search's test score over its replications."""
    scale, title = scale_of(METRICS[results.metric])
    column = f"test_{results.metric}"
    samples = [scale * search.table[column].to_numpy() for search in results.searches.values()]
    figure, axes = axes_with_rows(list(results.searches), f"test {title}")
    axes.boxplot(
        samples,
        positions=np.arange(len(samples)),
        orientation="horizontal",
        whis=(0, 100),
        widths=0.6,
        manage_ticks=False,
        showmeans=True,
        meanprops={"marker": "+", "markeredgecolor": BLUE, "markersize": 9},
        medianprops={"color": ORANGE},
    )
    axes.axvline(scale * results.summary[column]["all"], color=GREY, ls=":", label="whole pool")
    figure.legend(loc="outside upper right")
    return figure


def curves(results: Results) -> Figure:
    """A panel for each search, with the best score that it had found after so many ensembles."""
    metric = METRICS[results.metric]
    scale, title = scale_of(metric)
    figure, grid = panels(list(results.searches), 1.4, sharex=True, sharey=True)
    starts = []
    for search, axes in zip(results.searches.values(), grid, strict=True):
        curve = search.curves(search.best)
        scores = scale * curve[f"best_{metric.name}"]
        axes.plot(curve["evaluated"], scores, marker="o", markevery=[-1], markersize=4)
        starts.append(scores.iloc[0])
    log_axis(grid[0], steps=(1,))
    grid[0].xaxis.get_major_locator().set_params(numticks=4)
    if metric.name == "accuracy":  # the forward searches start far below the others
        grid[0].set_ylim(bottom=np.median(starts) - 0.5)
    figure.supxlabel("ensembles evaluated", fontsize="medium")
    figure.supylabel(f"best {title} so far", fontsize="medium")
    return figure


def rule_accuracies(means: pd.DataFrame) -> Figure:
    """A panel for each task, from a table with a row for each task and a column for each rule."""
    rules = list(means.columns)
    figure, grid = panels(means.index, 0.6 + 0.24 * len(rules), sharey=True)
    for axes, (_, row) in zip(grid, means.iterrows(), strict=True):
        axes.scatter(100 * row, range(len(rules)), color=[*map(_colour, rules)], zorder=3)
        if "single_best" in row:
            axes.axvline(100 * row["single_best"], color=GREY, ls=":")
        axes.set(xlabel="test accuracy (%)", ylim=(len(rules) - 0.4, -0.6))
        axes.set_yticks(range(len(rules)), rules)
    return figure


def rule_ranks(summary: pd.DataFrame) -> Figure:
    ordered = summary["mean_rank"].dropna().sort_values(kind="stable")
    figure, axes = axes_with_rows(ordered.index, "mean rank (1 is best)")
    bars = axes.barh(range(len(ordered)), ordered, color=[*map(_colour, ordered.index)])
    axes.bar_label(bars, fmt="%.1f", padding=3)
    axes.grid(axis="y", visible=False)
    return figure


def _colour(rule: str) -> str:
    return {"stabilizer": ORANGE, ORACLE: GREY}.get(rule, BLUE)
