"""What a stage may ask of the workers that the runner gives it."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

Result = TypeVar("Result")


class Parallel(Protocol):
    def map(
        self,
        work: Callable[[Any, Any], Result],
        shared: Any,
        tasks: Sequence[Any],
        label: str,
        *,
        light: bool = False,
        resumable: bool = False,
    ) -> list[Result]:
        """`work(shared, task)` for each task, in order.

        `light` work runs in threads: it is short, or spends its time in kernels.
        What `resumable` work has finished is not done again after an interruption.
        """
