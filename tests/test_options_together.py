"""Most faults appear only where two options meet, so these tests draw several at once.

Each case is fitted by the library and by `coterie fit`'s stages, and judged on many new rows from
the same source. COTERIE_CASES=200 runs more cases.
"""

import os
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from helpers import coterie, read, run_study
from scipy.special import expit
from sklearn import metrics
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB

from coterie import EnsembleSelector, FusionClassifier, load_model

N_CASES = int(os.environ.get("COTERIE_CASES", "8"))
N_ROWS, N_NEW_ROWS = 3_000, 40_000
FEATURES = ["x0", "x1", "x2", "x3"]
LABELS = [(0, 1), (-1, 7), ("stay", "churn"), ("no", "yes"), ("active", "lapsed")]
SCORED_SETS = ("optimization", "test")
STANDARD_ERRORS = 4  # what counts as beyond chance

# scikit-learn's own functions, each as a score of (is positive, probability, is flagged, weights).
SCORES = {
    "accuracy": lambda y, p, said, w: metrics.accuracy_score(y, said, sample_weight=w),
    "balanced_accuracy": lambda y, p, said, w: metrics.balanced_accuracy_score(
        y, said, sample_weight=w
    ),
    "f1": lambda y, p, said, w: metrics.f1_score(y, said, sample_weight=w),
    "mcc": lambda y, p, said, w: metrics.matthews_corrcoef(y, said, sample_weight=w),
    "log_loss": lambda y, p, said, w: -metrics.log_loss(y, p, sample_weight=w),
    "brier": lambda y, p, said, w: -metrics.brier_score_loss(y, p, sample_weight=w),
    "roc_auc": lambda y, p, said, w: metrics.roc_auc_score(y, p, sample_weight=w),
    "average_precision": lambda y, p, said, w: metrics.average_precision_score(
        y, p, sample_weight=w
    ),
}


@dataclass
class Case:
    seed: int
    metric: str
    rate: float
    labels: tuple  # the negative one, and the positive one
    groups: bool
    time: bool
    weights: bool
    costs: bool
    early_exit: float | None

    @classmethod
    def drawn(cls, seed):
        rng = np.random.default_rng(seed)
        groups, time, weights, costs, exits = (rng.random(5) < 0.4).tolist()
        metric, rate = [*SCORES][seed % len(SCORES)], float(rng.choice([0.01, 0.03, 0.1, 0.3]))
        labels = LABELS[rng.integers(len(LABELS))]
        return cls(seed, metric, rate, labels, groups, time, weights, costs, 0.005 * exits or None)

    def table(self, n_rows, seed):
        """The rows of one customer are alike, and share a risk that no column shows."""
        rng = np.random.default_rng([self.seed, seed])
        customer = np.arange(n_rows) // (3 if self.groups else 1)
        X = rng.normal(size=(n_rows, 4))[customer] + 0.2 * rng.normal(size=(n_rows, 4))
        risk = 1.6 * X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=n_rows)[customer]
        offset = {0.01: -7.1, 0.03: -5.5, 0.1: -3.6, 0.3: -1.45}[self.rate]
        is_positive = rng.random(n_rows) < expit(risk + offset)
        return pd.DataFrame(X, columns=FEATURES).assign(
            customer=customer,
            day=np.arange(n_rows) // 10,
            weight=rng.lognormal(0, 0.7, n_rows) if self.weights else 1.0,
            y=np.array(self.labels)[is_positive.astype(int)],
        )


