"""Tasks run in threads, in processes or on a Dask cluster, with the same results."""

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
from coterie.study.runner.stage import package_fingerprint
from coterie.study.runner.warned import drained, gather_warnings, gathered

_process_work: list[Callable[[Any], Any]] = []  # in a worker process: what it does to a task


class Workers(ExitStack):
    """`count` local workers (by default one per core), or those of a Dask `scheduler`."""

    def __init__(self, count: int | None = None, scheduler: str | None = None) -> None:
        super().__init__()
        self.count, self.scheduler = count, scheduler
        self.checkpoints: Path | None = None  # of the stage that is running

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
        """See `coterie.core.parallel`."""
        folder = self.checkpoints if resumable else None
        saved = folder.glob("*.pickle") if folder else ()
        done = {int(path.stem): pickle.loads(path.read_bytes()) for path in saved}
        if done:
            print(f"{label}: resuming with {len(done)} of {len(tasks)} done")
        left = {at: task for at, task in enumerate(tasks) if at not in done}
        for at, result in self._as_finished(work, shared, left, label, light):
            done[at] = result
            if folder:
                write(folder / f"{at}.pickle", pickle.dumps(result))
        return [done[at] for at in range(len(tasks))]

    def _as_finished(
        self, work: Callable[..., Any], shared: Any, tasks: dict[int, Any], label: str, light: bool
    ) -> Iterator[tuple[int, Any]]:
        with ExitStack() as stack:
            submit = self._start(stack, work, shared, min(len(tasks), self._local_count), light)
            pending = {submit(task): at for at, task in tasks.items()}
            progress = tqdm(
                futures.as_completed(pending), label, len(tasks), leave=False, disable=None
            )
            for future in stack.enter_context(progress):
                try:
                    result, warned = future.result()
                except futures.BrokenExecutor:
                    raise OSError(
                        "a worker died, perhaps out of memory; try fewer workers"
                    ) from None
                gathered.extend(warned)
                yield pending.pop(future), result

    def _start(
        self, stack: ExitStack, work: Callable[..., Any], shared: Any, count: int, light: bool
    ) -> Callable[[Any], futures.Future[Any]]:
        """The function that submits a task. `stack` stops the workers."""
        if self.scheduler:
            # A task, unlike scattered data, survives the death of the worker that holds it.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")  # it is sent only once
                held = self._client.submit(_held, shared, pure=False)
            submit = self._client.get_executor(pure=False).submit
            return partial(submit, _on_cluster, package_fingerprint(), work, held)
        stack.enter_context(threadpool_limits(1))  # sums in another order would change a model
        if light or count <= 1:
            threads = futures.ThreadPoolExecutor(max(count, 1))
            stack.callback(threads.shutdown, cancel_futures=True)
            return partial(threads.submit, _in_thread, work, shared)
        # A fork has our imports and data at once, but is safe only on Linux.
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        processes = futures.ProcessPoolExecutor(count, context, _start_process, (work, shared))

        def stop(error: Any, *_: Any) -> None:
            for child in multiprocessing.active_children() if error else ():
                child.kill()
            processes.shutdown(cancel_futures=True)

        stack.push(stop)
        return lambda task: processes.submit(_in_process, task)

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


def _in_thread(work: Callable[..., Any], *arguments: Any) -> tuple[Any, list[str]]:
    return work(*arguments), []  # its warnings are gathered here already


def _on_cluster(code: str, work: Callable[..., Any], *arguments: Any) -> tuple[Any, list[str]]:
    """Every task checks its worker, since one may join at any time."""
    from coterie.core.compiled import one_blas_thread

    if code != package_fingerprint():
        raise ValueError("a worker runs other coterie code than this machine; update it")
    gather_warnings()
    with one_blas_thread():
        return work(*arguments), drained()


def _held(shared: Any) -> Any:
    return shared


def _in_process(task: Any) -> tuple[Any, list[str]]:
    return _process_work[0](task), drained()


def _start_process(work: Callable[..., Any], shared: Any) -> None:
    _process_work[:] = [partial(work, shared)]
    os.environ["NUMBA_NUM_THREADS"] = "1"
    if numba := sys.modules.get("numba"):
        numba.config.reload_config()
    threadpool_limits(1)
    gather_warnings()
    drained()  # the parent's
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C

    def leave_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()
