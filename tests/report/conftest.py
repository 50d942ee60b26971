import numpy as np
import pandas as pd
import pytest
from helpers import run_study
from scipy.special import expit

from coterie.study.artifacts.results import Results


def subscribers(rows, seed):
    """About one in seven churns. `spend` tells the most, `plan` a little, and `noise` nothing."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "customer_id": rng.permutation(rows) + 1000,
            "spend": rng.normal(50, 10, rows).round(3),
            "plan": rng.choice(["basic", "plus", "pro"], rows),
            "noise": rng.normal(size=rows).round(3),
            "w": rng.lognormal(0, 0.7, rows).round(2),
        }
    )
    chances = expit((table["spend"] - 50) / 4 + (table["plan"] == "pro") - 3.5)
    return table.assign(y=np.where(rng.random(rows) < chances, "churn", "stay"))


@pytest.fixture(scope="session")
def make_table():
    return subscribers


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """Gives the results of a short study with a small pool, which it runs only once."""
    done = {}

    def results_of(name, changes=None, table=None):
        if name not in done:
            changes = {"pool.models": ["logistic", "lightgbm"], "pool.variants": 1} | (
                changes or {}
            )
            table = subscribers(800, seed=0) if table is None else table
            settings, out = run_study(table, tmp_path_factory.mktemp(name), changes, "report")
            done[name] = Results(name, settings, out.joinpath)
        return done[name]

    return results_of


@pytest.fixture(scope="session")
def plain(study):
    return study("plain", {"search.metric": "f1"})


@pytest.fixture(scope="session")
def blind(study):
    """Without the best column, with the other positive class, and in another metric."""
    changes = {"data.drop": ["spend"], "search.positive": "stay", "search.metric": "accuracy"}
    return study("blind", changes)


@pytest.fixture(scope="session")
def weighted(study):
    changes = {"data.weight": "w", "search.miss_cost": 10, "search.early_exit": 0.01}
    return study("weighted", changes | {"search.metric": "roc_auc"})


@pytest.fixture(scope="session")
def other_data(study):
    return study("other", {"search.metric": "f1"}, subscribers(700, seed=5))


@pytest.fixture
def new_file(tmp_path):
    """Writes a table, by default of new rows from the same source."""

    def write(table=None):
        (subscribers(1000, seed=1) if table is None else table).to_csv(
            tmp_path / "new.csv", index=False
        )
        return tmp_path / "new.csv"

    return write
