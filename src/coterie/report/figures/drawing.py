"""What all figures share: their look, and how they become files.

A figure is as wide as a phone's screen, so that its text stays readable there.
"""

import io
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from coterie.core.metrics import Metric

BLUE, ORANGE, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "#8a8f98"  # safe for colour blindness
CHOSEN: Any = {
    "marker": "*",
    "markersize": 13,
    "color": ORANGE,
    "ls": "",
    "zorder": 5,
    "clip_on": False,
}

_NARROW, _WIDE = 4.4, 8.8  # inches
_COLOURS = [BLUE, ORANGE, GREEN, "#CC79A7", "#E69F00", "#56B4E9", "#222222"]
_STYLE: Any = {
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * cycler(color=_COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "figure.constrained_layout.use": True,
    "grid.color": "#e6e8eb",
    "legend.frameon": False,
    "text.parse_math": False,  # a name may hold dollar signs
}


class Picture(NamedTuple):
    wide: bytes  # PNG
    narrow: bytes | None = None  # the same panels in fewer columns


def drawn(draw: Callable[..., Figure], *arguments: Any, panels: bool = False) -> Picture:
    def png(width: float) -> bytes:
        with mpl.rc_context(_STYLE | {"figure.figsize": (width, 3.3)}):
            draw(*arguments).savefig(buffer := io.BytesIO(), dpi=150, metadata={"Software": None})
        return buffer.getvalue()

    return Picture(png(_WIDE), png(_NARROW)) if panels else Picture(png(_NARROW))


def plane(across: str, upward: str, height: float = 3.3) -> tuple[Figure, Any]:
    figure = Figure((_NARROW, height))
    return figure, figure.add_subplot(xlabel=across, ylabel=upward)


def ladder(names: Sequence[str], across: str) -> tuple[Figure, Any]:
    """Axes with a row per name, from the top down."""
    figure, axes = plane(across, "", 1.1 + 0.23 * len(names))
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.set_yticks(range(len(names)), names)
    axes.locator_params("x", nbins=4)
    return figure, axes


def panels(titles: Sequence[str], height: float, **sharing: bool) -> tuple[Figure, Any]:
    """Small multiples, as many to a line as the figure's width takes."""
    width = mpl.rcParams["figure.figsize"][0]
    columns = min(len(titles), round(width / 2.2))
    lines = -(-len(titles) // columns)
    figure = Figure((width, 0.8 + lines * height))
    axes = figure.subplots(lines, columns, squeeze=False, **sharing).ravel()  # type: ignore[call-overload]
    for own, title in zip(axes, titles, strict=False):
        own.set_title(short(title, 22), fontsize="medium")
    for own in axes[len(titles) - columns : len(titles)]:
        own.tick_params(labelbottom=True)
    for spare in axes[len(titles) :]:
        spare.remove()
    return figure, axes[: len(titles)]


def log_axis(axes: Any, steps: Sequence[int] = (1, 2, 5)) -> None:
    """A logarithmic x axis with plain numbers."""
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(mpl.ticker.LogLocator(subs=steps))
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.xaxis.set_minor_locator(mpl.ticker.NullLocator())


def scale_of(metric: Metric) -> tuple[float, str]:
    """What to multiply scores by, and the axis's words for them."""
    return (100, f"{metric.title} (%)") if metric.style.endswith("%") else (1, metric.title)


def short(name: object, length: int = 14) -> str:
    return text if len(text := str(name)) <= length else f"{text[: length - 1]}…"
