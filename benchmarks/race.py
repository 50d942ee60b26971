"""Timing our way of doing a job beside the rivals'."""

import time
import tracemalloc
from dataclasses import dataclass, field
from functools import partial


@dataclass
class Timing:
    result: object
    seconds: float


@dataclass
class Race:
    """Our way of doing a job, and the rivals' seconds for the same job."""

    ours: object
    rivals: dict = field(default_factory=dict)
    remark: str = ""
    once: bool = False  # too long to warm up

    def __post_init__(self):
        if not self.once:
            self.ours()  # loads the compiled kernels
        timing = timed(self.ours)
        self.result, self.seconds = timing.result, timing.seconds

    def against(self, name, rival, *arguments):
        timing = timed(partial(rival, *arguments))
        self.rivals[name] = timing.seconds
        return timing.result

    def peak_bytes(self):
        """What our side allocates at its peak, beyond its input; a command's is not seen."""
        if isinstance(self.result, bytes):
            return None
        tracemalloc.start()
        self.ours()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak


def timed(work):
    """The best of up to twenty runs, stopping once a second is spent."""
    times = []
    while len(times) < 20 and sum(times) < 1:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return Timing(result, min(times))
