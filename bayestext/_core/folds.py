"""Folds for cross-validation in which a row never meets its own copy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pandas.util import hash_array
from scipy import sparse


def fingerprints(X: Any) -> NDArray[np.uint64]:
    """A number (N,) for each row of a matrix, shared only by rows that are equal in float32."""
    X = sparse.csr_array(X, dtype=np.float32, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    entries = hash_array(X.indices.astype(np.uint64) << np.uint64(32) | X.data.view(np.uint32))
    return np.diff(np.r_[np.uint64(0), entries.cumsum()][X.indptr])


def fold_numbers(
    labels: NDArray[np.integer],
    groups: NDArray,
    rng: np.random.Generator,
    n_folds: int = 5,
    keep_classes: bool = True,
) -> NDArray[np.intp]:
    """Each row's fold (N,), stratified by class number, or -1 for a row that is never held out.

    Rows of one group, such as those with one fingerprint, share a fold. With ``keep_classes``, no
    fold takes the whole of a class, such as its only example. With few rows, a fold may be empty.
    """
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    folds = np.empty(len(first), np.intp)
    folds[np.lexsort((rng.random(len(first)), labels[first]))] = np.arange(len(first)) % n_folds
    if keep_classes:
        held = np.zeros((labels.max(initial=0) + 1, n_folds), bool)
        held[labels, folds[group]] = True
        folds[group[held.sum(axis=1)[labels] == 1]] = -1
    return folds[group]
