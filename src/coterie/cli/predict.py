"""The command `coterie predict`: apply a saved model to the rows of a file."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from coterie.cli.options import Header, Trust


def predict(
    model: Annotated[Path, Argument(help="A run's folder, or its model.skops.")],
    data: Annotated[Path, Argument(help="A table, images (.npz, .npy), or one picture.")],
    id: Annotated[str | None, Option(help="A column to carry through, in front.")] = None,
    header: Header = None,
    sheet: Annotated[
        str | None, Option(help="The sheet of a workbook that holds the rows.")
    ] = None,
    trust: Trust = None,
) -> None:
    """Apply a saved ensemble. Prints CSV: the label, then each class's probability."""
    from coterie.serving.rows import predictions, read_rows
    from coterie.storage.model_file import load_model
    from coterie.study.artifacts.catalogue import MODEL_FILE
    from coterie.tables.headers import find_column
    from coterie.tables.writing import csv_text

    fitted = load_model(model / MODEL_FILE.path if model.is_dir() else model, trusted=trust or ())
    rows = read_rows(fitted, data, header, sheet)
    if id and not hasattr(rows, "columns"):
        raise ValueError("--id names a column, but this model doesn't read its data by column")
    id = id and find_column(rows, id)
    table = predictions(fitted, rows)
    if id:
        table.insert(0, id, rows[id].array, allow_duplicates=True)
    sys.stdout.write(csv_text(table, digits=6))
    advice = " To keep them, add: > predicted.csv" if sys.stdout.isatty() else ""
    print(f"Predicted {len(table):,} rows.{advice}", file=sys.stderr)
