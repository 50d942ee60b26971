"""The command `coterie export`, which writes a saved model as an ONNX file."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from coterie.cli.options import Trust


def export(
    model: Annotated[Path, Argument(help="A run's folder, or its model.skops.")],
    file: Annotated[Path, Argument(help="The file to write, such as model.onnx.")],
    trust: Trust = None,
) -> None:
    """Write a model, with its preprocessing, as one file for ONNX Runtime."""
    from coterie.serving.export import export_onnx
    from coterie.storage.model_file import load_model
    from coterie.study.artifacts.catalogue import MODEL_FILE
    from coterie.tables.writing import require_not_input

    model_file = model / MODEL_FILE.path if model.is_dir() else model
    require_not_input(file, [model_file], option="FILE")
    export_onnx(load_model(model_file, trusted=trust or ()), file)
    print(f"Wrote {file}")
