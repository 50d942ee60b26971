"""Checking against the true classes which of a model's columns is which class.

A column called `pred` may be the probability of either class, and the columns of an array may be in
any order. A wrong guess would give a wrong ensemble without a word, so the rows decide. A model
about which they and the names leave real doubt is left out, with the reason.

Evidence is a z-score: by how many standard errors a column ranks the rows of a class above the
other rows, as in the Mann-Whitney test. It is near 0 for noise.
"""

import numpy as np
import pandas as pd
from scipy.special import log_softmax, ndtri

from coterie.core import Array
from coterie.core.labels import positive_class
from coterie.tables.predictions.models import Clue, Model

# Among thousands of models some look good by chance, so one model needs more evidence than a pool.
_SURE_FOR_A_MODEL = 4.0
_SURE_FOR_A_POOL = 2.5
_CLEAR = 3.0
_ENOUGH_ROWS = 10_000


def check_classes(
    models: dict[str, Model], labels: Array, classes: Array, positive: str | None
) -> list[str]:
    """Set each model's `column_classes` as the rows show them, or else its `why_left_out`.

    Parameters
    ----------
    models : dict of str to Model
        The models by name, with their values in the order of `labels`.
    labels : ndarray
        The true class of each row.
    classes : ndarray
        The true classes, sorted.
    positive : str or None
        The class that the user named as the positive one.

    Returns
    -------
    list of str
        A warning for each model that does worse than chance as its file has it.
    """
    codes = np.searchsorted(classes, labels)
    indices = _sample_of_each_class(codes, len(classes))
    codes = codes[indices]
    lone = {name: model for name, model in models.items() if model.has_lone_probability}
    warnings = _check_lone_columns(lone, indices, codes, classes, positive)
    for name, model in models.items():
        if model.gives_labels:
            evidence = _check_labels(model, model.values[indices], classes[codes], classes)
        elif not model.has_lone_probability:
            values = model.values[indices]
            if model.is_logits:  # a row's logits count only relative to each other
                values = log_softmax(values, axis=1)
            scores = _z_scores(values, codes, len(classes))
            evidence = 0 if model.clue is Clue.NONE else np.trace(scores) / np.sqrt(len(classes))
            _check_order(model, scores)
        else:
            continue
        if model.clue is not Clue.NONE and model.column_classes != model.stated_classes:
            problem = "does worse than chance" if evidence < -_CLEAR else "doesn't fit the classes"
            warnings.append(
                f"model {name!r} {problem} with its columns as they stand, so we "
                f"{model.description(classes)}, as the true classes show"
            )
        elif evidence < -_CLEAR:
            warnings.append(f"model {name!r} does worse than chance; are its classes mixed up?")
    return warnings


def _check_lone_columns(
    models: dict[str, Model], indices: Array, codes: Array, classes: Array, positive: str | None
) -> list[str]:
    """Decide which of two classes each model's single column is for, and return the warnings."""
    if not models:
        return []
    values = np.hstack([model.values[indices] for model in models.values()])
    for_second = dict(zip(models, _z_scores(values, codes, 2)[:, 1], strict=True))
    shown = {name: int(z > 0) for name, z in for_second.items() if abs(z) >= _SURE_FOR_A_MODEL}
    is_weak = [name not in shown and model.clue is Clue.NONE for name, model in models.items()]
    customary = _customary_class(classes)
    assumed = customary
    if customary is None and positive is not None:
        assumed = positive_class(classes, np.bincount(codes), positive)
    for_weak = _class_of_weak_columns(values[:, is_weak], codes, set(shown.values()), assumed)
    usual = round(np.mean(list(shown.values()))) if shown else for_weak

    warnings = []
    for name, model in models.items():
        named = model.stated_classes[0] if model.clue is Clue.NAMES else None
        code = shown.get(name, for_weak if named is None else named)
        if code is None:
            model.why_left_out = (
                f"neither its name nor the rows show whether it is for {classes[0].item()!r} or "
                f"{classes[1].item()!r}; put the class in the column's name, as in "
                f"p_{classes[0]}, or name it with --positive"
            )
            continue
        model.column_classes = [code]
        # A user expects the class that the name says, or the customary one, or the other models'.
        expected = next(each for each in (named, customary, usual, code) if each is not None)
        evidence = for_second[name] if expected == 1 else -for_second[name]
        if evidence < -_CLEAR:
            remedy = f", so we {model.description(classes)}" if code != expected else ""
            warnings.append(
                f"model {name!r} does worse than chance if it is for class "
                f"{classes[expected].item()!r}{remedy}"
            )
    return warnings


