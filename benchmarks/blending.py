"""The default blend beside AutoGluon's greedy selection, hill climbing and logistic stacking.

python -m benchmarks.blending accuracy SWEEPS   the losses and sizes, on each sweep's test rows
python -m benchmarks.blending exits SWEEPS      error and cost with early exit
python -m benchmarks.blending speed             time and memory, on generated predictions

SWEEPS is a folder of .npz files with `oof` and `test` probabilities (rows, members, classes), their
classes `y` and `y_test`, and each member's `cost`.
"""

import sys
from functools import partial
from pathlib import Path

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


def _area_above_roc(y, shares):
    scores = shares[:, 1] if shares.shape[1] == 2 else shares
    return 1 - metrics.roc_auc_score(y, scores, multi_class="ovr")


LOSSES = {
    "log_loss": metrics.log_loss,
    "roc_auc": _area_above_roc,
    "accuracy": lambda y, shares: 1 - metrics.accuracy_score(y, shares.argmax(axis=1)),
    "balanced_accuracy": lambda y, shares: (
        1 - metrics.balanced_accuracy_score(y, shares.argmax(axis=1))
    ),
}


def read_sweeps(folder):
    sweeps = {path.stem: dict(np.load(path)) for path in sorted(Path(folder).glob("*.npz"))}
    for sweep in sweeps.values():
        for part in ("oof", "test"):
            shares = sweep[part].astype(float)
            sweep[part] = shares / shares.sum(axis=2, keepdims=True)
    return sweeps


# A way of combining gives its probabilities for the test rows, and the members that it needs.


def by_weights(sweep, weights):
    return np.average(sweep["test"], axis=1, weights=weights), np.asarray(weights) > 0


def by_select(sweep, metric, costs=False):
    costs = sweep["cost"] if costs else None
    result = coterie.select(sweep["oof"], sweep["y"], metric=metric, costs=costs)
    return result.predict_proba(sweep["test"]), result.support


def by_best_member(sweep, metric):
    losses = [LOSSES[metric](sweep["y"], own) for own in sweep["oof"].swapaxes(0, 1)]
    return by_weights(sweep, np.arange(len(losses)) == np.argmin(losses))


def by_hill_climbing(sweep, metric):
    return by_weights(sweep, hill_climbing(sweep["oof"], sweep["y"], metric))


def by_stacking(sweep, metric):
    """On all members' probabilities, with the penalty chosen by cross-validated log loss."""
    model = LogisticRegressionCV(
        Cs=np.logspace(-3, 1, 5),
        l1_ratios=[0],
        cv=3,
        scoring="neg_log_loss",
        class_weight="balanced" if metric == "balanced_accuracy" else None,
        max_iter=500,
        use_legacy_attributes=False,
    )
    fitted, tested = (sweep[part].reshape(len(sweep[part]), -1) for part in ("oof", "test"))
    return model.fit(fitted, sweep["y"]).predict_proba(tested), np.ones(len(sweep["cost"]), bool)


WAYS = {
    "coterie": by_select,
    "coterie, given the costs": partial(by_select, costs=True),
    "the best single member": by_best_member,
    "hill climbing": by_hill_climbing,
    "logistic stacking": by_stacking,
}


def greedy_ensembles(sweeps, metric):
    found = autogluon([(own["oof"], own["y"], ROUNDS) for own in sweeps.values()], metric)
    return [
        by_weights(*pair)
        for pair in zip(sweeps.values(), (own["weights"] for own in found), strict=True)
    ]


def geometric_mean(values):
    return np.exp(np.log(values).mean())


def accuracy(folder):
    sweeps, records = read_sweeps(folder), []
    for metric, loss in LOSSES.items():
        for (name, sweep), greedy in zip(
            sweeps.items(), greedy_ensembles(sweeps, metric), strict=True
        ):
            ways = {"AutoGluon": greedy} | {way: WAYS[way](sweep, metric) for way in WAYS}
            records += [
                {
                    "way": way,
                    "sweep": name,
                    "metric": metric,
                    "loss": loss(sweep["y_test"], shares) / loss(sweep["y_test"], greedy[0]),
                    "members": kept.sum(),
                    "members ratio": kept.sum() / greedy[1].sum(),
                    "cost": sweep["cost"] @ kept / (sweep["cost"] @ greedy[1]),
                }
                for way, (shares, kept) in ways.items()
            ]
    table = pd.DataFrame(records)
    pivot = partial(pd.pivot_table, columns="metric", aggfunc=geometric_mean, sort=False)
    overall = table.groupby("way", sort=False)[["loss", "members", "members ratio", "cost"]]
    print("Geometric means of the ratios to AutoGluon's, on the test rows")
    print(pivot(table, "loss", "way").join(overall.agg(geometric_mean)).round(3).to_string())
    print(pivot(table, "members ratio", "way").round(3).to_string())
    print(pivot(table[table["way"] == "coterie"], "loss", "sweep").round(3).to_string())


def exits(folder):
    sweeps, error = read_sweeps(folder), LOSSES["accuracy"]
    greedy = greedy_ensembles(sweeps, "accuracy")
    for allowance in ALLOWANCES:
        records = {}
        for (name, sweep), (rival, kept) in zip(sweeps.items(), greedy, strict=True):
            test, y, costs = sweep["test"], sweep["y_test"], sweep["cost"]
            result = coterie.select(sweep["oof"], sweep["y"], costs=costs, early_exit=allowance)
            shares = result.predict_proba(test)
            whole = result.combiners[result.candidates["chosen"].argmax()].apply(test)
            records[name] = {
                "error": error(y, shares) / error(y, rival),
                "cost": (result.asked(test) @ costs).mean() / (costs @ kept),
                "cost without early exit": costs @ (result.weights > 0) / (costs @ kept),
                "labels changed, %": 100 * (shares.argmax(axis=1) != whole.argmax(axis=1)).mean(),
            }
        table = pd.DataFrame(records).T
        table.loc["mean"] = [*table.iloc[:, :3].agg(geometric_mean), table.iloc[:, 3].mean()]
        print(f"early_exit={allowance}, as ratios to AutoGluon's\n{table.round(3).to_string()}")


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
        shares, y = generated(*shape)
        for metric in ("log_loss", "roc_auc"):
            race = Race(partial(coterie.select, shares, y, metric=metric))
            records[*shape, metric] = record = {
                "seconds": race.seconds,
                "members": len(race.result.names),
                "memory / input": race.peak_bytes() / shares.nbytes,
            }
            if shape == (100_000, 100):
                (rival,) = autogluon([(shares, y, ROUNDS)], metric)
                record["times AutoGluon's speed"] = rival["seconds"] / race.seconds
                record["its members"] = np.count_nonzero(rival["weights"])
    print(pd.DataFrame(records).T.round(2).to_string())


if __name__ == "__main__":
    {"accuracy": accuracy, "exits": exits, "speed": speed}[sys.argv[1]](*sys.argv[2:])
