"""`coterie run`."""

import numpy as np
import pandas as pd
import pytest
from helpers import (
    computed,
    coterie,
    customers,
    plain_scores,
    read,
    result_bytes,
    sh,
    write_settings,
)

from coterie import load_model
from coterie.selection.searches.objectives import masks_of


def test_the_record_agrees_with_the_cached_predictions(digits_run):
    out = digits_run / "out"
    cache, metrics = np.load(out / "predictions.npz"), read(out / "selection.json")
    assert list(metrics) == ["single", "mlp", "all", "ranked", "ga", "optuna_cardinality", "margin"]
    assert (metrics["ga"]["evaluated"], metrics["optuna_cardinality"]["evaluated"]) == (120, 80)
    tested = []
    for folder in sorted(out.glob("methods/ga/0*")):
        history, candidates = (
            pd.read_parquet(folder / "history.parquet"),
            pd.read_csv(folder / "candidates.csv"),
        )
        expected = [
            plain_scores(cache["optimization"], cache["optimization_truth"], mask)
            for mask in masks_of(history["members"])
        ]
        np.testing.assert_allclose(history[["accuracy", "ambiguity"]], expected)
        chosen = candidates[candidates["chosen"]].iloc[0]
        assert chosen["validation_accuracy"] == candidates["validation_accuracy"].max()
        tested.append(
            plain_scores(
                cache["test"],
                cache["test_truth"],
                np.isin(cache["names"], chosen["members"].split()),
            )
        )
    assert [metrics["ga"]["test_accuracy"], metrics["ga"]["ambiguity"]] == pytest.approx(
        np.mean(tested, axis=0), abs=1e-5
    )
    splits = np.load(out / "data/splits.npz")
    assert len(set(splits["source_rows"])) == 600


def test_any_number_of_workers_gives_the_same_bytes(workspace):
    sh("coterie run tiny.yaml --out other --workers 1", workspace, NUMBA_NUM_THREADS="1")
    assert result_bytes(workspace / "other") == result_bytes(workspace / "out")


def test_test_labels_inform_no_choice(workspace):
    split = {"training": 200, "optimization": 100, "validation": 100, "test": "hsf_7"}
    write_settings(
        workspace / "tiny.yaml",
        data={"split": split},
        methods=["ga", "margin"],
        members={"tasks": []},
    )
    digits, series, choices = (
        dict(np.load(workspace / "digits.npz")),
        np.repeat([0, 7], [560, 40]),
        [],
    )
    for shift in (0, 1):
        labels = (digits["labels"] + shift * (series == 7)) % 10
        np.savez(workspace / "digits.npz", images=digits["images"], labels=labels, series=series)
        coterie("run tiny.yaml --out out", workspace)
        choices.append(read(workspace / "out/model.json"))
    assert choices[0]["ensemble"]["members"] == choices[1]["ensemble"]["members"]
    assert choices[0]["test_accuracy"] > 0.6 > 0.2 > choices[1]["test_accuracy"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        ("echo 'sarch: {}' >> tiny.yaml", "unknown setting sarch"),
        (
            "sed -i 's/^data:/data:\\n  split: {training: 900, "
            "optimization: 9, validation: 9, test: 9}/' tiny.yaml",
            "asks for 927",
        ),
        ("truncate -s 9000 digits.npz", "truncated"),
        ("rm digits.npz", "no file digits.npz"),
        (
            "python -c \"import numpy as n; n.savez('digits', "
            'images=n.full((50, 9, 9), n.nan), labels=n.arange(50) % 2)"',
            "NaN",
        ),
        ("echo mine > out/report.html", "won't be overwritten"),
        ("echo mine > out/methods/ga/notes.txt", "won't be overwritten"),
    ],
    ids=range(7),
)
def test_bad_input_gets_one_message_and_leaves_results_whole(workspace, spoil, message):
    sh(spoil, workspace)
    before = result_bytes(workspace / "out")
    output = coterie("run tiny.yaml --out out", workspace, fails=True)
    assert message in output
    assert output.count("Error") == 1
    after = result_bytes(workspace / "out")
    assert {name: after[name] for name in before if "inputs" not in name} == {
        name: own for name, own in before.items() if "inputs" not in name
    }


