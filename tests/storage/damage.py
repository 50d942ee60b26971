"""Damages models behind a valid checksum, and loads and asks each. Run apart: a crash ends it."""

import copy
import re
import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from coterie import EnsembleSelector, FusionClassifier, RandomSubspacePool
from coterie.storage.archive import archive_bytes
from coterie.storage.model_file import load_model
from coterie.storage.packing import pack

X, y = make_classification(90, 6, n_informative=4, n_classes=3, random_state=0)
TABLE = pd.DataFrame(
    {"size": X[:, 0], "kind": pd.Categorical(np.array([*"abcd"])[y + (X[:, 1] > 1)])}
)
WRONG = [-(2**31), -2, -1, 0, 1, 2, 7, 300, 2**31 - 1]


def models():
    pair = [GaussianNB(), DecisionTreeClassifier(max_depth=2)]
    forest = RandomForestClassifier(3, max_depth=2, random_state=0)
    yield forest, X
    yield GradientBoostingClassifier(n_estimators=1, max_depth=2), X
    yield HistGradientBoostingClassifier(max_iter=1), TABLE
    yield SVC(probability=True), X
    yield SVC(), sparse.csr_array(X)
    yield KNeighborsClassifier(), X
    yield KNeighborsClassifier(algorithm="brute", metric="manhattan"), X
    yield (
        LGBMClassifier(n_estimators=1, min_data_per_group=5, cat_smooth=0, verbose=-1, n_jobs=1),
        TABLE,
    )
    yield XGBClassifier(n_estimators=1, max_depth=2, enable_categorical=True, n_jobs=1), TABLE
    yield (
        XGBClassifier(n_estimators=1, max_depth=2, multi_strategy="multi_output_tree"),
        X,
    )
    yield RandomSubspacePool(3, n_neighbors=3, random_state=0), X
    for pool in (RandomSubspacePool(4), forest, pair):
        yield EnsembleSelector(pool, cv=2, random_state=0), X
    for rule in ("auto", "knora_union", "stabilizer", "clustering", "naive_bayes"):
        yield FusionClassifier(pair, rule, cv=2, random_state=0), X


def places(value):
    """Each whole number, array and booster's text in packed objects, as (its holder, its key)."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        is_array = isinstance(item, list) and item[:1] == ["array"]
        if is_array or type(item) is int:
            yield from [(value, key)] * (4 if is_array else 1)
        elif isinstance(item, str) and len(item) > 500:
            yield from [(value, key)] * 200
        elif isinstance(item, dict | list) and key != 1:
            yield from places(item)


def damage(packed, rng):
    holder, key = (found := list(places(packed.objects)))[rng.integers(len(found))]
    item, wrong = holder[key], WRONG[rng.integers(len(WRONG))]
    if isinstance(item, int):
        holder[key] = wrong
    elif isinstance(item, str):
        number = rng.choice(list(re.finditer(r"-?[\d.]+", item.partition("parameters:")[0])))
        text = item[: number.start()] + rng.choice([str(wrong), "", "1 1"]) + item[number.end() :]
        trees = re.findall(r"(?ms)^Tree=.*?(?=^Tree=|^end of trees)", text)
        sizes = " ".join(str(len(tree)) for tree in trees)
        holder[key] = re.sub("tree_sizes=.*", f"tree_sizes={sizes}", text)
    elif item[3] and rng.random() < 0.4:
        shape = list(item[3])
        shape[rng.integers(len(shape))] //= rng.choice([2, 1000]).item()
        item[3] = shape
    else:
        cells = packed.arrays[item[1]][item[2] : item[2] + int(np.prod(item[3]))]
        cells = cells[rng.choice(cells.dtype.names)] if cells.dtype.names else cells
        cells[:: rng.choice([1, 1000])] = np.array(wrong).astype(cells.dtype)


def main(folder, rounds):
    warnings.simplefilter("ignore")
    path, outcomes = Path(folder, "damaged.skops"), Counter()
    for model, rows in models():
        whole = pack(model.fit(rows, y))
        for seed in range(rounds):
            print(type(model).__name__, seed, file=sys.stderr, flush=True)
            damage(packed := copy.deepcopy(whole), np.random.default_rng(seed))
            path.write_bytes(archive_bytes(packed))
            try:
                loaded = load_model(path)
            except ValueError:
                outcomes["refused"] += 1
                continue
            try:
                loaded.predict(rows), loaded.predict_proba(rows)
                outcomes["answered"] += 1
            except Exception:
                outcomes["failed"] += 1
    print(dict(outcomes))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
