"""What all figures share: their look, their kinds of axes, and how they become PNG files.

A figure is as wide as a phone's screen, so that its text stays readable there.
"""

import io
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from PIL import Image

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

NARROW, _WIDE, _HEIGHT = 4.4, 8.8, 3.3  # inches
_STYLE: Any = {
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREEN]),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "figure.dpi": 150,
    "grid.color": "#e6e8eb",
    "legend.frameon": False,
    "text.parse_math": False,  # a name may hold dollar signs
}


class Picture(NamedTuple):
    wide: bytes  # PNG
    narrow: bytes | None = None  # the same panels in fewer columns


def drawn(draw: Callable[..., Figure], *arguments: Any, panels: bool = False) -> Picture:
    """Call `draw` with the arguments, in our style. A figure of `panels` is drawn at two widths."""

    def png(width: float) -> bytes:
        with mpl.rc_context(_STYLE | {"figure.figsize": (width, _HEIGHT)}):
            canvas = FigureCanvasAgg(draw(*arguments))
            canvas.draw()
        # Without transparency and hard compression, this takes half the time of `savefig`.
        image = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba())
        image.convert("RGB").save(buffer := io.BytesIO(), "png", compress_level=3)
        return buffer.getvalue()

    return Picture(png(_WIDE), png(NARROW)) if panels else Picture(png(NARROW))


def adaptive_axes(x_label: str, y_label: str, height: float = _HEIGHT) -> tuple[Figure, Any]:
    """One pair of axes, with margins that adapt to whatever is drawn."""
    figure = Figure((NARROW, height), layout="constrained")
    return figure, figure.add_subplot(xlabel=x_label, ylabel=y_label)


def fixed_axes(
    x_label: str, y_label: str, left: float = 0.65, top: float = 0.1, height: float = _HEIGHT
) -> tuple[Figure, Any]:
    """One pair of axes with these margins, in inches. Twice as fast as `adaptive_axes`."""
    figure = Figure((NARROW, height))
    bottom, right = 0.55, 0.15
    width, inner_height = NARROW - left - right, height - bottom - top
    place = (left / NARROW, bottom / height, width / NARROW, inner_height / height)
    axes = figure.add_axes(place)
    axes.set_xlabel(x_label)
    axes.set_ylabel(y_label)
    # Labels that have their places need not measure the ticks to find them.
    axes.xaxis.set_label_coords(0.5, -0.3 / inner_height)
    axes.yaxis.set_label_coords(-(left - 0.2) / width, 0.5)
    axes.set_title("", y=1)
    return figure, axes


def axes_with_rows(names: Sequence[str], x_label: str) -> tuple[Figure, Any]:
    """Axes with a row for each name, from the top down."""
    figure, axes = adaptive_axes(x_label, "", 1.1 + 0.23 * len(names))
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.set_yticks(range(len(names)), names)
    axes.locator_params("x", nbins=4)
    return figure, axes


def panels(titles: Sequence[str], height: float, **sharing: bool) -> tuple[Figure, Any]:
    """Small axes, one for each title, as many to a line as the figure's width takes."""
    width = mpl.rcParams["figure.figsize"][0]
    columns = min(len(titles), round(width / 2.2))
    lines = -(-len(titles) // columns)
    figure = Figure((width, 0.8 + lines * height), layout="constrained")
    grid = figure.subplots(lines, columns, squeeze=False, **sharing).ravel()  # type: ignore[call-overload]
    for axes, title in zip(grid, titles, strict=False):
        axes.set_title(wrapped(title, 22), fontsize="medium")
    for axes in grid[len(titles) - columns : len(titles)]:
        axes.tick_params(labelbottom=True)
    for spare in grid[len(titles) :]:
        spare.remove()
    return figure, grid[: len(titles)]


def log_axis(axes: Any, steps: Sequence[int] = (1, 2, 5)) -> None:
    """Make the x axis logarithmic, with plain numbers."""
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(mpl.ticker.LogLocator(subs=steps))
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.xaxis.set_minor_locator(mpl.ticker.NullLocator())


def scale_of(metric: Metric) -> tuple[float, str]:
    """What to multiply scores by, and the axis's label for them."""
    return (100, f"{metric.title} (%)") if metric.style.endswith("%") else (1, metric.title)


def wrapped(name: object, width: int) -> str:
    """A name on up to three lines."""
    return textwrap.fill(str(name), width, max_lines=3, placeholder="…")
