"""Measure how the time and the memory of `coterie fit` grow with the number of rows.

    python -m benchmarks.fit_scale [ROWS ...]

By default it fits 100,000 rows, and then a million. The generated table has 20 columns beside the
class: 14 of numbers, three of categories, a date, one of 100,000 codes and one of short text.
"""

import argparse
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks.fit import COTERIE_FIT

N_CODES = 100_000
N_WORDS = 5_000
WORDS_PER_TEXT = 6
POLL_SECONDS = 0.1


def generated_table(n_rows):
    """Return a table in which every kind of column says something about the class."""
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(n_rows, 14))
    log_odds = numbers[:, 0] + numbers[:, 1] * numbers[:, 2] + np.sin(2 * numbers[:, 3])
    table = pd.DataFrame(numbers.round(4)).add_prefix("number_")

    is_missing = rng.random(n_rows) < 0.2
    table["number_4"] = table["number_4"].mask(is_missing)
    log_odds += np.where(is_missing, 0.8, -0.2)

    for name, n_values in {"plan": 4, "region": 30, "shop": 500, "product": N_CODES}.items():
        codes = rng.integers(n_values, size=n_rows)
        table[name] = [f"{name}-{code}" for code in codes]
        log_odds += rng.normal(0, 0.6, n_values)[codes]

    table["date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(
        rng.integers(1500, size=n_rows), unit="D"
    )
    log_odds += np.where(table["date"].dt.day_of_week >= 5, 0.5, -0.2)

    letters = rng.choice(list("abcdefghijklmnopqrstuvwxyz"), (N_WORDS, 6))
    vocabulary = np.array(["".join(word) for word in letters], dtype=object)
    frequencies = 1 / np.arange(1, N_WORDS + 1)  # Zipf's law
    words = rng.choice(N_WORDS, (n_rows, WORDS_PER_TEXT), p=frequencies / frequencies.sum())
    table["note"] = [" ".join(text) for text in vocabulary[words]]
    log_odds += rng.normal(0, 0.3, N_WORDS)[words].sum(axis=1)

    return table.assign(y=np.where(rng.logistic(size=n_rows) < log_odds, "yes", "no"))


def resident_bytes(process):
    """Add up the memory of a process and its descendants. Pages that they share count in each."""
    total = 0
    for member in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += member.memory_info().rss
    return total


def measure(n_rows):
    """Return the seconds that `coterie fit` takes, and the peak bytes of all its processes."""
    with tempfile.TemporaryDirectory() as folder:
        generated_table(n_rows).to_csv(Path(folder, "train.csv"), index=False)
        peak_bytes = 0
        start = time.perf_counter()
        process = psutil.Popen(COTERIE_FIT, cwd=folder)
        while process.poll() is None:
            peak_bytes = max(peak_bytes, resident_bytes(process))
            time.sleep(POLL_SECONDS)
        seconds = time.perf_counter() - start
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, COTERIE_FIT)
    return seconds, peak_bytes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", type=int, default=[100_000, 1_000_000])
    results = {n_rows: measure(n_rows) for n_rows in parser.parse_args().rows}
    for n_rows, (seconds, peak_bytes) in results.items():
        print(f"{n_rows:>9,} rows: {seconds:.1f} s, {peak_bytes / 1e9:.2f} GB at the peak")


if __name__ == "__main__":
    main()
