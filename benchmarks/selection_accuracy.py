"""`margin` beside the simple GA and AutoGluon's greedy selection, over five SD19 pools.

python -m benchmarks.selection_accuracy DIGITS, where DIGITS is SD19's archive or an .npz of it.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import coterie
from benchmarks.rivals import autogluon
from coterie.data.images import open_digits
from coterie.study.digits import digit_sets, features_of
from coterie.study.settings import load_settings

POOLS, GA_REPLICATIONS, UNUSED = 5, 10, 60_000


def compare(X, digits, data, seed):
    sets = digit_sets(digits, data, seed)
    unused = np.setdiff1d(np.flatnonzero(digits.series <= 3), np.concatenate(list(sets.values())))
    sets["unused"] = np.random.default_rng(seed).permutation(unused)[:UNUSED]
    training = sets.pop("training")
    pool = coterie.RandomSubspacePool(random_state=seed).fit(X[training], digits.labels[training])
    votes = {
        name: (pool.predict_members(X[rows]), digits.labels[rows].astype(int))
        for name, rows in sets.items()
    }
    scorers = {
        "hsf_7": coterie.Votes(*votes["test"]),
        "unused hsf_0-3": coterie.Votes(*votes["unused"]),
    }

    def select(**options):
        return coterie.select(*votes["optimization"], validation=votes["validation"], **options)

    genetic = np.array(
        [select(method="ga", random_state=[seed, at]).support for at in range(GA_REPLICATIONS)]
    )
    margin = select()
    ensembles = {
        "whole pool": np.ones(100, bool),
        "simple GA": genetic,
        "margin, at most half the GA's size": select(
            max_members=int(genetic.sum(axis=1).mean() / 2)
        ).support,
        "margin, no limit": margin.support,
    }
    # Two votes rarely beat one, so by accuracy AutoGluon may stay at one member; try log loss too.
    problem = np.eye(10, dtype=np.float32)[votes["optimization"][0]], votes["optimization"][1], 25
    for metric in ("accuracy", "log_loss"):
        weights = np.bincount(autogluon([problem], metric)[0]["order"], minlength=100)
        ensembles[f"AutoGluon by {metric}"] = weights
        ensembles[f"margin at that size ({metric})"] = margin.ensembles[
            np.count_nonzero(weights) - 1
        ]
    return pd.DataFrame(
        {
            name: {"members": np.count_nonzero(np.atleast_2d(own), axis=1).mean()}
            | {where: 100 * scorer.score(own).accuracy.mean() for where, scorer in scorers.items()}
            for name, own in ensembles.items()
        }
    ).T


def main(path):
    digits, data = open_digits(path), load_settings("sd19").data
    X, _ = features_of(digits, np.arange(len(digits.labels)), data, 0)
    pools = pd.concat([compare(X, digits, data, seed) for seed in range(POOLS)], keys=range(POOLS))
    print(pools.groupby(level=1, sort=False).mean().round(3).to_string())
    print(pools["hsf_7"].unstack(0).round(3).to_string())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
