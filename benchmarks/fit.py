"""Compare `coterie fit` with AutoGluon and with one LightGBM: log loss, time to fit, and latency.

    python -m benchmarks.fit TABLES [--run CONTENDER ...] [--only TABLE ...] [--figure FILE.png]

TABLES holds NAME/train.csv.gz and NAME/test.csv.gz, with the class in the column `y`, as
`benchmarks.business_tables` writes them. Each measurement replaces its own row of the results file
and leaves the others, so a slow rival is run once. With a bare `--run`, nothing is measured again.

A time to fit is that of the whole process, on every core. Predictions are timed on one core.
"""

import argparse
import io
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

from benchmarks.fit_rivals import CONTENDERS
from benchmarks.fit_summary import draw, summarize

COTERIE = Path(sys.executable).with_name("coterie")
COTERIE_FIT = [COTERIE, "fit", "train.csv", "--target", "y", "--out", "out"]
AUTOGLUON_PYTHON = Path(os.environ.get("AUTOGLUON_PYTHON", ".venv-autogluon/bin/python")).absolute()
STEPS = Path(__file__).with_name("fit_rivals.py").absolute()
THREAD_LIMITS = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"]
MEASURES = ["log_loss", "fit_seconds", "fit_cpu_seconds", "row_us", "batch_us"]
MIN_PROBABILITY = 1e-6  # for all contenders, so that one rounded zero does not decide a table


def command(contender, step):
    if contender == "coterie" and step == "fit":
        return COTERIE_FIT
    if contender == "coterie" and step == "predict":
        return [COTERIE, "predict", "out", "test.csv"]
    python = AUTOGLUON_PYTHON if contender == "autogluon" else sys.executable
    return [python, STEPS, contender, step]


def run(contender, step, folder, **options):
    """Run one step in a process of its own. Return what it printed, or None if it failed."""
    process = subprocess.run(
        command(contender, step), cwd=folder, stdout=subprocess.PIPE, text=True, **options
    )
    if process.returncode:
        print(f"{contender} failed at the step {step}.", file=sys.stderr)
        return None
    return process.stdout


def pin_to_one_core():
    if hasattr(os, "sched_setaffinity"):  # only Linux has it
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


def latency_us(contender, step, folder):
    environment = os.environ | dict.fromkeys(THREAD_LIMITS, "1")
    seconds = run(contender, step, folder, env=environment, preexec_fn=pin_to_one_core)
    return np.nan if seconds is None else 1e6 * float(seconds)


def children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def score(answers, labels, classes):
    """Return the log loss of a CSV text that has a column `p(CLASS)` for each class."""
    columns = [f"p({name})" for name in classes]
    # A contender may leave out a class that is very rare.
    probabilities = pd.read_csv(io.StringIO(answers)).reindex(columns=columns, fill_value=0.0)
    if not np.allclose(probabilities.sum(axis="columns"), 1, atol=0.01):
        raise ValueError(f"The columns {columns} don't hold probabilities that add up to one.")
    probabilities = probabilities.to_numpy().clip(MIN_PROBABILITY)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return log_loss(labels, probabilities, labels=classes)


def measure(contender, table, with_latency):
    """Fit one contender to one table, and return those measures that could be taken."""
    # Read as text, so that every contender gets each value as it was written.
    train = pd.read_csv(table / "train.csv.gz", dtype=str, keep_default_na=False)
    test = pd.read_csv(table / "test.csv.gz", dtype=str, keep_default_na=False)
    with tempfile.TemporaryDirectory() as folder:
        train.to_csv(Path(folder, "train.csv"), index=False)
        test.drop(columns="y").to_csv(Path(folder, "test.csv"), index=False)

        cpu_start = children_cpu_seconds()
        start = time.perf_counter()
        if run(contender, "fit", folder) is None:
            return {}
        measures = {
            "fit_seconds": time.perf_counter() - start,
            "fit_cpu_seconds": children_cpu_seconds() - cpu_start,
        }
        if answers := run(contender, "predict", folder):
            measures["log_loss"] = score(answers, test["y"], sorted({*train["y"], *test["y"]}))
        if with_latency:
            measures["row_us"] = latency_us(contender, "time-row", folder)
            measures["batch_us"] = latency_us(contender, "time-batch", folder)
    return measures


def read_results(path):
    if path.exists():
        return pd.read_csv(path, index_col=["table", "contender"])
    index = pd.MultiIndex.from_tuples([], names=["table", "contender"])
    return pd.DataFrame(index=index, columns=MEASURES, dtype=float)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", type=Path, help="a folder with one folder for each table")
    parser.add_argument(
        "--run", nargs="*", choices=CONTENDERS, default=list(CONTENDERS), help="by default, all"
    )
    parser.add_argument("--only", nargs="+", metavar="TABLE", help="by default, every table")
    parser.add_argument("--results", type=Path, help="by default, results.csv among the tables")
    parser.add_argument("--figure", type=Path, help="where to draw log loss against latency")
    parser.add_argument("--no-latency", action="store_true", help="don't time the predictions")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    path = arguments.results or arguments.tables / "results.csv"
    files = sorted(arguments.tables.glob("*/train.csv.gz"))
    for name in arguments.only or [file.parent.name for file in files]:
        for contender in arguments.run:
            measures = measure(contender, arguments.tables / name, not arguments.no_latency)
            print(name, contender, *(f"{key}={value:.4g}" for key, value in measures.items()))
            results = read_results(path)
            results.loc[(name, contender), :] = pd.Series(measures, index=MEASURES, dtype=float)
            results.sort_index().to_csv(path, float_format="%.6g")

    results = read_results(path)
    if results.empty:
        sys.exit(f"There are no results in {path}. Does {arguments.tables} hold NAME/train.csv.gz?")
    print(summarize(results))
    if arguments.figure:
        draw(results, arguments.figure)


if __name__ == "__main__":
    main()
