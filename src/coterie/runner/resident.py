"""One process for all the stages of a `dvc repro`, since imports take longer than most stages.

DVC starts a process per stage. The first forks a resident, and each hands its work to that. The
resident ends with the last stage, with the first failure, or with DVC.
"""

import os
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

from coterie.experiment.fingerprints import digest_of
from coterie.runner.code import package_fingerprint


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
    listener.settimeout(0.02)
    with suppress(psutil.NoSuchProcess, KeyboardInterrupt, ConnectionError, EOFError):
        while dvc.status() != psutil.STATUS_ZOMBIE:
            try:
                stage = Connection(listener.accept()[0].detach())
            except TimeoutError:
                continue
            if not _serve(stage):
                break
    address.unlink(missing_ok=True)
    sys.exit()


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
    except (Exception, SystemExit) as error:
        error.add_note(traceback.format_exc())
        failure = error
    finished.set()
    sys.stdout.flush()
    stage.send(failure)
    return not (failure or last)
