"""Finding the rows that are copies of each other, which no split may part.

A model that is tested on a copy of one of its training rows looks better than it is. But equal rows
are not always copies: a table of a few categories has many equal rows that are separate cases, and
new rows will be just like them. The functions here tell the two apart. Each returns a number per
row that is equal for copies, or None if there are no copies.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from coterie.core import Array
from coterie.core.answers import MemberAnswers, only_votes

_MOST_COPIES = 20  # of a row, on average; more are likelier to be separate cases
_FEWEST_PATTERNS = 50  # with fewer distinct rows, no split could keep equal ones together
_MIXED = 1.1  # classes among equal rows, on average; copies would all have the same
_COMMON_ANSWERS = 0.02  # answers that this share of the rows get are no sign of copies
_CHANCE_REPEATS = 0.1  # the share of the rows whose votes may equal another's by chance


def copies_in_features(X: Any, truth: Array, in_time_order: bool = False) -> Array | None:
    """Copies are rows with equal features. Their ids may differ.

    Equal rows that differ in class are separate cases if there are many of each. So are those that
    have ids of their own, or come `in_time_order`, unless even their decimals are equal.
    """
    from coterie.core.rows import as_table  # which imports scikit-learn; `select` needs none

    table = as_table(X)
    table = _comparable(X if table is None else table)
    is_id = np.array([_could_be_id(column) for _, column in table.items()], bool)
    has_ids = is_id.any() and not is_id.all()
    patterns = _patterns(table.loc[:, ~is_id] if has_ids else table)
    if patterns is None or (n_patterns := patterns.max() + 1) == len(patterns):
        return None
    are_many = len(patterns) > _MOST_COPIES * n_patterns
    if has_ids and are_many:  # hardly anything else tells the rows apart, so it is no id
        return None
    if are_many or ((has_ids or in_time_order) and not _has_measurements(table)):
        is_repeated = np.bincount(patterns)[patterns] > 1
        classes = pd.Series(truth[is_repeated]).groupby(patterns[is_repeated]).nunique()
        if classes.mean() > _MIXED:
            return None
    return patterns


def copies_in_answers(held_out: MemberAnswers) -> Array | None:
    """Without the features, copies are rows with the same class and the same answers from all."""
    answers, n_rows = held_out.answers, len(held_out)
    digests = _digests(pd.DataFrame(answers.reshape(n_rows, -1), copy=False))
    patterns = pd.factorize(digests + held_out.truth.astype(np.uint64))[0]
    # Where the members all agree, or many rows are answered alike, equal answers are no surprise.
    disagreement = (answers[:, 1:] != answers[:, :-1]).reshape(n_rows, -1).sum(axis=1)
    is_rare = np.bincount(patterns)[patterns] <= max(5, _COMMON_ANSWERS * n_rows)
    may_be_copy = (disagreement > 0) & is_rare
    evidence, by_chance = may_be_copy, 0.0
    if may_be_copy.any() and only_votes(answers):
        # Votes also repeat by chance, but least on the rows that members disagree on most.
        evidence = may_be_copy & (disagreement >= np.median(disagreement[may_be_copy]))
        by_chance = _CHANCE_REPEATS
    if len(np.unique(patterns[evidence])) >= (1 - by_chance) * evidence.sum():
        return None
    return np.where(may_be_copy, patterns, n_rows + np.arange(n_rows))


def _comparable(X: Any) -> pd.DataFrame:
    """Rows of any kind as a table whose cells can be hashed."""
    if sparse.issparse(X):
        matrix = sparse.csr_array(X).sorted_indices()
        columns = np.split(matrix.indices, matrix.indptr[1:-1])
        values = np.split(matrix.data, matrix.indptr[1:-1])
        X = [where.tobytes() + what.tobytes() for where, what in zip(columns, values, strict=True)]
    elif isinstance(X, np.ndarray):
        X = X.reshape(len(X), -1)
    table = pd.DataFrame(X if hasattr(X, "shape") else list(map(repr, X))).infer_objects()
    return table.astype({name: str for name, dtype in table.dtypes.items() if dtype == "O"})


def _patterns(table: pd.DataFrame) -> Array | None:
    patterns, distinct = pd.factorize(_digests(table))
    return patterns if len(distinct) >= _FEWEST_PATTERNS else None


def _digests(table: pd.DataFrame) -> Array:
    return pd.util.hash_pandas_object(table, index=False, categorize=False).to_numpy()


def _has_measurements(table: pd.DataFrame) -> bool:
    """Whether some column has so many values with decimals that they would not recur by chance."""
    numbers = table.head(5_000).select_dtypes("floating")
    return bool((numbers.where(numbers % 1 > 0).nunique() >= _FEWEST_PATTERNS).any())


def _could_be_id(column: pd.Series) -> bool:
    """Whether a column differs in every row, and is neither a measurement nor free text."""
    start = column.iloc[:100]  # settles most columns
    if not start.is_unique or (start.dtype.kind == "f" and (start % 1 != 0).any()):
        return False
    is_free_text = start.dtype == "str" and start.str.contains(" ").mean() > 0.5
    return not is_free_text and column.is_unique
