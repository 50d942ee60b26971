"""Users' predictions, checked and turned into a scorer for the search and one for the choice."""

from typing import Any

import numpy as np
import pandas as pd

from coterie.arrays import Array
from coterie.data.labels import encode_labels
from coterie.data.splits import stratified_parts
from coterie.voting.averages import Averages
from coterie.voting.scores import Scorer
from coterie.voting.votes import Votes

CHOICE_SHARE = 1 / 3  # of the rows, held out when no validation set is given


def scorer_for(answers: Array, truth: Array, metric: str) -> Scorer:
    """Votes for (samples, members) labels, means for (samples, members, classes) probabilities."""
    return (Averages if answers.ndim == 3 else Votes)(answers, truth, metric=metric)


def member_names(predictions: Any) -> list[Any]:
    if not isinstance(predictions, pd.DataFrame):
        return list(range(np.shape(predictions)[1]))
    if predictions.columns.has_duplicates:
        repeated = list(predictions.columns[predictions.columns.duplicated()])
        raise ValueError(f"members need different names, but these repeat: {repeated}")
    return list(predictions.columns)


def search_and_choice_sets(
    predictions: Any, y: Any, validation: Any, classes: Any, rng: np.random.Generator
) -> list[tuple[Array, Array]]:
    """Two (answers, truth) pairs, with labels as class codes."""
    given = [(predictions, y)]
    if validation is not None:
        given.append((_aligned(validation[0], predictions), validation[1]))
    answers, labels = ([np.asarray(pair[at]) for pair in given] for at in (0, 1))
    for table, column in zip(answers, labels, strict=True):
        if table.ndim not in (2, 3) or 0 in table.shape:
            raise ValueError(
                "predictions must be (samples, members) labels or (samples, members, classes) "
                f"probabilities, not {table.shape}"
            )
        if table.shape[1:] != answers[0].shape[1:]:
            raise ValueError(f"validation has shape {table.shape}, unlike {answers[0].shape}")
        if column.shape != table.shape[:1]:
            raise ValueError(f"predictions have {len(table)} rows, but y has shape {column.shape}")
    if answers[0].ndim == 3:
        truths = _positions(labels, classes, answers[0].shape[2])
    else:
        _, codes = encode_labels(*answers, *labels)
        answers, truths = codes[: len(given)], codes[len(given) :]
        if (
            not np.isin(truths[0], answers[0][:, 0]).any()
            and not np.isin(answers[0], truths[0]).any()
        ):
            raise ValueError("the predictions and y have no label in common")
    if validation is not None:
        return list(zip(answers, truths, strict=True))
    size = len(truths[0])
    if size < 2:
        raise ValueError("selection needs at least 2 rows, to search on some and choose on others")
    held = max(1, round(size * CHOICE_SHARE))
    parts = stratified_parts(truths[0], [size - held, held], rng)
    return [(answers[0][rows], truths[0][rows]) for rows in parts]


def _aligned(validation: Any, predictions: Any) -> Any:
    if not (isinstance(validation, pd.DataFrame) and isinstance(predictions, pd.DataFrame)):
        return validation
    if unmatched := set(member_names(validation)) ^ set(member_names(predictions)):
        raise ValueError(f"these members are in only one of the two sets: {list(unmatched)}")
    return validation[predictions.columns]


def _positions(labels: list[Array], classes: Any, n_columns: int) -> list[Array]:
    """Each label's column among the probabilities."""
    found, codes = encode_labels(*labels)
    if classes is None:
        counted_from_zero = found.dtype.kind in "iu" and found[0] == 0 and found[-1] < n_columns
        classes = np.arange(n_columns) if counted_from_zero else found
    columns = pd.Index(classes).get_indexer(found)
    if len(classes) != n_columns or columns.min() < 0:
        raise ValueError(
            f"can't match y's {len(found)} classes to {n_columns} columns of probabilities; "
            "name the columns with classes="
        )
    return [columns[own] for own in codes]
