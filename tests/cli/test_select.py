import io
import json

import numpy as np
import pandas as pd
import pytest
from helpers import (
    coterie,
    noisy_votes,
)
from scipy.special import expit
from sklearn.metrics import roc_auc_score


def test_select_names_its_choice_and_scores_it_on_unseen_rows(tmp_path):
    noise, y = np.random.default_rng(0).integers(2, size=(2, 400, 300))[0], np.arange(400) % 2
    pd.DataFrame(noise).add_prefix("coin ").assign(y=y).to_csv(tmp_path / "noise.csv")
    choice = json.loads(coterie("select noise.csv --target y --json", tmp_path).out)
    assert choice["chosen"]["test_score"] < 0.6
    assert sum(choice["rows"].values()) == 400
    predictions, y = noisy_votes(200, 4, 3, error=0.8)
    pd.DataFrame(predictions).add_prefix("m").assign(**{"[bold]right": y, "y": y}).to_csv(
        tmp_path / "p.csv", sep=";"
    )
    assert "Chosen (*): [bold]right\n" in coterie("select p.csv --target y", tmp_path)


@pytest.fixture
def contest(tmp_path):
    """Out-of-fold and test files of two models that complement each other, and one of noise."""
    rng = np.random.default_rng(0)
    signals = rng.normal(size=(3, 1500))
    y = (rng.random(1500) < expit(2 * signals[0] + 2 * signals[1])).astype(int)
    ids = np.array([f"{at:04d}_01" for at in range(1500)])
    for folder, rows in {"oof": np.arange(1000), "test": np.arange(1000, 1500)}.items():
        (tmp_path / folder).mkdir()
        for name, signal in zip(("xgb", "mlp", "coin"), signals, strict=True):
            own = rng.permutation(rows)
            table = pd.DataFrame({"id": ids[own], "pred": expit(signal[own])})
            table.to_csv(tmp_path / folder / f"{folder}_{name}.csv", index=False)
    truth = pd.DataFrame({"id": ids, "y": y})
    truth[:1000].to_csv(tmp_path / "train.csv", index=False)
    truth[:999:-1].assign(y=0.5).to_csv(tmp_path / "sample.csv", index=False)
    return truth.set_index("id")["y"]


CONTEST = "select oof --truth train.csv --target y --id id --metric roc_auc"


def test_a_submission_from_prediction_files(contest, tmp_path):
    choice = json.loads(coterie(f"{CONTEST} --json --test test --out s.csv", tmp_path).out)
    made = pd.read_csv(tmp_path / "s.csv")
    assert list(made) == ["id", "label", "p(0)", "p(1)"]
    assert sorted(name[-3:] for name in choice["chosen"]["members"]) == ["mlp", "xgb"]
    real = roc_auc_score(contest[made["id"]], made["p(1)"])
    assert real == pytest.approx(choice["chosen"]["test_score"], abs=0.04)
    assert real > choice["single"]["test_score"] + 0.05
    printed = coterie(f"{CONTEST} --test test --like sample.csv", tmp_path)
    like = pd.read_csv(io.StringIO(printed.out))
    assert like["id"].tolist() == pd.read_csv(tmp_path / "sample.csv")["id"].tolist()
    np.testing.assert_allclose(like["y"], made.set_index("id")["p(1)"][like["id"]])
    assert "too good" not in printed
    assert "is an input" in coterie(f"{CONTEST} --test test --out train.csv", tmp_path, fails=True)


def test_an_array_follows_the_order_of_the_files_that_were_not_chosen(contest, tmp_path):
    order = pd.read_csv(tmp_path / "test/test_coin.csv")["id"]
    for folder, ids in {"oof": contest.index[:1000], "test": order}.items():
        for name in ("xgb", "mlp"):
            path = tmp_path / f"{folder}/{folder}_{name}.csv"
            np.save(path.with_suffix(".npy"), pd.read_csv(path, index_col="id")["pred"][ids])
            path.unlink()
    printed = coterie(f"{CONTEST} --test test --like sample.csv --max-members 1", tmp_path)
    made = pd.read_csv(io.StringIO(printed.out))
    assert roc_auc_score(contest[made["id"]], made["y"]) > 0.7
    assert "to those of test/test_coin.csv by position" in printed


def test_f1_names_its_class(contest, tmp_path):
    assert "F1 is that of class 1" in coterie(CONTEST.replace("roc_auc", "f1"), tmp_path)


def test_a_budget_and_a_model_that_saw_the_rows(contest, tmp_path):
    (tmp_path / "costs.csv").write_text("model,ms\nxgb,1\nmlp,5\ncoin,2\n")
    choice = json.loads(coterie(f"{CONTEST} --json --costs costs.csv --max-cost 2", tmp_path).out)
    assert [name[-3:] for name in choice["chosen"]["members"]] == ["xgb"]
    assert (
        "xgb"
        in coterie(f"{CONTEST} --costs costs.csv --max-cost 0.5", tmp_path, fails=True).split(
            "Error"
        )[1]
    )
    (0.1 + 0.8 * contest[:1000]).rename("pred").to_csv(tmp_path / "oof/oof_forest.csv")
    assert "forest looks too good" in coterie(CONTEST, tmp_path)


@pytest.mark.parametrize("as_labels", [False, True])
def test_noise_sorted_by_class_with_copies_and_an_id_scores_at_chance(as_labels, tmp_path):
    shares = np.random.default_rng(0).random((400, 150))
    table = pd.DataFrame(shares.round().astype(int) if as_labels else shares).add_prefix("m")
    table = table.assign(y=np.arange(400) // 200).loc[np.repeat(range(400), 3)]
    table.reset_index(drop=True).to_csv(tmp_path / "noise.csv", index_label="id")
    choice = json.loads(coterie("select noise.csv --target y --json", tmp_path).out)
    assert max(choice[name]["test_score"] for name in ("chosen", "single", "all")) < 0.6
