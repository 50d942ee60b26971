"""Laying out an ensemble's test predictions as the table to hand in.

A sample submission shows what is wanted, by the names of its columns and by its cells:

=================  ==========  ====================================================
header             cells       the submission has
=================  ==========  ====================================================
``id,cat,dog``     any         a probability for each class
``id,p_churn``     ``0.5``     the probability of the class that the column names
``id,target``      ``0.5``     the probability of the positive class
``id,target``      ``YES``     labels, spelled as in the sample
``id,target``      ``0``       labels, or a probability if the metric needs one
=================  ==========  ====================================================
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.tables.cells import MISSING, number_of, spelling_key, text_of
from coterie.tables.predictions.joining import ids_of, positions_of
from coterie.tables.predictions.names import (
    LABEL_WORDS,
    PROBABILITY_WORDS,
    class_columns,
    class_named_by,
    has_word,
    names_prediction,
)
from coterie.tables.predictions.sources import PredictionTable, read_table

_NO_AND_YES = [("0", "1"), ("false", "true"), ("no", "yes"), ("n", "y")]


@dataclass
class Predicted:
    """An ensemble's answers for the test rows, and what is known of their classes."""

    ids: Array | None
    classes: Array  # sorted
    probabilities: Array  # (rows, classes)
    decided: Array  # each row's class as a code, by the ensemble's decision
    positive: int = 1  # the code of the positive one of two classes
    id_name: str | None = None
    target: str = ""  # the name of the column of true classes
    class_of_column: Mapping[str, int] = field(default_factory=dict)  # in the models' files


def submission(
    predicted: Predicted,
    notes: list[str],
    like: str | Path | None = None,
    probabilities_wanted: bool = False,
) -> pd.DataFrame:
    """Return the table to hand in. `attrs["header"]` is False if it should have no header.

    Parameters
    ----------
    predicted : Predicted
        The ensemble's answers.
    notes : list of str
        A note is added on what each column of the sample was filled with.
    like : str or Path, optional
        A sample submission, whose columns, row order and spelling are kept. Without one, the table
        has the id, the label, and the probability of each class.
    probabilities_wanted : bool, default=False
        Whether a sample with nothing but 0 and 1 wants a probability, rather than labels.
    """
    classes = predicted.classes
    if like is None:
        columns = {} if predicted.ids is None else {predicted.id_name or "id": predicted.ids}
        columns["label"] = classes[predicted.decided]
        for code, label in enumerate(classes.tolist()):
            columns[f"p({label})"] = predicted.probabilities[:, code]
        return pd.DataFrame(columns)

    sample = _read_sample(Path(like), predicted)
    class_of = _columns_per_class(sample, predicted)
    others = [name for name in sample.cells if name not in class_of]
    id_column = sample.id_column(predicted.id_name)
    if id_column is None and others and sample.cells.shape[1] > 1:
        is_answer = _asks_for_answers(others[0], sample, predicted)
        id_column = None if is_answer and not sample.cells[others[0]].is_unique else others[0]
    others = [name for name in others if name != id_column]
    order = _row_order(sample, id_column, predicted, notes)

    table = sample.cells.copy()
    for name, code in class_of.items():
        table[name] = predicted.probabilities[order, code]
    if class_of:
        labels = ", ".join(map(repr, classes[list(class_of.values())].tolist()))
        notes.append(f"filled {', '.join(class_of)} of {like} with the probabilities of {labels}")
    to_fill = [name for name in others if _asks_for_answers(name, sample, predicted)]
    if not class_of and not to_fill:
        to_fill = others[-1:]
    if not class_of and not to_fill:
        raise ValueError(f"{like} has no column for the predictions beside its id")
    for name in others:
        if name in to_fill:
            wants_probability = probabilities_wanted and not class_of and len(to_fill) == 1
            values, meaning = _filling(sample, name, predicted, wants_probability)
            table[name] = values[order]
            notes.append(f"filled column {name!r} of {like} with {meaning}")
        elif class_of and _is_placeholder(name, sample, next(iter(class_of))):
            raise ValueError(f"column {name!r} of {like} is for a class that the rows don't have")
        else:
            notes.append(f"copied column {name!r} of {like} as it is")
    return table


def _read_sample(path: Path, predicted: Predicted) -> PredictionTable:
    """Read a sample, whose header may be mostly numbers, as in `Key,0,1,2`."""
    known = [name for name in (predicted.id_name, predicted.target) if name]
    sample = read_table(path, "", known)
    first_row = [text_of(cell) for cell in sample.cells.iloc[0]]
    n_classes = len(predicted.classes)
    names_classes = len(first_row) > n_classes and class_columns(first_row, predicted.classes)
    if not sample.has_header and names_classes and number_of(first_row[0]) is None:
        return read_table(path, "", known, header=True)
    return sample


def _columns_per_class(sample: PredictionTable, predicted: Predicted) -> dict[str, int]:
    """Return the class of each column, if the sample has a column for every class."""
    n_classes = len(predicted.classes)
    sets = class_columns(sample.cells, predicted.classes) if sample.has_header else []
    # The models' files may have the same columns, whose classes the out-of-fold rows confirmed.
    shared = {
        name: code for name, code in predicted.class_of_column.items() if name in sample.cells
    }
    names_classes = bool(sets) and not sets[0].numbered
    if not names_classes and sorted(shared.values()) == list(range(n_classes)):
        return shared
    return {name: code for code, name in enumerate(sets[0].columns)} if sets else {}


