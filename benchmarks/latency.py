"""What early exit saves on the clock, and what the estimators add to their members' time.

python -m benchmarks.latency [PART ...], of forest, neighbours, sweep and one_row. Set SD19
to the digits' file for the paper's pool; without it, distorted MNIST digits stand in.
"""

import sys
import warnings
from copy import copy
from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits, make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.inputs import paper_features
from benchmarks.race import timed
from benchmarks.rivals import autogluon
from coterie import EnsembleSelector, FusionClassifier, RandomSubspacePool
from coterie.members.latency import milliseconds
from coterie.models.catalogue import MODELS, draw_settings, make_model


def tables():
    """Rows to train on, to select on and to test on: of an easy table, a hard one, and noise."""
    hard = {"n_informative": 12, "n_classes": 4, "random_state": 0}
    for name, (X, y) in {
        "digits": load_digits(return_X_y=True),
        "clear classes": make_classification(20_000, 30, class_sep=2, flip_y=0, **hard),
        "mixed classes": make_classification(20_000, 30, class_sep=0.7, flip_y=0.2, **hard),
    }.items():
        X, new, y, truth = train_test_split(X, y, test_size=0.4, random_state=0)
        X, held, y, known = train_test_split(X, y, test_size=0.5, random_state=0)
        yield name, (X, y), (held, known), (new, truth)


def against(name, rival, model, X, y, target):
    """A line of the table: the model beside a rival's `predict`, on a batch of rows."""
    model.predict(X[:99]), rival(X[:99])
    with threadpool_limits(1):  # idle BLAS threads spin, and would slow whoever comes next
        ours, theirs = timed(lambda: model.predict(X)), timed(lambda: rival(X))
    return {
        "job": name,
        "members": model.support_.sum(),
        "asked": model.asked(X).sum(axis=1).mean(),
        "accuracy": 100 * (ours.result == y).mean(),
        "rival's": 100 * (theirs.result == y).mean(),
        "times as fast": theirs.seconds / ours.seconds,
        "target": target,
    }


def forest():
    for name, training, held, new in tables():
        whole = RandomForestClassifier(300, random_state=0).fit(*training)
        pool = FrozenEstimator(whole)
        model = EnsembleSelector(pool, early_exit=0.005, random_state=0).fit(*held)
        yield against(f"{name}: at 0.005, against 300 trees", whole.predict, model, *new, 5)
        model = EnsembleSelector(pool, method="ga", generations=5, random_state=0).fit(*held)
        plain = copy(whole)
        plain.estimators_ = [whole.estimators_[at] for at in model.names_]
        plain.n_estimators = len(plain.estimators_)
        yield against(f"{name}: against a forest of the same", plain.predict, model, *new, 1)


def neighbours():
    X, y, queries, truth = paper_features()
    pool = FrozenEstimator(RandomSubspacePool(random_state=0).fit(X, y))
    held, new = (queries[:20_000], truth[:20_000]), (queries[20_000:], truth[20_000:])
    ga = EnsembleSelector(pool, method="ga", random_state=0).fit(*held)
    model = EnsembleSelector(pool, early_exit=0.002, random_state=0).fit(*held)
    name = f"the paper's pool at 0.002, against the GA's {len(ga.names_)}"
    yield against(name, lambda rows: ga.predict_proba(rows).argmax(axis=1), model, *new, 5)


def trained_sweep(X, y):
    rng = np.random.default_rng(0)
    return {
        f"{kind} {at}": make_model(kind, at, **draw_settings(kind, rng) if at else {}).fit(X, y)
        for kind in MODELS
        for at in range(3)
    }


def sweep():
    """Really trained models, charged their time on a batch, against AutoGluon's ensemble."""
    for name, training, (X, y), new in tables():
        models = trained_sweep(*training)
        answers = [timed(partial(model.predict_proba, X)) for model in models.values()]
        (found,) = autogluon([(np.stack([each.result for each in answers], axis=1), y, 25)])
        kept = [pair for pair in zip(found["weights"], models.values(), strict=True) if pair[0]]

        def greedy(rows, kept=kept):
            return sum(weight * member.predict_proba(rows) for weight, member in kept).argmax(
                axis=1
            )

        pool = {name: FrozenEstimator(model) for name, model in models.items()}
        costs = [each.seconds for each in answers]
        model = EnsembleSelector(pool, costs=costs, early_exit=0.002, random_state=0).fit(X, y)
        yield against(f"{name}: at 0.002, against AutoGluon's {len(kept)}", greedy, model, *new, 10)


def one_row():
    _, (X, y), (held, known), _ = next(tables())
    frame = pd.DataFrame(held).add_prefix("x")
    scaler = make_column_transformer((StandardScaler(), list(frame.columns[8:])))
    pipelines = [make_pipeline(clone(scaler), LogisticRegression(alpha=a)) for a in (100, 10, 0.1)]
    pipelines = [member.fit(pd.DataFrame(X).add_prefix("x"), y) for member in pipelines]
    models = list(trained_sweep(X, y).values())
    for name, pool, rows in (
        ("unlike models", [*map(FrozenEstimator, models)], held),
        ("pipelines on a frame", [*map(FrozenEstimator, pipelines)], frame),
        ("trees", FrozenEstimator(RandomForestClassifier(random_state=0).fit(X, y)), held),
        ("neighbours", FrozenEstimator(RandomSubspacePool(random_state=0).fit(X, y)), held),
    ):
        selector = EnsembleSelector(pool, random_state=0).fit(rows, known)
        yield overhead(name, selector, rows[:1])
        fused = FusionClassifier(FrozenEstimator(selector), random_state=0).fit(rows, known)
        yield overhead(f"{name}, fused", fused, rows[:1])
    for limit in (0.5, 2, 10):
        model = EnsembleSelector([*map(FrozenEstimator, models)], max_latency_ms=limit)
        yield overhead(f"unlike models within {limit} ms", model.fit(held, known), held[:1])


def overhead(name, model, row, target=0.3):
    members = [member.estimator for member in model.estimators_]
    ours = milliseconds(partial(model.predict, row))
    direct = milliseconds(lambda: [member.predict_proba(row) for member in members])
    return {
        "job": name,
        "members": len(members),
        "ms": ours,
        "ms more": ours - direct,
        "target": target,
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (forest, neighbours, sweep, one_row)}
    for chosen in sys.argv[1:] or parts:
        print(pd.DataFrame(parts[chosen]()).round(2).to_string(index=False), end="\n\n", flush=True)
