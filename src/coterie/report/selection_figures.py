"""The selection paper's figures, and two that compare the searches."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from coterie.report.drawing import BLUE, GREY, ORANGE, ladder, log_axis, panels, plane
from coterie.study.dataset import SCORED_SETS
from coterie.study.results import MethodResult, Results


def growth(points: pd.DataFrame) -> Figure:
    figure, axes = plane("prototypes", "validation accuracy (%)")
    for name, label in {"all": "whole pool", "mlp": "MLP", "single": "single 1-NN"}.items():
        axes.plot(points["prototypes"], 100 * points[name], marker="o", label=label)
    log_axis(axes)
    axes.legend()
    return figure


def pareto_front(result: MethodResult) -> Figure:
    figure, axes = plane("members", "error (%)")
    front = result.front()
    for name, marker in (("optimization", "o-"), ("validation", "s")):
        axes.plot(front["cardinality"], 100 * (1 - front[f"{name}_accuracy"]), marker, label=name)
    axes.axvline(result.outcomes[result.best]["cardinality"], color=GREY, ls=":", label="chosen")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(title=result.name)
    return figure


def per_set(summary: pd.DataFrame, measure: str) -> Figure:
    figure, axes = ladder(summary.index, f"{measure} (%)")
    for name, marker in zip(SCORED_SETS, "^so", strict=True):
        axes.plot(
            100 * summary[f"{name}_{measure}"], range(len(summary)), marker, label=name, alpha=0.85
        )
    figure.legend(loc="outside upper right", ncols=3)
    return figure


def cardinality(summary: pd.DataFrame) -> Figure:
    figure, axes = ladder(summary.index, "members")
    axes.bar_label(
        axes.barh(range(len(summary)), summary["cardinality"], color=BLUE), fmt="%.3g", padding=3
    )
    axes.grid(axis="y", visible=False)
    return figure


def boxes(results: Results) -> Figure:
    samples = [100 * own.table["test_accuracy"].to_numpy() for own in results.searches.values()]
    figure, axes = ladder(list(results.searches), "test accuracy (%)")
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
    if "all" in results.methods:
        axes.axvline(
            100 * results.summary["test_accuracy"]["all"], color=GREY, ls=":", label="whole pool"
        )
        figure.legend(loc="outside upper right")
    return figure


def fronts(runs: list[Results]) -> Figure:
    """A panel for each search that all the runs have, with the runs overlaid."""
    names = [name for name in runs[0].searches if all(name in run.searches for run in runs)]
    figure, axes = panels(names, 2.0, sharex=True, sharey=True)
    for name, own in zip(names, axes, strict=True):
        for run, line in zip(runs, ("-", "--"), strict=False):
            front = run.searches[name].front()
            accuracy = 100 * front["validation_accuracy"]
            own.plot(front["cardinality"], accuracy, marker="o", markersize=2.5, linestyle=line)
        log_axis(own, steps=(1, 3))
    if len(runs) > 1:
        figure.legend(axes[0].lines, [run.name for run in runs], loc="outside upper right", ncols=2)
    figure.supxlabel("members", fontsize="medium")
    figure.supylabel("validation accuracy (%)", fontsize="medium")
    return figure


def curves(results: Results) -> Figure:
    figure, axes = plane("ensembles evaluated", "best optimization accuracy (%)")
    lowest = []
    for name, result in results.searches.items():
        curve = result.curves(result.best)
        marker = "o" if len(curve) == 1 else None
        axes.plot(curve["evaluated"], 100 * curve["best_accuracy"], label=name, marker=marker)
        lowest.append(100 * curve["best_accuracy"].iloc[0])
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set_ylim(bottom=np.median(lowest) - 0.5)  # the forward searches start far below
    figure.legend(loc="outside right upper")
    return figure
