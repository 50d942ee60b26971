"""Three models' predictions for two classes and for three, and ways to save and check them."""

import numpy as np
import pandas as pd
from scipy.special import softmax

ROWS = 120
_RNG = np.random.default_rng(0)
IDS = np.array([f"{row:04d}_01" for row in range(ROWS)])
FOLD = _RNG.integers(4, size=ROWS)
NOISE = _RNG.random(ROWS)

Y = _RNG.integers(2, size=ROWS)
P = {name: (0.3 * Y + 0.7 * _RNG.random(ROWS)).round(6) for name in ("lr", "rf", "xgb")}

ANIMAL_NAMES = np.array(["cat", "dog", "fox"])
CODES = _RNG.integers(3, size=ROWS)
ANIMALS = ANIMAL_NAMES[CODES]
LOGITS = {name: _RNG.normal(size=(ROWS, 3)) + 2 * np.eye(3)[CODES] for name in P}
PER_CLASS = {name: softmax(logits, axis=1) for name, logits in LOGITS.items()}


def write(path, columns, seed=None):
    """Save a table, with its rows shuffled if there is a seed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pd.DataFrame(columns)
    table = table if seed is None else table.sample(frac=1, random_state=seed)
    (table.to_parquet if path.suffix == ".parquet" else table.to_csv)(path, index=False)
    return path


def named(names, values):
    return dict(zip(names, values.T, strict=True))


def assert_answers(answers, ids, expected):
    """Compare models in order. One expected column is the probability of the second class."""
    order = slice(None) if ids is None else np.argsort(ids)
    for found, right in zip(answers.values(), expected.values(), strict=True):
        found = found[order] if right.ndim == 2 else found[order, 1]
        np.testing.assert_allclose(found, right, atol=1e-9)
