"""One process for all the stages of a `dvc repro`, since imports take longer than most stages.

DVC starts a new process for each stage. The first of them forks a resident process, and each hands
its work to the resident over a socket. The resident ends after the last stage or the first
failure, or when DVC does.
"""

import os
import pickle
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import NoReturn

import psutil

from coterie.study.artifacts.formats import digest_of
from coterie.study.runner.fingerprints import package_fingerprint

_POLL_SECONDS = 0.02  # between checks that DVC is still running
_IDLE_SECONDS = 30  # then it ends: DVC may be running a user's stage, or live on in a notebook


def in_resident(work: Callable[[], None], *, last: bool) -> None:
    """Do a stage's work in the resident process, or here if there can't be one.

    Parameters
    ----------
    work : function
        It must be picklable. What it raises is raised here.
    last : bool
        No stage follows, so the resident may end.
    """
    if sys.platform != "linux" or "DVC_STAGE" not in os.environ:  # a fork is safe only on Linux
        return work()
    try:
        resident = _connect()
    except OSError, StopIteration, psutil.Error:  # say, a file system that holds no sockets
        return work()
    with resident:
        resident.send((work, last))
        try:
            error = resident.recv()
        except EOFError, ConnectionError:
            raise OSError("the stage's process died, perhaps out of memory") from None
    if error:
        raise error


def _connect() -> Connection:
    """Connect to the resident of this run of DVC, and start it first if there is none."""
    stage = os.environ["DVC_STAGE"]
    parents = psutil.Process().parents()  # a shell may stand between DVC and us
    dvc = next(parent for parent in parents if parent.environ().get("DVC_STAGE") != stage)
    # A stage that would run under other conditions gets another resident.
    variables = {name: value for name, value in os.environ.items() if name != "DVC_STAGE"}
    outputs = [os.fstat(stream).st_ino for stream in (1, 2)]
    name = digest_of([dvc.pid, str(Path.cwd()), variables, outputs, package_fingerprint()])[:16]
    # Relative, since a socket's path has at most 107 bytes.
    address = os.path.relpath(f"{os.environ['DVC_ROOT']}/.dvc/tmp/coterie-{name}")
    with suppress(FileNotFoundError, ConnectionRefusedError):
        return Client(address)
    Path(address).unlink(missing_ok=True)
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        Path(address).chmod(0o600)
        if not os.fork():
            _reside(listener, Path(address).resolve(), dvc)
    return Client(address)


def _reside(listener: socket.socket, address: Path, dvc: psutil.Process) -> NoReturn:
    """Serve one stage after another, and then end this process."""
    try:
        while (stage := _next_stage(listener, dvc)) and _serve(stage):
            pass
    finally:  # whatever happened, this fork must not return to its caller
        address.unlink(missing_ok=True)
        sys.exit()


def _next_stage(listener: socket.socket, dvc: psutil.Process) -> Connection | None:
    """Wait for the next stage to connect. Returns None if DVC ends, or none comes in time."""
    listener.settimeout(_POLL_SECONDS)
    for _ in range(int(_IDLE_SECONDS / _POLL_SECONDS)):
        with suppress(TimeoutError):
            return Connection(listener.accept()[0].detach())
        if dvc.status() == psutil.STATUS_ZOMBIE:
            break
    return None


def _serve(stage: Connection) -> bool:
    """Do one stage's work, and return whether another stage may follow."""
    work, last = stage.recv()
    finished = threading.Event()
    failure = None

    def leave_with_stage() -> None:
        stage.poll(None)  # it sends nothing more, so this waits for its end
        if not finished.is_set():
            os._exit(1)

    threading.Thread(target=leave_with_stage, daemon=True).start()
    try:
        work()
        sys.stdout.flush()
    except (Exception, SystemExit) as error:
        failure = _picklable(error)
        failure.add_note(traceback.format_exc())
    finished.set()
    stage.send(failure)
    return not (failure or last)


def _picklable(error: BaseException) -> BaseException:
    """The error, or one with its text if it can't be sent to another process."""
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(repr(error))
