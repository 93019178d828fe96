"""Checks of what users pass in, made once, at the edge."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_array

from bayestext.taxonomy import Taxonomy, is_blank

PRIORS = ("independent", "correlated", "taxonomy")


def as_features(X: Any) -> sparse.csr_array:
    """A finite float64 CSR copy of X, with sorted indices, no duplicates and no stored zeros."""
    if isinstance(X, str) or (
        isinstance(X, list | tuple | pd.Series) and isinstance(next(iter(X), None), str)
    ):
        raise ValueError("X is text, not a matrix. Turn it into numbers first, with Tfidf.")
    X = check_array(X, accept_sparse="csr", ensure_all_finite=False)
    X = sparse.csr_array(X.astype(float))
    X.sum_duplicates()
    X.eliminate_zeros()
    if (bad := np.flatnonzero(~np.isfinite(X.data))).size:
        row = np.searchsorted(X.indptr, bad[0], side="right") - 1
        raise ValueError(f"X contains NaN or infinity, first in row {row}.")
    return X


def as_labels(y: Any) -> NDArray:
    """y as an array, with no value changed: (N,) labels, (N, depth) paths, or (N,) ragged paths."""
    if y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None.")
    if isinstance(y, str) or sparse.issparse(y):
        raise ValueError(f"y is a {type(y).__name__}; expected a label or a path for each row.")
    if isinstance(y, pd.DataFrame):
        y = y.to_numpy(dtype=object)
    elif hasattr(y, "__array__"):
        y = np.asarray(y)
    if not isinstance(y, np.ndarray) or y.dtype == object:
        y = np.array(list(y), dtype=object)
        if len(set(map(type, y.flat))) == 1 and isinstance(y.flat[0], int | float | np.generic):
            y = np.array(y.tolist())
    if y.ndim == 2 and y.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected; it is read as labels."
        warnings.warn(message, DataConversionWarning, stacklevel=3)
        return y[:, 0]
    return y


def as_paths(y: NDArray) -> NDArray:
    """The result of ``as_labels`` as one path a row. A plain label is a path of length one."""
    if y.ndim > 1 or any(isinstance(row, list | tuple | np.ndarray) for row in y):
        return y
    for row, label in enumerate(y):
        if is_blank(label):
            raise ValueError(f"y has a missing label, {label!r}, in row {row}.")
        if isinstance(label, float | np.floating) and not label.is_integer():
            raise ValueError(f"y is continuous: row {row} holds {label}, which is not a class.")
    return y[:, None]


def encode_labels(y: Any, n_rows: int) -> tuple[Taxonomy, NDArray[np.intp]]:
    """The classes, and each row's class number."""
    y = as_paths(as_labels(y))
    if len(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows but y has {len(y)} labels; they must match.")
    taxonomy = Taxonomy(y)
    if len(taxonomy.classes) < 2:
        raise ValueError(f"y has only one class, {taxonomy.names()[0]!r}; two or more are needed.")
    return taxonomy, taxonomy.encode(y)


def resolve_prior(prior: str, taxonomy: Taxonomy) -> str:
    """The prior's name, with "auto" settled by the shape of the labels."""
    if prior == "auto":
        return "taxonomy" if taxonomy.depth > 1 else "independent"
    if prior not in PRIORS:
        raise ValueError(f"prior must be 'auto' or one of {PRIORS}, not {prior!r}.")
    if prior == "taxonomy" and taxonomy.depth == 1:
        raise ValueError("prior='taxonomy' needs y to be paths, with one column for each level.")
    return prior


def check_table_size(n: int, probability: float) -> None:
    """Check the arguments of a table of top words."""
    if n < 1 or not 0 < probability < 1:
        raise ValueError(f"Expected n >= 1 and 0 < probability < 1, not {n} and {probability}.")
