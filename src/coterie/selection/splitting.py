"""The internal splits of `select`. They keep groups, and copies of a row, on one side."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.core.answers import MemberAnswers, only_votes
from coterie.core.checks import require_count
from coterie.core.splits import Fold, folds, stratified_parts

CHOICE_SHARE = 1 / 3  # of the rows, held out when no validation set is given
_COMMON = 0.02  # answers that this share of the rows get are a kind of row, not copies of one
_CHANCE_REPEATS = 0.1  # the share of rows whose labels may repeat another's by chance


class Splitter:
    """Splits the rows that have weight. `cv` is a number of folds, a splitter or its splits."""

    def __init__(self, cv: Any, rows: MemberAnswers, groups: Any, rng: np.random.Generator) -> None:
        self._cv, self._rng = cv, rng
        if isinstance(cv, Integral | str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
            require_count("cv", cv, 2)
            return
        grouped = {} if groups is None else {"groups": groups}
        pairs = cv.split(rows.truth[:, None], rows.truth, **grouped) if hasattr(cv, "split") else cv
        counts = np.ones(len(rows), bool) if rows.weights is None else rows.weights > 0
        places = np.where(counts, counts.cumsum() - 1, -1)
        try:
            pairs = [(places[np.asarray(train)], places[np.asarray(test)]) for train, test in pairs]
        except IndexError as error:
            raise ValueError(f"cv's splits don't fit the {len(rows)} rows: {error}") from None
        pairs = [(train[train >= 0], test[test >= 0]) for train, test in pairs]
        self._cv = [(train, test) for train, test in pairs if len(train) and len(test)]
        if not self._cv:
            raise ValueError("cv has no split with rows on both sides")

    def folds(self, rows: MemberAnswers) -> list[Fold]:
        if isinstance(self._cv, list):
            return self._cv
        return folds(rows.truth, self._cv, self._rng, _together(rows))

    def search_and_choice(self, rows: MemberAnswers) -> Fold:
        """A stratified third of the rows chooses; or the test rows of the user's last split."""
        if isinstance(self._cv, list):
            return self._cv[-1]
        held = max(1, round(len(rows) * CHOICE_SHARE))
        sizes = [len(rows) - held, held]
        search, choice = stratified_parts(rows.truth, sizes, self._rng, _together(rows))
        if not len(search) or not len(choice):
            raise ValueError(
                "selection needs at least 2 rows or groups of similar size, "
                "to search on some and choose on others"
            )
        return search, choice


def copies(rows: MemberAnswers) -> Array | None:
    """Equal numbers for the rows that seem to be copies: every answer and the class are equal."""
    answers = rows.answers
    table = pd.DataFrame(answers.reshape(len(rows), -1), copy=False)
    digests = pd.util.hash_pandas_object(table, index=False, categorize=False).to_numpy()
    patterns = pd.factorize(digests + rows.truth.astype(np.uint64))[0]
    # Where the members all agree, or many rows are answered alike, equal answers are no surprise.
    discord = (answers[:, 1:] != answers[:, :-1]).reshape(len(rows), -1).sum(axis=1)
    telling = (discord > 0) & (np.bincount(patterns)[patterns] <= max(5, _COMMON * len(rows)))
    witnesses, chance = telling, 0.0
    if telling.any() and only_votes(answers):
        # Labels also repeat by chance, but least on the rows that members disagree on most.
        witnesses, chance = telling & (discord >= np.median(discord[telling])), _CHANCE_REPEATS
    if len(np.unique(patterns[witnesses])) >= (1 - chance) * witnesses.sum():
        return None
    return np.where(telling, patterns, len(rows) + np.arange(len(rows)))


def _together(rows: MemberAnswers) -> Array | None:
    """Where the user gives groups, they say which rows belong together: copies are among them."""
    return copies(rows) if rows.groups is None else rows.groups
