"""A column of free text as numbers: what a linear model on its words says about each class.

The terms of a text are its words, its pairs of words, and the starts and ends of its words, which
still match when a word is new or misspelt. Arrow finds them several times faster than
scikit-learn's `TfidfVectorizer`, whose weighting they get.
"""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

from coterie.core import Array
from coterie.tables.categories import Targets

MAX_CHARACTERS = 4_000  # of a cell; the rest is not read
MAX_TERMS = 50_000
MIN_ROWS_PER_TERM = 2

# Each of these is a word by itself: a symbol, or a character of a script that has no spaces.
_SINGLE_CHARACTER = r"([^\pL\pM\pN\s]|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}])"
_LEARNING_CHARACTERS = 8_000_000  # a longer column is learned from a sample of its rows
_BATCH_ROWS = 10_000


class TextScorer:
    """Scores a text for each class, by logistic regression on the TF-IDF of its terms.

    Attributes
    ----------
    terms_ : dict
        The position of each known term.
    idf_ : array of shape (terms,)
        The terms' inverse document frequencies.
    coefficients_ : array of shape (terms, classes)
        What a term adds to the log odds of a class.
    """

    def fit_transform(self, texts: pd.Series, targets: Targets, rng: np.random.Generator) -> Array:
        """The training rows' scores, each from a model that has not seen the row."""
        lengths = texts.str.len().fillna(0).clip(upper=MAX_CHARACTERS)
        sampled = rng.random(len(texts)) * lengths.sum() <= _LEARNING_CHARACTERS
        counts, terms = _term_counts(texts[sampled])
        rows_with_term = np.bincount(counts.indices, minlength=len(terms))
        kept = np.argsort(-rows_with_term, kind="stable")[:MAX_TERMS]
        kept = kept[rows_with_term[kept] >= MIN_ROWS_PER_TERM]
        self.terms_ = {term: at for at, term in enumerate(terms.take(kept).to_pylist())}
        scores = np.zeros(targets.indicators.shape, np.float32)
        if not self.terms_:
            self.idf_ = np.zeros(0, np.float32)
            self.coefficients_ = scores[:0]
            return scores
        self.idf_ = TfidfTransformer().fit(counts[:, kept]).idf_.astype(np.float32)
        tfidf = self._weighted(counts[:, kept]) if sampled.all() else self._tfidf(texts)
        for learned, encoded in targets.folds:
            coefficients = _coefficients(tfidf, targets, learned[sampled[learned]])
            scores[encoded] = tfidf[encoded] @ coefficients
        self.coefficients_ = _coefficients(tfidf, targets, np.flatnonzero(sampled))
        return scores

    def transform(self, texts: pd.Series) -> Array:
        """The scores of new rows."""
        if not self.terms_ or not len(texts):
            return np.zeros((len(texts), self.coefficients_.shape[1]), np.float32)
        return self._tfidf(texts) @ self.coefficients_

    def _tfidf(self, texts: pd.Series) -> Any:
        batches = []
        for batch in gen_batches(len(texts), _BATCH_ROWS):
            counts, terms = _term_counts(texts.iloc[batch])
            known = np.array([self.terms_.get(term, -1) for term in terms.to_pylist()], np.int32)
            found = counts.tocoo()
            is_known = known[found.col] >= 0
            cells = found.data[is_known], (found.row[is_known], known[found.col[is_known]])
            shape = counts.shape[0], len(self.terms_)
            batches.append(self._weighted(sparse.csr_array(cells, shape)))
        return sparse.vstack(batches, format="csr")

    def _weighted(self, counts: Any) -> Any:
        counts.data = (1 + np.log(counts.data)) * self.idf_[counts.indices]
        return normalize(counts, copy=False)


def _term_counts(texts: pd.Series) -> tuple[Any, pa.Array]:
    """A sparse matrix of how often each text has each term, and the terms."""
    text = pa.chunked_array(pa.array(texts.astype("str").fillna(""), pa.large_string()))
    text = pc.utf8_lower(pc.utf8_slice_codeunits(text.combine_chunks(), 0, MAX_CHARACTERS))
    spaced = pc.replace_substring_regex(text, _SINGLE_CHARACTER, r" \1 ")
    # Arrow may leave trailing space on the last word of an array, so it is trimmed first.
    split = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(spaced))
    filled = pc.not_equal(split.flatten(), "")
    words = split.flatten().filter(filled)
    rows = np.asarray(pc.list_parent_indices(split).filter(filled), np.int32)

    def joined(first: Any, second: Any, separator: str) -> pa.Array:
        return pc.binary_join_element_wise(first, second, pa.scalar(separator, text.type))

    nothing = pa.scalar("", text.type)
    same_text = rows[:-1] == rows[1:]
    coded = words.dictionary_encode()
    # With every digit as 0, two phone numbers or prices start and end alike.
    shapes = pc.replace_substring_regex(coded.dictionary, "[1-9]", "0")
    terms = [
        words,
        joined(words[:-1], words[1:], " ").filter(pa.array(same_text)),
        joined(pc.utf8_slice_codeunits(shapes, 0, 4), nothing, "-").take(coded.indices),
        joined(nothing, pc.utf8_slice_codeunits(shapes, -3), "-").take(coded.indices),
    ]
    found = pa.concat_arrays(terms).dictionary_encode()
    cells = np.concatenate([rows, rows[1:][same_text], rows, rows]), np.asarray(found.indices)
    shape = len(texts), len(found.dictionary)
    return sparse.csr_array((np.ones(len(found), np.float32), cells), shape), found.dictionary


def _coefficients(tfidf: Any, targets: Targets, rows: Array) -> Array:
    """One model for each class against the rest. A class that the rows lack gets zeros."""
    rows = rows[targets.weights[rows] > 0]
    learned = tfidf[rows].astype(float)
    coefficients = np.zeros((tfidf.shape[1], targets.indicators.shape[1]), np.float32)
    model = LogisticRegression(C=5, solver="liblinear", dual=True, tol=0.5, random_state=0)
    for at, has_class in enumerate(targets.indicators[rows].T):
        if has_class.any() and not has_class.all():
            coefficients[:, at] = model.fit(learned, has_class, targets.weights[rows]).coef_[0]
    return coefficients
