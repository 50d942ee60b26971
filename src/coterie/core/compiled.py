"""How kernels are compiled, cached and spread over threads."""

import hashlib
import multiprocessing
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from threading import Lock
from typing import Any, cast

import numba
from numba.core import event
from threadpoolctl import ThreadpoolController

_LANES_DIGEST = hashlib.sha256(Path(__file__).with_name("lanes.py").read_bytes()).hexdigest()[:8]
_thread_pools = cache(ThreadpoolController)
_LIMITING = Lock()
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _CompilingNotice(event.Listener):
    """Explains the wait on a terminal. Numba reports only what its cache doesn't have."""

    said = False

    def on_start(self, started: Any) -> None:
        ours = started.data["dispatcher"].py_func.__module__.startswith("coterie.")
        watched = sys.stderr and sys.stderr.isatty() and not multiprocessing.parent_process()
        if ours and watched and not self.said:
            self.said = True
            print("coterie: compiling its kernels, on first use only ...", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompilingNotice())


def kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile once per install. A kernel may call only its own file and `lanes`.

    Numba's cache misses edits to other files, so the cache entry is named after `lanes.py` too.
    """
    function.__qualname__ += f"_{_LANES_DIGEST}"
    compiled = partial(numba.njit, function, **_OPTIONS | options)
    try:
        return cast(Function, compiled(cache=True))
    except RuntimeError:  # no folder can be written, so each process compiles for itself
        return cast(Function, compiled())


def summing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that may reorder its sums to vectorise them. Not for code where ties matter."""
    return kernel(function, fastmath={"reassoc", "contract", "nsz"})


def bare_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that allocates nothing, so its loops need not count references to arrays."""
    return kernel(function, _nrt=False)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel's helper into each of its callers."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For small products inside our own threads, which BLAS's threads would only slow.

    The limit is the whole process's, so only one thread at a time sets it and takes it back.
    """
    with ExitStack() as undo:
        if _LIMITING.acquire(blocking=False):
            undo.callback(_LIMITING.release)
            undo.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
        yield


def in_threads(work: Callable[[slice], object], size: int, *, grain: int = 1) -> None:
    """Call `work` on slices that cover `range(size)`; less than `grain` is not worth a thread."""
    threads = min(numba.config.NUMBA_NUM_THREADS, size // max(grain, 1))  # type: ignore[attr-defined]
    if threads <= 1:
        work(slice(0, size))
        return
    cuts = [size * part // threads for part in range(threads + 1)]
    with ThreadPoolExecutor(threads) as executor:
        list(executor.map(work, (slice(*ends) for ends in pairwise(cuts))))
