"""`coterie fit` beside other ways from a table to a model, whole process against whole process.

python -m benchmarks.fit TABLES [RIVAL ...], where TABLES holds CSV files with a `target` column.
Each side trains on three quarters of a table, in a folder of its own, and is scored on the rest.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split

from benchmarks.rivals import AUTOGLUON_PYTHON

RIVALS = Path(__file__).with_name("fit_rivals.py").resolve()
COTERIE = Path(sys.executable).with_name("coterie")


def commands(name):
    """To train on train.csv; and to print the probabilities for test.csv."""
    if name in ("fit", "run"):
        program = os.environ.get(f"COTERIE_{name.upper()}", COTERIE)  # say, another release's
        data = "train.csv" if name == "fit" else "--data train.csv"
        train = f"{program} {name} {data} --target target --out out"
        return train, f"{program} predict out/model.skops test.csv"
    python = os.path.abspath(AUTOGLUON_PYTHON) if name == "autogluon" else sys.executable  # noqa: PTH100
    return f"{python} {RIVALS} {name} train", f"{python} {RIVALS} {name} predict"


def contest(name, train, test):
    with tempfile.TemporaryDirectory() as folder:
        train.to_csv(Path(folder, "train.csv"), index=False)
        test.drop(columns="target").to_csv(Path(folder, "test.csv"), index=False)
        training, predicting = commands(name)
        start = time.perf_counter()
        subprocess.run(training, shell=True, cwd=folder, check=True, capture_output=True)
        seconds = time.perf_counter() - start
        subprocess.run(
            f"{predicting} > p.csv", shell=True, cwd=folder, check=True, capture_output=True
        )
        shares = pd.read_csv(Path(folder, "p.csv")).filter(regex=r"^p\(").to_numpy().clip(1e-6)
    shares /= shares.sum(axis=1, keepdims=True)
    truth = np.unique(test["target"], return_inverse=True)[1]
    auc = roc_auc_score(truth, shares[:, 1] if shares.shape[1] == 2 else shares, multi_class="ovr")
    return {"log loss": log_loss(truth, shares), "AUC": auc, "seconds": seconds}


def main(tables, *rivals):
    results = {}
    for path in sorted(Path(tables).glob("*.csv")):
        table = pd.read_csv(path)
        parts = train_test_split(table, stratify=table["target"], random_state=0)
        for name in ("fit", *(rivals or ("vote", "stacking", "autogluon"))):
            results[name, path.stem] = contest(name, *parts)
            print(path.stem, len(table), name, results[name, path.stem], flush=True)
    results = pd.DataFrame(results).T.assign(**{"1 - AUC": lambda own: 1 - own["AUC"]})
    print("\nfit over each rival, geometric means:")
    for name in results.index.unique(0)[1:]:
        ratios = results.loc["fit"].clip(1e-5) / results.loc[name].clip(1e-5)
        print(name, np.exp(np.log(ratios.drop(columns="AUC")).mean()).round(3).to_dict())
    print("\nmeans:", results.groupby(level=0).mean().round(4), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
