import optuna
import pandas as pd
from helpers import (
    coterie,
)
from optuna.storages.journal import JournalFileBackend, JournalStorage


def test_an_exported_study_holds_every_trial(workspace):
    coterie("export-study optuna_cardinality study.log --from out --replication 1", workspace)
    study = optuna.load_study(
        study_name=None, storage=JournalStorage(JournalFileBackend(str(workspace / "study.log")))
    )
    history = pd.read_parquet(workspace / "out/methods/optuna_cardinality/001/history.parquet")
    assert [trial.values for trial in study.trials] == history[
        ["accuracy", "cardinality"]
    ].to_numpy().tolist()
    assert "exists already" in coterie(
        "export-study optuna_cardinality study.log --from out", workspace, fails=True
    )
