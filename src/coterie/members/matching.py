"""Finding out which of a trained member's columns is which class.

Boosters, pyfunc models and plain functions answer in numbered columns, and nothing in them says
what the numbers stood for in training. A wrong guess would swap classes without any sign, so an
order of the columns is accepted only if the held-out rows bear it out.

The evidence is a z-score for each pair of classes. It measures how well the log ratio of the two
classes' columns tells their rows apart, and it is negative if the columns are the wrong way round.
"""

import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.special import ndtri

from coterie.core import Array
from coterie.core.answers import as_probabilities
from coterie.core.labels import encode_labels
from coterie.core.rows import by_name, take_rows
from coterie.members.asking import checked_probabilities
from coterie.members.routes import names_read
from coterie.members.wrappers import TrainedElsewhere, inspected
from coterie.models.adapters import Coded, comes_from, final_step

_CERTAIN = 0.001  # the chance that noise passes for evidence, over all pairs of classes
_SUSPECT = 0.025  # the same for evidence that is enough to doubt an order
_SAMPLE_ROWS = 10_000
_MIN_CLASS_ROWS = 50
_SMALLEST_PROBABILITY = 1e-6
_AFFIXES = re.compile(r"(?i)^((p|prob\w*?|pred\w*?|score|class)[_ (])+|(\)|_prob\w*)$")
_ADVICE = (
    "Hold out more rows of every class, give y the numbers that it was trained on, or let it "
    "answer with a data frame whose columns are named after the classes"
)


class NoEvidenceError(ValueError):
    """The member does no better than chance, so the rows can't show the order of its columns."""


def knows_no_labels(model: Any) -> bool:
    """Whether the model's `classes_` are 0, 1, 2, ..., whatever the user's labels were."""
    if isinstance(model, TrainedElsewhere):
        return model.numbered_classes
    return comes_from(final_step(model), "xgboost")


def needs_matching(model: Any, y: Array) -> bool:
    """Whether a trained model's classes could stand for other labels than they seem to."""
    if isinstance(model, TrainedElsewhere):
        return True
    if not _has_codes(model):
        return False
    codes, labels = set(model.classes_.tolist()), set(pd.unique(y).tolist())
    if knows_no_labels(model):
        return labels != codes
    return labels < codes and 0 not in labels  # the labels may be the codes plus one


def match_classes(name: Any, model: Any, X: Any, y: Array) -> Any:
    """Make a trained model answer in the labels of y, or raise an error that says why it can't.

    Parameters
    ----------
    name : str or number
        The member's name, for warnings.
    model : classifier
        The trained model.
    X : rows
        Held-out rows, on which the model was not trained.
    y : array
        Their labels.
    """
    labels, (truth,) = encode_labels(y)
    sample = _sample_of_each_class(truth)
    probabilities, truth = _ask(model, take_rows(X, sample)), truth[sample]
    if not _has_codes(model) or _lacks_some_labels(model, labels):
        if not set(np.asarray(model.classes_).tolist()) & set(labels.tolist()):
            raise ValueError("it has no class in common with y")
        return model
    if len(labels) < 2:  # no pair of classes can show an order
        if _knows_all_labels(model, labels):
            return model
        raise ValueError("y has only one class; at least two are needed")
    order = _confirmed_order(name, model, labels, _logarithm(probabilities), truth)
    is_unchanged = order.dtype.kind == "i" and order.tolist() == list(range(len(order)))
    return model if is_unchanged else Coded(model).as_trained(order)


def warn_if_worse_than_chance(names: Sequence[Any], answers: Array, truth: Array) -> None:
    """Name the members whose held-out answers are clearly worse than guessing.

    `answers` holds class codes (rows, members) or probabilities (rows, members, classes).
    """
    n_classes = answers.shape[2] if answers.ndim == 3 else int(max(answers.max(), truth.max())) + 1
    frequencies = np.bincount(truth, minlength=n_classes) / len(truth)
    if answers.ndim == 3:
        hits = answers[np.arange(len(truth)), :, truth].mean(axis=0)
        by_chance = answers.mean(axis=0) @ frequencies
    else:
        hits = (answers == truth[:, None]).mean(axis=0)
        by_chance = frequencies[answers].mean(axis=0)
    present, truth = np.unique(truth, return_inverse=True)
    if len(present) < 2:
        return
    for member in np.flatnonzero(hits < by_chance).tolist():
        probabilities = as_probabilities(answers[:, [member]], n_classes)[:, 0, present]
        if _is_contradicted(_pair_scores(_logarithm(probabilities), truth)):
            warnings.warn(
                f"member {names[member]!r} does worse than chance on the held-out rows. "
                "Was it trained with the classes coded in another way?",
                stacklevel=2,
            )


def _has_codes(model: Any) -> bool:
    classes = getattr(model, "classes_", None)
    is_integer = isinstance(classes, np.ndarray) and classes.dtype.kind in "iu"
    return is_integer and np.array_equal(model.classes_, np.arange(len(model.classes_)))


def _lacks_some_labels(model: Any, labels: Array) -> bool:
    """Whether it is an ordinary classifier that was trained on only some of the classes."""
    return not knows_no_labels(model) and set(model.classes_.tolist()) < set(labels.tolist())


def _knows_all_labels(model: Any, labels: Array) -> bool:
    """Whether it is an ordinary classifier that has each of the labels among its classes."""
    return not knows_no_labels(model) and set(labels.tolist()) <= set(model.classes_.tolist())


