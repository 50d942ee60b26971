"""Which columns a model relies on, and which of them make its test score too good to be true."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.core.metrics import Metric

Answering = Callable[[pd.DataFrame], tuple[Array, Array]]

# The work is limited in rows, not in seconds, so that a run can be repeated exactly.
_PREDICTIONS_PER_TEST_ROW = 5
_LEAST_PREDICTIONS = 6_000
_WIDE_TABLE = 100  # columns; up to so many, every one is measured
_MOST_SHUFFLES = 5
_LEAST_SAMPLE, _LARGEST_SAMPLE = 200, 10_000  # rows predicted for one column
_SCREENING_BLOCKS = 64
_BATCH_CELLS = 4_000_000

_JUDGED_ROWS = 2_000
_RESTATING_AGREEMENT = 0.95
_MEMORISED_AGREEMENT = 0.8
_MANY_VALUES = 20


def column_importance(
    answer: Answering, rows: pd.DataFrame, truth: Array, weights: Array | None, metric: Metric
) -> dict[str, float]:
    """Measure how much worse the score gets when each column is shuffled among the rows.

    This is permutation importance, on a sample of the rows. Of a table that is too wide for its
    number of rows, only the columns that move the predictions most are measured.

    Parameters
    ----------
    answer : callable
        Takes a DataFrame, and returns the probabilities and the decided class codes.
    rows : DataFrame
        Rows that the model never saw.
    truth : array of shape (rows,)
        Their class codes.
    weights : array of shape (rows,) or None
        Their weights.
    metric : Metric
        The score to measure.

    Returns
    -------
    dict
        The loss of score by column name, largest first.
    """
    rng = np.random.default_rng(0)
    weights = np.ones(len(rows)) if weights is None else weights
    budget = max(_LEAST_PREDICTIONS, _PREDICTIONS_PER_TEST_ROW * len(rows))
    if rows.shape[1] <= _WIDE_TABLE:
        budget = max(budget, _LEAST_SAMPLE * rows.shape[1])
    most_columns = budget // min(len(rows), _LEAST_SAMPLE)
    columns = _most_influential(answer, rows, most_columns, budget, rng)

    size = min(budget // len(columns), _LARGEST_SAMPLE)
    sample, represented = _balanced_sample(truth, size, rng)
    # Where the rows are few, they are shuffled several times.
    repeats = min(max(1, size // len(sample)), _MOST_SHUFFLES)
    weights = np.tile(weights[sample] * represented, repeats)
    sample = np.tile(sample, repeats)
    blocks = [[], *([column] for column in columns)]
    unshuffled, *shuffled = (
        metric.loss(truth[sample], probabilities, weights, predicted)
        for probabilities, predicted in _shuffled_answers(answer, rows, sample, blocks, rng)
    )
    importance = pd.Series(shuffled, rows.columns[columns]) - unshuffled
    return importance.dropna().sort_values(ascending=False, kind="stable").round(6).to_dict()


def _most_influential(
    answer: Answering, rows: pd.DataFrame, count: int, budget: int, rng: np.random.Generator
) -> Array:
    """Narrow the columns down to `count`, by shuffling blocks of them in a few rows.

    A change in the probabilities shows in far fewer rows than a change in the score does.
    """
    columns = np.arange(rows.shape[1])
    while len(columns) > count:
        blocks = np.array_split(rng.permutation(columns), min(len(columns), _SCREENING_BLOCKS))
        sample = rng.integers(len(rows), size=budget // (4 * _SCREENING_BLOCKS))
        answers = _shuffled_answers(answer, rows, sample, [[], *blocks], rng)
        unshuffled, *shuffled = (probabilities for probabilities, _ in answers)
        order = np.argsort([-abs(changed - unshuffled).sum() for changed in shuffled])
        columns = np.concatenate([blocks[at] for at in order])[: max(count, len(columns) // 3)]
    return np.sort(columns)


def _shuffled_answers(
    answer: Answering,
    rows: pd.DataFrame,
    sample: Array,
    blocks: Sequence[Any],
    rng: np.random.Generator,
) -> Iterator[tuple[Array, Array]]:
    """Yield the answers for the sample with each block of columns taken from random other rows."""
    donors = rng.choice(len(rows), len(sample), replace=len(sample) > len(rows))
    arrays = [column.array for _, column in rows.items()]
    blocks_per_call = max(1, _BATCH_CELLS // (len(sample) * len(arrays)))
    for start in range(0, len(blocks), blocks_per_call):
        batch = blocks[start : start + blocks_per_call]
        is_shuffled = np.transpose([np.isin(np.arange(len(arrays)), block) for block in batch])
        columns = {
            name: values.take(np.where(flags[:, None], donors, sample).ravel())
            for name, values, flags in zip(rows.columns, arrays, is_shuffled, strict=True)
        }
        probabilities, predicted = answer(pd.DataFrame(columns, copy=False))
        yield from zip(
            np.split(probabilities, len(batch)), np.split(predicted, len(batch)), strict=True
        )


def _balanced_sample(truth: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draw rows, equally many of each class where it has them, so that a rare class stays.

    Returns their positions, in random order, and how many rows each of them represents.
    """
    order = rng.permutation(len(truth))
    rank_in_class = pd.Series(order).groupby(truth[order]).cumcount().to_numpy()
    sample = rng.permutation(order[rank_in_class.argsort(kind="stable")[:size]])
    classes = truth[sample]
    return sample, np.bincount(truth)[classes] / np.bincount(classes)[classes]


