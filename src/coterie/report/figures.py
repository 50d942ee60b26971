"""The report's figures: where the shipped model is right, and what it was chosen from."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import precision_recall_curve, roc_curve

from coterie.core import Array
from coterie.core.metrics import METRICS, Metric
from coterie.report.answer import Answer
from coterie.report.drawing import (
    BLUE,
    CHOSEN,
    GREEN,
    GREY,
    NARROW,
    ORANGE,
    fixed_axes,
    log_axis,
    panels,
    scale_of,
    wrapped,
)
from coterie.study.artifacts.results import Results

_CALIBRATION_BINS = 10
_COUNTED_CLASSES = 10  # with more, the cells of a confusion matrix are too small for counts
_LETTER = 0.085  # the width of a wide one, in inches


def cost(answer: Answer, unit: str | None) -> Figure:
    """The candidates of the search that was shipped, by their cost or else their size."""
    ensemble, metric = answer.ensemble, answer.metric
    scale, title = scale_of(metric)
    candidates = answer.results.searches[ensemble["method"]].candidates(ensemble["replication"])
    if "cost" in ensemble:
        whole, asked, label = "cost", "cost_asked", f"cost ({unit} a row)" if unit else "cost"
    else:
        whole, asked, label = "cardinality", "members_asked", "members"
    figure, axes = fixed_axes(label, f"validation {title}", left=0.9, top=0.35)
    others = candidates[~candidates["chosen"]]
    scores = scale * metric.score_of(others["validation_loss"])
    axes.plot(others[whole], scores, "o", markersize=4, label="candidates")
    shipped = scale * metric.score_of(ensemble["validation_loss"])
    axes.plot(ensemble[asked], shipped, label="shipped", **CHOSEN)
    if "validation_loss_without_exit" in ensemble:
        score = scale * metric.score_of(ensemble["validation_loss_without_exit"])
        axes.plot(ensemble[whole], score, "o", color=ORANGE, mfc="none", label="no early exit")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=whole != "cost", min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(5))
    low, high = axes.get_ylim()
    margin = max(0.005 * abs(shipped) - (high - low), 0) / 2  # so that a trifle looks like one
    axes.set_ylim(low - margin, high + margin)
    axes.set_xlim(0, 1.05 * axes.get_xlim()[1])
    figure.legend(loc="upper right", ncols=3, handletextpad=0, columnspacing=0.5)
    return figure


def confusion(answer: Answer) -> Figure:
    """Classes whose names don't fit below their columns are numbered there."""
    counts, size = answer.rows.confusion, len(answer.rows.confusion)
    names = [str(label) for label in answer.about["classes"]]
    below = names
    if max(map(len, names)) > max(28 // size, 2):
        below = [str(number) for number in range(1, size + 1)]
        names = [f"{name} ({number})" for name, number in zip(names, below, strict=True)]
    beside = [wrapped(name, 22) for name in names]
    lines = [text.split("\n") for text in beside]
    left = 0.45 + _LETTER * max(len(line) for text in lines for line in text)
    height = max(3.3, 0.65 + 0.17 * size * max(map(len, lines)))
    figure, axes = fixed_axes("predicted class", "true class", left, height=height)

    recalls = counts / counts.sum(axis=1, keepdims=True).clip(1e-300)
    axes.pcolormesh(range(size), range(size), recalls, cmap="Blues", vmin=0, vmax=1)
    step = -(-size // 10) if max(map(len, below)) > 1 else 1
    axes.set_xticks(range(0, size, step), below[::step])
    axes.set_yticks(range(size), beside)
    axes.invert_yaxis()
    axes.grid(visible=False)
    if size <= _COUNTED_CLASSES:
        _write_counts(axes, counts, recalls, (NARROW - 0.15 - left) / size)
    return figure


def _write_counts(axes: Any, counts: Array, shades: Array, cell_width: float) -> None:
    style = ",.0f" if counts.max() >= 10 or not (counts % 1).any() else ".2g"
    points = min(10, 10 * cell_width / (_LETTER * len(format(counts.max(), style)) + 0.02))
    for true, predicted in np.argwhere(counts):
        colour = "white" if shades[true, predicted] > 0.5 else "black"
        text = format(counts[true, predicted], style)
        axes.text(predicted, true, text, ha="center", va="center", color=colour, size=points)


def roc(answer: Answer) -> Figure:
    rows, positive = answer.rows, answer.metric.positive
    figure, axes = _unit_square("false positive rate", "recall")
    axes.plot(*roc_curve(*_positive_rows(answer), sample_weight=rows.weights)[:2])
    axes.plot([0, 1], [0, 1], ":", color=GREY)
    axes.plot(1 - rows.recall[1 - positive], rows.recall[positive], **CHOSEN)
    return figure


def precision_recall(answer: Answer) -> Figure:
    rows, positive = answer.rows, answer.metric.positive
    is_positive, probabilities = _positive_rows(answer)
    figure, axes = _unit_square("recall", "precision")
    curve = precision_recall_curve(
        is_positive, probabilities, sample_weight=rows.weights, drop_intermediate=True
    )
    axes.step(curve[1], curve[0], where="post")
    axes.axhline(np.average(is_positive, weights=rows.weights), linestyle=":", color=GREY)
    axes.plot(rows.recall[positive], rows.precision[positive], **CHOSEN)
    return figure


def calibration(answer: Answer) -> Figure:
    rows = answer.rows
    if answer.positive is not None:
        outcomes, probabilities = _positive_rows(answer)
        figure, axes = _unit_square("probability of the positive class", "share that is positive")
    else:
        outcomes = rows.predicted == rows.truth
        probabilities = rows.probabilities[np.arange(len(outcomes)), rows.predicted]
        figure, axes = _unit_square("probability of the predicted class", "share that is right")
    weights = np.ones(len(outcomes)) if rows.weights is None else rows.weights
    bins = (probabilities * _CALIBRATION_BINS).astype(int).clip(max=_CALIBRATION_BINS - 1)
    totals = np.bincount(bins, weights)
    used = totals > 0
    expected = np.bincount(bins, weights * probabilities)[used] / totals[used]
    observed = np.bincount(bins, weights * outcomes)[used] / totals[used]
    axes.plot([0, 1], [0, 1], ":", color=GREY)
    axes.scatter(expected, observed, 12 + 250 * totals[used] / totals.sum(), zorder=3)
    return figure


def _unit_square(x_label: str, y_label: str) -> tuple[Figure, Any]:
    figure, axes = fixed_axes(x_label, y_label)
    ticks, limits = [0, 0.25, 0.5, 0.75, 1], (-0.04, 1.04)
    axes.set(xticks=ticks, yticks=ticks, xlim=limits, ylim=limits)
    return figure, axes


def _positive_rows(answer: Answer) -> tuple[Array, Array]:
    """Which test rows are of the positive class, and the probabilities given to that class."""
    code = answer.metric.positive
    return answer.rows.truth == code, answer.rows.probabilities[:, code]


def fronts(runs: list[Results]) -> Figure:
    """A panel for each search that all the runs have. The runs must have one metric."""
    names = [name for name in runs[0].searches if all(name in run.searches for run in runs)]
    metric = METRICS[runs[0].metric]
    scale, title = scale_of(metric)
    figure, grid = panels(names, 1.6, sharex=True, sharey=True)
    for name, axes in zip(names, grid, strict=True):
        for run, colour, line in zip(runs, (BLUE, GREEN), ("-", "--"), strict=False):
            search = run.searches[name]
            front, chosen = search.front(), search.outcomes[search.best]
            scores = scale * _validation_score(front, metric)
            axes.plot(front["cardinality"], scores, "o", markersize=2.5, ls=line, color=colour)
            star = CHOSEN if len(runs) == 1 else CHOSEN | {"color": colour, "mec": "k", "mew": 0.5}
            score = scale * _validation_score(chosen, metric)
            axes.plot(chosen["cardinality"], score, **star)
        log_axis(axes, steps=(1, 3))
    labels = [wrapped(run.name, 20) for run in runs] if len(runs) > 1 else ["candidates", "chosen"]
    figure.legend(grid[0].lines[:: len(runs)], labels, loc="outside upper right", ncols=2)
    figure.supxlabel("members", fontsize="medium")
    figure.supylabel(f"validation {title}", fontsize="medium")
    return figure


def _validation_score(measures: Any, metric: Metric) -> Any:
    """The short study has no validation set, and so only a cross-validated loss."""
    if (name := f"validation_{metric.name}") in measures:
        return measures[name]
    return metric.score_of(measures["validation_loss"])