def test_a_tables_preprocessing_never_saw_its_test_rows(table_run):
    inputs = load_model(table_run / "out/pool/0000.skops")["inputs"]
    splits = np.load(table_run / "out/data/splits.npz")
    scaled = np.interp(customers()["spend"], inputs.knots_[0], inputs.levels_[0])
    assert not set(splits["training"]) & set(splits["test"])
    assert abs(scaled[splits["training"]].mean()) < 1e-5 < abs(scaled.mean())


def test_help_imports_nothing_heavy(tmp_path):
    imported = sh("python -X importtime -c 'from coterie.cli import main; main()' --help", tmp_path)
    assert "Usage" in imported
    assert not {"numpy", "pandas", "numba", "mlflow", "pydantic"} & set(imported.split())


def test_only_what_changed_runs_again_and_nothing_when_it_changes_back(workspace):
    before = result_bytes(workspace / "out")
    assert computed(coterie("run tiny.yaml --out out", workspace)) == set()
    write_settings(workspace / "other.yaml", fusion={"rules": ["mean", "auto"]})
    assert computed(coterie("run other.yaml --out out", workspace)) == {"fuse", "report"}
    assert computed(coterie("run tiny.yaml --out out", workspace)) == set()
    assert result_bytes(workspace / "out") == before


def test_the_default_methods_choice_is_shipped_and_printed(digits_run, table_run):
    ensemble = read(digits_run / "out/model.json")["ensemble"]
    assert (ensemble["method"], read(table_run / "out/model.json")["ensemble"]["method"]) == (
        "margin",
        "blend",
    )
    assert ", ".join(ensemble["members"]) in (digits_run / "printed.txt").read_text()


def test_one_metric_throughout(tmp_path):
    customers(300).to_csv(tmp_path / "t.csv", index=False)
    pool = {"models": ["lda", "tree", "knn"], "variants": 2}
    write_settings(
        tmp_path / "s.yaml",
        pool=pool,
        methods=["greedy"],
        members={"tasks": []},
        model={"rule": "stacking"},
    )
    printed = coterie(
        "run s.yaml --data t.csv --target outcome --metric log_loss --out out", tmp_path
    )
    cache, out = np.load(tmp_path / "out/predictions.npz"), tmp_path / "out"

    def loss(name, probabilities):
        own = probabilities[np.arange(len(probabilities)), cache[f"{name}_truth"]]
        return -np.log(own.clip(1e-15)).mean()

    best = np.argmin([loss("validation", own) for own in cache["validation"].swapaxes(0, 1)])
    scores = read(out / "selection.json")
    assert scores["single"]["test_log_loss"] == pytest.approx(
        loss("test", cache["test"][:, best]), abs=1e-3
    )
    assert scores["all"]["test_log_loss"] == pytest.approx(
        loss("test", cache["test"].mean(axis=1)), abs=1e-3
    )
    rows = customers(300).iloc[np.load(out / "data/splits.npz")["test"]]
    shipped = loss("test", load_model(out / "model.skops").predict_proba(rows))
    assert read(out / "model.json")["test_log_loss"] == pytest.approx(shipped, abs=1e-5)
    for text in (printed, (out / "report.html").read_text(), coterie("compare out out", tmp_path)):
        assert f"{shipped:.4f}" in text


def test_warnings_are_summarised_and_debug_shows_the_traceback(tmp_path):
    script = (
        "import warnings; from coterie.study.runner.progress import summarised_warnings\n"
        "with summarised_warnings('predict'):\n"
        "    for _ in range(3): warnings.warn('no convergence\\nmore')"
    )
    (tmp_path / "w.py").write_text(script)
    assert (
        sh("python w.py", tmp_path) == "Warning in predict, 3 times: UserWarning: no convergence\n"
    )
    assert sh("coterie --debug run nothing.yaml --out o 2>&1 | grep -c Trace", tmp_path) == "1\n"
