"""The workers that do a stage's independent tasks: threads, processes or a Dask cluster.

The results are the same wherever the tasks run. Finished tasks can be saved as checkpoints, so that
an interrupted stage resumes, and every worker's warnings come back to be summarised.
"""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from coterie.study.artifacts.formats import write
from coterie.study.runner.fingerprints import package_fingerprint
from coterie.study.runner.progress import gather_warnings, gathered, take_warnings

Submit = Callable[[Any], futures.Future[Any]]  # starts a task; its future has (result, warnings)

# A fork has our imports and data at once, but it is safe only on Linux.
_CAN_FORK = sys.platform == "linux"
_process_work: list[Callable[[Any], Any]] = []  # in a worker process: what it does to a task


class Workers(ExitStack):
    """The workers of one run. Use it in a `with` block, which closes any connection to a cluster.

    Parameters
    ----------
    count : int, optional
        The number of local workers; by default, one per core.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers are used instead.
    """

    def __init__(self, count: int | None = None, scheduler: str | None = None) -> None:
        super().__init__()
        self.count = count
        self.scheduler = scheduler
        self.checkpoints: Path | None = None  # the folder for those of the running stage

    def map(
        self,
        work: Callable[[Any, Any], Any],
        shared: Any,
        tasks: Sequence[Any],
        label: str,
        *,
        light: bool = False,
        resumable: bool = False,
    ) -> list[Any]:
        """Return `work(shared, task)` for each task, in order. See `coterie.core.parallel`."""
        folder = self.checkpoints if resumable else None
        saved = folder.glob("*.pickle") if folder else ()
        done = {int(path.stem): pickle.loads(path.read_bytes()) for path in saved}
        if done:
            print(f"{label}: resuming with {len(done)} of {len(tasks)} done")
        remaining = {index: task for index, task in enumerate(tasks) if index not in done}
        with ExitStack() as stack:
            submit = self._start(stack, work, shared, len(remaining), light)
            for index, result in _as_finished(submit, remaining, label):
                done[index] = result
                if folder:
                    write(folder / f"{index}.pickle", pickle.dumps(result))
        return [done[index] for index in range(len(tasks))]

    def overlap(self, work: Callable[[], Any], meanwhile: Callable[[], None]) -> Any:
        """Return `work()`. If a core is free, it runs in a fork while `meanwhile()` runs here."""
        if not _CAN_FORK or self.scheduler or self._local_count < 2:
            return work()
        with ExitStack() as stack:
            future = _start_processes(stack, _in_new_thread, work, 1)(None)
            with warnings.catch_warnings(action="ignore"):  # they are not the stage's
                meanwhile()
            return _result_of(future)

    def _start(
        self, stack: ExitStack, work: Callable[..., Any], shared: Any, n_tasks: int, light: bool
    ) -> Submit:
        """Start the kind of workers that suits the tasks. Closing `stack` stops them."""
        if self.scheduler:
            # A task, unlike scattered data, survives the death of the worker that holds it.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")  # it is sent only once
                held = self._client.submit(_held, shared, pure=False)
            submit = self._client.get_executor(pure=False).submit
            return partial(submit, _on_cluster, package_fingerprint(), work, held)
        stack.enter_context(threadpool_limits(1))  # sums in another order would change a model
        count = min(n_tasks, self._local_count)
        if count > 1 and not light:
            return _start_processes(stack, work, shared, count)
        threads = futures.ThreadPoolExecutor(max(count, 1))
        stack.callback(threads.shutdown, cancel_futures=True)
        return partial(threads.submit, _in_thread, work, shared)

    @cached_property
    def _local_count(self) -> int:
        from joblib import cpu_count

        return self.count or cpu_count()

    @cached_property
    def _client(self) -> Any:
        try:
            from distributed import Client
        except ImportError:
            raise ValueError('a scheduler needs the dask extra: pip install ".[dask]"') from None
        client = self.enter_context(Client(self.scheduler, timeout=10))
        if not client.nthreads():
            print(f"Waiting for a worker to join {self.scheduler}")
        return client


def _as_finished(submit: Submit, tasks: dict[int, Any], label: str) -> Iterator[tuple[int, Any]]:
    """Each task's index and result as soon as it is done, with a progress bar on a terminal."""
    pending = {submit(task): index for index, task in tasks.items()}
    with tqdm(futures.as_completed(pending), label, len(tasks), leave=False, disable=None) as bar:
        for future in bar:
            yield pending.pop(future), _result_of(future)


def _result_of(future: futures.Future[Any]) -> Any:
    try:
        result, warned = future.result()
    except futures.BrokenExecutor:
        raise OSError("a worker died, perhaps out of memory; try fewer workers") from None
    gathered.extend(warned)
    return result


def _start_processes(stack: ExitStack, work: Callable[..., Any], shared: Any, count: int) -> Submit:
    context = multiprocessing.get_context("fork" if _CAN_FORK else "spawn")
    processes = futures.ProcessPoolExecutor(count, context, _set_up_process, (work, shared))

    def stop(error: Any, *_: Any) -> None:
        if error:  # don't wait for the running tasks
            for child in multiprocessing.active_children():
                child.kill()
        processes.shutdown(cancel_futures=True)

    stack.push(stop)
    return lambda task: processes.submit(_in_process, task)


def _set_up_process(work: Callable[..., Any], shared: Any) -> None:
    """Make a new process a worker: it uses one core, and ends when its parent does."""
    _process_work[:] = [partial(work, shared)]
    os.environ["NUMBA_NUM_THREADS"] = "1"
    if numba := sys.modules.get("numba"):
        numba.config.reload_config()
    threadpool_limits(1)
    gather_warnings()
    take_warnings()  # those so far are the parent's
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C

    def leave_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()


def _in_process(task: Any) -> tuple[Any, list[str]]:
    return _process_work[0](task), take_warnings()


def _in_thread(work: Callable[..., Any], *arguments: Any) -> tuple[Any, list[str]]:
    return work(*arguments), []  # its warnings are gathered in this process already


def _in_new_thread(work: Callable[[], Any], _: None) -> Any:
    """A fork's first thread would wait for ever for the OpenMP threads that its parent had."""
    with futures.ThreadPoolExecutor(1) as thread:
        return thread.submit(work).result()


def _on_cluster(code: str, work: Callable[..., Any], *arguments: Any) -> tuple[Any, list[str]]:
    """Every task checks its worker's code, since a worker may join at any time."""
    from coterie.core.compiled import one_blas_thread

    if code != package_fingerprint():
        raise ValueError("a worker runs other coterie code than this machine; update it")
    gather_warnings()
    with one_blas_thread():
        return work(*arguments), take_warnings()


def _held(shared: Any) -> Any:
    """As a task on a cluster, this keeps the shared data there."""
    return shared
