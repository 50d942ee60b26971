"""Crashes, a full disk, two runs at once, and a cluster that loses a worker."""

import os
import shutil
import signal

import pytest
from helpers import (
    ROOT,
    background,
    computed,
    coterie,
    free_port,
    listening,
    mlflow_runs,
    result_bytes,
    sh,
    wait_for,
    write_settings,
)

ARGUMENTS = "run slow.yaml --out out"
RUN = f"coterie {ARGUMENTS}"
SLOW = {
    "methods": ["ga"],
    "search": {"population_size": 32, "generations": 2000, "replications": 12},
}


@pytest.fixture(scope="module")
def undisturbed(digits_run, tmp_path_factory):
    """The results and MLflow runs that the slow settings give when nothing goes wrong."""
    folder = tmp_path_factory.mktemp("undisturbed")
    shutil.copy(digits_run / "digits.npz", folder)
    write_settings(folder / "slow.yaml", **SLOW)
    coterie(ARGUMENTS, folder)
    return result_bytes(folder / "out"), run_names(folder)


@pytest.fixture
def folder(workspace):
    write_settings(workspace / "slow.yaml", **SLOW)
    return workspace


def run_names(folder):
    _, runs = mlflow_runs(folder)
    assert {run.info.status for run in runs} == {"FINISHED"}
    return sorted(run.info.run_name for run in runs)


def assert_complete(folder, undisturbed):
    files, names = undisturbed
    found = result_bytes(folder / "out")
    assert [name for name in files if found.get(name) != files[name]] == []
    assert run_names(folder) == names


def finished_replications(folder):
    return list(folder.glob("out/.coterie/drafts/search@ga/*/*.pickle"))


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_search_resumes(folder, undisturbed, sent):
    before = result_bytes(folder / "out/methods/ga")
    with background(RUN, folder) as process:
        wait_for(lambda: finished_replications(folder), process)
        os.killpg(process.pid, sent)
        assert process.wait(60) != 0
    assert "Traceback" not in process.log.read_text()
    assert result_bytes(folder / "out/methods/ga") == before
    done = len(finished_replications(folder))
    assert f"resuming with {done} of 12 done" in coterie(ARGUMENTS, folder)
    assert_complete(folder, undisturbed)


@pytest.mark.parametrize(
    ("sent", "sign"),
    [
        (signal.SIGKILL, "mlruns/.draft*"),
        (signal.SIGKILL, "mlruns/*/*/*/history.parquet"),
        (signal.SIGINT, "mlruns/*/models/*"),
    ],
)
def test_interrupted_logging_leaves_no_duplicate(folder, undisturbed, sent, sign):
    with background(RUN, folder, XDG_CACHE_HOME=str(folder / "cache")) as process:
        wait_for(lambda: list(folder.glob(sign)), process)
        os.killpg(process.pid, sent)
        assert process.wait(60) != 0
    coterie(ARGUMENTS, folder)
    assert_complete(folder, undisturbed)


def test_a_full_disk_in_a_stage_and_then_while_logging(folder, undisturbed):
    """A limit on file size fails writes midway, as a full disk does, and needs no mount."""
    earlier = (folder / "out/selection.json").read_bytes()
    assert "File too large" in sh(f"ulimit -f 64; {RUN} --workers 1", folder, fails=True)
    assert (folder / "out/selection.json").read_bytes() == earlier
    # With the server down, this computes everything and logs nothing.
    coterie(ARGUMENTS, folder, fails=True, MLFLOW_TRACKING_URI=f"http://127.0.0.1:{free_port()}")
    assert "results are safe" in sh(f"ulimit -f 64; {RUN}", folder, fails=True)
    coterie(ARGUMENTS, folder)
    assert_complete(folder, undisturbed)


def test_two_runs_at_once(folder, undisturbed):
    with background(RUN, folder) as first, background(RUN, folder) as second:
        assert (first.wait(600), second.wait(600)) == (0, 0)
    searched = ["search@ga" in computed(process.log.read_text()) for process in (first, second)]
    assert sorted(searched) == [False, True]
    assert_complete(folder, undisturbed)


@pytest.fixture
def cluster(folder):
    """A scheduler's process and address, and the command that starts a worker for it."""
    address = f"tcp://127.0.0.1:{(port := free_port())}"
    local = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
    with background(f"dask scheduler --port {port} {local}", folder) as scheduler:
        wait_for(lambda: listening(port), scheduler)
        yield scheduler, address, f"dask worker {address} --nthreads 1 --no-nanny {local}"


def test_a_cluster_that_loses_a_worker(folder, undisturbed, cluster):
    shutil.rmtree(folder / "out")
    scheduler, address, worker = cluster
    with background(worker, folder) as victim, background(worker, folder):
        wait_for(lambda: scheduler.log.read_text().count("Register worker") == 2, scheduler)
        with background(RUN, folder, COTERIE_SCHEDULER=address) as process:
            wait_for(lambda: finished_replications(folder), process)
            victim.kill()
            assert process.wait(600) == 0, process.log.read_text()
    assert "Receive client connection" in scheduler.log.read_text()
    assert_complete(folder, undisturbed)


def test_a_worker_with_other_code_is_refused_though_it_joins_late(folder, cluster):
    other = shutil.copytree(ROOT / "src", folder / "other")
    sh("echo '# an edit' >> coterie/selection/selecting.py", other)
    write_settings(
        folder / "slow.yaml", **SLOW | {"search": SLOW["search"] | {"replications": 900}}
    )
    _, address, worker = cluster
    with background(worker, folder), background(RUN, folder, COTERIE_SCHEDULER=address) as process:
        wait_for(lambda: finished_replications(folder), process)
        with background(worker, folder, PYTHONPATH=str(other)):
            assert process.wait(600) != 0
    assert "other coterie code" in process.log.read_text()


def test_an_emptied_ledger_is_named(workspace):
    (workspace / "out/.coterie/ledger/ship.json").write_text("")
    for command in ("run tiny.yaml --out out", "track out"):
        assert "ledger/ship.json is damaged" in coterie(command, workspace, fails=True)


def test_a_folder_that_cant_be_locked_can_be_read(workspace):
    """As in a read-only folder, but for root too."""
    (workspace / "out/.coterie/lock").unlink(missing_ok=True)
    (workspace / "out/.coterie/lock").mkdir()
    assert "equally well" in coterie("compare out out", workspace)
