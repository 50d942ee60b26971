"""The `fetch` stage: the models of a sweep in MLflow, saved so that later stages don't need it."""

import warnings

from coterie.storage.model_file import model_bytes, types_to_trust
from coterie.study.artifacts.catalogue import SavedMember
from coterie.study.settings import Settings
from coterie.tracking.sweeps import sweep_members


def fetch(settings: Settings) -> list[SavedMember]:
    members = []
    for name, run_id, model in sweep_members(settings.pool.from_mlflow or []):
        with warnings.catch_warnings(action="ignore"):  # of types to trust, which we note
            members.append(SavedMember(name, model_bytes(model), types_to_trust(model), run_id))
    return members
