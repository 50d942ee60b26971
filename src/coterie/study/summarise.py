"""The stage `summarise`: the small files of scores and plots that DVC shows and compares.

They are kept in git, so that branches can be compared without a DVC remote.
"""

from typing import Any

import pandas as pd

from coterie.core.metrics import METRICS
from coterie.study.artifacts.results import Results

Scores = dict[str, dict[str, Any]]


def summarise(results: Results) -> tuple[Scores, Scores, pd.DataFrame, pd.DataFrame]:
    """The scores go out twice: DVC prints a line per file, so only many files fit a terminal."""
    metric = METRICS[results.metric]
    scores = {
        str(name): {
            **{key: round(row[key], 5) for key in ("test_accuracy", f"test_{metric.name}")},
            "cardinality": round(row["cardinality"], 2),
            "ambiguity": round(row["test_ambiguity"], 5),
            "evaluated": int(row["evaluated"]),
        }
        for name, row in results.summary.iterrows()
    }
    fronts, curves = {}, {}
    for name, result in results.searches.items():
        front, curve = result.front(), result.curves(result.best)
        fronts[name] = front.filter(
            ["cardinality", "optimization_accuracy", "validation_accuracy"]
        ).assign(validation_score=metric.score_of(front["validation_loss"]))
        curves[name] = curve[["evaluated", "best_accuracy"]].assign(
            best_score=curve[f"best_{metric.name}"]
        )
    return scores, scores, _by_method(fronts), _by_method(curves)


def _by_method(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["method"]).droplevel(1).reset_index()
