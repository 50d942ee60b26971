"""`margin` beside the simple GA and AutoGluon's greedy selection, over five SD19 pools.

python -m benchmarks.selection_accuracy DIGITS, where DIGITS is SD19's archive or an .npz of it.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import coterie
from benchmarks.rivals import autogluon
from coterie.images.reading import open_digits
from coterie.selection.combiners import vote
from coterie.study.digits import digit_sets, features_of
from coterie.study.settings import load_settings

POOLS, GA_REPLICATIONS, UNUSED = 5, 10, 60_000
FEW_ROWS, FEW_REPLICATIONS, ALLOWANCE = 1_000, 5, 0.002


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
    (answers, y), validation = votes["optimization"], votes["validation"]

    def select(**options):
        return coterie.select(answers, y, validation=validation, **options)

    genetic = [select(method="ga", random_state=[seed, at]) for at in range(GA_REPLICATIONS)]
    half = int(np.mean([len(result.names) for result in genetic]) / 2)
    few = np.arange(FEW_REPLICATIONS * FEW_ROWS).reshape(FEW_REPLICATIONS, -1)
    results = {
        "simple GA": genetic,
        "margin": [select()],
        "margin, at most half the GA's size": [select(max_members=half)],
        f"margin, from {FEW_ROWS:,} rows in all": [
            coterie.select(answers[rows], y[rows], random_state=seed) for rows in few
        ],
        f"margin, early exit at {ALLOWANCE}": [select(early_exit=ALLOWANCE)],
    }
    combiners = {"whole pool": [vote(np.ones(100), 10)]}
    combiners |= {name: [result.combiner for result in own] for name, own in results.items()}
    # Two votes rarely beat one, so by accuracy AutoGluon may stay at one member; try log loss too.
    problem = np.eye(10, dtype=np.float32)[answers], y, 25
    for metric in ("accuracy", "log_loss"):
        weights = np.bincount(autogluon([problem], metric)[0]["order"], minlength=100)
        combiners[f"AutoGluon by {metric}"] = [vote(weights, 10)]
        at_most = select(max_members=np.count_nonzero(weights))
        combiners[f"margin, at most that size ({metric})"] = [at_most.combiner]
    return pd.DataFrame(
        {
            name: pd.DataFrame(measure(one, votes) for one in own).mean()
            for name, own in combiners.items()
        }
    ).T


def measure(combiner, votes):
    def accuracy(answers, y):
        return 100 * (combiner.apply(answers).argmax(axis=1) == y).mean()

    test = votes["test"][0]
    asked = combiner.asked(combiner.asking(test, combiner.members), len(test))
    return {
        "members": len(combiner.members),
        "asked on hsf_7": asked.sum(axis=1).mean(),
        "hsf_7": accuracy(*votes["test"]),
        "unused hsf_0-3": accuracy(*votes["unused"]),
    }


def main(path):
    digits, data = open_digits(path), load_settings("sd19").data
    X, _ = features_of(digits, np.arange(len(digits.labels)), data, 0)
    pools = pd.concat([compare(X, digits, data, seed) for seed in range(POOLS)], keys=range(POOLS))
    print(pools.groupby(level=1, sort=False).mean().round(3).to_string())
    print(pools["hsf_7"].unstack(0).round(3).to_string())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
