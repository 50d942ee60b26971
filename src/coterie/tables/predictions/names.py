"""What the names of files and columns say about models and classes."""

import re
from collections.abc import Iterable

from coterie.core import Array
from coterie.tables.cells import spelling_key

TEST_WORDS = {"test", "sub", "subm", "submission", "submissions"}
PREDICTION_WORDS = {
    *("oof", "oofs", "p", "pred", "preds", "predicted", "prediction", "predictions", "hat"),
    *("prob", "probs", "proba", "probas", "probability", "probabilities"),
}
_FILLERS = {
    *TEST_WORDS,
    *PREDICTION_WORDS,
    *("out", "of", "fold", "folds", "train", "val", "valid", "validation", "cv", "y", "class"),
    *("label", "labels", "target", "holdout"),
}


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", name.casefold())


def is_marked(name: str) -> bool:
    """Whether a name says that it is for predictions."""
    return not PREDICTION_WORDS.isdisjoint(words_of(name))


def for_test_rows(name: str, others: Iterable[str]) -> bool:
    """Whether a file is named like test_xgb, or like pred_xgb beside an oof_xgb."""
    twins = (own for own in others if "oof" in words_of(own) and model_key(own) == model_key(name))
    paired = is_marked(name) and "oof" not in words_of(name) and any(twins)
    return paired or not TEST_WORDS.isdisjoint(words_of(name))


def model_key(name: str, target: str = "") -> str:
    """What tells a model from the others: oof_xgb and xgb_test_prob are both "xgb"."""
    fillers = _FILLERS | {word for word in words_of(target) if not word.isdigit()}
    return " ".join(word for word in words_of(name) if word not in fillers)


def class_columns(names: Iterable[str], classes: Array) -> list[tuple[str, list[str], bool]]:
    """Sets of columns whose names differ only in the class, such as p_cat, p_dog and p_fox.

    Each is the rest of the name, the columns in the order of the classes, and whether they give
    the classes' numbers (from 0 or 1) in place of their names.
    """
    names, found, count = list(names), [], len(classes)
    for numbered, labels in enumerate([classes.tolist(), range(count), range(1, count + 1)]):
        stems: dict[tuple[str, str], dict[int, str]] = {}
        for at, label in enumerate(labels):
            start = str(label).split()[0].lower()
            for name in (name for name in names if start in name.lower() or count == 2):
                for around in _around(name, str(label)):
                    stems.setdefault(around, {})[at] = name
        for (before, after), columns in stems.items():
            if len(columns) == count:
                stem = f"{before.rstrip('_-.( ')}{after.lstrip(')')}".strip("_-. ")
                found.append((stem, list(columns.values()), bool(numbered)))
    return found


def _around(name: str, label: str) -> list[tuple[str, str]]:
    """The parts of a name before and after each mention of a class."""
    if spelling_key(name) == spelling_key(label):
        return [("", "")]
    edge = r"\d" if label[-1].isdigit() else r"[^\W_]"
    spelled = r"[\W_]".join(map(re.escape, label.split()))
    case = re.IGNORECASE if len(label) > 2 else re.NOFLAG
    mentions = re.finditer(rf"(?<!{edge}){spelled}(\.0)?(?!{edge})", name, case)
    return [(name[: own.start()], name[own.end() :]) for own in mentions]
