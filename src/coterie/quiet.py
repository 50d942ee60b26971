"""Optuna without its line per trial."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import optuna

from coterie.shared_setting import SharedSetting


@contextmanager
def _silence() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)


_QUIET = SharedSetting(_silence)


def quiet_optuna() -> SharedSetting:
    return _QUIET
