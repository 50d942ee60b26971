"""The shipped model: what it costs, and where it is right."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import precision_recall_curve, roc_curve

from coterie.core import Array
from coterie.report.answer import Answer
from coterie.report.figures.drawing import CHOSEN, GREEN, GREY, plane, scale_of, short

_BINS = 10
_NUMBERED_CLASSES = 10  # with more, the cells have no room for counts


def cost(answer: Answer, unit: str | None) -> Figure:
    """The candidates of the search that was shipped, by their cost or else their size."""
    ensemble, (scale, words) = answer.ensemble, scale_of(answer.metric)
    candidates = answer.results.searches[ensemble["method"]].candidates(ensemble["replication"])
    costed = "cost" in ensemble
    across, asked = ("cost", "cost_asked") if costed else ("cardinality", "members_asked")
    label = ("cost" + f" ({unit} a row)" * bool(unit)) if costed else "cost (members)"
    figure, axes = plane(label, f"held-out {words}")
    scores = scale * answer.metric.score_of(candidates["validation_loss"])
    axes.plot(candidates[across], scores, "o", markersize=4, label="candidates")
    chosen = scores[candidates["chosen"]]
    axes.plot(ensemble[across], chosen, label="chosen", **CHOSEN)
    if ensemble[asked] < 0.999 * ensemble[across]:
        axes.axvline(ensemble[asked], color=GREEN, linestyle="--", label="its mean, early exit")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=not costed, min_n_ticks=1))
    axes.set_xlim(left=0)
    figure.legend(loc="outside upper right", ncols=3, handletextpad=0.3, columnspacing=0.8)
    return figure


def confusion(answer: Answer) -> Figure:
    figure, axes = plane("predicted class", "true class", 3.8)
    counts, names = answer.confusion, [short(label) for label in answer.about["classes"]]
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1e-300)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    size = min(10, 230 / len(names))
    upright = sum(map(len, names)) > 28 and max(map(len, names)) > 2
    axes.set_xticks(range(len(names)), names, rotation=90 * upright, fontsize=size)
    axes.set_yticks(range(len(names)), names, fontsize=size)
    axes.grid(visible=False)
    for true, said in np.argwhere(counts) if len(names) <= _NUMBERED_CLASSES else ():
        colour = "white" if shares[true, said] > 0.5 else "black"
        size = "medium" if counts.max() < 1000 or len(names) < 6 else "small"  # type: ignore[assignment]
        axes.text(
            said, true, f"{counts[true, said]:.0f}", ha="center", va="center", c=colour, size=size
        )
    return figure


def roc(answer: Answer) -> Figure:
    label, hits, chances = _rarer_class(answer)
    figure, axes = plane("false positive rate", f"recall of {label}")
    axes.plot(*roc_curve(hits, chances, sample_weight=answer.rows.get("weights"))[:2])
    axes.plot([0, 1], [0, 1], ":", color=GREY)
    return figure


def precision_recall(answer: Answer) -> Figure:
    (label, hits, chances), weights = _rarer_class(answer), answer.rows.get("weights")
    figure, axes = plane(f"recall of {label}", "precision")
    precision, recall, _ = precision_recall_curve(hits, chances, sample_weight=weights)
    axes.step(recall, precision, where="post")
    axes.axhline(np.average(hits, weights=weights), linestyle=":", color=GREY)
    axes.set_ylim(0, 1.03)
    return figure


def calibration(answer: Answer) -> Figure:
    probabilities = answer.rows["probabilities"]
    if probabilities.shape[1] == 2:
        label, hits, chances = _rarer_class(answer)
        figure, axes = plane(f"probability given to {label}", f"share that is {label}")
    else:
        hits, chances = (
            probabilities.argmax(axis=1) == answer.rows["truth"],
            probabilities.max(axis=1),
        )
        figure, axes = plane("probability given to the answer", "share that is right")
    weights = answer.rows.get("weights", np.ones(len(hits)))
    bins = (chances * _BINS).astype(int).clip(max=_BINS - 1)
    totals, given, found = (np.bincount(bins, weights * own) for own in (1, chances, hits))
    used = totals > 0
    sizes = 12 + 250 * totals[used] / totals.sum()
    axes.plot([0, 1], [0, 1], ":", color=GREY)
    axes.scatter(given[used] / totals[used], found[used] / totals[used], sizes, zorder=3)
    return figure


def _rarer_class(answer: Answer) -> tuple[str, Array, Array]:
    """Of two classes: its label, which test rows it has, and the probabilities given to it."""
    code = int(answer.confusion[1].sum() <= answer.confusion[0].sum())
    label = short(answer.about["classes"][code])
    return label, answer.rows["truth"] == code, answer.rows["probabilities"][:, code]
