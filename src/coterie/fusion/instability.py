"""How much a classifier's output moves when its input does (Vetrov and Kropotov, 2004).

The stabilizer trusts the members that move least. Most classifiers have no gradient to read, so it
is estimated by moving each column of a row one small step.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import gen_batches

from coterie.core import Array
from coterie.core.checks import require_count
from coterie.core.rows import as_rows, as_table, by_name, column_names, like, take_rows
from coterie.members.members import Members
from coterie.members.routes import names_read
from coterie.models.adapters import probabilities_of, unfrozen
from coterie.models.neighbours import NeighbourClassifier
from coterie.models.subspaces import Subspace
from coterie.tables.encoding import numbers_of, numeric_columns

STEP = 0.1
_BATCH_CELLS = 2**22  # in one call of the classifier


def instability(
    classifier: Any,
    X: Any,
    *,
    step: float = STEP,
    scale: ArrayLike | None = None,
    max_features: int | None = None,
    random_state: Any = 0,
) -> Array:
    """The squared norm of the gradient of a trained classifier's probabilities, for each row.

    The sum over the rows is the paper's overall instability. Smaller is more stable.

    Parameters
    ----------
    classifier : trained classifier
        Without `predict_proba`, its label counts as a one-hot vote.
    X : array or DataFrame
        Constant and text columns, and missing cells, are not moved.
    step : float
        The finite difference, as a share of each column's scale.
    scale : number or (features,) array, optional
        By default, the columns' standard deviations in X.
    max_features : int, optional
        A cheaper, unbiased estimate for wide data: move only this many random columns of each row.
    random_state : int
        Seeds the choice of those columns.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> X = np.array([[-3.0], [-0.1], [0.1], [3.0]])
    >>> values = instability(LogisticRegression().fit(X, [0, 0, 1, 1]), X)
    >>> bool(values[1] > values[0])  # near the border
    True
    """
    given = as_rows(X)
    if (X := as_table(given)) is None or not step > 0:
        raise ValueError("instability needs a dense table of shape (rows, features) and a step > 0")
    if scale is None and len(X) == 1:
        raise ValueError("one row has no standard deviations: pass scale=")
    steps = step * (scales_of(X) if scale is None else np.multiply(scale, numeric_columns(X)))
    classifier = unfrozen(classifier)
    if (names := names_read(classifier)) and column_names(X):
        read = by_name(X, names)
        steps = steps[X.columns.get_indexer(read.columns)]
        X = read
    if isinstance(classifier, Subspace) and _distinct(classifier.columns):
        given = X = np.asarray(X)[:, classifier.columns]
        classifier, steps = classifier.estimator_, steps[classifier.columns]
    elif isinstance(classifier, NeighbourClassifier) and classifier.columns is not None:
        steps = steps * np.isin(np.arange(len(steps)), classifier.columns)
    movable = np.flatnonzero(steps > 0)
    if max_features is not None:
        require_count("max_features", max_features, 1)
    moves = min(max_features or len(movable), len(movable))
    totals = np.zeros(len(X))
    rng = np.random.default_rng(random_state)
    if not moves:
        return totals
    for batch in gen_batches(len(X), _BATCH_CELLS // ((moves + 1) * X.shape[1]) + 1):
        columns = np.tile(movable, (batch.stop - batch.start, 1))
        if moves < len(movable):
            columns = rng.permuted(columns, axis=1)[:, :moves]
        moved = _moved(take_rows(X, np.arange(batch.start, batch.stop)), columns, steps)
        outputs = probabilities_of(classifier, like(given, moved))
        outputs = outputs.reshape(len(columns), moves + 1, -1)
        slopes = (outputs[:, 1:] - outputs[:, :1]) / steps[columns, None]
        totals[batch] = (slopes**2).sum(axis=(1, 2))
    return totals * (len(movable) / moves)


def instabilities(members: Members, X: Any, **options: Any) -> Array:
    """The (rows, members) instabilities of a whole pool, with the options of `instability`."""
    each = [instability(member, X, **options) for member in members.estimators.values()]
    return np.stack(each, axis=1)


def scales_of(X: Any) -> Array:
    """Each column's standard deviation; 0 for a constant or text column."""
    numeric = numeric_columns(X)
    numbers, scales = pd.DataFrame(numbers_of(X, numeric)), np.zeros(len(numeric))
    numbers = numbers.where(np.isfinite(numbers))
    scales[numeric] = numbers.std(ddof=0).where(numbers.max() > numbers.min(), 0)
    return scales


def _distinct(columns: Array) -> bool:
    return len(set(columns)) == len(columns)


def _moved(X: Any, columns: Array, steps: Array) -> Any:
    """Each row as it is, then once for each of its `columns` with that one moved a step."""
    copies = np.repeat(np.arange(len(X)), columns.shape[1] + 1)
    movable = steps > 0
    numbers = numbers_of(X, movable)[copies]
    lines = np.arange(len(copies)).reshape(len(X), -1)[:, 1:]
    numbers[lines, np.cumsum(movable)[columns] - 1] += steps[columns]
    if isinstance(X, pd.DataFrame):
        moved = X.iloc[copies].reset_index(drop=True)
        moved[X.columns[movable]] = numbers
    elif movable.all():
        moved = numbers
    else:
        moved = X[copies].astype(object if X.dtype == object else float)
        moved[:, movable] = numbers
    return moved