def _row_order(
    sample: PredictionTable, id_column: str | None, predicted: Predicted, notes: list[str]
) -> Array:
    """Return the test row for each row of the sample."""
    if predicted.ids is not None and id_column:
        ids = ids_of(pd.Series(predicted.ids))
        return positions_of(ids_of(sample.cells[id_column]), sample, ids, "the test set")
    n_rows = len(predicted.decided)
    if len(sample.cells) != n_rows:
        raise ValueError(f"{sample} has {len(sample.cells):,} rows, and the test set {n_rows:,}")
    notes.append(f"the test predictions and {sample} share no ids, so they fill it in their order")
    return np.arange(n_rows)


def _asks_for_answers(name: str, sample: PredictionTable, predicted: Predicted) -> bool:
    """Tell whether a column's name says that it is for the predictions."""
    return (
        name == sample.column(predicted.target)
        or names_prediction(name)
        or has_word(name, LABEL_WORDS)
        or _class_named(name, sample, predicted) is not None
    )


def _class_named(name: str, sample: PredictionTable, predicted: Predicted) -> int | None:
    return class_named_by(name, predicted.classes, predicted.target) if sample.has_header else None


def _is_placeholder(name: str, sample: PredictionTable, class_column: str) -> bool:
    """Tell whether a column has the same single value as a class's column."""
    column = sample.cells[name]
    return column.nunique() == 1 and column.equals(sample.cells[class_column])


def _filling(
    sample: PredictionTable, name: str, predicted: Predicted, probabilities_wanted: bool
) -> tuple[Array, str]:
    """Return what a column of the sample asks for, and that in words."""
    classes = predicted.classes
    shown = {text_of(cell) for cell in sample.cells[name].unique()} - MISSING
    named = _class_named(name, sample, predicted)
    code = predicted.positive if named is None else named
    spelled = _spelled_as(shown, classes, code)
    if spelled is None:
        _require_one_answer_per_cell(shown, classes, f"column {name!r} of {sample}")

    numbers = [None if text.isalpha() else number_of(text) for text in shown]
    is_numeric = all(number is not None and 0 <= number <= 1 for number in numbers)
    has_fractions = is_numeric and any(number not in (0, 1) for number in numbers)
    can_be_probability = len(classes) == 2 or named is not None
    says_probability = has_word(name, PROBABILITY_WORDS) or (
        probabilities_wanted and can_be_probability
    )
    if is_numeric and (says_probability or (has_fractions and spelled is None)):
        if not can_be_probability:
            raise ValueError(
                f"{sample} wants one probability, but there are {len(classes)} classes"
            )
        reason = "the positive class" if named is None else "the class that it names"
        meaning = f"the probability of {classes[code].item()!r}, {reason}"
        return predicted.probabilities[:, code], meaning

    if spelled is None:
        class_keys = {spelling_key(str(label)) for label in classes}
        unknown = sorted(text for text in shown if spelling_key(text) not in class_keys)
        unknown.sort(key=lambda text: 0 < (number_of(text) or 0) < 1)  # show the odd ones first
        if len(shown) > 1 and len(unknown) > len(shown) / 2:
            raise ValueError(
                f"column {name!r} of {sample} has {unknown[0]!r}, which is neither a probability "
                f"nor one of the classes {', '.join(map(str, classes[:10]))}"
            )
        spelled = [str(label) for label in classes]  # the sample has only a placeholder
    renamed = [
        f"{text} for {label!r}"
        for text, label in zip(spelled, classes.tolist(), strict=True)
        if text != str(label)
    ]
    meaning = f"labels, writing {', '.join(renamed[:10])}" if renamed else "labels"
    return np.array(spelled)[predicted.decided], meaning


def _require_one_answer_per_cell(shown: set[str], classes: Array, place: str) -> None:
    """Refuse cells such as `0 1 2`, which ask for several labels or a ranking."""
    class_keys = {spelling_key(str(label)) for label in classes}
    for text in sorted(shown):
        parts = [part for part in re.split(r"[\s;|\[\]'\"]+|,(?!\d+$)", text) if part]
        are_answers = all(
            spelling_key(part) in class_keys or number_of(part) is not None for part in parts
        )
        if len(parts) > 1 and are_answers and spelling_key(text) not in class_keys:
            raise ValueError(
                f"{place} has several answers in a cell, such as {text!r}, but coterie gives one "
                "label for each row; leave out --like to get every class's probability, and rank "
                "those"
            )


def _spelled_as(shown: set[str], classes: Array, positive: int) -> list[str] | None:
    """Return each class as the sample would write it, or None if its cells are not classes.

    A sample may show only one class, so its style, such as upper case, is applied to the others.
    Two classes may also be written as 0 and 1, or as no and yes.
    """
    names = [str(label) for label in classes]
    vocabularies = [names]
    if len(classes) == 2:
        keys = {name.lower() for name in names}
        for no, yes in _NO_AND_YES:
            if keys == {no, yes}:  # such classes keep their meaning, whichever is the positive one
                positive = [name.lower() for name in names].index(yes)
        vocabularies += [[no, yes] if positive == 1 else [yes, no] for no, yes in _NO_AND_YES]
    width = max(map(len, shown), default=0)
    styles: list[Callable[[str], str]] = [
        str,
        str.lower,
        str.upper,
        str.capitalize,
        str.title,
        lambda name: f"{name}.",
        lambda name: f"{name}.{'0' * max(width - 2, 1)}",
        lambda name: name.zfill(width),
    ]
    for vocabulary in vocabularies:
        for style in styles:
            spelled = [style(name) for name in vocabulary]
            if shown <= set(spelled) and len(set(spelled)) == len(names):
                return spelled
    return None
