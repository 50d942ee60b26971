import re
import shutil
from zipfile import ZipFile

import pytest
from helpers import (
    ROOT,
    computed,
    coterie,
    mlflow_runs,
    named,
    read,
    result_bytes,
    write_settings,
)

FORMAT_1 = ROOT / "tests/fixtures/format-1"


def test_it_leads_with_the_shipped_models(workspace):
    write_settings(workspace / "one.yaml", search={"max_members": {"margin": 1}})
    coterie("run one.yaml --out one", workspace)
    first, second = coterie("compare one out", workspace).splitlines()[:2]
    one, out = (read(workspace / name / "model.json") for name in ("one", "out"))
    assert first.startswith(
        f"The model of out is better: its test accuracy is {out['test_accuracy']:.2%}, "
        f"against {one['test_accuracy']:.2%} for one"
    )
    assert re.search(
        rf"1 member and takes [\d.]+ ms.*has {out['ensemble']['cardinality']} and", second
    )
    printed = coterie("compare out one", workspace)
    assert "correction for the 1 whose results differ" in printed
    assert printed.count("identical") == 6
    assert coterie("compare out out", workspace).startswith("The two models do equally well")


def test_runs_on_other_test_rows_are_not_paired(workspace):
    coterie("run tiny.yaml --seed 1 --out other", workspace)
    assert "not paired" in coterie("compare out other", workspace)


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
