"""Optuna without its line per trial."""

import warnings
from contextlib import AbstractContextManager, ExitStack
from threading import Lock

import optuna


class _Quiet:
    """The first thread to enter silences Optuna, and the last to leave undoes that.

    If each thread restored what it had found, the later one would restore the silence.
    """

    def __init__(self) -> None:
        self._undo, self._lock, self._users = ExitStack(), Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._undo.callback(optuna.logging.set_verbosity, optuna.logging.get_verbosity())
                optuna.logging.set_verbosity(optuna.logging.ERROR)
                self._undo.enter_context(warnings.catch_warnings())
                warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


_QUIET = _Quiet()


def quiet_optuna() -> AbstractContextManager[None]:
    return _QUIET
