"""What a run shows while it works: its progress, and a summary of each stage's warnings.

Warnings are summarised because a pool is meant to hold unfinished and ill-suited models too, and
they would repeat the same warning hundreds of times.
"""

import os
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Any

DEBUG = "COTERIE_DEBUG"  # set in the environment, it shows every stage, warning and traceback
_WARNINGS_SHOWN = 5
_ACTIVITIES = {
    "check": "Checking the settings",
    "prepare": "Reading the data",
    "fetch": "Fetching the models from MLflow",
    "explore": "Running the preliminary experiments",
    "predict": "Training the pool",
    "measure": "Timing the members",
    "references": "Scoring single models",
    "search": "Selecting members",
    "tune": "Tuning members for the fusion study",
    "fuse": "Comparing fusion rules",
    "summarise": "Summarising the methods",
    "ship": "Building the final model",
    "report": "Writing the report",
}

gathered: list[str] = []  # this process's warnings that are not yet summarised or sent back


class Progress(ExitStack):
    """Shows which stage is running.

    A terminal gets one line that is redrawn, and cleared at the end. A log gets one line at the
    end, which lists the stages that were computed. With --debug, each stage gets a line.
    """

    def __init__(self) -> None:
        super().__init__()
        self.computed: list[str] = []
        self._bar: Any = None

    def __enter__(self) -> Progress:
        if os.environ.get(DEBUG):
            return self
        if sys.stderr.isatty():
            from tqdm import tqdm
            from tqdm.contrib import DummyTqdmFile

            self._bar = self.enter_context(tqdm(desc="Starting", bar_format="{desc}", leave=False))
            # What the stages print goes above the line.
            self.enter_context(redirect_stdout(DummyTqdmFile(sys.stdout)))
        else:
            self.callback(self._list_stages)
        return self

    def begin(self, stage: str, number: int, total: int) -> None:
        """Announce a stage, which is the `number`-th of `total`."""
        self.computed.append(stage)
        if os.environ.get(DEBUG):
            print(f"Running stage '{stage}'", flush=True)
        elif self._bar is not None:
            kind, _, method = stage.partition("@")
            activity = f"{_ACTIVITIES[kind]} with {method}" if method else _ACTIVITIES[kind]
            self._bar.set_description_str(f"Step {number} of {total}: {activity}")

    def _list_stages(self) -> None:
        if self.computed:
            print(f"Stages run: {', '.join(self.computed)}", flush=True)


def gather_warnings() -> None:
    """From now on, add the first line of each warning to `gathered` instead of showing it."""

    def note(message: Warning | str, category: type[Warning], *_: Any) -> None:
        headline = str(message).strip().partition("\n")[0].rstrip(":")
        gathered.append(f"{category.__name__}: {headline[:200]}")

    if not os.environ.get(DEBUG):
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = note  # type: ignore[assignment]


def take_warnings() -> list[str]:
    """Return the gathered warnings, and forget them."""
    taken = gathered.copy()
    gathered.clear()
    return taken


@contextmanager
def summarised_warnings(stage: str) -> Iterator[None]:
    """Gather the warnings of a stage, and print the commonest once it has finished."""
    from tqdm import tqdm

    with warnings.catch_warnings():
        gather_warnings()
        yield
    counts = Counter(take_warnings())
    for text, count in counts.most_common(_WARNINGS_SHOWN):
        times = f", {count} times" if count > 1 else ""
        tqdm.write(f"Warning in {stage}{times}: {text}", sys.stderr)
    if len(counts) > _WARNINGS_SHOWN:
        tqdm.write(f"and {len(counts) - _WARNINGS_SHOWN} more; --debug shows them all", sys.stderr)
