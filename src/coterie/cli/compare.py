"""`coterie compare`: which of two runs has the better model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from coterie.cli.options import RUN_HELP
from coterie.cli.runs import opened


def compare(
    first: Annotated[str, Argument(help=RUN_HELP)],
    second: Annotated[str, Argument(help=RUN_HELP)],
    html: Annotated[
        Path | None, Option(help="Also write this page, with the fronts overlaid.")
    ] = None,
) -> None:
    """Say which of two runs has the better model, and whether the difference is real."""
    from coterie.report.comparison import Comparison
    from coterie.report.terminal import print_comparison

    with opened(first, second) as runs:
        if lacking := [run.name for run in runs if not run.methods]:
            raise ValueError(f"{lacking[0]} has no usable results")
        comparison = Comparison(*runs)
        print_comparison(comparison)
        if html:
            html.write_bytes(comparison.page())
            print(f"Page: {html}")
