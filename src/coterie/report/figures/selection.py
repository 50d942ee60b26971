"""The selection paper's figures, and two that compare the searches."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from coterie.core.metrics import METRICS
from coterie.report.figures.drawing import (
    BLUE,
    CHOSEN,
    GREEN,
    GREY,
    ORANGE,
    ladder,
    log_axis,
    panels,
    plane,
    scale_of,
    short,
)
from coterie.study.artifacts.catalogue import SCORED_SETS
from coterie.study.artifacts.methods import MethodResult
from coterie.study.artifacts.results import Results


def growth(points: pd.DataFrame) -> Figure:
    figure, axes = plane("prototypes", "validation accuracy (%)")
    for name, label in {"all": "whole pool", "mlp": "MLP", "single": "single 1-NN"}.items():
        axes.plot(points["prototypes"], 100 * points[name], marker="o", label=label)
    log_axis(axes, steps=(1, 3))
    axes.legend()
    return figure


def pareto_front(result: MethodResult) -> Figure:
    """Of error, as in the paper; or of the run's own metric."""
    front, by_error = result.front(), result.metric == "accuracy"
    scale, words = scale_of(METRICS[result.metric])
    figure, axes = plane("members", "error (%)" if by_error else words)
    for name, marker in (("optimization", "o-"), ("validation", "s")):
        scores = scale * front[f"{name}_{result.metric}"]
        axes.plot(
            front["cardinality"], 100 - scores if by_error else scores, marker, label=name, ms=4
        )
    axes.axvline(result.outcomes[result.best]["cardinality"], color=GREY, ls=":", label="chosen")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.legend(title=result.name)
    return figure


def per_set(summary: pd.DataFrame, measure: str) -> Figure:
    scale, words = scale_of(METRICS[measure]) if measure in METRICS else (100, f"{measure} (%)")
    figure, axes = ladder(summary.index, words)
    for name, marker in zip(SCORED_SETS, "^so", strict=True):
        scores = scale * summary[f"{name}_{measure}"]
        axes.plot(scores, range(len(summary)), marker, label=name, alpha=0.85)
    figure.legend(loc="outside upper right", ncols=3, handletextpad=0, columnspacing=1)
    return figure


def cardinality(summary: pd.DataFrame) -> Figure:
    figure, axes = ladder(summary.index, "members")
    bars = axes.barh(range(len(summary)), summary["cardinality"], color=BLUE)
    axes.bar_label(
        bars, [f"{size:.1f}".removesuffix(".0") for size in summary["cardinality"]], padding=3
    )
    axes.grid(axis="y", visible=False)
    return figure


def boxes(results: Results) -> Figure:
    (scale, words), column = scale_of(METRICS[results.metric]), f"test_{results.metric}"
    samples = [scale * own.table[column].to_numpy() for own in results.searches.values()]
    figure, axes = ladder(list(results.searches), f"test {words}")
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


def fronts(runs: list[Results]) -> Figure:
    """A panel for each search that all the runs have, with the runs overlaid."""
    names = [name for name in runs[0].searches if all(name in run.searches for run in runs)]
    metric = METRICS[runs[0].metric if runs[0].metric == runs[-1].metric else "accuracy"]
    scale, words = scale_of(metric)
    figure, axes = panels(names, 1.6, sharex=True, sharey=True)
    for name, own in zip(names, axes, strict=True):
        for run, colour, line in zip(runs, (BLUE, GREEN), ("-", "--"), strict=False):
            front = run.searches[name].front()
            column = f"validation_{metric.name}"  # which the short study has only as a loss
            scores = scale * (
                front[column] if column in front else _held_out(front, run, metric.name)
            )
            own.plot(front["cardinality"], scores, "o", markersize=2.5, ls=line, color=colour)
            style = CHOSEN | (
                {"color": colour, "mec": "black", "mew": 0.5} if len(runs) > 1 else {}
            )
            own.plot(front["cardinality"][front["chosen"]], scores[front["chosen"]], **style)
        log_axis(own, steps=(1, 3))
    labels = [short(run.name, 20) for run in runs] if len(runs) > 1 else ["candidates", "chosen"]
    figure.legend(axes[0].lines[:: len(runs)], labels, loc="outside upper right", ncols=2)
    figure.supxlabel("members", fontsize="medium")
    figure.supylabel(f"validation {words}", fontsize="medium")
    return figure


def _held_out(front: pd.DataFrame, run: Results, metric: str) -> pd.Series:
    return METRICS[metric].score_of(front["validation_loss"]) * (
        1 if metric == run.metric else np.nan
    )


def curves(results: Results) -> Figure:
    metric = METRICS[results.metric]
    scale, words = scale_of(metric)
    figure, axes = plane(
        "ensembles evaluated", f"best {words} so far", 3.3 + 0.11 * len(results.searches)
    )
    starts = []
    for name, result in results.searches.items():
        curve = result.curves(result.best)
        scores = scale * curve[f"best_{metric.name}"]
        axes.plot(curve["evaluated"], scores, label=name, marker="o" if len(curve) == 1 else None)
        starts.append(scores.iloc[0])
    log_axis(axes, steps=(1,))
    if metric.name == "accuracy":
        axes.set_ylim(bottom=np.median(starts) - 0.5)  # the forward searches start far below
    figure.legend(loc="outside lower center", ncols=2, columnspacing=1, handlelength=1.6)
    return figure
