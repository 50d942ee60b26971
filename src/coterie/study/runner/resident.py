"""One process for all the stages of a `dvc repro`, since imports take longer than most stages.

DVC starts a process per stage. The first forks a resident, and each hands its work to that. The
resident ends with the last stage, with the first failure, or with DVC.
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
from coterie.study.runner.stage import package_fingerprint

_TICK = 0.02  # seconds between looks at DVC
_PATIENCE = 30  # seconds; DVC may be running a stage of the user's, or live on in a notebook


def in_resident(work: Callable[[], None], *, last: bool) -> None:
    """Do picklable `work` and raise what it raises. Where no resident can be, do it here."""
    if sys.platform != "linux" or "DVC_STAGE" not in os.environ:  # a fork is safe only on Linux
        return work()
    try:
        resident = _connect()
    except (OSError, StopIteration, psutil.Error):  # say, a file system that holds no sockets
        return work()
    with resident:
        resident.send((work, last))
        try:
            error = resident.recv()
        except (EOFError, ConnectionError):
            raise OSError("the stage's process died, perhaps out of memory") from None
    if error:
        raise error


def _connect() -> Connection:
    stage, parents = os.environ["DVC_STAGE"], psutil.Process().parents()  # a shell may be between
    dvc = next(own for own in parents if own.environ().get("DVC_STAGE") != stage)
    # A stage that would run under other conditions gets another resident.
    variables = sorted(own for own in os.environ.items() if own[0] != "DVC_STAGE")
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
    try:
        while (stage := _next_stage(listener, dvc)) and _serve(stage):
            pass
    finally:  # whatever happened, this fork must not return to its caller
        address.unlink(missing_ok=True)
        sys.exit()


def _next_stage(listener: socket.socket, dvc: psutil.Process) -> Connection | None:
    listener.settimeout(_TICK)
    for _ in range(int(_PATIENCE / _TICK)):
        with suppress(TimeoutError):
            return Connection(listener.accept()[0].detach())
        if dvc.status() == psutil.STATUS_ZOMBIE:
            break
    return None


def _serve(stage: Connection) -> bool:
    """Whether another stage may follow."""
    (work, last), finished, failure = stage.recv(), threading.Event(), None

    def leave_with_stage() -> None:
        stage.poll(None)  # it sends nothing more, so this waits for its end
        if not finished.is_set():
            os._exit(1)

    threading.Thread(target=leave_with_stage, daemon=True).start()
    try:
        work()
        sys.stdout.flush()
    except (Exception, SystemExit) as error:
        failure = _portable(error)
        failure.add_note(traceback.format_exc())
    finished.set()
    stage.send(failure)
    return not (failure or last)


def _portable(error: BaseException) -> BaseException:
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(repr(error))
