"""`coterie compare`: which of two runs has the better model, also as a gate for CI."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from coterie.cli.options import RUN_HELP, AsJson, Header, Sheet, Target, Trust
from coterie.cli.runs import opened

if TYPE_CHECKING:
    from coterie.study.shipped import SavedModel

_GATE_CODES = {"better": 0, "level": 0, "unknown": 1, "worse": 3}

Side = Annotated[str, Argument(help=f"{RUN_HELP} With --on, also a model file.")]


def compare(
    first: Side,
    second: Side,
    on: Annotated[
        Path | None, Option(help="Score both models on this file, whose rows are new to both.")
    ] = None,
    fail_if_worse: Annotated[
        bool,
        Option(
            "--fail-if-worse",
            help="Exit with 3 if the second is significantly worse, or 1 if that can't be told.",
        ),
    ] = False,
    as_json: AsJson = False,
    html: Annotated[Path | None, Option(help="Also write the comparison as this page.")] = None,
    target: Target = None,
    header: Header = None,
    sheet: Sheet = None,
    trust: Trust = None,
) -> None:
    """Say which of two runs has the better model, and whether the difference is real."""
    from coterie.report.comparison import Comparison
    from coterie.report.evaluation import DataFile
    from coterie.report.terminal import print_comparison
    from coterie.report.verdict import on_new_rows, on_test_rows
    from coterie.tables.writing import require_not_input

    if html:
        require_not_input(html, [first, second, on], "--html")
    with _opened_side(first, trust or []) as before, _opened_side(second, trust or []) as after:
        if before.name == after.name:  # a branch, and the workspace on it
            before.name, after.name = first, second
        if on:
            verdict = on_new_rows([before, after], DataFile(on, target, header, sheet))
        elif before.results and after.results:
            verdict = on_test_rows(before.results, after.results)
            verdict.names = [before.name, after.name]
        else:
            raise ValueError("a model file holds no test rows; name new rows with --on DATA")
        comparison = Comparison([before, after], verdict, is_on_test_rows=on is None)
        if html:
            html.write_bytes(comparison.page())
        if as_json:
            print(json.dumps(verdict.as_json(), indent=1))
        else:
            print_comparison(comparison)
            if html:
                print(f"Page: {html}")
    if fail_if_worse:
        raise Exit(_GATE_CODES[verdict.outcome])


@contextmanager
def _opened_side(name: str, trusted: list[str]) -> Iterator[SavedModel]:
    from coterie.study.shipped import SavedModel, load_shipped

    if Path(name).is_file():
        yield SavedModel.open(Path(name), trusted)
        return
    with opened(name) as (results,):
        if not results.methods:
            raise ValueError(f"{results.name} has no usable results")
        model = None if "ship" in results.unusable else load_shipped(results, trusted)
        yield SavedModel(results.name, model, results)
