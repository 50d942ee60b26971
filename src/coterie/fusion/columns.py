"""Finds the columns of a table that a pool's members read.

A local rule measures distances in those columns only. An id or a leaked column that the members
ignore must not decide which of them is trusted.
"""

from typing import Any

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.core.rows import as_table, by_name, column_names, like, take_rows
from coterie.members.members import Members
from coterie.members.routes import names_read, parts_of
from coterie.models.adapters import unfrozen
from coterie.models.subspaces import Subspace

_PROBED_ROWS = 200


def columns_read(members: Members, X: Any) -> Array:
    """The positions of the columns of the table X that some member reads.

    A pipeline or other composite may pick columns in any way, so it is shown rows with one column
    at a time shuffled: it reads those that change its answers.
    """
    table = as_table(X)
    read = np.zeros(table.shape[1], bool)
    composites = {
        name: member for name, member in members.estimators.items() if _is_composite(member)
    }
    for name in members.estimators.keys() - composites.keys():
        names = names_read(members.estimators[name])
        if names is None or column_names(table) is None:
            return np.arange(len(read))
        read |= table.columns.isin(by_name(table, names).columns)
    if not read.all() and composites:
        probed, rng = Members(composites, members.classes), np.random.default_rng(0)
        sample = take_rows(X, rng.permutation(len(X))[:_PROBED_ROWS])
        usual, order = probed.probabilities(sample), rng.permutation(len(sample))
        for column in np.flatnonzero(~read).tolist():
            moved = probed.probabilities(_shuffled(sample, column, order))
            read[column] = not np.allclose(moved, usual, rtol=1e-9, atol=0)
    return np.flatnonzero(read if read.any() else ~read)


def _is_composite(member: Any) -> bool:
    *transformers, model = parts_of(member)
    settings = model.get_params(deep=False) if hasattr(model, "get_params") else {}
    wraps = any(
        isinstance(value, list) or hasattr(unfrozen(value), "fit") for value in settings.values()
    )
    return wraps or not all(isinstance(part, Subspace) for part in transformers)


def _shuffled(X: Any, column: int, order: Array) -> Any:
    table = as_table(X).copy()
    if isinstance(table, pd.DataFrame):
        table.isetitem(column, table.iloc[order, column].array)
    else:
        table[:, column] = table[order, column]
    return like(X, table)
