"""A column of free text as numbers: what a linear model on its words says about each class.

The terms of a text are its words, its pairs of words, and the starts and ends of its words, which
still match when a word is new or misspelt. They are weighted as by scikit-learn's
`TfidfVectorizer`, whose checks would take far longer than one row's arithmetic.
"""

import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import chain, count, pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.svm import LinearSVC

from coterie.core import Array
from coterie.tables.categories import Targets

MAX_CHARACTERS = 4_000  # of a cell; the rest is not read
MAX_TERMS = 50_000
MIN_ROWS_PER_TERM = 2

_SCRIPTS_WITHOUT_SPACES = ("CJK", "HIRAGANA", "KATAKANA", "THAI")
_DIGITS_AS_ZERO = str.maketrans("123456789", "000000000")
_LEARNING_CHARACTERS = 8_000_000  # a longer column is learned from a sample of its rows
_BATCH_ROWS = 10_000


class TextScorer:
    """Scores a text for each class, by a linear SVM on the TF-IDF of its terms.

    Attributes
    ----------
    terms_ : dict
        The number of each known term, counted from 1.
    idf_ : array of shape (terms,)
        The terms' inverse document frequencies.
    coefficients_ : array of shape (terms, classes)
        What a term adds to the score of a class.
    """

    def fit_transform(self, texts: pd.Series, targets: Targets, rng: np.random.Generator) -> Array:
        """The training rows' scores, each from a model that has not seen the row."""
        lengths = texts.str.len().fillna(0).clip(upper=MAX_CHARACTERS)
        sampled = rng.random(len(texts)) * lengths.sum() <= _LEARNING_CHARACTERS
        numbers: dict[str, int] = defaultdict(count(1).__next__)
        counts = _term_counts(texts[sampled].tolist(), numbers, numbers.__getitem__)
        terms, rows_with_term = list(numbers), np.bincount(counts.indices, minlength=len(numbers))
        kept = np.argsort(-rows_with_term, kind="stable")[:MAX_TERMS]
        kept = kept[rows_with_term[kept] >= MIN_ROWS_PER_TERM]
        self.terms_ = {terms[at]: number for number, at in enumerate(kept.tolist(), 1)}
        scores = np.zeros(targets.indicators.shape, np.float32)
        if not self.terms_:
            self.idf_ = np.zeros(0, np.float32)
            self.coefficients_ = scores[:0]
            return scores
        self.idf_ = TfidfTransformer().fit(counts[:, kept]).idf_.astype(np.float32)
        tfidf = self._weighted(counts[:, kept]) if sampled.all() else self._tfidf(texts.tolist())
        for learned, encoded in targets.folds:
            coefficients = _coefficients(tfidf, targets, learned[sampled[learned]])
            scores[encoded] = tfidf[encoded] @ coefficients
        self.coefficients_ = _coefficients(tfidf, targets, np.flatnonzero(sampled))
        return scores

    def transform(self, texts: list[Any]) -> Array:
        """The scores of new rows. Anything but a string counts as an empty text."""
        scores = np.zeros((len(texts), self.coefficients_.shape[1]), np.float32)
        for start in range(0, len(texts), _BATCH_ROWS):
            batch = slice(start, start + _BATCH_ROWS)
            scores[batch] = self._tfidf(texts[batch]) @ self.coefficients_
        return scores

    def _tfidf(self, texts: list[Any]) -> Any:
        return self._weighted(_term_counts(texts, self.terms_, self.terms_.get))

    def _weighted(self, counts: Any) -> Any:
        """The counts' TF-IDF, with each row scaled to a length of 1."""
        weights = (1 + np.log(counts.data)) * self.idf_[counts.indices]
        rows = np.arange(counts.shape[0]).repeat(np.diff(counts.indptr))
        counts.data = (weights / np.sqrt(np.bincount(rows, weights**2))[rows]).astype(np.float32)
        return counts


class _Spacing(dict[int, str]):
    """A table for `str.translate` that sets apart each character which is a word by itself.

    Such are symbols, and the characters of a script that has no spaces.
    """

    def __missing__(self, code: int) -> str:
        character = chr(code)
        is_alone = unicodedata.category(character)[0] not in "LMNZ"
        is_alone |= unicodedata.name(character, "").startswith(_SCRIPTS_WITHOUT_SPACES)
        self[code] = f" {character} " if is_alone else character
        return self[code]


_SPACING = _Spacing()


def _terms_of(text: str) -> Iterable[str]:
    words = text[:MAX_CHARACTERS].lower().translate(_SPACING).split()
    return chain(words, map(" ".join, pairwise(words)), *map(_start_and_end, words))


@lru_cache(2**16)
def _start_and_end(word: str) -> tuple[str, str]:
    shape = word.translate(_DIGITS_AS_ZERO)  # so two phone numbers or prices start and end alike
    return f"{shape[:4]}-", f"-{shape[-3:]}"


def _term_counts(
    texts: list[Any], terms: dict[str, int], number_of: Callable[[str], int | None]
) -> Any:
    """A sparse matrix of how often each text has each of the `terms`.

    `number_of` looks a term up in them. It may add a new one, or skip it by returning None.
    """
    numbers, ends = array("i"), array("i", [0])
    for text in texts:
        if isinstance(text, str):
            numbers.extend(filter(None, map(number_of, _terms_of(text))))
        ends.append(len(numbers))
    cells = np.ones(len(numbers), np.float32), np.asarray(numbers) - 1, np.asarray(ends)
    counts = sparse.csr_array(cells, (len(texts), len(terms)))
    counts.sum_duplicates()
    return counts


def _coefficients(tfidf: Any, targets: Targets, rows: Array) -> Array:
    """One model for each class against the rest. A class that the rows lack gets zeros."""
    rows = rows[targets.weights[rows] > 0]
    learned = tfidf[rows].astype(float)
    coefficients = np.zeros((tfidf.shape[1], targets.indicators.shape[1]), np.float32)
    model = LinearSVC(C=0.3, dual=True, tol=0.5, random_state=0)
    for at, has_class in enumerate(targets.indicators[rows].T):
        if has_class.any() and not has_class.all():
            coefficients[:, at] = model.fit(learned, has_class, targets.weights[rows]).coef_[0]
    return coefficients
