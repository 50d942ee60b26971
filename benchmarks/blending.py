"""The default blend beside AutoGluon's greedy selection, hill climbing and logistic stacking.

python -m benchmarks.blending accuracy SWEEPS   the losses and sizes, on each sweep's test rows
python -m benchmarks.blending exits SWEEPS      what early exit costs and saves
python -m benchmarks.blending speed             time and memory, on generated predictions

SWEEPS is a folder of .npz files with `oof` and `test` probabilities (rows, members, classes), their
classes `y` and `y_test`, and each member's `cost`. `benchmarks.sweeps` builds such a folder
from public tables.
"""

import sys
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn import metrics
from sklearn.linear_model import LogisticRegressionCV

import coterie
from benchmarks.race import Race
from benchmarks.rivals import autogluon, hill_climbing

ROUNDS = 25
ALLOWANCES = (0.002, 0.01)


class Said(NamedTuple):
    """What a way of combining says about the test rows, and the members that it needs."""

    probabilities: np.ndarray
    labels: np.ndarray
    kept: np.ndarray


def _area_above_roc(y, probabilities, labels):
    scores = probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities
    return 1 - metrics.roc_auc_score(y, scores, multi_class="ovr")


LOSSES = {
    "log_loss": lambda y, probabilities, labels: metrics.log_loss(y, probabilities),
    "roc_auc": _area_above_roc,
    "accuracy": lambda y, probabilities, labels: 1 - metrics.accuracy_score(y, labels),
    "balanced_accuracy": lambda y, probabilities, labels: (
        1 - metrics.balanced_accuracy_score(y, labels)
    ),
}


def loss_on_test(sweep, metric, said):
    return LOSSES[metric](sweep["y_test"], said.probabilities, said.labels)


def loss_ratio(sweep, metric, said, rival):
    """A count of errors can be zero, so each side's gets half a row more."""
    floor = 0 if metric == "log_loss" else 0.5 / len(sweep["y_test"])
    return (loss_on_test(sweep, metric, said) + floor) / (
        loss_on_test(sweep, metric, rival) + floor
    )


def read_sweeps(folder):
    sweeps = {path.stem: dict(np.load(path)) for path in sorted(Path(folder).glob("*.npz"))}
    for sweep in sweeps.values():
        for part in ("oof", "test"):
            probabilities = sweep[part].astype(float)
            sweep[part] = probabilities / probabilities.sum(axis=2, keepdims=True)
    return sweeps


def by_weights(sweep, weights):
    probabilities = np.average(sweep["test"], axis=1, weights=weights)
    return Said(probabilities, probabilities.argmax(axis=1), np.asarray(weights) > 0)


def by_select(sweep, metric, costs=False):
    costs = sweep["cost"] if costs else None
    result = coterie.select(sweep["oof"], sweep["y"], metric=metric, costs=costs)
    return Said(result.predict_proba(sweep["test"]), result.predict(sweep["test"]), result.support)


def by_best_member(sweep, metric):
    members = sweep["oof"].swapaxes(0, 1)
    losses = [LOSSES[metric](sweep["y"], member, member.argmax(axis=1)) for member in members]
    return by_weights(sweep, np.arange(len(losses)) == np.argmin(losses))


def by_hill_climbing(sweep, metric):
    return by_weights(sweep, hill_climbing(sweep["oof"], sweep["y"], metric))


def by_stacking(sweep, metric):
    """On all members' probabilities, with the penalty chosen by cross-validated log loss."""
    model = LogisticRegressionCV(
        alphas=np.logspace(3, -1, 5),
        l1_ratios=[0],
        cv=3,
        scoring="neg_log_loss",
        class_weight="balanced" if metric == "balanced_accuracy" else None,
        max_iter=500,
        use_legacy_attributes=False,
    )
    fitted, tested = (sweep[part].reshape(len(sweep[part]), -1) for part in ("oof", "test"))
    probabilities = model.fit(fitted, sweep["y"]).predict_proba(tested)
    return Said(probabilities, probabilities.argmax(axis=1), np.ones(len(sweep["cost"]), bool))


WAYS = {
    "coterie": by_select,
    "coterie, given the costs": partial(by_select, costs=True),
    "the best single member": by_best_member,
    "hill climbing": by_hill_climbing,
    "logistic stacking": by_stacking,
}


