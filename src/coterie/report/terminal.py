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
    print(end=table.caption and f"{table.caption}\n")


def print_answer(answer: "Answer") -> None:
    results, metric = answer.results, answer.metric
    if results.settings.study == "full":
        rows = [
            [
                str(name),
                metric.format(row[f"test_{metric.name}"]),
                f"{row.cardinality:.1f}",
                f"{row.evaluated:,.0f}",
            ]
            for name, row in results.summary.iterrows()
        ]
        print_table(
            Table("", ["method", f"test {metric.title}", "members", "evaluated in total"], rows)
        )
    page, model = (
        os.path.relpath(results.read(own)) for own in (catalogue.REPORT, catalogue.MODEL_FILE)
    )
    print(
        f"\n{answer.headline}.",
        *answer.details,
        f"{answer.origin}: {answer.members}",
        f"Report: {page}",
        f"Next: coterie predict {shlex.quote(model)} NEW_DATA",
        sep="\n",
    )


def print_comparison(comparison: "Comparison") -> None:
    print(*comparison.conclusion, sep="\n")
    for table in filter(None, [comparison.models, comparison.settings, comparison.methods]):
        print_table(table)
    counts = [
        [name, *(_first_few(own) for own in changes)] for name, *changes in comparison.members.rows
    ]
    print_table(Table(comparison.members.caption, comparison.members.headings, counts, 2))
    print(
        *["The settings are the same."] * (not comparison.settings.rows),
        *comparison.notes,
        sep="\n",
    )


def _first_few(names: str, most: int = 4) -> str:
    each = names.split(", ")
    return (
        names
        if len(each) <= most
        else f"{', '.join(each[: most - 1])} and {len(each) - most + 1} more"
    )
