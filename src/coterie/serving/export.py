"""Writing a whole model, with its preprocessing, as one ONNX file."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from coterie.predictor.expressions import Expression, NotCompilable, columns_named
from coterie.predictor.transformers import transformed
from coterie.selection.compiled import without_exits
from coterie.selection.selector import EnsembleSelector
from coterie.storage.model_file import write_whole
from coterie.tables.schema import TableSchema


def export_onnx(model: Any, path: str | Path) -> None:
    """Write a fitted model to a file that ONNX Runtime runs with the same answers.

    A model of a table has an input for each column, and a model of arrays has one, `X`. The
    outputs are `label` and `probabilities`, and the classes are in the file's metadata.

    Parameters
    ----------
    model : EnsembleSelector, or a Pipeline that ends with one
        Such as the model of a run, from `load_model`.
    path : str or Path
        The file to write.

    Raises
    ------
    ValueError
        If a member, a step or a column of free text can't be exported. The message names it.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> forest = RandomForestClassifier(10, random_state=0)
    >>> model = EnsembleSelector(forest).fit(*load_wine(return_X_y=True))
    >>> export_onnx(model, getfixture("tmp_path") / "wine.onnx")
    """
    from coterie.predictor.onnx import onnx_model

    *steps, selector = [step for _, step in model.steps] if hasattr(model, "steps") else [model]
    if not isinstance(selector, EnsembleSelector):
        raise ValueError(
            f"a {type(selector).__name__} can't be exported. Fit an EnsembleSelector instead; in a "
            "study, leave model.rule at auto"
        )
    check_is_fitted(selector, "members_")
    columns = _columns_of(steps[0] if steps else selector)
    try:
        x = columns_named(columns)
        for step in steps:
            x = _transformed(step, x)
        keeps_names = all(isinstance(step, TableSchema) for step in steps)
        probabilities: Any = without_exits(selector._stages(x, columns if keeps_names else ()))
        codes: Any = selector.combiner_.decide(probabilities)
        graph = onnx_model(probabilities, codes, selector.classes_, columns)
    except NotCompilable as error:
        raise ValueError(f"the model can't be exported: {error}") from None
    write_whole(Path(path), graph.SerializeToString())


def _transformed(step: Any, x: Expression) -> Expression:
    try:
        return transformed(step, x)
    except NotCompilable as error:
        raise NotCompilable(f"{error}. Serve it from Python, with log_model") from None


def _columns_of(first_step: Any) -> list[Any]:
    """The names of the columns that the model takes, or their positions."""
    if isinstance(first_step, TableSchema):
        return first_step.names
    if isinstance(first_step, EnsembleSelector) and first_step.members_.compiled:
        return first_step.members_.columns
    positions = range(getattr(first_step, "n_features_in_", 1))
    return np.asarray(getattr(first_step, "feature_names_in_", positions)).tolist()
