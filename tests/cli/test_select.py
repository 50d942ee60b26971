"""`coterie select`, from the files to the answer and the submission."""

import io
import json
import shlex

import numpy as np
import pandas as pd
import pytest
from helpers import coterie, noisy_votes
from scipy.special import expit
from sklearn.metrics import precision_score, recall_score, roc_auc_score
from typer.testing import CliRunner

from coterie.cli import app

CONTEST = "oof --truth train.csv --target y --id id"


@pytest.fixture
def select(tmp_path, monkeypatch):
    """Run the command in this process, which is much quicker than starting one."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COTERIE_DEBUG", "")  # the command sets it

    def run(arguments):
        result = CliRunner().invoke(
            app, ["select", *shlex.split(arguments)], catch_exceptions=False
        )
        assert result.exit_code == 0, result.output
        return result

    return run


@pytest.fixture
def churns(tmp_path):
    """Write the files of two models that complement each other, and of one that is noise.

    Returns whether each customer churns, which about a quarter do.
    """
    rng = np.random.default_rng(0)
    signals = rng.normal(size=(3, 2000))
    churns = rng.random(2000) < expit(2 * signals[0] + 2 * signals[1] - 2.2)
    ids = np.array([f"-{row:04d}_aB" for row in range(2000)])
    for folder, indices in {"oof": np.arange(1000), "test": np.arange(1000, 2000)}.items():
        (tmp_path / folder).mkdir()
        for name, signal in zip(("xgb", "mlp", "coin"), signals, strict=True):
            shuffled = rng.permutation(indices)
            table = pd.DataFrame({"id": ids[shuffled], "pred": expit(signal[shuffled])})
            table.to_csv(tmp_path / folder / f"{folder}_{name}.csv", index=False)
    truth = pd.DataFrame({"id": ids, "y": np.where(churns, "churn", "stay")})
    truth[:1000].to_csv(tmp_path / "train.csv", index=False)
    truth[:999:-1].assign(y=0.5).to_csv(tmp_path / "sample.csv", index=False)
    return pd.Series(churns, ids)


def table_in(text):
    return pd.read_csv(io.StringIO(text), index_col="id")


def test_the_program_prints_the_submission_alone_on_standard_output(churns, tmp_path):
    made = table_in(coterie(f"select {CONTEST} --test test", tmp_path).out)
    assert list(made) == ["label", "p(churn)", "p(stay)"]
    assert sorted(made.index) == churns.index[1000:].tolist()


def test_a_models_name_is_not_taken_for_markup(select):
    predictions, y = noisy_votes(200, 4, 3, error=0.8)
    table = pd.DataFrame(predictions).add_prefix("m").assign(**{"[bold]right": y, "y": y})
    table.to_csv("p.csv", sep=";")
    assert "Chosen (*): [bold]right\n" in select("p.csv --target y").stdout


def test_the_models_that_complement_each_other_are_chosen(churns, select):
    answer = json.loads(select(f"{CONTEST} --metric roc_auc --json").stdout)
    assert sorted(answer["chosen"]["members"]) == ["oof_mlp", "oof_xgb"]
    assert answer["chosen"]["test_score"] > answer["single"]["test_score"] + 0.05


def test_the_submission_scores_as_reported(churns, select):
    result = select(f"{CONTEST} --metric roc_auc --json --test test --out s.csv")
    made = pd.read_csv("s.csv", index_col="id")
    real = roc_auc_score(churns[made.index], made["p(churn)"])
    assert real == pytest.approx(json.loads(result.stdout)["chosen"]["test_score"], abs=0.04)


@pytest.mark.parametrize(("option", "column"), [("", "p(churn)"), ("--positive stay", "p(stay)")])
def test_a_sample_gets_the_probability_of_the_positive_class(option, column, churns, select):
    plain = table_in(select(f"{CONTEST} --test test {option}").stdout)
    made = table_in(select(f"{CONTEST} --test test --like sample.csv {option}").stdout)
    assert made.index.tolist() == pd.read_csv("sample.csv")["id"].tolist()
    np.testing.assert_allclose(made["y"], plain[column][made.index])


@pytest.mark.parametrize(("option", "positive"), [("", "churn"), ("--positive STAY", "stay")])
def test_f1_names_its_class(option, positive, churns, select):
    assert f"F1 is that of class {positive}" in select(f"{CONTEST} --metric f1 {option}").stdout


def test_the_labels_follow_the_threshold_that_a_miss_cost_sets(churns, select):
    answer = json.loads(select(f"{CONTEST} --miss-cost 9 --json --test test --out s.csv").stdout)
    made = pd.read_csv("s.csv")
    assert answer["threshold"] == pytest.approx(0.1, abs=0.05)
    assert ((made["label"] == "churn") == (made["p(churn)"] > answer["threshold"])).all()


@pytest.mark.parametrize(
    ("name", "score"), [("precision", precision_score), ("recall", recall_score)]
)
def test_a_required_precision_or_recall_holds_on_new_rows(name, score, churns, select):
    answer = json.loads(select(f"{CONTEST} --min-{name} 0.8 --json --test test --out s.csv").stdout)
    made = pd.read_csv("s.csv", index_col="id")
    real = score(churns[made.index], made["label"] == "churn")
    assert real > 0.77
    assert answer[name] == pytest.approx(real, abs=0.08)


def test_the_answer_gives_precision_and_recall_at_the_threshold(churns, select):
    assert "its precision is" in select(f"{CONTEST} --miss-cost 9").stdout


def test_two_decisions_are_refused(churns, select):
    with pytest.raises(ValueError, match="exactly one of"):
        select(f"{CONTEST} --miss-cost 9 --min-recall 0.5")


def test_early_exit_asks_fewer_models(churns, select):
    answer = json.loads(select(f"{CONTEST} --early-exit 0.02 --json").stdout)
    assert 1 <= answer["members_asked"] < answer["chosen"]["cardinality"]


def test_logits_need_their_option(churns, select):
    (4.0 * churns[:1000] - 2.5).rename("pred").to_csv("oof/net.csv", index_label="id")
    with pytest.raises(ValueError, match="--logits"):
        select(CONTEST)
    assert "for the logit of 'churn'" in select(f"{CONTEST} --logits").stderr


@pytest.mark.parametrize(
    "out", ["train.csv", "sample.csv", "oof/oof_xgb.csv", "test/test_coin.csv"]
)
def test_no_input_is_overwritten(out, churns, select, tmp_path):
    before = (tmp_path / out).read_bytes()
    with pytest.raises(ValueError, match="is an input"):
        select(f"{CONTEST} --test test --like sample.csv --out {out}")
    assert (tmp_path / out).read_bytes() == before


def test_a_budget_keeps_the_cheap_model(churns, select, tmp_path):
    (tmp_path / "costs.csv").write_text("model,ms\nxgb,1\nmlp,5\ncoin,2\n")
    answer = json.loads(select(f"{CONTEST} --json --costs costs.csv --max-cost 2").stdout)
    assert answer["chosen"]["members"] == ["oof_xgb"]


def test_a_budget_that_nothing_fits_names_the_cheapest_model(churns, select, tmp_path):
    (tmp_path / "costs.csv").write_text("model,ms\nxgb,1\nmlp,5\ncoin,2\n")
    with pytest.raises(ValueError, match="the cheapest, 'oof_xgb'"):
        select(f"{CONTEST} --costs costs.csv --max-cost 0.5")


def test_honest_models_get_no_warning(churns, select):
    assert "Warning" not in select(CONTEST).stderr


def test_a_model_that_saw_the_rows_gets_a_warning(churns, select):
    (0.1 + 0.8 * churns[:1000]).rename("pred").to_csv("oof/oof_forest.csv", index_label="id")
    assert "forest looks too good" in select(CONTEST).stderr


def test_a_search_among_noise_scores_at_chance(select):
    noise = np.random.default_rng(0).integers(2, size=(400, 300))
    pd.DataFrame(noise).add_prefix("coin ").assign(y=np.arange(400) % 2).to_csv("noise.csv")
    answer = json.loads(select("noise.csv --target y --json").stdout)
    assert answer["chosen"]["test_score"] < 0.6
    assert sum(answer["rows"].values()) == 400


@pytest.mark.parametrize("as_labels", [False, True])
def test_noise_sorted_by_class_with_copies_and_an_id_scores_at_chance(as_labels, select):
    noise = np.random.default_rng(0).random((400, 150))
    table = pd.DataFrame(noise.round().astype(int) if as_labels else noise).add_prefix("m")
    table = table.assign(y=np.arange(400) // 200).loc[np.repeat(range(400), 3)]
    table.reset_index(drop=True).to_csv("noise.csv", index_label="id")
    answer = json.loads(select("noise.csv --target y --json").stdout)
    assert max(answer[name]["test_score"] for name in ("chosen", "single", "all")) < 0.6
