"""Local workers. Those of a cluster are in test_interruptions.py."""

import os
import warnings

import lightgbm
import numpy as np
import pytest

from coterie.study.runner.progress import DEBUG, summarised_warnings
from coterie.study.runner.workers import Workers


def test_overlapped_work_runs_in_another_process():
    done = []
    assert Workers(2).overlap(os.getpid, lambda: done.append(os.getpid())) != os.getpid()
    assert done == [os.getpid()]


def test_overlapped_work_raises_its_error_here():
    with pytest.raises(ValueError, match="invalid literal"):
        Workers(2).overlap(lambda: int("x"), list)


@pytest.mark.filterwarnings("ignore:This process:DeprecationWarning")  # as outside pytest
def test_overlapped_work_brings_its_warnings_back(capsys, monkeypatch):
    monkeypatch.delenv(DEBUG, raising=False)
    with summarised_warnings("report"):
        Workers(2).overlap(lambda: warnings.warn("cramped", stacklevel=1), list)
    assert capsys.readouterr().err == "Warning in report: UserWarning: cramped\n"


def test_overlapped_work_may_use_openmp_after_its_parent_has():
    X = np.random.default_rng(0).random((200, 3))
    model = lightgbm.LGBMClassifier(n_estimators=2, n_jobs=2, verbose=-1).fit(X, X[:, 0] > 0.5)
    predicted = Workers(2).overlap(lambda: model.predict(X), list)
    np.testing.assert_array_equal(predicted, model.predict(X))
