"""What the names of files and columns say about models, folds and classes.

A name such as `oof_xgb_fold2_p_churn` has up to four parts: words that any prediction file may have
(`oof`, `p`), the model (`xgb`), a fold (`fold2`) and a class (`churn`).
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from coterie.core import Array
from coterie.tables.cells import spelling_key

PROBABILITY_WORDS = {"p", "prob", "probs", "proba", "probas", "probability", "probabilities"}
LABEL_WORDS = {"y", "class", "label", "labels", "target"}
LOGIT_WORDS = {"logit", "logits"}

_TEST_WORDS = {"test", "sub", "subm", "submission", "submissions"}
_PREDICTION_WORDS = {
    *PROBABILITY_WORDS,
    *("oof", "oofs", "pred", "preds", "predicted", "prediction", "predictions", "hat"),
}
# These words tell no model from another.
_COMMON_WORDS = {
    *_TEST_WORDS,
    *_PREDICTION_WORDS,
    *LABEL_WORDS,
    *("out", "of", "fold", "folds", "train", "val", "valid", "validation", "cv", "holdout"),
}
_EVERYDAY_WORDS = {*_COMMON_WORDS, "yes", "true", "false"}
_NEGATIONS = {"no", "non", "not"}
_FOLD_NUMBER = re.compile(r"(?i)[-_. /]?(?<!\d)(?:k?fold|split)[-_. =]?(\d+)")
_LAST_NUMBER = re.compile(r"(?i)(?:[-_. /](?:f|cv)?)?(\d+)(?=\D*$)")


def words_of(name: str) -> list[str]:
    """Split a name into its words and numbers, in lower case."""
    return re.findall(r"[^\W\d_]+|\d+", name.casefold())


def has_word(name: str, words: set[str]) -> bool:
    """Tell whether a name has any of the words."""
    return not words.isdisjoint(words_of(name))


def names_prediction(name: str) -> bool:
    """Tell whether a name says that it is for predictions, as `oof_rf` and `rf_prob` do."""
    return has_word(name, _PREDICTION_WORDS | LOGIT_WORDS)


def names_for_test_rows(names: Iterable[str]) -> set[str]:
    """Pick the names like `test_xgb`, and those like `pred_xgb` that have an `oof_xgb` beside."""
    names = list(names)
    out_of_fold = {name for name in names if has_word(name, {"oof"})}
    models = {model_key(split_fold(name)[0]) for name in out_of_fold}

    def has_twin(name: str) -> bool:
        is_other = name not in out_of_fold and has_word(name, _PREDICTION_WORDS)
        return is_other and model_key(split_fold(name)[0]) in models

    return {name for name in names if has_word(name, _TEST_WORDS) or has_twin(name)}


def split_fold(name: str, bare_number: bool = False) -> tuple[str, int | None]:
    """Return a name without its fold, and the fold's number if it has one.

    With `bare_number`, the last number in the name counts as the fold.

    Examples
    --------
    >>> split_fold("xgb_fold2_oof"), split_fold("xgb_2"), split_fold("xgb_2", bare_number=True)
    (('xgb_oof', 2), ('xgb_2', None), ('xgb', 2))
    """
    match = (_LAST_NUMBER if bare_number else _FOLD_NUMBER).search(name)
    if not match:
        return name, None
    return (name[: match.start()] + name[match.end() :]).strip("-_. /"), int(match[1])


def model_key(name: str, target: str = "") -> str:
    """Return the part of a name that tells its model from the others.

    Examples
    --------
    >>> model_key("oof_xgb"), model_key("XGB_test_p_churn", target="churn")
    ('xgb', 'xgb')
    """
    name, fold = split_fold(name)
    ignored = _COMMON_WORDS | {word for word in words_of(target) if not word.isdigit()}
    words = [word for word in words_of(name) if word not in ignored]
    return " ".join(words if fold is None else [*words, f"fold{fold}"])


def class_named_by(column: str, classes: Array, target: str = "") -> int | None:
    """Return the code of the class that a column's name mentions, if it mentions one.

    A class such as "no" or 1 is an everyday part of names, so it counts only if the rest of the
    name says nothing else.

    Examples
    --------
    >>> import numpy as np
    >>> class_named_by("ChurnProbability", np.array(["churn", "stay"]))
    0
    >>> yes_no = np.array(["no", "yes"])
    >>> class_named_by("p_no", yes_no), class_named_by("p_no_show", yes_no)
    (0, None)
    """

    def phrase(text: str) -> str:
        """Words between spaces. The signs in a class such as <=50K or -1 count as words."""
        text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold()
        words = re.findall(r"[^\W\d_]+|(?:(?<![^\W_])-)?\d+|[<>+]", text)
        return f" {' '.join(words)} "

    name = phrase(column)
    without_target = name.replace(phrase(target), " ") if target else name
    mentioned = {}
    for code, label in enumerate(map(str, classes.tolist())):
        spelling = phrase(label)
        word = spelling.strip()
        if len(word) < 3 or word.isdigit() or word in _EVERYDAY_WORDS:
            rest = without_target.replace(spelling, " ", 1)
            says_no_more = set(rest.split()) <= {*_COMMON_WORDS, "is"}
            # `p` alone is a probability, and `y` a label, whatever the classes are called.
            is_meant_as_class = word not in _COMMON_WORDS or has_word(rest, PROBABILITY_WORDS)
            is_mentioned = spelling in without_target and says_no_more and is_meant_as_class
        else:
            is_mentioned = spelling in name
        if word and is_mentioned:
            mentioned[code] = spelling
    # `p_not_spam` mentions the class "spam" only as a part of the class "not spam".
    longest = max(mentioned.values(), key=len, default="")
    codes = [code for code, spelling in mentioned.items() if spelling == longest]
    if len(codes) != 1 or any(spelling not in longest for spelling in mentioned.values()):
        return None
    if any(f" {negation}{longest}" in name for negation in _NEGATIONS):
        return 1 - codes[0] if len(classes) == 2 else None
    return codes[0]


class ClassColumns(NamedTuple):
    """A column for each class, such as `xgb_cat`, `xgb_dog` and `xgb_fox`."""

    stem: str  # what their names share: "xgb"
    columns: list[str]  # in the order of the classes
    numbered: bool  # whether the names count from 0 or 1, instead of naming the classes


def class_columns(names: Iterable[str], classes: Array) -> list[ClassColumns]:
    """Find the sets of columns whose names differ only in the class, or in its number."""
    names = list(names)
    n_classes = len(classes)
    numberings = [(range(n_classes), True), (range(1, n_classes + 1), True)]
    found = []
    for labels, numbered in [(classes.tolist(), False), *numberings]:
        columns_around: dict[tuple[str, str], dict[int, str]] = {}
        for code, label in enumerate(map(str, labels)):
            first_word = label.split()[0].lower()
            # With many classes, this quick test saves most of the time.
            likely = [name for name in names if n_classes == 2 or first_word in name.lower()]
            for name in likely:
                for around in _around_mentions(name, label):
                    columns_around.setdefault(around, {})[code] = name
        for (before, after), columns in columns_around.items():
            if len(columns) == n_classes:
                stem = f"{before.rstrip('_-.( ')}{after.lstrip(')')}".strip("_-. ")
                found.append(ClassColumns(stem, list(columns.values()), numbered))
    return found


def _around_mentions(name: str, label: str) -> list[tuple[str, str]]:
    """Return the parts of a name before and after each mention of a class."""
    if spelling_key(name) == spelling_key(label):
        return [("", "")]
    neighbour = r"\d" if label[-1].isdigit() else r"[^\W_]"  # would make it another number or word
    pattern = r"[\W_]".join(map(re.escape, label.split()))
    flags = re.IGNORECASE if len(label) > 2 else re.NOFLAG
    mentions = re.finditer(rf"(?<!{neighbour}){pattern}(\.0)?(?!{neighbour})", name, flags)
    return [(name[: mention.start()], name[mention.end() :]) for mention in mentions]
