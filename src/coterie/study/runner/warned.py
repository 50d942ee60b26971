"""A stage's warnings as a summary: a pool is meant to hold unfinished and ill-suited models too."""

import os
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

DEBUG = "COTERIE_DEBUG"  # in the environment: show warnings and tracebacks in full
_SHOWN = 5

gathered: list[str] = []  # in this process, and not yet summarised or sent home


def gather_warnings() -> None:
    def note(message: Warning | str, category: type[Warning], *_: Any) -> None:
        headline = str(message).strip().partition("\n")[0].rstrip(":")
        gathered.append(f"{category.__name__}: {headline[:200]}")

    if not os.environ.get(DEBUG):
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = note  # type: ignore[assignment]


def drained() -> list[str]:
    taken, gathered[:] = gathered[:], []
    return taken


@contextmanager
def summarised_warnings(label: str) -> Iterator[None]:
    with warnings.catch_warnings():
        gather_warnings()
        yield
    counts = Counter(drained())
    for text, times in counts.most_common(_SHOWN):
        print(f"Warning in {label}{f', {times} times' * (times > 1)}: {text}", file=sys.stderr)
    if len(counts) > _SHOWN:
        print(f"and {len(counts) - _SHOWN} more; --debug shows them all", file=sys.stderr)