def _class_of_weak_columns(
    values: Array, codes: Array, of_strong_columns: set[int], assumed: int | None
) -> int | None:
    """Return the class of the columns that are each too weak to show it.

    They may show it together. Otherwise they follow the strong columns if those agree.
    """
    mean_rank = pd.DataFrame(values).rank().mean(axis=1).to_numpy()
    for_second = _z_scores(mean_rank[:, None], codes, 2)[0, 1]
    if abs(for_second) >= _SURE_FOR_A_POOL:
        return int(for_second > 0)
    return min(of_strong_columns) if len(of_strong_columns) == 1 else assumed


def _customary_class(classes: Array) -> int | None:
    """Return the class that people save a lone probability for, such as 1 or "yes", if any."""
    # Those are the classes that are positive however common they are.
    if_rare, if_common = (positive_class(classes, counts) for counts in ([9, 1], [1, 9]))
    return if_rare if if_rare == if_common else None


def _check_order(model: Model, scores: Array) -> None:
    """Check a column per class, given the z-score of each column (a row) for each class."""
    n_classes = len(scores)
    stated = np.arange(n_classes)
    if model.clue is not Clue.NONE and (scores.argmax(axis=1) == stated).all():
        return
    from scipy.optimize import linear_sum_assignment  # slow to import, and seldom needed

    _, best = linear_sum_assignment(scores, maximize=True)
    in_doubt = np.ones(n_classes, bool)
    if model.clue is not Clue.NONE:
        # Noise beats the stated order by this much in about one model of a hundred.
        margin = np.sqrt(2) * ndtri(1 - 0.01 / n_classes**2)
        if (scores[stated, best] - scores[stated, stated]).max() < margin:
            return
        in_doubt = best != stated
    is_confirmed = (scores.argmax(axis=1) == best) & (scores[stated, best] >= _CLEAR)
    if (in_doubt & ~is_confirmed).sum() <= 1:  # the last column has the last class
        model.column_classes = best.tolist()
    elif model.clue is not Clue.NAMES:
        model.why_left_out = (
            f"the rows don't confirm which of its columns {', '.join(model.columns[:10])} is which "
            "class; name each column after its class"
        )


def _check_labels(model: Model, predicted: Array, labels: Array, classes: Array) -> float:
    """Return the z-score of a model's agreement with the true labels beyond chance."""
    agreement = np.mean(predicted == labels)
    has_unknown = not pd.Series(predicted).isin(classes).all()
    if has_unknown and classes.dtype.kind == "i":
        numbers = pd.to_numeric(predicted, errors="coerce")
        if any(np.mean(numbers + shift == labels) > agreement for shift in (1, -1)):
            model.why_left_out = (
                "its labels fit the classes better if they are shifted by one; "
                "write them as the true classes are written"
            )
    rates = pd.Series(labels).value_counts(normalize=True)
    chance = pd.Series(predicted).map(rates).fillna(0).mean()
    return (agreement - chance) * np.sqrt(len(labels) / max(chance * (1 - chance), 1e-9))


def _z_scores(values: Array, codes: Array, n_classes: int) -> Array:
    """Return the evidence that each column of `values` is for each class: (columns, classes)."""
    ranks = pd.DataFrame(values).rank()
    standardized = ((ranks - ranks.mean()) / ranks.std(ddof=0)).fillna(0)
    sums = standardized.groupby(codes).sum().reindex(range(n_classes), fill_value=0)
    counts = np.bincount(codes, minlength=n_classes)
    variances = counts * (len(codes) - counts) / max(len(codes) - 1, 1)
    return sums.to_numpy().T / np.sqrt(np.maximum(variances, 1e-9))


def _sample_of_each_class(codes: Array, n_classes: int) -> Array:
    """Return the indices of enough rows for the checks, with all rows of the rare classes."""
    shuffled = np.random.default_rng(0).permutation(len(codes))
    place_in_class = pd.Series(shuffled).groupby(codes[shuffled]).cumcount().to_numpy()
    return shuffled[place_in_class < max(50, _ENOUGH_ROWS // n_classes)]
