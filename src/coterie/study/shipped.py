"""The model that a finished run shipped."""

import sys
from functools import partial
from typing import Any

from coterie.core import Array
from coterie.members.latency import milliseconds
from coterie.serving.rows import example_rows, takes_images
from coterie.storage.model_file import load_model
from coterie.study.artifacts import catalogue
from coterie.study.artifacts.results import Results


def load_shipped(results: Results) -> Any:
    """None if it holds a user's own types: those may run code, so others' files aren't opened."""
    if (foreign := results.model.get("trusted", [])) and not results.own:
        print(f"{results.name}: did not open the model, which holds {foreign}", file=sys.stderr)
        return None
    return load_model(results.read(catalogue.MODEL_FILE), trusted=foreign)


def row_milliseconds(model: Any) -> float:
    """For one row, on this machine."""
    return milliseconds(partial(model.predict_proba, example_rows(model)))


def tested(results: Results) -> dict[str, Array]:
    """The test rows' `truth` and the model's `probabilities`; `weights` and `groups` if any."""
    if "refitted" in results.model:
        return results.read(catalogue.TESTED)
    # Format 1 didn't store them.
    data, model = results.read(catalogue.DATASET), load_shipped(results)
    rows = data.features.iloc[data.splits["test"]]
    model, rows = (model[-1], rows.to_numpy()) if takes_images(model) else (model, rows)
    return {"truth": data.truth[data.splits["test"]], "probabilities": model.predict_proba(rows)}
