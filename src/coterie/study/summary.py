"""The `summarise` stage: the small files that DVC shows and compares."""

import pandas as pd

from coterie.study.results import Results
from coterie.study.running.files import json_bytes
from coterie.study.running.job import Job


def summarise(job: Job) -> None:
    results = Results.in_folder(job.results, job.settings)
    metrics = {
        str(name): {
            "test_accuracy": round(row["test_accuracy"], 5),
            "cardinality": round(row["cardinality"], 2),
            "ambiguity": round(row["test_ambiguity"], 5),
            "evaluated": int(row["evaluated"]),
        }
        for name, row in results.summary.iterrows()
    }
    sizes = ["cardinality", "optimization_accuracy", "validation_accuracy"]
    fronts = {name: own.front()[sizes] for name, own in results.searches.items()}
    curves = {
        name: own.curves(own.best)[["evaluated", "best_accuracy"]]
        for name, own in results.searches.items()
    }
    # DVC prints a line per file, so only these give a table of methods that fits a terminal.
    job.write(
        {
            f"by-method/{name}.json": json_bytes(own, versioned=False)
            for name, own in metrics.items()
        }
    )
    job.write(
        {
            "selection.json": json_bytes(metrics, versioned=False),
            "plots/fronts.csv": _by_method(fronts),
            "plots/curves.csv": _by_method(curves),
        }
    )


def _by_method(tables: dict[str, pd.DataFrame]) -> bytes:
    return pd.concat(tables, names=["method"]).droplevel(1).to_csv().encode()
