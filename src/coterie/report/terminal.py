"""Results as text. Users' names are printed as they are, never read as markup."""

import csv
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

if TYPE_CHECKING:
    from coterie.report.comparison import Comparison
    from coterie.study.results import Results

# A spreadsheet would run such a cell. A number, or a lone sign, is harmless.
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]*$)")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], text: int = 0) -> None:
    """The first column and the last `text` columns are words; the others are numbers."""
    words = {0, *range(len(headings) - text, len(headings))}
    columns = [
        Column(name, justify="left" if at in words else "right", overflow="fold")
        for at, name in enumerate(headings)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    width = None if sys.stdout.isatty() else 120
    Console(markup=False, highlight=False, emoji=False, width=width).print(table)


def print_results(results: "Results") -> None:
    rows = [
        (name, f"{row.test_accuracy:.2%}", f"{row.cardinality:.1f}", f"{row.evaluated:,.0f}")
        for name, row in results.summary.iterrows()
    ]
    print_table(["method", "test accuracy", "members", "evaluated"], rows)
    model = results.read("model.json")
    ensemble = model["ensemble"]
    print(
        f"Best on validation: {ensemble['cardinality']} of {model['pool_size']} members, from "
        f"{ensemble['method']}. Fused by {model['rule']}: {model['test_accuracy']:.2%} on test.\n"
        f"Report: {results.fetch('report.html')}"
    )


def print_choice(choice: dict[str, Any]) -> None:
    def members(entry: dict[str, Any]) -> str:
        pairs = zip(entry["members"], entry["votes"], strict=True)
        return ", ".join(name if votes == 1 else f"{name} ({votes} votes)" for name, votes in pairs)

    rows = []
    before: dict[str, Any] = {"members": []}
    for entry in choice["front"]:
        changes = [f"+{name}" for name in entry["members"] if name not in before["members"]]
        changes += [f"-{name}" for name in before["members"] if name not in entry["members"]]
        listed = (
            members(entry) if entry["cardinality"] <= max(len(changes), 5) else " ".join(changes)
        )
        size = f"{entry['cardinality']}{' *' * (entry is choice['chosen'])}"
        rows.append((size, f"{entry['choice_score']:.2%}", f"{entry['test_score']:.2%}", listed))
        before = entry
    print_table(
        ["size", "choice rows", "test rows", "members, or the change from the line above"],
        rows,
        text=1,
    )
    chosen, single, whole = choice["chosen"], choice["single"], choice["all"]
    print(
        f"Chosen (*): {members(chosen)}\n"
        f"Its {choice['metric'].replace('_', ' ')} is {chosen['test_score']:.2%} on "
        f"{choice['rows']['test']:,} rows that neither the search nor the choice saw.\n"
        f"There, all {whole['cardinality']} models score {whole['test_score']:.2%}, and the best "
        f"single one, {members(single)}, {single['test_score']:.2%}."
    )


def print_comparison(comparison: "Comparison") -> None:
    if comparison.settings:
        print_table(
            ["setting", comparison.first.name, comparison.second.name], comparison.settings, text=2
        )
    else:
        print("The settings are the same.")
    rows = [
        (
            row["name"],
            f"{100 * row['first'].test_accuracy:.2f} -> {100 * row['second'].test_accuracy:.2f}",
            f"{row['first'].cardinality:.1f} -> {row['second'].cardinality:.1f}",
            f"{100 * row['first'].test_ambiguity:.2f} -> {100 * row['second'].test_ambiguity:.2f}",
            f"{'yes' if row['significant'] else 'no'} (p = {row['holm']:.2g})",
        )
        for row in comparison.methods
    ]
    print_table(
        ["method", "accuracy (%)", "cardinality", "ambiguity (%)", "significant"], rows, text=1
    )
    changes = [
        (row["name"], " ".join(row["gained"]), " ".join(row["lost"])) for row in comparison.methods
    ]
    if changes := [row for row in changes if any(row[1:])]:
        print_table(["best replication of", "members gained", "members lost"], changes, text=2)
    print(
        *comparison.notes, "The p-values are for test accuracy, with Holm's correction.", sep="\n"
    )


def print_predictions(classes: Any, probabilities: Any) -> None:
    """CSV: the label, then each class's probability."""
    labels = [f"'{label}" if _FORMULA.match(label) else label for label in map(str, classes)]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["label", *(f"p({label})" for label in classes)])
    lines = zip(probabilities.argmax(axis=1).tolist(), probabilities.round(4).tolist(), strict=True)
    writer.writerows([labels[winner], *shares] for winner, shares in lines)
