"""Multinomial naive Bayes on rows of length one, with no term for the class sizes."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bayestext._core.compute import Floats
from bayestext._core.problem import (
    Block,
    Problem,
    document_frequencies,
    logits,
    squares,
    with_values,
)
from bayestext.softmax import center_classes

SMOOTHING = 0.01


def unit_rows(X: sparse.csr_array, seen: NDArray[np.bool_]) -> sparse.csr_array:
    """X (N, D) with each row divided by its length, which counts only the columns seen (D,)."""
    lengths = np.sqrt(squares(X) @ seen)
    return with_values(X, X.data / np.repeat(np.where(lengths > 0, lengths, 1), np.diff(X.indptr)))


def countable(X: sparse.csr_array) -> NDArray[np.bool_]:
    """Which columns (D,) can be read as counts: those that are used, and never negative."""
    usable = document_frequencies(X) > 0
    usable[X.indices[X.data < 0]] = False
    return usable


def log_shares(X: sparse.csr_array, counts: Block, smoothing: float = SMOOTHING) -> Floats:
    """The centred weights (D, K), given how much of each row belongs to each class (N, K).

    A column that is not countable gets weights of zero.
    """
    usable, totals = countable(X), (counts.T @ X).T
    totals = (totals.toarray() if sparse.issparse(totals) else totals)[usable] + smoothing
    weights = np.zeros((len(usable), counts.shape[1]), np.float32)
    weights[usable] = center_classes(np.log(totals / totals.sum(axis=0)))
    return weights


class NaiveBayes(NamedTuple):
    """The model of a problem's one sparse block."""

    seen: NDArray[np.bool_]  # (D,)
    weights: Floats  # (D, K)

    @classmethod
    def learn(cls, problem: Problem) -> Self:
        """Count each class's words."""
        (X,), n_rows = problem.blocks, len(problem.labels)
        entries = problem.weights, (np.arange(n_rows), problem.labels)
        counts, seen = sparse.csc_array(entries, (n_rows, problem.n_classes)), countable(X)
        return cls(seen, log_shares(unit_rows(X, seen), counts))

    def logits(self, X: sparse.csr_array) -> NDArray[np.floating]:
        """The centred logits (N, K) of new rows."""
        return logits([unit_rows(X, self.seen)], self.weights)
