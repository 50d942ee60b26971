"""The compiled predictor beside other ways to run the same trees, in microseconds a row.

    python -m benchmarks.predictor [--lleaves PYTHON] [--only PATTERN]

Each model is the only member of an `EnsembleSelector`, whose public `predict_proba` is timed. ONNX
Runtime gets the model from its usual converter, and float32 rows. lleaves needs an older llvmlite
than Numba does, so it runs in an environment of its own: give that environment's Python. All sides
get one core. `benchmarks.fit` times the whole model of `coterie fit`.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

N_TRAINING, N_HELD_OUT, N_BATCH, N_SINGLE = 20_000, 2_000, 10_000, 500


def models():
    """By name: a model, and the columns and classes of its table."""
    from lightgbm import LGBMClassifier
    from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
    from xgboost import XGBClassifier

    def lightgbm(**settings):
        return LGBMClassifier(n_jobs=1, verbose=-1, **settings)

    return {
        "LightGBM, default": (lightgbm(), 20, 2),
        "LightGBM, 500 trees of 63 leaves": (lightgbm(n_estimators=500, num_leaves=63), 50, 2),
        "LightGBM, five classes": (lightgbm(), 40, 5),
        "XGBoost, default": (XGBClassifier(n_jobs=1), 20, 2),
        "XGBoost, 300 trees of depth 8": (
            XGBClassifier(n_estimators=300, max_depth=8, n_jobs=1),
            50,
            2,
        ),
        "random forest, default": (RandomForestClassifier(random_state=0), 20, 2),
        "extra trees, five classes": (ExtraTreesClassifier(random_state=0), 40, 5),
    }


def microseconds(predict, X):
    """For one row and for a row of a batch: the best of five passes over different rows."""

    def best(batches):
        seconds = []
        for _ in range(6):  # the first warms up
            start = time.thread_time()
            for batch in batches:
                predict(batch)
            seconds.append(time.thread_time() - start)
            if sum(seconds[1:]) > 1:
                break
        return 1e6 * min(seconds[1:]) / sum(map(len, batches))

    return best([X[at : at + 1] for at in range(N_SINGLE)]), best([X])


def onnx_runtime(model, n_columns):
    import onnxmltools
    import onnxruntime
    import skl2onnx
    from onnxmltools.convert.common.data_types import FloatTensorType

    inputs = [("X", FloatTensorType([None, n_columns]))]
    if hasattr(model, "booster_"):
        graph = onnxmltools.convert_lightgbm(model, initial_types=inputs, zipmap=False)
    elif hasattr(model, "get_booster"):
        graph = onnxmltools.convert_xgboost(model, initial_types=inputs)
    else:
        example = np.zeros((1, n_columns), np.float32)
        graph = skl2onnx.to_onnx(model, example, options={"zipmap": False})
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    return lambda X: session.run(["probabilities"], {"X": X})[0]


def lleaves_microseconds(python, model, X):
    with tempfile.TemporaryDirectory() as folder:
        model.booster_.save_model(Path(folder, "model.txt"))
        np.savez(Path(folder, "rows.npz"), X=X, expected=model.booster_.predict(X))
        command = [python, __file__, "--as-lleaves", folder]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def as_lleaves(folder):
    """Runs in lleaves' environment."""
    import lleaves

    model, rows = lleaves.Model(str(folder / "model.txt")), np.load(folder / "rows.npz")
    model.compile()
    np.testing.assert_allclose(model.predict(rows["X"], n_jobs=1), rows["expected"], 0, 1e-5)
    print(json.dumps(microseconds(lambda X: model.predict(X, n_jobs=1), rows["X"])))


def race(model, n_columns, n_classes, lleaves_python):
    """Each side's microseconds, by name."""
    from sklearn.datasets import make_classification
    from sklearn.frozen import FrozenEstimator

    from coterie import EnsembleSelector

    sizes = np.cumsum([N_TRAINING, N_HELD_OUT, N_BATCH])
    X, y = make_classification(
        sizes[-1], n_columns, n_informative=12, n_classes=n_classes, flip_y=0.05, random_state=22
    )
    (training, held_out, batch), labels = np.split(X, sizes[:-1]), np.split(y, sizes[:-1])
    model.fit(training, labels[0])
    ours = EnsembleSelector([FrozenEstimator(model)]).fit(held_out, labels[1])
    runtime, singles = onnx_runtime(model, n_columns), batch.astype(np.float32)

    expected = model.predict_proba(batch)
    np.testing.assert_allclose(ours.members_.probabilities(batch)[:, 0], expected, 0, 1e-5)
    assert np.median(abs(runtime(singles) - expected)) < 1e-5  # float32 moves a few rows
    times = {
        "coterie": microseconds(ours.predict_proba, batch),
        "ONNX Runtime": microseconds(runtime, singles),
        "its own library": microseconds(model.predict_proba, batch),
    }
    if lleaves_python and hasattr(model, "booster_"):
        times["lleaves"] = lleaves_microseconds(lleaves_python, model, batch)
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--lleaves", metavar="PYTHON", help="of an environment with lleaves")
    parser.add_argument("--only", default="", metavar="PATTERN", help="for the models' names")
    parser.add_argument("--as-lleaves", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    os.environ.update(NUMBA_NUM_THREADS="1", OMP_NUM_THREADS="1")
    if arguments.as_lleaves:
        return as_lleaves(arguments.as_lleaves)
    print("| model | run by | one row | a row of a batch |\n|---|---|--:|--:|")
    for name, entry in models().items():
        if re.search(arguments.only, name):
            times = race(*entry, arguments.lleaves)
            ours = times.pop("coterie")
            print(f"| {name} | coterie | {ours[0]:.1f} | {ours[1]:.2f} |")
            for rival, theirs in times.items():
                cells = [f"{a:.2f} ({a / b:.1f} times)" for a, b in zip(theirs, ours, strict=True)]
                print(f"| | {rival} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
