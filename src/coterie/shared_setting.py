"""Changing a setting of the whole process from several threads."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from threading import Lock
from typing import Any


class SharedSetting:
    """The first thread to enter makes the change, and the last to leave undoes it.

    If each thread restored what it had found, the later one would restore the change itself.
    """

    def __init__(self, change: Callable[[], AbstractContextManager[Any]]) -> None:
        self._change, self._undo, self._lock, self._users = change, ExitStack(), Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._undo.enter_context(self._change())
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()
