import json
import re
import shutil
from zipfile import ZipFile

import pandas as pd
import pytest
from helpers import (
    ROOT,
    computed,
    coterie,
    customers,
    mlflow_runs,
    named,
    read,
    result_bytes,
    run_study,
    write_settings,
)
from typer.testing import CliRunner

from coterie.cli import app

FORMAT_1 = ROOT / "tests/fixtures/format-1"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A folder with a good model, one that lacks the best column, and new rows for both."""
    folder = tmp_path_factory.mktemp("runs")
    table = customers(700)[1:].rename(columns={"outcome": "y"})
    for name, dropped in (("good", []), ("poor", ["plan"])):
        (folder / name).mkdir()
        changes = {"pool.models": ["logistic"], "pool.variants": 1, "data.drop": dropped}
        run_study(table[:400], folder / name, changes, "report")
    table[400:].to_csv(folder / "new.csv", index=False)
    return folder


@pytest.mark.parametrize(
    ("arguments", "verdict", "code"),
    [
        ("good/out poor/out", "worse", 3),
        ("good/out poor/out --on new.csv", "worse", 3),
        ("poor/out good/out/model.skops --on new.csv", "better", 0),
        ("good/out good/out --on new.csv", "level", 0),
        ("poor/out good/out --on good/t.csv", "unknown", 1),
    ],
)
def test_the_gate(runs, arguments, verdict, code, monkeypatch):
    monkeypatch.chdir(runs)
    done = CliRunner().invoke(app, f"compare {arguments} --fail-if-worse --json")
    assert (json.loads(done.stdout)["verdict"], done.exit_code) == (verdict, code)


def test_without_the_gate_it_leads_with_the_verdict_and_succeeds(runs):
    first_line = coterie("compare good/out poor/out", runs).splitlines()[0]
    assert first_line.startswith("The model of good/out is better: on their 80 common test rows")


@pytest.mark.parametrize("path", ["new.csv", "good/out/report.html"])
def test_the_page_overwrites_no_input(runs, path):
    before = (runs / path).read_bytes()
    printed = coterie(f"compare good/out poor/out --on new.csv --html {path}", runs, fails=True)
    assert "would overwrite" in printed
    assert (runs / path).read_bytes() == before


def test_evaluate_reads_a_sheet_and_prints_only_json(runs):
    with pd.ExcelWriter(runs / "new.xlsx") as workbook:
        for name, rows in (("few", 30), ("all", None)):
            pd.read_csv(runs / "new.csv")[:rows].to_excel(workbook, sheet_name=name, index=False)
    found = json.loads(coterie("evaluate good/out new.xlsx --sheet all --json", runs).out)
    assert found == json.loads(coterie("evaluate good/out/model.skops new.csv --json", runs).out)
    assert found["stored_score"] == read(runs / "good/out/model.json")["test_log_loss"]


def test_only_the_methods_that_differ_are_tested(workspace):
    write_settings(workspace / "one.yaml", search={"max_members": {"margin": 1}})
    coterie("run one.yaml --out one", workspace)
    printed = coterie("compare one out", workspace)
    assert printed.count("identical") == 6
    (p,) = re.findall(r"\(p [=<] ([\d.]+)\)", printed.splitlines()[0])
    assert re.search(rf"margin \(shipped\).*[ <]{p} ", printed)


@pytest.mark.parametrize("kind", ["table", "image"])
def test_a_study_of_format_1_tracks_compares_and_runs_on(kind, tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "copy")
    ZipFile(folder / f"{kind}-study.zip").extractall(folder / "old")
    before, stored = result_bytes(folder / "old"), read(folder / "old/model.json")
    assert "left out" not in coterie("track old", folder)
    client, runs = mlflow_runs(folder)
    assert named(runs, "best ensemble").data.metrics["test_accuracy"] == stored["test_accuracy"]
    assert {"ga 2", "stabilizer", "single"} <= {run.info.run_name for run in runs}
    assert len(client.search_logged_models([runs[0].info.experiment_id])) == 1
    coterie("export-study optuna_cardinality study.log --from old", folder)
    assert result_bytes(folder / "old") == before
    shutil.copytree(folder / "old", folder / "new")
    assert "ship" in computed(coterie(f"run {kind}.yaml --out new", folder))
    compared = coterie("compare old new --html page.html", folder)
    assert f"{stored['test_accuracy']:.2%}" in compared.splitlines()[0]
    assert "so the tests are paired" in compared
    assert "The settings are the same" in compared
