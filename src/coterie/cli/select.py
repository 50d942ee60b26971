"""The command `coterie select`: choose an ensemble from files of models' predictions.

It reads the files with `tables.predictions`, chooses and scores with `Assessment`, and prints the
answer with `report.choice`. Notes and warnings go to standard error, so that standard output can
carry JSON or the submission.
"""

import json
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from coterie.cli.options import (
    GROUP_HELP,
    METRIC_HELP,
    MIN_PRECISION_HELP,
    MIN_RECALL_HELP,
    MISS_COST_HELP,
    POSITIVE_HELP,
    TARGET_HELP,
    WEIGHT_HELP,
    AsJson,
    Header,
)

if TYPE_CHECKING:
    from coterie.selection.assessment import Assessment
    from coterie.tables.predictions import PredictionFiles


def _existing(explanation: str) -> Any:
    return Option(help=explanation, exists=True)


def select(
    path: Annotated[
        Path, Argument(help="A table of models' labels or probabilities, or a folder of them.")
    ],
    target: Annotated[str, Option(help=TARGET_HELP)],
    truth: Annotated[
        Path | None, _existing("The table that has the target, if PATH doesn't.")
    ] = None,
    id: Annotated[str | None, Option(help="The column to join the files on.")] = None,
    logits: Annotated[
        bool, Option("--logits", help="The files hold logits, as networks save them.")
    ] = False,
    metric: Annotated[str, Option(help=METRIC_HELP)] = "accuracy",
    positive: Annotated[str | None, Option(help=POSITIVE_HELP)] = None,
    miss_cost: Annotated[float | None, Option(help=MISS_COST_HELP)] = None,
    min_precision: Annotated[float | None, Option(help=MIN_PRECISION_HELP)] = None,
    min_recall: Annotated[float | None, Option(help=MIN_RECALL_HELP)] = None,
    group: Annotated[str | None, Option(help=GROUP_HELP)] = None,
    weight: Annotated[str | None, Option(help=WEIGHT_HELP)] = None,
    max_members: Annotated[int | None, Option(help="The most models to keep.")] = None,
    costs: Annotated[Path | None, _existing("A table of each model's name and cost.")] = None,
    max_cost: Annotated[float | None, Option(help="The most that they may cost together.")] = None,
    early_exit: Annotated[
        float | None, Option(help="Ask fewer models, at the price of this share of the labels.")
    ] = None,
    test: Annotated[Path | None, _existing("The same models' predictions for new rows.")] = None,
    like: Annotated[
        Path | None, _existing("A sample submission: use its columns and order.")
    ] = None,
    out: Annotated[Path | None, Option(help="The CSV file for the new rows.")] = None,
    method: Annotated[str, Option(help="auto, blend, margin, greedy, ranked, ga, ...")] = "auto",
    seed: Annotated[int, Option(min=0, help="For the split and the search.")] = 0,
    header: Header = None,
    sheet: Annotated[
        str | None, Option(help="The sheet to read of each workbook that has several.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Choose among models from their out-of-fold predictions, and predict new rows."""
    from coterie.selection.assessment import Assessment
    from coterie.selection.decision import decision_of
    from coterie.tables.predictions import read_costs, read_predictions
    from coterie.tables.writing import require_not_input

    if not test and (like or out):
        raise ValueError("--like and --out need --test: the models' predictions for the new rows")
    if test and as_json and not out:
        raise ValueError("--json and --test would both print; name a file with --out")
    if sheet and test and test.is_file() and test.samefile(path):
        raise ValueError(
            f"--test would read the sheet {sheet!r} again; save its rows in a new file"
        )
    if out:
        require_not_input(out, [path, truth, costs, test, like])
    decision = decision_of(
        {"miss_cost": miss_cost, "min_precision": min_precision, "min_recall": min_recall}
    )

    files = read_predictions(
        path,
        target,
        header,
        truth=truth,
        id=id,
        group=group,
        weight=weight,
        sheet=sheet,
        logits=logits,
        positive=positive,
    )
    _print_aside("Note", files.notes)
    _print_aside("Warning", files.warnings)
    assessment = Assessment(
        files.answers,
        files.labels,
        files.classes,
        files.weights,
        files.groups,
        method=method,
        metric=metric,
        positive=positive,
        decision=decision,
        early_exit=early_exit,
        max_members=max_members,
        costs=read_costs(costs, files.answers) if costs else None,
        max_cost=max_cost,
        random_state=seed,
    )
    too_good = (
        f"{name} looks too good to be out of fold. If it was trained on these rows, the score is "
        "too good as well: leave it out."
        for name in assessment.suspects()
    )
    _print_aside("Warning", too_good)

    if test:
        _write_submission(_submission_text(assessment, files, test, like, sheet), out)
    _print_answer(assessment, as_json=as_json, test=test, out=out)


def _submission_text(
    assessment: Assessment,
    files: PredictionFiles,
    test: Path,
    like: Path | None,
    sheet: str | None,
) -> str:
    """Return the ensemble's predictions for the test rows as CSV."""
    from coterie.tables.predictions import Predicted, read_test_predictions, submission
    from coterie.tables.writing import csv_text

    notes: list[str] = []
    answers, ids = read_test_predictions(test, files, assessment.chosen.members, notes, sheet)
    probabilities = assessment.predict_proba(answers)
    predicted = Predicted(
        ids=ids,
        classes=assessment.layout.classes,
        probabilities=probabilities,
        decided=assessment.selection.combiner.decide(probabilities),
        positive=assessment.metric.positive,
        id_name=files.id_name,
        target=files.target,
        class_of_column=files.class_of_column(),
    )
    # Whoever sets a threshold wants labels, whatever the metric.
    probabilities_wanted = assessment.metric.needs_probabilities and not assessment.options.decision
    table = submission(predicted, notes, like, probabilities_wanted)
    _print_aside("Note", notes)
    return csv_text(table, header=table.attrs.get("header", True))


def _write_submission(text: str, out: Path | None) -> None:
    from coterie.study.artifacts.formats import write

    if out:
        write(out, text.encode())
    else:
        sys.stdout.write(text)


def _print_answer(
    assessment: Assessment, *, as_json: bool, test: Path | None, out: Path | None
) -> None:
    from coterie.report import choice
    from coterie.report.terminal import print_table

    if as_json:
        print(json.dumps(choice.as_json(assessment), indent=1))
    stdout_has_data = as_json or (test and not out)
    with redirect_stdout(sys.stderr if stdout_has_data else sys.stdout):
        if not as_json:
            print_table(choice.table_of(assessment))
            print(*choice.sentences(assessment), sep="\n")
        if out:
            print(f"Wrote {out}")
        elif not test:
            print("Next: add --test PATH --out FILE to predict new rows")


def _print_aside(kind: str, messages: Iterable[str]) -> None:
    for message in dict.fromkeys(messages):
        print(f"{kind}: {message}", file=sys.stderr)
