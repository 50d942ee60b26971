"""Tasks run in threads, in processes or on a Dask cluster, with the same results."""

import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from coterie.experiment.artifacts.formats import write
from coterie.runner.code import package_fingerprint
from coterie.runner.warned import drained, gather_warnings, gathered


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
        """See `coterie.experiment.parallel`."""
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
        from threadpoolctl import threadpool_limits

        with ExitStack() as stack:
            if self.scheduler:
                # A task, unlike scattered data, survives the death of the worker that holds it.
                shared = self._client.submit(_held, shared, pure=False)
                executor, work = self._client.get_executor(pure=False), _elsewhere(work)
            elif light or min(len(tasks), self._local_count) <= 1:
                stack.enter_context(threadpool_limits(1))
                executor, work = futures.ThreadPoolExecutor(self._local_count), partial(_here, work)
                stack.callback(executor.shutdown, cancel_futures=True)
            else:
                executor, work = self._processes, _elsewhere(work)
            pending = {executor.submit(work, shared, task): at for at, task in tasks.items()}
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


def _here(work: Callable[..., Any], *arguments: Any) -> tuple[Any, list[str]]:
    return work(*arguments), []


def _elsewhere(work: Callable[..., Any]) -> Callable[..., Any]:
    return partial(_in_worker, package_fingerprint(), work)


def _in_worker(code: str, work: Callable[..., Any], *arguments: Any) -> tuple[Any, list[str]]:
    """Every task checks its worker, since one may join a cluster at any time."""
    from coterie.compiled import one_blas_thread

    if code != package_fingerprint():
        raise ValueError("a worker runs other coterie code than this machine; update it")
    gather_warnings()
    with one_blas_thread():  # sums in another order would change a trained model
        return work(*arguments), drained()


def _held(shared: Any) -> Any:
    return shared


def _start_worker() -> None:
    os.environ["NUMBA_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C

    def leave_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()
