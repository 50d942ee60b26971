"""`coterie evaluate`: whether a saved model is still good on a new file."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from coterie.cli.options import METRIC_HELP, AsJson, Header, Sheet, Target, Trust


def evaluate(
    model: Annotated[Path, Argument(help="A run's folder, or a model file.")],
    data: Annotated[Path, Argument(help="A table, or images with their labels (.npz).")],
    as_json: AsJson = False,
    target: Target = None,
    metric: Annotated[str | None, Option(help=f"By default the model's own. {METRIC_HELP}")] = None,
    header: Header = None,
    sheet: Sheet = None,
    trust: Trust = None,
) -> None:
    """Score a saved model on a new file, and name the columns that have drifted."""
    from coterie.report.evaluation import DataFile, Evaluation
    from coterie.study.shipped import SavedModel

    saved = SavedModel.open(model, trust or ())
    evaluation = Evaluation(saved, DataFile(data, target, header, sheet), metric)
    print(json.dumps(evaluation.as_json(), indent=1) if as_json else "\n".join(evaluation.lines()))
