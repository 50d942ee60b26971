"""Results in the terminal. Users' names are printed as they are, never read as markup."""

import os
import shlex
import sys
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Column
from rich.table import Table as Grid

from coterie.report.text import Table
from coterie.study.artifacts import catalogue

if TYPE_CHECKING:
    from coterie.report.answer import Answer
    from coterie.report.comparison import Comparison


def print_table(table: Table) -> None:
    if not table.rows:
        return
    words = {0, *range(len(table.headings) - table.words, len(table.headings))}
    columns = [
        Column(name, justify="left" if at in words else "right", overflow="fold")
        for at, name in enumerate(table.headings)
    ]
    grid = Grid(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in table.rows:
        grid.add_row(*row)
    width = None if sys.stdout.isatty() else 120
    Console(markup=False, highlight=False, emoji=False, width=width).print(grid)
    if table.caption:
        print(table.caption)


def print_answer(answer: Answer) -> None:
    """Print what became of the rows and columns, then the answer, then the next command."""
    from coterie.tables.loading import ColumnUse, describe_columns

    results = answer.results
    print("", *answer.data, sep="\n")
    for line in describe_columns(ColumnUse(**use) for use in answer.about.get("column_uses", [])):
        print(f"  {line}")
    if results.settings.study == "full":
        print_table(_methods(answer))
    print("", f"{answer.headline}.", *answer.details, sep="\n")
    print(f"{answer.origin}: {answer.members}")
    model = os.path.relpath(results.read(catalogue.MODEL_FILE))
    print(f"\nReport: {os.path.relpath(results.read(catalogue.REPORT))}")
    print(f"Next: coterie predict {shlex.quote(model)} NEW_DATA")


def _methods(answer: Answer) -> Table:
    metric = answer.metric
    rows = [
        [
            str(name),
            metric.format(means[f"test_{metric.name}"]),
            f"{means['cardinality']:.1f}",
            f"{means['evaluated']:,.0f}",
        ]
        for name, means in answer.results.summary.iterrows()
    ]
    return Table("", ["method", f"test {metric.title}", "members", "evaluated in total"], rows)


def print_comparison(comparison: Comparison) -> None:
    print(comparison.verdict.headline, *comparison.notes, sep="\n")
    for table in (comparison.models, comparison.settings, comparison.methods):
        print_table(table)
    print_table(comparison.members(most=4))
