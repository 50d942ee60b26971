"""Times saving and loading a forest, beside skops. Run: python -m benchmarks.model_files"""

import tempfile
import timeit
from pathlib import Path

import skops.io
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

from coterie.storage.model_file import load_model, save_model


def main():
    forest = RandomForestClassifier(300, random_state=0).fit(*make_classification(2_000))
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "ours"), Path(folder, "theirs")
        jobs = {
            "save_model": lambda: save_model(forest, ours),
            "skops.io.dump": lambda: skops.io.dump(forest, theirs, compression=8, compresslevel=1),
            "load_model": lambda: load_model(ours),
            "skops.io.load": lambda: skops.io.load(theirs, trusted=["sklearn.tree._tree.Tree"]),
        }
        for name, job in jobs.items():
            print(f"{name:15}{min(timeit.repeat(job, number=1, repeat=5)) * 1000:7.0f} ms")
        print(f"{ours.stat().st_size:,} bytes against {theirs.stat().st_size:,}")


if __name__ == "__main__":
    main()
