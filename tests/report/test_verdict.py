import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import f1_score, log_loss

from coterie.report.comparison import Comparison
from coterie.report.evaluation import DataFile
from coterie.report.verdict import on_new_rows, on_test_rows
from coterie.study.shipped import SavedModel, load_shipped


def saved(*runs):
    return [SavedModel(run.name, load_shipped(run), run) for run in runs]


def test_runs_without_common_test_rows_get_no_verdict_and_no_tests(plain, other_data):
    verdict = on_test_rows(plain, other_data)
    assert verdict.outcome == "unknown"
    assert verdict.headline.endswith(
        "no verdict, because the two runs were tested on different rows."
    )
    assert Comparison(saved(plain, other_data), verdict).methods.rows == []


def test_another_split_of_the_same_file_gets_no_verdict(study, plain):
    assert on_test_rows(plain, study("reseeded", {"seed": 1})).outcome == "unknown"


def test_both_are_scored_in_the_first_ones_metric_and_class(plain, blind):
    tests = [np.load(run.fetch("data/splits.npz"))["test"] for run in (plain, blind)]
    expected = []
    for run, test in zip((plain, blind), tests, strict=True):
        rows, is_common = np.load(run.fetch("tested.npz")), np.isin(test, np.intersect1d(*tests))
        expected.append(
            f1_score(rows["truth"], rows["predicted"], pos_label=0, sample_weight=is_common)
        )
    verdict = on_test_rows(plain, blind)
    assert verdict.as_json()["scores"] == pytest.approx(expected)
    assert verdict.outcome == "worse"
    assert on_test_rows(blind, plain).as_json()["metric"] == "accuracy"


def test_the_shipped_method_has_the_verdicts_numbers(study, plain):
    fewer = study("fewer", {"search.metric": "f1", "pool.models": ["lightgbm"]})
    comparison = Comparison(saved(plain, fewer), on_test_rows(plain, fewer))
    row = comparison.methods.rows[comparison.methods.marked]
    assert row[:2] == ["blend (shipped)", " → ".join(row[1] for row in comparison.models.rows)]
    assert comparison.methods.headings[3] == "corrected p"
    assert row[2].split()[0] == comparison.models.rows[1][2].split()[0]


def test_models_of_different_data_are_paired_on_new_rows(study, other_data, make_table, new_file):
    table, models = make_table(1000, seed=1), saved(study("log-loss"), other_data)
    found = on_new_rows(models, DataFile(new_file(table))).as_json()
    answers = [each.model.predict_proba(table) for each in models]
    losses = [-np.log(np.where(table["y"] == "churn", *answer.T)) for answer in answers]
    assert found["scores"] == pytest.approx([log_loss(table["y"], answer) for answer in answers])
    assert found["p"] == pytest.approx(stats.ttest_rel(*losses).pvalue)


def test_the_weights_of_either_model_count_for_both(plain, weighted, make_table, new_file):
    table, models = make_table(1000, seed=1), saved(plain, weighted)
    expected = [
        f1_score(table["y"], each.model.predict(table), pos_label="churn", sample_weight=table["w"])
        for each in models
    ]
    found = on_new_rows(models, DataFile(new_file(table))).as_json()
    assert found["scores"] == pytest.approx(expected)


def test_copies_within_a_group_add_no_evidence(study, blind, make_table, new_file):
    grouped = study("grouped", {"data.group": "customer_id"})
    table, models = make_table(200, seed=1), saved(grouped, blind)
    once, tenfold = (
        on_new_rows(models, DataFile(new_file(pd.concat([table] * copies)))).change
        for copies in (1, 10)
    )
    assert tenfold == pytest.approx(once)


def test_a_class_that_one_model_lacks_counts_against_it(study, make_table, new_file):
    def with_third_class(table):
        return table.assign(y=table["y"].mask(table["noise"] > 0.5, "paused"))

    newer = study("three", table=with_third_class(make_table(400, seed=2)))
    path = new_file(with_third_class(make_table(400, seed=1)))
    assert on_new_rows(saved(study("log-loss"), newer), DataFile(path)).outcome == "better"


@pytest.mark.parametrize(
    ("names", "outcome"), [({"churn": "CHURN"}, "level"), ({"churn": 1, "stay": 0}, "unknown")]
)
def test_classes_are_matched_by_name(study, make_table, new_file, names, outcome):
    table = make_table(800, seed=0)
    renamed = study(f"renamed-{outcome}", table=table.assign(y=table["y"].replace(names)))
    assert on_new_rows(saved(study("log-loss"), renamed), DataFile(new_file())).outcome == outcome


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        (lambda make: make(800, seed=0), "plain was trained on 100%"),
        (lambda make: pd.concat([make(900, 1), make(700, 5)[:100]]), "other was trained on 10%"),
        (lambda make: make(15, seed=1), "too few"),
        (lambda make: make(500, seed=1).assign(y="stay"), "too few"),
        (lambda make: make(500, seed=1).drop(columns="y"), "has no classes"),
    ],
)
def test_rows_that_cannot_judge_give_no_verdict(
    plain, other_data, make_table, new_file, rows, reason
):
    verdict = on_new_rows(saved(plain, other_data), DataFile(new_file(rows(make_table))))
    assert verdict.outcome == "unknown"
    assert reason in verdict.headline


def test_rows_that_repeat_by_nature_are_not_taken_for_training_rows(study, make_table, new_file):
    def coarse(rows, seed):
        table = make_table(rows, seed)
        return table.assign(spend=table["spend"].round())[["spend", "plan", "y"]]

    models = saved(*[study("coarse", table=coarse(400, seed=0))] * 2)
    assert on_new_rows(models, DataFile(new_file(coarse(3000, seed=1)))).outcome == "level"
