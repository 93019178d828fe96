"""The data of a softmax regression, as both engines take it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

type Block = Any  # a matrix of features: a CSR array, or a dense one


@dataclass(frozen=True, eq=False)
class Problem:
    """``labels ~ Categorical(softmax(offset + X @ W))``, W being (D, K).

    Users' input is checked before it gets here. Only what would let a compiled loop stray outside
    its arrays is checked again.
    """

    X: Block  # (N, D)
    labels: NDArray[np.intp]  # (N,)
    n_classes: int  # a class need not have an example
    weights: NDArray[np.floating]  # (N,) how many times each row counts
    offset: NDArray[np.floating] | None = None  # (N, K)

    def __post_init__(self) -> None:
        n_rows = len(self.labels)
        if not self.X.shape[0] == len(self.weights) == n_rows:
            raise ValueError(f"X and the weights must have {n_rows} rows.")
        if self.offset is not None and self.offset.shape != (n_rows, self.n_classes):
            raise ValueError(f"The offset must have the shape {(n_rows, self.n_classes)}.")
        if ((self.labels < 0) | (self.labels >= self.n_classes)).any():
            raise ValueError(f"Labels must be class numbers from 0 to {self.n_classes - 1}.")

    @property
    def class_sizes(self) -> NDArray[np.floating]:
        """The total weight (K,) of each class's rows."""
        return np.bincount(self.labels, self.weights, self.n_classes).astype(float)

    def class_totals(self, X: Block) -> NDArray[np.float32]:
        """Each class's weighted sum (D, K) of the rows of any matrix (N, D)."""
        entries = self.weights.astype(np.float32), (self.labels, np.arange(len(self.labels)))
        sums = sparse.csr_array(entries, (self.n_classes, len(self.labels))) @ X
        return np.ascontiguousarray((sums.toarray() if sparse.issparse(sums) else sums).T, "f4")

    def take(self, rows: NDArray) -> Self:
        """The problem of some rows, given as a mask or as positions."""
        labels, offset = self.labels[rows], None if self.offset is None else self.offset[rows]
        return type(self)(self.X[rows], labels, self.n_classes, self.weights[rows], offset)


def with_constant(X: Block, scales: NDArray) -> Block:
    """X (N, D) and a column of ones, whose weights are the intercepts, times scales (D + 1,)."""
    constant = np.full((X.shape[0], 1), scales[-1])
    if not sparse.issparse(X):
        return np.hstack([X * scales[:-1], constant], dtype=np.float32)
    parts = [with_values(X, X.data * scales[X.indices]), sparse.csr_array(constant)]
    return sparse.hstack(parts, format="csr", dtype=np.float32)


def document_frequencies(X: sparse.csr_array) -> NDArray[np.intp]:
    """How many rows use each column (D,)."""
    return np.bincount(X.indices, minlength=X.shape[1])


def with_values(X: sparse.csr_array, values: NDArray) -> sparse.csr_array:
    """A matrix with other values in the places of X's."""
    # SciPy sorts entries in place when it pleases, so only sorted indices are safe to share.
    return sparse.csr_array((values, X.indices, X.indptr), X.shape, copy=not X.has_canonical_format)


def squares(X: Block) -> Block:
    """Each entry squared."""
    return with_values(X, X.data**2) if sparse.issparse(X) else X**2
