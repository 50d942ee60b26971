"""Kernels and settings of the whole process."""

import os
import pty
import subprocess
import sys
from threading import Event, Thread

import optuna
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from coterie.core.compiled import one_blas_thread
from coterie.selection.searches.optuna_study import quiet_optuna

SCRIPT = (
    "import numpy as np, coterie.models.neighbours as n; print(n.plurality(np.array([[3, 3]])))"
)


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


@pytest.mark.parametrize(
    ("change", "state"),
    [(one_blas_thread, blas_threads), (quiet_optuna, optuna.logging.get_verbosity)],
)
def test_overlapping_threads_leave_settings_as_they_were(change, state):
    entered, may_leave = Event(), Event()

    def other():
        with change():
            entered.set()
            may_leave.wait()

    with threadpool_limits(2, "blas"):
        before = state()
        with change():
            changed = state()
            (thread := Thread(target=other)).start()
            entered.wait()
        may_leave.set()
        thread.join()
        assert before == state() != changed


def test_kernels_work_where_no_cache_can_be_written():
    only = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT], env=os.environ | only)
    assert printed.strip() == b"[3]"


def test_a_terminal_is_told_once_that_kernels_compile(tmp_path):
    ours, theirs = pty.openpty()
    for _ in range(2):
        settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        subprocess.run([sys.executable, "-c", SCRIPT], env=settings, stderr=theirs, check=True)
    os.write(theirs, b".")
    assert os.read(ours, 1000).count(b"compiling") == 1
    os.close(ours), os.close(theirs)
