"""The fusion rules beside their rivals: fit and predict, on the same trained members."""

import numpy as np
from deslib.dcs import LCA
from deslib.des import DESClustering
from deslib.static import SingleBest
from deslib.static.base import BaseStaticEnsemble
from deslib.util import aggregation
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import validate_data

from benchmarks.race import Race
from benchmarks.rivals import deslib
from coterie import FusionClassifier
from coterie.fusion.stabilizer import Influence

_EQUAL = {"local_accuracy", "knora_eliminate", "knora_union", "mean", "majority", "single_best"}
_AGGREGATIONS = {
    "median": aggregation.median_combiner,
    "min": aggregation.minimum_combiner,
    "max": aggregation.maximum_combiner,
    "product": aggregation.product_combiner,
}


class _Aggregating:
    def __init__(self, combiner, members):
        self.predict = lambda X: combiner(members, X)

    def fit(self, X, y):
        return self


def _rival(rule, members):
    """The same rule where a library has it; else the nearest in kind."""
    named = [(f"member{at}", FrozenEstimator(member)) for at, member in enumerate(members)]
    BaseStaticEnsemble._validate_data = validate_data
    kinds = deslib() | {
        "local_class_accuracy": LCA,
        "clustering": DESClustering,
        "single_best": SingleBest,
    }
    if rule in kinds or rule in ("auto", "stabilizer", "shrunk_stabilizer"):
        kind = kinds.get(rule, kinds["meta_des"])
        return f"DESlib {kind.__name__}", lambda: kind(members)
    if rule in ("stacking", "blend", "templates", "naive_bayes"):
        return "scikit-learn stacking", lambda: StackingClassifier(named, cv="prefit")
    if rule in _AGGREGATIONS:
        return f"DESlib {_AGGREGATIONS[rule].__name__}", lambda: _Aggregating(
            _AGGREGATIONS[rule], members
        )
    voting = "hard" if rule == "majority" else "soft"
    return f"scikit-learn {voting} vote", lambda: VotingClassifier(named, voting=voting)


def fusion(rule, members, classes, held, queries, *, fit=True):
    X, y = make_classification(
        2 * held + queries, 16, n_informative=12, n_classes=classes, class_sep=2, random_state=0
    )
    training, validation, new = np.split(np.arange(len(y)), [held, 2 * held])
    X = StandardScaler().fit(X[validation]).transform(X)
    trees = [
        DecisionTreeClassifier(max_features=4, min_samples_leaf=2, random_state=at).fit(
            X[training], y[training]
        )
        for at in range(members)
    ]

    def job(make):
        fitted = make().fit(X[validation], y[validation])
        return lambda: (make().fit(X[validation], y[validation]) if fit else fitted).predict(X[new])

    pool = [FrozenEstimator(tree) for tree in trees]
    race, (name, make) = (
        Race(job(lambda: FusionClassifier(pool, rule=rule, random_state=0))),
        _rival(rule, trees),
    )
    labels = race.against(name, job(make))
    assert rule not in _EQUAL or (labels != race.result).mean() < 1e-3
    return race


def weights(objects, queries, features, members=10):
    rng = np.random.default_rng(0)
    points, new = rng.normal(size=(objects, features)), rng.normal(size=(queries, features))
    owners, variance = rng.integers(members, size=objects), features / 2
    influence, backing = Influence(points, owners, members), np.eye(members)[owners]
    race = Race(lambda: influence.weights(new, [variance])[0])

    def plain(batch):
        distances = cdist(batch, points, "sqeuclidean")
        shares = np.exp(distances / (-2 * variance)) / distances @ backing
        return shares / shares.sum(axis=1, keepdims=True)

    batches = np.array_split(new, -(-queries // 256))
    np.testing.assert_allclose(
        race.against("NumPy and cdist", lambda: np.concatenate([*map(plain, batches)])),
        race.result,
        atol=1e-9,
    )
    return race
