import numpy as np
import pytest
from sklearn.metrics import f1_score, precision_score, recall_score

from coterie.report.answer import Answer
from coterie.report.page import classes_table, columns_table, metrics_table
from coterie.report.terminal import print_answer


def text_of(results):
    return " ".join(Answer(results).details)


def stored_rows(results):
    return np.load(results.fetch("tested.npz"))


def test_f1_is_that_of_the_rare_class_which_the_answer_names(plain):
    rows = stored_rows(plain)
    expected = f"{f1_score(rows['truth'], rows['predicted'], pos_label=0):.4f}"
    assert f"{expected} test F1, on rows held out from t.csv" in Answer(plain).headline
    assert metrics_table(Answer(plain)).rows[0][:2] == ["F1", expected]
    assert "The positive class is 'churn'." in text_of(plain)


def test_the_answer_counts_the_rows_found_and_flagged(plain):
    rows = stored_rows(plain)
    real, flagged = rows["truth"] == 0, rows["predicted"] == 0
    hits = (real & flagged).sum()
    assert f"Of {real.sum()} real 'churn' rows the model finds {hits} " in text_of(plain)
    assert f"of the {flagged.sum()} that it flags, {hits} are real" in text_of(plain)


def test_a_decision_gives_its_threshold_with_the_precision_and_recall_there(weighted):
    rows = stored_rows(weighted)
    flagged = rows["probabilities"][:, 0] > weighted.model["threshold"]
    assert (flagged != (rows["probabilities"][:, 0] > 0.5)).any()
    recall, precision = (
        f"{score(rows['truth'] == 0, flagged, sample_weight=rows['weights']):.1%}"
        for score in (recall_score, precision_score)
    )
    text = text_of(weighted)
    assert f"threshold {weighted.model['threshold']:.3g}, since a miss costs as much as 10" in text
    assert f"(recall {recall} by weight)" in text
    assert f"(precision {precision} by weight)" in text
    assert classes_table(Answer(weighted)).rows[0][2:] == [recall, precision]


def test_the_counts_of_rows_add_up(plain):
    assert Answer(plain).data[0].startswith("Of 800 rows in 2 classes, 640 train the members")
    assert Answer(plain).data[0].endswith("160 only give the scores.")


def test_the_table_of_columns_has_each_once_and_the_most_important_first(weighted):
    names, importances, uses = zip(*columns_table(Answer(weighted)).rows, strict=True)
    assert sorted(names) == ["customer_id", "noise", "plan", "spend", "w", "y"]
    assert (names[0], importances[0]) == ("spend", f"{weighted.model['importance']['spend']:+.4f}")
    assert uses[names.index("customer_id")].startswith("left out: ")


def test_the_terminal_gives_the_columns_then_the_answer_then_the_next_command(plain, capsys):
    capsys.readouterr()
    print_answer(Answer(plain))
    printed = capsys.readouterr().out
    assert printed.count("customer_id") == printed.count("spend") == 1
    assert printed.index("customer_id") < printed.index("\nUse ")
    assert printed.splitlines()[-1].startswith("Next: coterie predict")


def test_an_honest_table_gets_no_warning(plain):
    assert "too good" not in text_of(plain)


def test_a_column_that_restates_the_class_is_named_first(study, make_table):
    table = make_table(300, seed=0)
    table["account status"] = table["y"].map({"churn": "closed", "stay": "open"})
    first = Answer(study("leak", table=table)).details[0]
    assert first.startswith("This score may be too good to be true: column 'account status'")
    assert first.endswith("--drop 'account status'")


@pytest.mark.parametrize("is_grouped", [False, True])
def test_a_memorised_column_is_the_only_one_named_for_group(study, make_table, is_grouped):
    patients = make_table(80, seed=0).sample(frac=1, random_state=0)
    patients = patients.assign(patient_nbr=np.arange(80) * 7919, y=np.arange(80) * 37 % 11 < 5)
    table = make_table(800, seed=1).assign(
        **patients[["patient_nbr", "y"]].loc[np.arange(800) % 80].reset_index(drop=True)
    )
    changes = {"data.group": "patient_nbr"} if is_grouped else {}
    text = text_of(study(f"patients-{is_grouped}", changes, table))
    assert text.count("--group") == text.count("--group patient_nbr") == (not is_grouped)
