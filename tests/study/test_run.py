"""`coterie run`, and the commands that use its results."""

import io
import json
import zipfile

import numpy as np
import optuna
import pandas as pd
import pytest
import skops.io
from helpers import ROOT, customers, noisy_votes, plain_scores, result_bytes, sh, write_settings
from optuna.storages.journal import JournalFileBackend, JournalStorage
from sklearn.datasets import load_iris
from sklearn.preprocessing import FunctionTransformer

from coterie import load_model, save_model
from coterie.search.problem import masks_of
from coterie.study.digits import damage_contours


def read(path):
    return json.loads(path.read_text())


def stages_run(output):
    return [line.split("'")[1] for line in output.splitlines() if "Running stage" in line]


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


def test_only_what_changed_runs_again(workspace):
    assert stages_run(sh("coterie run tiny.yaml --out out", workspace)) == ["check"]
    write_settings(workspace / "tiny.yaml", fusion={"rules": ["mean", "auto"]})
    assert stages_run(sh("coterie run tiny.yaml --out out", workspace)) == [
        "check",
        "fuse",
        "report",
    ]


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
        sh("coterie run tiny.yaml --out out", workspace)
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
    output = sh("coterie run tiny.yaml --out out", workspace, fails=True)
    assert message in output
    assert output.count("Error") == 1
    after = result_bytes(workspace / "out")
    assert {name: after[name] for name in before if "inputs" not in name} == {
        name: own for name, own in before.items() if "inputs" not in name
    }


def test_the_damage_follows_its_recipe():
    features, rows = np.full((20_000, 132), 0.5), np.arange(20_000)
    damage_contours(features, rows, 0)
    zones = features.reshape(-1, 6, 22)
    hit = zones[(features != 0.5).any(axis=1)]
    assert len(hit) / len(features) == pytest.approx(0.075, abs=0.006)
    np.testing.assert_allclose(hit[:, :2, 13:21].sum(axis=(1, 2)), 1)
    assert not hit[:, 2:, 13:21].any()
    assert (np.delete(hit, np.s_[13:21], axis=2) == 0.5).all()
    assert (hit[:, :2, 13] == 1).any(axis=1).mean() == pytest.approx(0.4, abs=0.04)


@pytest.mark.parametrize(
    ("run", "data"), [("digits_run", "digits.npz"), ("table_run", "<b>$x$.csv")]
)
def test_predict_gives_the_reported_accuracy(run, data, request):
    folder = request.getfixturevalue(run)
    printed = pd.read_csv(io.StringIO(sh(f"coterie predict out/model.skops '{data}'", folder)))
    splits = np.load(folder / "out/data/splits.npz")
    labels = (
        np.load(folder / data)["labels"]
        if run == "digits_run"
        else customers()["outcome"].to_numpy()
    )
    right = (printed["label"] == labels)[splits["source_rows"][splits["test"]]]
    assert right.mean() == read(folder / "out/model.json")["test_accuracy"] > 0.7


def test_a_tables_preprocessing_never_saw_its_test_rows(table_run):
    model, splits = (
        load_model(table_run / "out/model.skops"),
        np.load(table_run / "out/data/splits.npz"),
    )
    assert not set(splits["training"]) & set(splits["test"])
    assert model["encode"].means_[0] == pytest.approx(
        customers()["spend"][splits["training"]].mean()
    )


def test_printed_labels_are_not_formulas(capsys):
    from coterie.report.terminal import print_predictions

    print_predictions(["=1+1", "-1", "+", "-2+cmd|x"], np.eye(4))
    assert [line.split(",")[0] for line in capsys.readouterr().out.split()] == [
        "label",
        "'=1+1",
        "-1",
        "+",
        "'-2+cmd|x",
    ]


def test_loading_refuses_code_and_other_files(tmp_path):
    save_model(FunctionTransformer(eval), tmp_path / "code.skops")
    skops.io.dump({"format": 99, "model": None}, tmp_path / "newer.skops")
    (tmp_path / "text.skops").write_text("hello")
    zipfile.ZipFile(tmp_path / "zip.skops", "w").close()
    for name, message in {
        "code": "builtins.eval",
        "newer": "format 99",
        "text": "not a coterie",
        "zip": "not a coterie",
    }.items():
        with pytest.raises(ValueError, match=message):
            load_model(tmp_path / f"{name}.skops")


def test_a_model_of_format_1_still_opens():
    X, y = load_iris(return_X_y=True, as_frame=True)
    assert load_model(ROOT / "tests/study/iris-format-1.skops").score(X, y) > 0.9


def test_select_names_its_choice_and_scores_it_on_unseen_rows(tmp_path):
    noise, y = np.random.default_rng(0).integers(2, size=(2, 400, 300))[0], np.arange(400) % 2
    pd.DataFrame(noise).add_prefix("coin ").assign(y=y).to_csv(tmp_path / "noise.csv")
    choice = json.loads(sh("coterie select noise.csv --target y --json 2>/dev/null", tmp_path))
    assert choice["chosen"]["test_score"] < 0.6
    assert sum(choice["rows"].values()) == 400
    predictions, y = noisy_votes(200, 4, 3, error=0.8)
    pd.DataFrame(predictions).add_prefix("m").assign(**{"[bold]right": y, "y": y}).to_csv(
        tmp_path / "p.csv", sep=";"
    )
    assert "Chosen (*): [bold]right\n" in sh("coterie select p.csv --target y", tmp_path)


def test_an_exported_study_holds_every_trial(workspace):
    sh("coterie export-study optuna_cardinality study.log --from out --replication 1", workspace)
    study = optuna.load_study(
        study_name=None, storage=JournalStorage(JournalFileBackend(str(workspace / "study.log")))
    )
    history = pd.read_parquet(workspace / "out/methods/optuna_cardinality/001/history.parquet")
    assert [trial.values for trial in study.trials] == history[
        ["accuracy", "cardinality"]
    ].to_numpy().tolist()
    assert "exists already" in sh(
        "coterie export-study optuna_cardinality study.log --from out", workspace, fails=True
    )


def test_help_imports_nothing_heavy(tmp_path):
    imported = sh("python -X importtime -c 'from coterie.cli import main; main()' --help", tmp_path)
    assert "Usage" in imported
    assert not {"numpy", "pandas", "numba", "mlflow", "pydantic"} & set(imported.split())