class Trial:
    """A model's answers on new rows."""

    def __init__(self, case, model):
        self.case, self.rows = case, case.table(N_NEW_ROWS, seed=1)
        positive, X = case.labels[1], self.rows[FEATURES]
        self.is_positive = (self.rows["y"] == positive).to_numpy()
        self.probability = model.predict_proba(X)[:, list(model.classes_).index(positive)]
        self.is_flagged = model.predict(X) == positive

    def score(self, indices=slice(None)):
        answers = self.is_positive, self.probability, self.is_flagged, self.rows["weight"].values
        return SCORES[self.case.metric](*(values[indices] for values in answers))

    def standard_error(self, n_rows):
        """Of a score on so few rows; and at least what a single positive row can do to it."""
        blocks = np.array_split(np.arange(N_NEW_ROWS), N_NEW_ROWS // n_rows)[:25]
        scores = [self.score(block) for block in blocks if self.is_positive[block].any()]
        return max(np.std(scores, ddof=1), 1 / n_rows)

    def assert_calibrated(self, n_fitted_rows):
        """Among the likeliest rows, and among all, about as many are positive as it says."""
        weights = self.rows["weight"].to_numpy()
        for share in (self.case.rate, 1):
            top = np.argsort(-self.probability)[: int(share * N_NEW_ROWS)]
            said, true = (
                np.average(values[top], weights=weights[top])
                for values in (self.probability, self.is_positive)
            )
            independent_rows = share * n_fitted_rows / (1.6 if self.case.weights else 1)
            assert abs(said - true) < STANDARD_ERRORS * np.sqrt(true / independent_rows)

    def assert_no_worse_than(self, members, n_fitted_rows):
        best = max(Trial(self.case, member).score() for member in members)
        allowed = 2 * self.standard_error(n_fitted_rows) + (self.case.early_exit or 0)
        assert self.score() > best - allowed


CASES = pytest.mark.parametrize("case", [*map(Case.drawn, range(N_CASES))], ids=range(N_CASES))


@CASES
def test_the_library(case):
    table = case.table(N_ROWS, seed=0)
    X, y, weights = table[FEATURES], table["y"], table["weight"] if case.weights else None
    pool = {
        "logistic": LogisticRegression(),
        "bayes": GaussianNB(),
        "trees": ExtraTreesClassifier(15, min_samples_leaf=5, random_state=0),
    }
    model = EnsembleSelector(
        pool,
        metric=case.metric,
        costs=[1, 1, 5] if case.costs else None,
        early_exit=case.early_exit,
        cv=TimeSeriesSplit(3) if case.time else 5,
        random_state=0,
    )
    model.fit(X, y, weights, table["customer"] if case.groups and not case.time else None)

    trial, n_judged = Trial(case, model), N_ROWS // 2 if case.time else N_ROWS
    loss = model.candidates_["validation_loss"][model.candidates_["chosen"]][0]
    reported = -loss if case.metric in ("log_loss", "brier") else 1 - loss
    assert abs(reported - trial.score()) < STANDARD_ERRORS * trial.standard_error(n_judged)
    trial.assert_calibrated(n_judged)
    alone = [FusionClassifier([member], "mean").fit(X, y, weights) for member in pool.values()]
    trial.assert_no_worse_than(alone, n_judged)


def settings_of(case):
    roles = {"group": "customer", "time": "day", "weight": "weight"}
    used = {"group": case.groups, "time": case.time, "weight": case.weights}
    settings = {f"data.{role}": column for role, column in roles.items() if used[role]}
    settings["data.drop"] = [column for role, column in roles.items() if not used[role]]
    return settings | {"search.metric": case.metric, "search.early_exit": case.early_exit}


def assert_true_to_its_word(case, out):
    about, sizes = read(out / "model.json"), read(out / "data/about.json")["sizes"]
    trial = Trial(case, load_model(out / "model.skops"))
    reported = about[f"test_{case.metric}"] * (-1 if case.metric in ("log_loss", "brier") else 1)
    assert abs(reported - trial.score()) < STANDARD_ERRORS * trial.standard_error(sizes["test"])
    trial.assert_calibrated(sizes["optimization"])
    members = [load_model(path) for path in (out / "pool").glob("*.skops")]
    trial.assert_no_worse_than(members, sizes["optimization"])


@CASES
def test_the_stages_of_fit(case, tmp_path):
    settings = settings_of(case) | {"search.costs": "measure" if case.costs else None}
    table = case.table(N_ROWS, seed=0)
    _, out = run_study(table, tmp_path, settings, last="prepare")
    splits = np.load(out / "data/splits.npz")
    lacks_a_class = any(np.ptp(splits["truth"][splits[name]]) == 0 for name in SCORED_SETS)
    if lacks_a_class and case.metric not in ("accuracy", "log_loss", "brier"):
        with pytest.raises(ValueError, match="rows have the class"):
            run_study(table, tmp_path, settings)
    else:
        run_study(table, tmp_path, settings)
        assert_true_to_its_word(case, out)


def test_the_command_with_every_option(tmp_path):
    case = Case(0, "f1", 0.1, ("stay", "churn"), True, True, True, False, 0.005)
    case.table(N_ROWS, seed=0).to_csv(tmp_path / "t.csv", index=False)
    options = "--group customer --time day --weight weight --metric f1 --early-exit 0.005"
    coterie(f"fit t.csv --target y --out out {options}", tmp_path)
    assert_true_to_its_word(case, tmp_path / "out")
