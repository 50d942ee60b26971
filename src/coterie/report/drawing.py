"""What all figures share: their look, and how they become files."""

import io
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

BLUE, ORANGE, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "#8a8f98"  # safe for colour blindness
_COLOURS = [BLUE, ORANGE, GREEN, "#CC79A7", "#E69F00", "#56B4E9", "#222222"]
_STYLE: Any = {
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * cycler(color=_COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "figure.constrained_layout.use": True,
    "grid.color": "#e6e8eb",
    "legend.frameon": False,
    "text.parse_math": False,  # a name may hold dollar signs
}


def png(draw: Callable[..., Figure], *arguments: Any) -> bytes:
    with mpl.rc_context(_STYLE):
        draw(*arguments).savefig(buffer := io.BytesIO(), dpi=110, metadata={"Software": None})
    return buffer.getvalue()


def plane(across: str, upward: str) -> tuple[Figure, Any]:
    figure = Figure((8, 4.2))
    return figure, figure.add_subplot(xlabel=across, ylabel=upward)


def ladder(names: Sequence[str], across: str) -> tuple[Figure, Any]:
    """Axes with a row per name, from the top down."""
    figure = Figure((8, 1.2 + 0.27 * len(names)))
    axes = figure.add_subplot(xlabel=across, ylim=(len(names) - 0.4, -0.6))
    axes.set_yticks(range(len(names)), names)
    return figure, axes


def panels(titles: Sequence[str], height: float, **sharing: bool) -> tuple[Figure, Any]:
    """Small multiples, four to a line."""
    lines, columns = -(-len(titles) // 4), min(len(titles), 4)
    figure = Figure((8, 0.6 + lines * height))
    axes = figure.subplots(lines, columns, squeeze=False, **sharing).ravel()  # type: ignore[call-overload]
    for own, title in zip(axes, titles, strict=False):
        own.set_title(title, fontsize="medium")
    for spare in axes[len(titles) :]:
        spare.remove()
    return figure, axes[: len(titles)]


def log_axis(axes: Any, steps: Sequence[int] = (1, 2, 5)) -> None:
    """A logarithmic x axis with plain numbers."""
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(mpl.ticker.LogLocator(subs=steps))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_locator(mpl.ticker.NullLocator())
