"""coterie select"""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from coterie.cli.options import GROUP_HELP, METRIC_HELP, TARGET_HELP, WEIGHT_HELP, Header

if TYPE_CHECKING:
    from coterie.selection.assessment import Assessment
    from coterie.tables.predictions import PredictionFiles


def _file(words: str) -> Any:
    return Option(help=words, exists=True)


def select(
    path: Annotated[
        Path, Argument(help="A table of models' labels or probabilities, or a folder of them.")
    ],
    target: Annotated[str, Option(help=TARGET_HELP)],
    truth: Annotated[Path | None, _file("The table that has the target, if PATH doesn't.")] = None,
    id: Annotated[str | None, Option(help="The column to join the files on.")] = None,
    metric: Annotated[str, Option(help=METRIC_HELP)] = "accuracy",
    group: Annotated[str | None, Option(help=GROUP_HELP)] = None,
    weight: Annotated[str | None, Option(help=WEIGHT_HELP)] = None,
    max_members: Annotated[int | None, Option(help="The most models to keep.")] = None,
    costs: Annotated[Path | None, _file("A table of each model's name and cost.")] = None,
    max_cost: Annotated[float | None, Option(help="The most that they may cost together.")] = None,
    test: Annotated[Path | None, _file("The same models' predictions for new rows.")] = None,
    like: Annotated[Path | None, _file("A sample submission: use its columns and order.")] = None,
    out: Annotated[Path | None, Option(help="The CSV file for the new rows.")] = None,
    method: Annotated[str, Option(help="auto, blend, margin, greedy, ranked, ga, ...")] = "auto",
    seed: Annotated[int, Option(min=0, help="For the split and the search.")] = 0,
    header: Header = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Choose among models from their out-of-fold predictions, and predict new rows."""
    from coterie.selection.assessment import Assessment
    from coterie.tables.predictions import read_costs, read_predictions

    if not test and (like or out):
        raise ValueError("--like and --out need --test: the models' predictions for the new rows")
    if test and as_json and not out:
        raise ValueError("--json and --test would both print; name a file with --out")
    known = read_predictions(path, target, header, truth=truth, id=id, group=group, weight=weight)
    if out and out.resolve() in {
        own.resolve() for own in (*known.files, truth, like, test, costs) if own
    }:
        raise ValueError(f"--out would overwrite {out}, which is an input")
    _note(known.notes)
    found = Assessment(
        *(known.answers, known.labels, known.classes, known.weights, known.groups),
        method=method,
        metric=metric,
        max_members=max_members,
        costs=costs and list(read_costs(costs, known.answers).values()),
        max_cost=max_cost,
        random_state=seed,
    )
    for name in found.suspects():
        print(
            f"Warning: {name} looks too good to be out of fold. If it was trained on these rows, "
            "the score is too good as well: leave it out.",
            file=sys.stderr,
        )
    if test:
        _submit(found, known, test, like, out)
    _tell(found, as_json=as_json, is_data=as_json or bool(test and not out))
    step = f"Wrote {out}" if out else "Next: add --test PATH --out FILE to predict new rows"
    print(end=f"{step}\n" * bool(out or not test), file=sys.stderr if as_json else sys.stdout)


def _note(notes: list[str]) -> None:
    for note in dict.fromkeys(notes):
        print(f"Note: {note}", file=sys.stderr)


def _submit(
    found: "Assessment", known: "PredictionFiles", test: Path, like: Path | None, out: Path | None
) -> None:
    from coterie.study.artifacts.formats import write
    from coterie.tables.predictions import read_test_predictions, submission
    from coterie.tables.writing import csv_text

    notes: list[str] = []
    answers, ids = read_test_predictions(test, known, found.chosen.members, notes)
    if like and ids is None:
        notes.append(f"the test predictions have no ids, so they fill {like} in their order")
    _note(notes)
    table = submission(
        *(ids, found.layout.classes, found.predict_proba(answers), like, known.id_name),
        probabilities_wanted=found.metric.needs_probabilities,
        positive=known.positive,
    )
    if out:
        write(out, csv_text(table).encode())
    else:
        sys.stdout.write(csv_text(table))


def _tell(found: "Assessment", *, as_json: bool, is_data: bool) -> None:
    from coterie.report import choice
    from coterie.report.terminal import print_table

    if as_json:
        print(json.dumps(choice.as_json(found), indent=1))
        return
    with redirect_stdout(sys.stderr if is_data else sys.stdout):
        print_table(choice.table_of(found))
        print(*choice.sentences(found), sep="\n")
