"""From documents to a TF-IDF matrix."""

import re
from collections.abc import Iterable
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted

__all__ = ["Tfidf", "tokenize"]


def tokenize(text: str) -> list[str]:
    """Split a text into lower-case runs of two or more letters, digits or underscores.

    Examples
    --------
    >>> tokenize("A 3D map of NASA's orbit")
    ['3d', 'map', 'of', 'nasa', 'orbit']
    """
    return re.findall(r"\b\w\w+\b", text.lower())


def _documents(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str | bytes):
        raise TypeError("Expected a list of documents but got one string; wrap it as [text].")
    if getattr(texts, "ndim", 1) != 1:
        raise TypeError("Expected a list of documents but got a table; pass its text column.")
    documents = list(texts)
    for row, text in enumerate(documents):
        if not isinstance(text, str):
            raise ValueError(f"The document in row {row} is {text!r}, not a text.")
    return documents


class Tfidf(TransformerMixin, BaseEstimator):
    """Weight each word by ``(1 + log10(count)) * log10(N / df)``, with df from training texts.

    Parameters
    ----------
    min_df
        Keep the words that occur in at least this many training documents.
    max_words
        Keep only this many of the most frequent words.
    unit_rows
        Scale each row to length one, so that long and short documents weigh the same.

    Examples
    --------
    >>> tfidf = Tfidf().fit(["red sky", "red sea"])
    >>> tfidf.words_.tolist()
    ['red', 'sea', 'sky']
    >>> tfidf.transform(["blue sky"]).toarray().round(3)
    array([[0.   , 0.   , 0.301]])
    """

    def __init__(self, min_df: int = 1, max_words: int | None = None, unit_rows: bool = False):
        self.min_df = min_df
        self.max_words = max_words
        self.unit_rows = unit_rows

    def fit(self, texts: Iterable[str], y: object = None) -> Self:
        """Learn the vocabulary ``words_`` (D,), and each word's ``df_`` and ``idf_``."""
        if self.max_words is not None and self.max_words < 1:
            raise ValueError(f"max_words must be at least 1, or None, not {self.max_words}.")
        counter = CountVectorizer(analyzer=tokenize)
        documents = _documents(texts)
        if not any(map(tokenize, documents)):
            raise ValueError("No document holds a token: a run of two or more letters or digits.")
        counts = counter.fit_transform(documents)
        df = np.bincount(counts.indices)
        keep = np.flatnonzero(df >= self.min_df)
        if not keep.size:
            raise ValueError(f"No word is in min_df={self.min_df} documents; lower min_df.")
        totals = np.bincount(counts.indices, counts.data)[keep]
        keep = np.sort(keep[np.argsort(-totals, kind="stable")[: self.max_words]])
        self.words_ = counter.get_feature_names_out()[keep]
        self.df_ = df[keep]
        self.idf_ = np.log10(len(documents) / self.df_)
        return self

    def transform(self, texts: Iterable[str]) -> sparse.csr_array:
        """Return the (N, D) matrix. Words that ``fit`` did not keep are ignored."""
        check_is_fitted(self)
        counter = CountVectorizer(analyzer=tokenize, vocabulary=self.words_, dtype=float)
        X = sparse.csr_array(counter.transform(_documents(texts)))
        X.data = (1 + np.log10(X.data)) * self.idf_[X.indices]
        X.eliminate_zeros()
        return normalize(X) if self.unit_rows else X

    def fit_transform(self, texts: Iterable[str], y: object = None) -> sparse.csr_array:
        """Fit to the texts, and return their (N, D) matrix."""
        documents = _documents(texts)
        return self.fit(documents).transform(documents)

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Return the word of each column."""
        return self.words_
