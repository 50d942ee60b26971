"""Exporting a finished Optuna search as a journal file, which optuna-dashboard opens.

The search ran in memory, for speed, so the journal is rebuilt from its stored history.
"""

from pathlib import Path
from typing import Any

import optuna
from optuna.storages.journal import BaseJournalBackend, JournalFileBackend, JournalStorage

from coterie.core.checks import require_choice, require_count
from coterie.selection.searches import split_name
from coterie.selection.searches.objectives import OBJECTIVES, masks_of
from coterie.selection.searches.optuna_study import pack, quiet_optuna, search_space
from coterie.study.artifacts.results import Results


class _Buffer(BaseJournalBackend):
    """A journal in memory. A journal file is slow, since it syncs to disk after every line."""

    def __init__(self) -> None:
        self.logs: list[dict[str, Any]] = []

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        return self.logs[log_number_from:]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        self.logs += logs


def write_journal(results: Results, method: str, replication: int, path: Path) -> int:
    """Write one replication of a method to a new file, and return the number of trials."""
    require_choice(
        "Optuna study",
        method,
        [name for name in results.searches if split_name(name)[0] == "optuna"],
    )
    result, objective = results.searches[method], split_name(method)[1]
    require_count("replication", replication, 0, len(result.outcomes) - 1)
    if path.exists():
        raise ValueError(f"{path} exists already; choose another name")
    history = result.history(replication)
    maximised = {  # by the name of each goal
        "loss" if "loss" in history else "accuracy": "loss" not in history,
        objective.removeprefix("max_").removeprefix("min_"): OBJECTIVES[objective].maximised,
    }
    masks, buffer = masks_of(history["members"]), _Buffer()
    space: Any = search_space(masks.shape[1])
    with quiet_optuna():
        directions: Any = ["maximize" if upward else "minimize" for upward in maximised.values()]
        study = optuna.create_study(
            storage=JournalStorage(buffer), study_name=method, directions=directions
        )
        study.set_metric_names(list(maximised))
        study.add_trials(
            optuna.create_trial(
                params=params, distributions=space, values=values, user_attrs={"members": members}
            )
            for params, values, members in zip(
                pack(masks),
                history[list(maximised)].to_numpy(float).tolist(),
                history["members"],
                strict=True,
            )
        )
    JournalFileBackend(str(path)).append_logs(buffer.logs)
    return len(history)
