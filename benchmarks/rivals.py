"""The rivals that more than one benchmark needs."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import validate_data

from coterie.core.metrics import METRICS

AUTOGLUON_PYTHON = os.environ.get("AUTOGLUON_PYTHON", ".venv-autogluon/bin/python")


class NumpyScorer:
    """Masks times one-hot votes in one float32 product, class-major."""

    def __init__(self, predictions, y):
        self.y, self.n_classes = y, int(max(predictions.max(), y.max())) + 1
        votes = predictions.T[:, None, :] == np.arange(self.n_classes)[:, None]
        self.votes = votes.reshape(len(votes), -1).astype(np.float32)

    def score(self, masks):
        accuracy, winning = [], []
        step = max(1, 2**24 // self.votes.shape[1])
        for start in range(0, len(masks), step):
            counts = masks[start : start + step].astype(np.float32) @ self.votes
            counts = counts.reshape(-1, self.n_classes, len(self.y))
            best, winner = counts[:, 0].copy(), np.zeros(counts[:, 0].shape, np.uint8)
            for code in range(1, self.n_classes):  # much faster than argmax along this axis
                winner = np.maximum(winner, (counts[:, code] > best) * np.uint8(code))
                np.maximum(best, counts[:, code], out=best)
            accuracy.append((winner == self.y).mean(axis=1))
            winning.append(best.sum(axis=1, dtype=float))
        sizes = masks.sum(axis=1)
        return sizes, np.concatenate(accuracy), 1 - np.concatenate(winning) / (sizes * len(self.y))


def deslib():
    """DESlib 0.3.7, with the `_validate_data` method that scikit-learn has since removed."""
    from deslib.base import BaseDS
    from deslib.dcs import OLA
    from deslib.des import KNORAE, KNORAU, METADES

    BaseDS._validate_data = validate_data
    return {
        "local_accuracy": OLA,
        "knora_eliminate": KNORAE,
        "knora_union": KNORAU,
        "meta_des": METADES,
    }


class Recorded(ClassifierMixin, BaseEstimator):
    """A member that looks up its cached answers, so that rivals fuse exactly the same members."""

    def __init__(self, places, answers):
        self.places, self.answers = places, answers
        self.classes_ = np.arange(answers.shape[1])

    def fit(self, X, y):
        return self

    def predict_proba(self, X):
        return self.answers[[self.places[row.tobytes()] for row in np.asarray(X)]]

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


def autogluon(problems, metric="accuracy"):
    """`EnsembleSelection` on each (probabilities, y, rounds): its choice and its seconds."""
    with tempfile.TemporaryDirectory() as folder:
        for at, (probabilities, y, rounds) in enumerate(problems):
            np.savez(Path(folder, f"{at:05d}.npz"), probabilities=probabilities, y=y, rounds=rounds)
        script = Path(__file__).with_name("autogluon_greedy.py")
        output = subprocess.run(
            [AUTOGLUON_PYTHON, script, folder, metric], stdout=subprocess.PIPE, check=True
        )
    return json.loads(output.stdout)


def hill_climbing(probabilities, y, metric):
    """The members' weights by the `hill-climbing` package, in steps of 0.05.

    It blends columns, so each member's probabilities of all classes go into one.
    """
    from hill_climbing import Climber

    n_rows, n_members, n_classes = probabilities.shape
    table = pd.DataFrame(probabilities.swapaxes(1, 2).reshape(-1, n_members)).rename(columns=str)

    def loss(_, column):
        return METRICS[metric].loss(y, np.asarray(column).reshape(n_rows, n_classes))

    climber = Climber("minimize", loss, precision=0.05, verbose=False, n_jobs=1)
    history = climber.fit(table, y.repeat(n_classes)).history
    return np.bincount(history["model"].astype(int), history["coef"], n_members)
