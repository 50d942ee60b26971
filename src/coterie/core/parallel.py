"""The `map` through which the library does independent tasks, such as training members.

The estimators use `joblib_map`. A study gives the library that of its workers, which may be
processes or a Dask cluster, and which can resume interrupted work.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol


class Map(Protocol):
    def __call__[Result](
        self,
        work: Callable[[Any, Any], Result],
        shared: Any,
        tasks: Sequence[Any],
        label: str,
        *,
        light: bool = False,
        resumable: bool = False,
    ) -> list[Result]:
        """Return `work(shared, task)` for each task, in order.

        Parameters
        ----------
        work : function
            Defined at the top of a module, so that other processes can find it.
        shared : object
            What all the tasks need. It is sent to each worker only once.
        tasks : list
        label : str
            Names the work in a progress bar.
        light : bool
            The tasks are short, or spend their time in compiled code, so threads will do.
        resumable : bool
            Tasks that are finished need not be done again after an interruption.
        """


def joblib_map(n_jobs: int | None) -> Map:
    """A `Map` over `n_jobs` workers, which means what it does in scikit-learn."""
    from sklearn.utils.parallel import Parallel, delayed

    def map_tasks[Result](
        work: Callable[[Any, Any], Result], shared: Any, tasks: Sequence[Any], label: str, **_: bool
    ) -> list[Result]:
        return Parallel(n_jobs)(delayed(work)(shared, task) for task in tasks)

    return map_tasks