def suspect_columns(features: pd.DataFrame, truth: Array, test: Array) -> dict[str, list[str]]:
    """Find the columns that give the test rows' classes away.

    Parameters
    ----------
    features : DataFrame
        All the rows of the table.
    truth : array of shape (rows,)
        Their class codes.
    test : array
        The positions of the test rows.

    Returns
    -------
    dict
        Under "memorised", columns such as a patient's number, whose many values each come with
        one class. Under "restating", columns that tell the class alone, as the others cannot.
    """
    rng = np.random.default_rng(0)
    order = rng.permutation(len(truth))
    recalled = {
        str(name): _recalled_by_value(column, truth, order) for name, column in features.items()
    }
    identifying = [name for name in recalled if recalled[name] >= _MEMORISED_AGREEMENT]
    identifying.sort(key=lambda name: (-recalled[name], -features[name].nunique()))
    training = np.delete(np.arange(len(truth)), test)
    memorised = [
        name
        for name in identifying
        if features[name].iloc[test].isin(features[name].iloc[training]).mean() > 0.5
    ]

    sample, _ = _balanced_sample(truth, _JUDGED_ROWS, rng)
    restating = _restating(features.iloc[sample].drop(columns=identifying), truth[sample])
    return {"restating": restating, "memorised": memorised}


def _recalled_by_value(column: pd.Series, truth: Array, order: Array) -> float:
    """How well another row with the same value tells a row's class, in a column of many values.

    It is 0 where the next value tells it too, for then the column is an honest measurement.
    """
    codes, values = pd.factorize(column)
    if not max(_MANY_VALUES, 4 * (truth.max() + 1)) <= len(values) <= 0.75 * len(column):
        return 0.0
    present = order[codes[order] >= 0]
    stored, asked = np.array_split(present, 2)
    class_of_value = np.full(len(values), -1)
    class_of_value[codes[stored]] = truth[stored]
    asked = asked[class_of_value[codes[asked]] >= 0]
    if len(asked) < max(len(column) / 8, _MANY_VALUES):
        return 0.0
    same_value = _agreement(truth[asked], class_of_value[codes[asked]])
    classes_in_order = class_of_value[values.argsort()]
    classes_in_order = classes_in_order[classes_in_order >= 0]
    next_value = _agreement(classes_in_order[1:], classes_in_order[:-1])
    return same_value if next_value < same_value / 2 else 0.0


def _restating(rows: pd.DataFrame, truth: Array) -> list[str]:
    """The columns by whose order the classes fall apart, unless the table is easy without them."""
    ranks = {str(name): pd.factorize(column, sort=True)[0] for name, column in rows.items()}
    alone = {}
    for name, codes in ranks.items():
        if (agreement := _agreement_in_order(codes, truth)) >= _RESTATING_AGREEMENT:
            alone[name] = agreement
    suspects = sorted(alone, key=alone.__getitem__, reverse=True)
    others = [codes for name, codes in ranks.items() if name not in alone]
    if not suspects or not others:
        return suspects

    from sklearn.ensemble import RandomForestClassifier  # slow to load, and seldom needed

    forest = RandomForestClassifier(40, oob_score=True, random_state=0)
    votes = forest.fit(np.transpose(others), truth).oob_decision_function_
    without = _agreement(truth, forest.classes_[votes.argmax(axis=1)])
    pairs = {name: len(set(zip(ranks[name], truth, strict=True))) for name in suspects}
    renames_classes = [name for name in suspects if pairs[name] == len(forest.classes_)]
    return suspects if 1 - without > 3 * (1 - max(alone.values())) + 0.04 else renames_classes


def _agreement_in_order(codes: Array, truth: Array) -> float:
    """How well a row's neighbours in a column's order tell its class.

    Either neighbour may, so that the rows at the border of two classes don't count against it.
    """
    in_order = truth[codes.argsort(kind="stable")]
    before, middle, after = in_order[:-2], in_order[1:-1], in_order[2:]
    return _agreement(middle, np.where(before == middle, before, after))


def _agreement(truth: Array, guessed: Array) -> float:
    """Cohen's kappa: 1 if the guesses are all right, and 0 if no more are than by chance."""
    size = max(truth.max(initial=0), guessed.max(initial=0)) + 1
    by_chance = np.bincount(truth, minlength=size) @ np.bincount(guessed, minlength=size)
    hits, pairs = (truth == guessed).sum(), len(truth) ** 2
    return (hits * len(truth) - by_chance) / (pairs - by_chance) if by_chance < pairs else 0.0
