"""coterie's speed beside its rivals, as a Markdown table.

python -m benchmarks.speed [targets|shapes|interfaces ...] [--only PATTERN]. Set SD19 to an .npz of
its digits to use them; set NUMBA_NUM_THREADS=1 to give every side one thread.
"""

import argparse
import contextlib
import io
import os
import re
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numba
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import fusion_races, inputs, interface_races, selection_races
from benchmarks.inputs import generated_votes, paper_features, paper_votes
from coterie.fusion.rules import RULES

TARGETS = {
    "NumPy": 100,
    "pymoo with the NumPy scorer": 40,
    "pymoo with our scorer": 5,
    "stock Optuna": 40,
    "Rustuna": 2,
    "FAISS": 4,
    "scikit-learn": 12,
    "AutoGluon": 20,
    "DESlib OLA": 2,
    "DESlib KNORAE": 2,
    "DESlib KNORAU": 2,
    "NumPy and cdist": 3,
}


def targets(scratch):
    races = selection_races
    yield "score ensembles of 35", lambda: races.scoring(*paper_votes()[0], 35, 12_800)
    yield (
        "NSGA-II, 128 x 1,000",
        lambda: races.genetic(paper_votes(), "nsga2", 1000, with_numpy=True, seeds=3),
    )
    yield "Optuna, 8,192 trials", lambda: races.study(paper_votes(), 64)
    yield "the pool's predictions, 25 members", lambda: races.pool(*paper_features()[:3], 25, 32)
    yield "greedy on labels", lambda: races.forward(paper_votes(), "greedy")
    yield "greedy on probabilities", lambda: races.forward(_softened(), "greedy")
    for rule in ("local_accuracy", "knora_eliminate", "knora_union"):
        yield f"{rule}, 100 members", partial(fusion_races.fusion, rule, 100, 10, 10_000, 20_000)
    yield "the stabilizer's weights", partial(fusion_races.weights, 10_000, 10_000, 132)


def shapes(scratch):
    races = selection_races
    for rows, members, classes, error in [
        (10_000, 7, 2, 0.2),
        (10_000, 65, 26, 0.2),
        (10_000, 1000, 10, 0.2),
        (2_000, 100, 200, 0.2),
        (200, 100, 10, 0.2),
        (100_000, 100, 10, 0.2),
        (10_000, 100, 10, 0.8),
    ]:
        shape = f"{rows:,} rows, {members:,} members, {classes} classes{', weak' * (error > 0.5)}"
        sets = [generated_votes(rows, members, classes, error, seed) for seed in (0, 1)]
        yield f"score: {shape}", partial(races.scoring, *sets[0], members / 3, 512)
        yield f"nsga2: {shape}", partial(races.genetic, sets, "nsga2", 50)
        if rows * members * classes <= 2e7:
            yield f"margin: {shape}", partial(races.forward, sets, "margin")
    for method in ("ga", "nsga"):
        yield method, lambda method=method: races.genetic(paper_votes(), method, 200)
    for method in ("ranked", "stochastic"):
        yield method, lambda method=method: races.listed(paper_votes(), method, 50)
    for members in (200, 2_000):
        sets = [generated_votes(5_000, members, 10, 0.3, seed) for seed in (0, 1)]
        yield f"margin, no limit: {members:,} members", partial(races.selecting, sets, "margin")
    yield "margin", lambda: races.forward(paper_votes(), "margin")
    yield "margin on probabilities", lambda: races.forward(_softened(), "margin")
    yield from _pool_shapes()
    for kind in ("contour", "gradient"):
        yield (
            f"{kind} features",
            lambda kind=kind: races.features(inputs.paper_images()[0][:10_000], kind),
        )
    for rule in RULES:
        yield (
            f"{rule}: 10 members, 26 classes",
            partial(fusion_races.fusion, rule, 10, 26, 2_200, 10_000),
        )
    for rule in ("mean", "knora_eliminate", "auto"):
        yield f"{rule}: 7 members, 200 rows", partial(fusion_races.fusion, rule, 7, 2, 200, 200)
        yield (
            f"{rule}: 65 members, one row",
            partial(fusion_races.fusion, rule, 65, 2, 1_000, 1, fit=False),
        )
    for objects, queries, width in [(200, 200, 4), (2_200, 15_600, 16), (10_000, 1, 200)]:
        yield (
            f"weights: {objects:,} objects, {queries:,} queries, {width} features",
            partial(fusion_races.weights, objects, queries, width),
        )


