"""The model that a finished run shipped: opening it, and what is known of its training."""

import sys
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from coterie.core.labels import positive_class
from coterie.core.metrics import METRICS, Metric
from coterie.members.latency import milliseconds
from coterie.models.adapters import final_step
from coterie.serving.drift import Share, shares_p_value, summarise_columns
from coterie.serving.rows import first_step, row_to_time, takes_cells, takes_images
from coterie.storage.model_file import load_model
from coterie.study.artifacts import catalogue
from coterie.study.artifacts.results import Results
from coterie.study.scoring import ScoredRows
from coterie.study.settings import Settings

_RECORD_KEYS = ("metric", "positive", "score", "interval", "target", "group", "weight", "columns")
_CHECKED_ROWS = 20_000


def load_shipped(results: Results, trusted: Collection[str] = ()) -> Any:
    """Open a run's model, or return None if it holds types that the user has not `trusted`.

    Such types may run code, so only a run that this command has just made is trusted unasked.
    """
    foreign = results.model.get("trusted", [])
    if not (results.made_here or set(foreign) <= set(trusted)):
        print(f"{results.name}: did not open the model, which holds {foreign}", file=sys.stderr)
        return None
    return load_model(results.read(catalogue.MODEL_FILE), trusted=foreign)


def row_milliseconds(model: Any) -> float:
    """The time that a run's model takes for one row, on this machine."""
    return milliseconds(partial(model.predict_proba, row_to_time(model)))


def metric_of_run(results: Results) -> Metric:
    """A run's metric, for its positive class. Before format 3, that was always the second."""
    return METRICS[results.model["metric"]].for_positive(results.model.get("positive", 1))


def tested(results: Results) -> ScoredRows:
    """The shipped model's answers for the test rows, from before any refit."""
    if "refitted" in results.model:
        stored = results.read(catalogue.TESTED)
    else:  # format 1 didn't store them
        data, model = results.read(catalogue.DATASET), load_shipped(results)
        rows = data.features.iloc[data.splits["test"]]
        model, rows = (model[-1], rows.to_numpy()) if takes_images(model) else (model, rows)
        truth = data.truth[data.splits["test"]]
        stored = {"truth": truth, "probabilities": model.predict_proba(rows)}
    stored.setdefault("predicted", stored["probabilities"].argmax(axis=1))
    return ScoredRows(**stored)


@dataclass
class SavedModel:
    """A model to try on new rows, with the `results` of its run where those are at hand."""

    name: str
    model: Any
    results: Results | None = None

    @classmethod
    def open(cls, path: Path, trusted: Collection[str] = ()) -> SavedModel:
        """Open a run's folder, or any file from `save_model`."""
        file = path / catalogue.MODEL_FILE.path if path.is_dir() else path
        model = load_model(file, trusted=trusted)
        folder = file.parent
        results = None
        needed = (catalogue.STUDY, catalogue.MODEL, catalogue.DATASET)
        is_of_run = all((folder / artifact.path).exists() for artifact in needed)
        if is_of_run and file.name == catalogue.MODEL_FILE.path:
            settings = Settings.model_validate(catalogue.STUDY.read(folder)["settings"])
            results = Results(str(folder), settings, folder.joinpath)
        return cls(str(path), model, results)

    @property
    def is_from_run(self) -> bool:
        """Whether a run shipped it as it is. Any other was saved from Python."""
        return hasattr(self.model, "steps") and (
            takes_cells(self.model) or takes_images(self.model)
        )

    @cached_property
    def record(self) -> dict[str, Any]:
        """What is known of the training; None for each part that is not.

        The parts are the `metric`, the code of the `positive` class, the test `score` and its
        `interval`, the names of the `target`, `group` and `weight` columns, and summaries of the
        other `columns`. A model carries them since format 3. For an older one, they are looked up
        in its run's results.
        """
        final = final_step(self.model)
        if hasattr(final, "record_"):
            return final.record_
        record = dict.fromkeys(_RECORD_KEYS)
        record["target"] = first_step(self.model).target if takes_cells(self.model) else None
        if not self.is_from_run:
            metric = getattr(final, "metric", None)
            record["metric"] = metric if isinstance(metric, str) and metric in METRICS else None
            if (label := getattr(final, "positive_class_", None)) is not None:
                record["positive"] = list(final.classes_).index(label)
            return record
        record["positive"] = 1
        if results := self.results:
            record["metric"] = results.model["metric"]
            record["score"] = results.model[f"test_{record['metric']}"]
            record["interval"] = tested(results).interval(metric_of_run(results))
            record |= results.settings.data.model_dump(include={"group", "weight"})
            if takes_cells(self.model):
                data = results.read(catalogue.DATASET)
                record["columns"] = summarise_columns(data.features, data.splits.get("groups"))
        return record

    def positive_label(self, class_counts: pd.Series) -> Any:
        """The positive class; for a model that doesn't say, by the usual rule on these counts."""
        classes = self.model.classes_
        code = self.record["positive"]
        if code is None:
            code = positive_class(classes, class_counts.reindex(classes, fill_value=0))
        return np.asarray(classes).tolist()[code]

    def share_seen(self, rows: pd.DataFrame) -> float | None:
        """The share of a file's rows that trained or chose the model, or None if it can't be told.

        Some tables repeat rows by nature. The share is 0 unless it is beyond what that explains.
        """
        if self.results is None or not takes_cells(self.model):
            return None
        rows = self.model[0].transform(rows.iloc[:: len(rows) // _CHECKED_ROWS + 1])
        columns = _identifying_columns(rows)
        seen = _hashes(
            pd.read_parquet(self.results.fetch(catalogue.FEATURES.path), columns=columns)
        )
        if not self.results.model.get("refitted"):
            seen = seen.drop(seen.index[self.results.read(catalogue.SPLITS)["test"]])
        found = Share(_hashes(rows[columns]).isin(seen).mean(), len(rows))
        natural = Share(seen.duplicated(keep=False).mean(), len(seen))
        is_beyond = found.value > natural.value + 0.01 and shares_p_value(natural, found) < 0.001
        if is_beyond:
            return found.value
        return None if self.results.settings.pool.from_mlflow else 0.0  # trained on other rows


def _identifying_columns(rows: pd.DataFrame) -> list[str]:
    """As few columns as tell rows apart, since a large training table is slow to read whole."""
    chances_of_a_tie = {
        str(name): (column.value_counts(normalize=True, dropna=False) ** 2).sum()
        for name, column in rows[:1000].items()
    }
    chances = pd.Series(chances_of_a_tie).sort_values(kind="stable")
    return list(chances.index[chances.cumprod().shift(fill_value=1) > 1e-15])


def _hashes(features: pd.DataFrame) -> pd.Series:
    """A number for each row, which rounding in the last digits of a float seldom changes."""
    single = dict.fromkeys(features.select_dtypes(float), np.float32)
    return pd.util.hash_pandas_object(features.astype(single), index=False)
