"""Turn the results of `benchmarks.fit` into tables of ratios, and into the README's picture."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

NAMES = {"coterie": "coterie", "autogluon": "AutoGluon", "lightgbm": "LightGBM"}
COLOURS = {"coterie": "#0072b2", "autogluon": "#d55e00", "lightgbm": "#666666"}
TITLES = {
    "log_loss": "Test log loss",
    "fit_seconds": "Seconds to fit, whole process",
    "row_us": "Microseconds for one row, on one core",
    "batch_us": "Microseconds a row in a batch, on one core",
}


def geometric_mean(values):
    return np.exp(np.log(values).mean())


def by_contender(results, measure):
    """Return one measure, with a row for each table and a column for each contender."""
    return results[measure].unstack("contender").reindex(columns=list(NAMES))


def format_number(value):
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


def summarize(results):
    """Return a text with each measure, and coterie's over each rival's, table by table."""
    sections = []
    for measure, title in TITLES.items():
        values = by_contender(results, measure)
        for rival in ("autogluon", "lightgbm"):
            values[f"over {NAMES[rival]}"] = values["coterie"] / values[rival]
        values = values.rename(columns=NAMES).dropna(axis="columns", how="all")
        if values.empty:
            continue
        totals = {
            "geometric mean": geometric_mean(values),
            "median": values.median(),
            "worst": values.max(),
            "tables measured": values.count(),
        }
        table = pd.concat([values, pd.DataFrame(totals).T]).rename_axis(columns=None)
        sections.append(f"\n{title}\n{table.to_string(float_format=format_number, na_rep='-')}")
    return "\n".join(sections)


def format_microseconds(value, _position=None):
    rounded = float(f"{value:.2g}")
    return f"{rounded / 1000:g} ms" if rounded >= 1000 else f"{rounded:g} µs"


def draw(results, path):
    """Draw log loss against the time for one row, on the tables that every contender finished."""
    losses = by_contender(results, "log_loss")
    latencies = by_contender(results, "row_us")
    finished = losses.notna().all(axis="columns") & latencies.notna().all(axis="columns")
    if not finished.any():
        raise SystemExit("The figure needs a table with every contender's log loss and latency.")
    losses = losses[finished].div(losses.loc[finished, "lightgbm"], axis="index")
    latencies = latencies[finished]

    figure = Figure(figsize=(7.5, 4.4), layout="constrained")
    axes = figure.subplots()
    for contender, colour in COLOURS.items():
        latency = latencies[contender].median()
        loss = losses[contender].median()
        axes.scatter(latencies[contender], losses[contender], s=22, c=colour, alpha=0.35, lw=0)
        axes.scatter(latency, loss, s=170, c=colour, edgecolors="white", zorder=3)
        axes.annotate(
            f"{NAMES[contender]}\n{loss:.3f} in {format_microseconds(latency)}",
            (latency, losses.max(axis=None)),  # above all the dots
            xytext=(0, 11),
            textcoords="offset points",
            ha="center",
            color=colour,
            weight="bold",
        )
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(format_microseconds)
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.margins(x=0.15, y=0.2)
    axes.grid(alpha=0.2)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("Time to predict one row, on one core (left is faster)")
    axes.set_ylabel("Test log loss over LightGBM's (lower is better)")
    axes.set_title(f"{finished.sum()} tables: a small dot for each, a large one for the median")
    figure.savefig(path, dpi=150)