def _pool_shapes():
    def digits(queries, members, *options, **more):
        X, y, new, _ = paper_features()
        return selection_races.pool(X, y, new[:queries], members, *options, **more)

    def noise(prototypes, queries, features, neighbours):
        rng = np.random.default_rng(0)
        X, new = rng.normal(size=(prototypes, 256)), rng.normal(size=(queries, 256))
        return selection_races.pool(
            X, rng.integers(10, size=prototypes), new, 4, features, neighbours
        )

    yield "pool: digits, k = 5", partial(digits, 20_000, 6, 32, 5)
    yield "pool: digits, 200 queries", partial(digits, 200, 100, 32)
    yield "pool: digits, one query", partial(digits, 1, 100, 32, fit=False)
    for shape in [
        (5_000, 10_000, 4, 1),
        (5_000, 10_000, 32, 1),
        (5_000, 10_000, 200, 1),
        (5_000, 10_000, 200, 5),
        (200, 200, 32, 1),
        (50_000, 10_000, 32, 1),
    ]:
        yield (
            "pool: noise, {:,} prototypes, {:,} queries, {} features, k = {}".format(*shape),
            partial(noise, *shape),
        )


def _softened():
    return [(inputs.soften(votes), y) for votes, y in paper_votes()]


def interfaces(scratch):
    races = interface_races
    for rows, columns in [(200, 10), (10_000, 132), (500_000, 20)]:
        yield f"read a CSV of {rows:,} x {columns}", partial(races.reading, scratch, rows, columns)
    for rows in (1, 100_000):
        yield f"coterie predict, {rows:,} rows", partial(races.predicting, scratch, rows)
    for rows, members in [(200, 7), (20_000, 100), (2_000, 2_000)]:
        yield (
            f"coterie select, {rows:,} x {members}",
            partial(races.selecting, scratch, rows, members),
        )
    yield "log a study to MLflow", partial(races.logging, scratch)
    yield "coterie run, only the report to redo", partial(races.reporting, scratch)
    yield (
        "coterie run, the default study",
        partial(races.default_study, scratch, "coterie run --out out"),
    )
    yield (
        "dvc repro, the same",
        partial(races.default_study, scratch, "dvc repro"),
    )
    yield "dvc repro again", partial(races.default_study, scratch, "dvc repro")


def main():
    groups = {"targets": targets, "shapes": shapes, "interfaces": interfaces}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(groups))
    parser.add_argument("--only", default="", help="run the jobs whose name matches this pattern")
    options, threads = parser.parse_args(), numba.config.NUMBA_NUM_THREADS
    warnings.simplefilter("ignore")
    print(
        f"Threads: {threads}. Digits: {'SD19' if os.environ.get('SD19') else 'distorted MNIST'}.\n"
    )
    print("| job | ours (s) | peak (MB) | times as fast as | |\n|---|--:|--:|---|---|")
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(threads):
        for group in options.groups:
            for name, run in groups[group](Path(scratch)):
                if re.search(options.only, name):
                    print(_row(name, run, TARGETS if group == "targets" else {}), flush=True)


def _row(name, run, goals):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        race = run()
        peak = race.peak_bytes()
    ratios = []
    for rival, seconds in race.rivals.items():
        ratio = seconds / race.seconds
        shown = f"{ratio:,.0f}" if ratio >= 10 else f"{ratio:.2g}"
        verdict = f" (target {goals[rival]})" if rival in goals else ""
        verdict += " **missed**" if ratio < goals.get(rival, 0) else " **slower**" * (ratio < 0.95)
        ratios.append(f"{rival}: {shown}{verdict}")
    megabytes = "" if peak is None else f"{peak / 1e6:,.0f}"
    return f"| {name} | {race.seconds:.3g} | {megabytes} | {'; '.join(ratios)} | {race.remark} |"


if __name__ == "__main__":
    main()