def greedy_ensembles(sweeps, metric):
    problems = [(sweep["oof"], sweep["y"], ROUNDS) for sweep in sweeps.values()]
    return [
        by_weights(sweep, found["weights"])
        for sweep, found in zip(sweeps.values(), autogluon(problems, metric), strict=True)
    ]


def geometric_mean(values):
    return np.exp(np.log(values).mean())


def accuracy(folder):
    sweeps, records = read_sweeps(folder), []
    for metric in LOSSES:
        rivals = greedy_ensembles(sweeps, metric)
        for (name, sweep), greedy in zip(sweeps.items(), rivals, strict=True):
            ways = {"AutoGluon": greedy} | {way: WAYS[way](sweep, metric) for way in WAYS}
            records += [
                {
                    "way": way,
                    "sweep": name,
                    "metric": metric,
                    "loss": loss_ratio(sweep, metric, said, greedy),
                    "members": said.kept.sum(),
                    "cost": sweep["cost"] @ said.kept / (sweep["cost"] @ greedy.kept),
                }
                for way, said in ways.items()
            ]
    table = pd.DataFrame(records)
    for title, summary in {"Geometric means": geometric_mean, "Medians": "median"}.items():
        losses = table.pivot_table("loss", "way", "metric", summary, sort=False)
        sizes = table.groupby("way", sort=False)[["members", "cost"]].agg(summary)
        print(f"{title} of the ratios to AutoGluon's, on the test rows; members as counts")
        print(losses.join(sizes).round(3).to_string())
    ours = table[table["way"] == "coterie"]
    print(ours.pivot_table("loss", "sweep", "metric", sort=False).round(3).to_string())


def exits(folder):
    """Each sweep's blend with early exit, against the blend that `select` gives without."""
    records = []
    for allowance, metric, sweep in product(ALLOWANCES, LOSSES, read_sweeps(folder).values()):
        test, costs = sweep["test"], sweep["cost"]
        options = {"metric": metric, "costs": costs}
        result = coterie.select(sweep["oof"], sweep["y"], early_exit=allowance, **options)
        staged = Said(result.predict_proba(test), result.predict(test), result.support)
        whole = by_select(sweep, metric, costs=True)
        records.append(
            {
                "early_exit": allowance,
                "metric": metric,
                "extra loss": loss_on_test(sweep, metric, staged)
                - loss_on_test(sweep, metric, whole),
                "labels changed": np.mean(staged.labels != whole.labels),
                "cost ratio": (result.asked(test) @ costs).mean() / (costs @ whole.kept),
            }
        )
    summary = pd.DataFrame(records).groupby(["early_exit", "metric"], sort=False)
    print(summary.agg(["mean", "median", "max"]).round(4).to_string())


def generated(n_rows, n_members, n_families=8):
    """Two-class float32 predictions of members that share a family's errors, and have their own."""
    rng = np.random.default_rng(0)
    noise = partial(rng.standard_normal, dtype=np.float32)
    signal = 2 * noise(n_rows)
    logits = noise((n_rows, n_members)) * rng.uniform(0.3, 1.5, n_members).astype(np.float32)
    logits += (signal[:, None] + 0.7 * noise((n_rows, n_families)))[
        :, np.arange(n_members) % n_families
    ]
    return expit(logits), (rng.random(n_rows) < expit(signal)).astype(int)


def speed():
    records = {}
    for shape in [(100_000, 100), (1_000_000, 100), (100_000, 1_000)]:
        probabilities, y = generated(*shape)
        for metric in ("log_loss", "roc_auc"):
            race = Race(partial(coterie.select, probabilities, y, metric=metric))
            records[*shape, metric] = record = {
                "seconds": race.seconds,
                "members": len(race.result.names),
                "memory / input": race.peak_bytes() / probabilities.nbytes,
            }
            if shape == (100_000, 100):
                (rival,) = autogluon([(probabilities, y, ROUNDS)], metric)
                record["times AutoGluon's speed"] = rival["seconds"] / race.seconds
                record["its members"] = np.count_nonzero(rival["weights"])
    print(pd.DataFrame(records).T.round(2).to_string())


if __name__ == "__main__":
    {"accuracy": accuracy, "exits": exits, "speed": speed}[sys.argv[1]](*sys.argv[2:])
