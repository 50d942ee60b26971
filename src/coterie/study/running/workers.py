"""Tasks run in threads, in processes or on a Dask cluster, with the same results."""

import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import ExitStack
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from tqdm import tqdm

from coterie.study.running.files import digest_of, file_digest


class Workers(ExitStack):
    """`count` local workers (by default one per core), or those of a Dask `scheduler`."""

    def __init__(self, count: int | None = None, scheduler: str | None = None) -> None:
        super().__init__()
        self.count, self.scheduler = count, scheduler

    def map(
        self,
        work: Callable[[Any, Any], Any],
        shared: Any,
        tasks: Sequence[Any],
        label: str,
        *,
        light: bool = False,
    ) -> Iterator[tuple[Any, Any]]:
        """Each task with its `work(shared, task)`, as they finish.

        `light` work is too short to be worth starting processes for.
        """
        with ExitStack() as stack:
            if self.scheduler:
                # A task, unlike scattered data, survives the death of the worker that holds it.
                shared = self._client.submit(_checked_copy, shared, _code_digest(), pure=False)
                executor = self._client.get_executor(pure=False)
            elif light or min(len(tasks), self._local_count) <= 1:
                from threadpoolctl import threadpool_limits

                stack.enter_context(threadpool_limits(1))
                executor = futures.ThreadPoolExecutor(self._local_count)
                stack.callback(executor.shutdown, cancel_futures=True)
            else:
                executor = self._processes
            pending = {executor.submit(_perform, work, shared, task): task for task in tasks}
            progress = tqdm(futures.as_completed(pending), label, len(tasks), leave=False)
            for future in stack.enter_context(progress):
                try:
                    yield pending.pop(future), future.result()
                except futures.BrokenExecutor:
                    raise OSError(
                        "a worker died, perhaps out of memory; try fewer workers"
                    ) from None

    @cached_property
    def _local_count(self) -> int:
        from joblib import cpu_count

        return self.count or cpu_count()

    @cached_property
    def _processes(self) -> futures.Executor:
        context = multiprocessing.get_context("spawn")
        executor = futures.ProcessPoolExecutor(self._local_count, context, _start_worker)

        def stop(error: Any, *_: Any) -> None:
            for child in multiprocessing.active_children() if error else ():
                child.terminate()
            executor.shutdown(cancel_futures=True)

        self.push(stop)
        return executor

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


def _perform(work: Callable[[Any, Any], Any], shared: Any, task: Any) -> Any:
    from coterie.compiled import one_blas_thread

    ignore_training_warnings()
    with one_blas_thread():  # sums in another order would change a trained model
        return work(shared, task)


def ignore_training_warnings() -> None:
    """A pool is meant to hold unfinished and ill-suited models too."""
    warnings.filterwarnings("ignore", module="sklearn|lightgbm")


def _start_worker() -> None:
    os.environ["NUMBA_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C

    def leave_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()


def _checked_copy(shared: Any, code: str) -> Any:
    if code != _code_digest():
        raise ValueError("the Dask workers run other coterie code than this machine; update them")
    return shared


@cache
def _code_digest() -> str:
    package = Path(__file__).parents[2]
    sources = (path for path in package.rglob("*.py") if path.parent != package / "pipelines")
    return digest_of(sorted(map(file_digest, sources)))