def _sample_of_each_class(truth: Array) -> Array:
    """The indices of enough rows to judge by, spread evenly over each class."""
    counts = np.bincount(truth)
    most = max(_MIN_CLASS_ROWS, _SAMPLE_ROWS // len(counts))
    by_class = np.split(np.argsort(truth, kind="stable"), np.cumsum(counts)[:-1])
    return np.sort(np.concatenate([indices[:: -(-len(indices) // most)] for indices in by_class]))


def _ask(model: Any, X: Any) -> Array:
    if (names := names_read(model)) is not None:
        X = by_name(X, names)
    return checked_probabilities(inspected(model, X), len(model.classes_))


def _confirmed_order(name: Any, model: Any, labels: Array, logs: Array, truth: Array) -> Array:
    """The label of each column: in a usual order if the rows agree, or else as the rows show."""
    candidates = []
    for order, is_declared in _usual_orders(model, labels):
        columns = [order.tolist().index(label) for label in labels.tolist()]
        scores = _pair_scores(logs[:, columns], truth)
        if is_declared and not _is_contradicted(scores):
            return order
        candidates.append((order, scores))
    if candidates:
        order, scores = max(candidates, key=lambda candidate: candidate[1].mean())
        if _is_confirmed(scores, len(labels)):
            return order
    if (shown := _order_shown(labels, logs, truth)) is not None:
        warnings.warn(
            f"member {name!r} does worse than chance with its columns in the usual order. "
            f"They are read as {shown.tolist()}, which the held-out rows confirm",
            stacklevel=2,
        )
        return shown
    problem = f"which of its {logs.shape[1]} columns is which of y's {len(labels)} classes"
    if candidates and np.abs(scores).max() < _threshold(_CERTAIN, len(scores)):
        raise NoEvidenceError(
            f"it does no better than chance, so the rows can't show {problem}. {_ADVICE}"
        )
    raise ValueError(f"it answers in numbers, and the rows don't confirm {problem}. {_ADVICE}")


def _is_contradicted(scores: Array) -> bool:
    """Whether some two classes are clearly the wrong way round."""
    return bool(scores.min() < -_threshold(_CERTAIN, len(scores)))


def _is_confirmed(scores: Array, n_classes: int) -> bool:
    """Whether the order clearly beats chance, and no two classes seem to be swapped."""
    if scores.max() > _threshold(_CERTAIN, len(scores)):
        return bool(scores.min() > -_threshold(_SUSPECT, len(scores)))
    # With few rows in each class, only all the pairs together can be clear. Their mean has
    # n_classes - 1 degrees of freedom, and swapping even two single rows would score below -1.
    overall = scores.mean() * np.sqrt(n_classes - 1)
    return bool(overall > _threshold(_CERTAIN, 1) and scores.min() > -1)


def _order_shown(labels: Array, logs: Array, truth: Array) -> Array | None:
    """The order that fits the rows best, if they clearly confirm it for every pair of classes."""
    if logs.shape[1] != len(labels):
        return None
    class_means = pd.DataFrame(logs).groupby(truth).mean()
    _, columns = linear_sum_assignment(class_means, maximize=True)
    is_clear = _pair_scores(logs[:, columns], truth).min() > _threshold(_CERTAIN, 1)
    return labels[np.argsort(columns)] if is_clear else None


def _usual_orders(model: Any, labels: Array) -> list[tuple[Array, bool]]:
    """The labels that the columns may stand for, and whether the model itself declares so.

    A declared order stands unless the rows contradict it. Any other needs their confirmation.
    """
    if _knows_all_labels(model, labels):
        return [(model.classes_, True)]
    n_columns, orders = len(model.classes_), []
    names = getattr(model, "column_names_", [])
    for spelling in (names, [_AFFIXES.sub("", name) for name in names]):
        if (named := _labels_named(spelling, labels)) is not None:
            orders.append((named, not all(name.isdigit() for name in spelling)))
    if n_columns == len(labels):
        orders.append((labels, labels.tolist() == list(range(n_columns))))
    numbered = _labels_named([str(column) for column in range(n_columns)], labels)
    if numbered is not None:
        orders.append((numbered, False))
    return orders


def _labels_named(names: list[str], labels: Array) -> Array | None:
    """The columns' names as labels, if every label is among them."""
    by_text = {str(label): label for label in labels.tolist()}
    if len(names) == 1 and len(labels) == 2 and names[0] in by_text:
        names = [*(by_text.keys() - names), *names]  # a single column is the second of two
    if not by_text.keys() <= set(names) or len(set(names)) < len(names):
        return None
    try:
        absent_type = {"U": str, "i": int}.get(labels.dtype.kind, float)
        return np.array([by_text[name] if name in by_text else absent_type(name) for name in names])
    except ValueError:
        return None


def _logarithm(probabilities: Array) -> Array:
    return np.log(np.maximum(probabilities, _SMALLEST_PROBABILITY), dtype=float)


def _pair_scores(logs: Array, truth: Array) -> Array:
    """The z-score of each pair of classes, if column c of the log probabilities is class c."""
    counts = np.bincount(truth)
    leads = logs[np.arange(len(truth)), truth][:, None] - logs  # of a row's class over each other
    sums = pd.DataFrame(leads).groupby(truth).sum().to_numpy()
    squares = pd.DataFrame(leads**2).groupby(truth).sum().to_numpy()
    a, b = np.triu_indices(len(counts), 1)
    n_rows = counts[a] + counts[b]
    difference = sums[a, b] / counts[a] + sums[b, a] / counts[b]
    variance = (squares[a, b] + squares[b, a]) / n_rows - ((sums[a, b] - sums[b, a]) / n_rows) ** 2
    # The floor keeps the rounding errors of a constant answer from counting as evidence.
    return difference / np.sqrt(np.maximum(variance, 1e-9) * (1 / counts[a] + 1 / counts[b]))


def _threshold(chance: float, n_pairs: int) -> float:
    """The z-score that noise exceeds in any of the pairs with at most this chance."""
    return float(-ndtri(chance / n_pairs))
