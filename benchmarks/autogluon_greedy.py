"""AutoGluon's greedy selection on each problem in a folder. It needs an environment of its own."""

import json
import sys
import time
from pathlib import Path

import numpy as np
from autogluon.core.metrics import get_metric
from autogluon.core.models.greedy_ensemble.ensemble_selection import EnsembleSelection


def solve(path):
    with np.load(path) as problem:
        answers, y, rounds = problem["probabilities"], problem["y"], int(problem["rounds"])
    if answers.shape[2:] == (2,):
        answers = answers[:, :, 1]
    kind = "binary" if answers.ndim == 2 else "multiclass"
    members = list(np.ascontiguousarray(answers.swapaxes(0, 1)))
    metric = (
        "roc_auc_ovr_macro" if (sys.argv[2], kind) == ("roc_auc", "multiclass") else sys.argv[2]
    )
    selection = EnsembleSelection(rounds, kind, get_metric(metric, kind))
    start = time.perf_counter()
    selection.fit(members, y)
    return {
        "seconds": time.perf_counter() - start,
        "weights": list(selection.weights_),
        "order": [int(member) for member in selection.indices_],
        "loss": float(min(selection.trajectory_)),
    }


if __name__ == "__main__":
    print(json.dumps([solve(path) for path in sorted(Path(sys.argv[1]).glob("*.npz"))]))
