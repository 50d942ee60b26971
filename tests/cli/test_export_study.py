"""`coterie export-study`."""

import optuna
import pandas as pd
import pytest
from helpers import background, coterie, free_port, listening, wait_for
from optuna.storages.journal import JournalFileBackend, JournalStorage
from playwright.sync_api import expect


@pytest.fixture(scope="module")
def journal(digits_run, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "study.log"
    coterie(f"export-study optuna_cardinality {path} --from out --replication 1", digits_run)
    return path


def test_an_exported_study_holds_every_trial(digits_run, journal):
    storage = JournalStorage(JournalFileBackend(str(journal)))
    trials = optuna.load_study(study_name=None, storage=storage).trials
    history = pd.read_parquet(digits_run / "out/methods/optuna_cardinality/001/history.parquet")
    expected = history[["accuracy", "cardinality"]].to_numpy().tolist()
    assert [trial.values for trial in trials] == expected


def test_a_file_that_exists_is_not_overwritten(digits_run, journal):
    before = journal.read_bytes()
    arguments = f"export-study optuna_cardinality {journal} --from out"
    assert "exists already" in coterie(arguments, digits_run, fails=True)
    assert journal.read_bytes() == before


def test_optuna_dashboard_opens_an_export(journal, page):
    port = free_port()
    command = f"optuna-dashboard {journal.name} --host 127.0.0.1 --port {port}"
    with background(command, journal.parent) as server:
        wait_for(lambda: listening(port), server)
        page.goto(f"http://127.0.0.1:{port}")
        page.get_by_text("optuna_cardinality").click()
        expect(page.get_by_text("Best Trials").first).to_be_visible(timeout=60_000)
