"""Checks of what users pass in, made once, at the edge."""

import warnings
from collections.abc import Iterable, Set
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_array

from bayestext.taxonomy import ClassPath, Taxonomy, is_blank

PRIORS = ("independent", "correlated", "taxonomy")
LARGEST = 1e15  # of a feature or a weight, so that a product of two fits in float32
MAX_CLASSES = 10_000
SEVERAL_TAGS = "For several tags a row, use scikit-learn's OneVsRestClassifier on 0/1 columns."


def as_documents(texts: Iterable[str]) -> list[str]:
    """One column of texts as a list."""
    if isinstance(texts, str | bytes):
        raise TypeError("Expected a list of documents but got one string; wrap it as [text].")
    if getattr(texts, "ndim", 1) != 1:
        raise TypeError("Expected a list of documents but got a table; pass its text column.")
    documents = list(texts)
    for row, text in enumerate(documents):
        if not isinstance(text, str):
            raise ValueError(f"The document in row {row} is {text!r}, not a text.")
    return documents


def as_texts(texts: Iterable[str] | pd.DataFrame) -> list[str]:
    """One column of texts as a list, or several: a row's filled cells are then its text's lines.

    Examples
    --------
    >>> as_texts(pd.DataFrame({"subject": ["Late", None], "body": ["Where is it?", "Thanks"]}))
    ['Late\\nWhere is it?', 'Thanks']
    """
    if not isinstance(texts, pd.DataFrame):
        return as_documents(texts)
    columns = []
    for name, column in texts.items():
        try:
            columns.append(as_documents(column.astype(object).fillna("")))
        except ValueError as error:
            raise ValueError(f"Column {name!r} must hold texts. {error}") from None
    return ["\n".join(filter(str.strip, cells)) for cells in zip(*columns, strict=True)]


def as_features(X: Any) -> sparse.csr_array:
    """A finite float64 CSR copy of X, with sorted indices, no duplicates and no stored zeros."""
    if isinstance(X, str) or (
        isinstance(X, list | tuple | pd.Series) and isinstance(next(iter(X), None), str)
    ):
        raise ValueError("X is text, not a matrix. Turn it into numbers first, with Tfidf.")
    X = check_array(X, accept_sparse="csr", ensure_all_finite=False)
    X = sparse.csr_array(X, dtype=float, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    if (bad := np.flatnonzero(~(abs(X.data) <= LARGEST))).size:
        row, value = np.searchsorted(X.indptr, bad[0], side="right") - 1, X.data[bad[0]]
        if not np.isfinite(value):
            raise ValueError(f"X contains NaN or infinity, first in row {row}.")
        raise ValueError(f"X is too large: row {row} holds {value:g}, past {LARGEST:g}. Scale it.")
    return X


def check_column_sizes(X: sparse.csr_array) -> None:
    """Refuse training features that are all tiny, and warn if some columns drown the others."""
    if not X.nnz:
        return
    if abs(X.data).max() < 1 / LARGEST:
        raise ValueError(f"X is too small: every value is under {1 / LARGEST:g}. Scale it.")
    totals, df = np.bincount(X.indices, X.data**2), np.bincount(X.indices)
    mean_squares = totals / np.maximum(df, 1)
    usual = np.quantile(mean_squares[df > 0], 0.5, method="lower")
    if totals[mean_squares > 100 * usual].sum() > 0.9 * totals.sum():
        column = totals.argmax()
        message = (
            f"Column {column} of X holds values of about {mean_squares[column] ** 0.5:.3g}, and "
            f"most columns about {usual**0.5:.3g}. All share one prior, so the large drown the "
            "rest. Put them on one scale, for instance with scikit-learn's MaxAbsScaler."
        )
        warnings.warn(message, stacklevel=4)


def as_weights(sample_weight: Any, n_rows: int) -> NDArray[np.floating]:
    """How many times each row counts (N,), as a new array."""
    weights = np.array(1.0 if sample_weight is None else sample_weight, dtype=float)
    if weights.shape not in ((), (n_rows,)):
        raise ValueError(f"sample_weight has the shape {weights.shape}; expected ({n_rows},).")
    weights = weights * np.ones(n_rows)
    if (bad := np.flatnonzero(~((weights >= 0) & (weights <= LARGEST)))).size:
        row = bad[0]
        raise ValueError(f"A weight must be from 0 to {LARGEST:g}; row {row} has {weights[row]}.")
    if n_rows and not weights.any():
        raise ValueError("Every row has a weight of zero.")
    return weights


def check_weights(weights: NDArray, labels: NDArray[np.intp]) -> None:
    """Refuse training weights that leave one class, and warn if they look like shares."""
    if len(np.unique(labels[weights > 0])) < 2:
        raise ValueError("Two or more classes must have rows whose weight is not zero.")
    if weights[weights > 0].mean() < 0.02:
        message = (
            f"A weight counts rows, so these {len(weights):,} rows count as {weights.sum():.3g}, "
            "and the prior drowns them. Divide the weights by their mean."
        )
        warnings.warn(message, stacklevel=4)


def as_labels(y: Any) -> NDArray:
    """y as an array, with no value changed: (N,) labels, (N, depth) paths, or (N,) ragged paths."""
    if y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None.")
    if isinstance(y, str) or sparse.issparse(y):
        advice = f" {SEVERAL_TAGS} For one-hot rows, pass y.argmax(axis=1)." * sparse.issparse(y)
        raise ValueError(f"y is a {type(y).__name__}, not a label or a path for each row.{advice}")
    if isinstance(y, pd.DataFrame):
        y = y.to_numpy(dtype=object)
    elif hasattr(y, "__array__"):
        y = np.asarray(y)
    if not isinstance(y, np.ndarray) or y.dtype == object:
        y = np.array(list(y), dtype=object)
        kinds = set(map(type, y.flat))
        if any(issubclass(kind, Set | dict) for kind in kinds):
            raise ValueError(f"y holds sets of tags, not a label or path a row. {SEVERAL_TAGS}")
        if list in kinds and [] in (rows := [row if type(row) is list else 0 for row in y]):
            raise ValueError(f"y has a missing label, [], in row {rows.index([])}. {SEVERAL_TAGS}")
        if len(kinds) == 1 and isinstance(y.flat[0], int | float | np.generic):
            y = np.array(y.tolist())
    if y.ndim not in (1, 2):
        raise ValueError(f"y has the shape {y.shape}; expected a label or a path for each row.")
    if y.ndim == 2 and y.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected; it is read as labels."
        warnings.warn(message, DataConversionWarning, stacklevel=3)
        return y[:, 0]
    return y


def holds_paths(y: NDArray) -> bool:
    """Whether a result of ``as_labels`` holds paths, and not plain labels."""
    kinds = set(map(type, y)) if y.dtype == object and y.ndim == 1 else set()
    return y.ndim > 1 or any(issubclass(kind, list | tuple | np.ndarray) for kind in kinds)


def as_paths(y: NDArray) -> NDArray:
    """The result of ``as_labels`` as one path a row. A plain label is a path of length one."""
    if holds_paths(y):
        return y
    labels = y.tolist()
    for label in dict.fromkeys(labels):
        if is_blank(label):
            row = next(row for row, other in enumerate(labels) if other is label)
            raise ValueError(f"y has a missing label, {label!r}, in row {row}.")
        if isinstance(label, float | np.floating) and not label.is_integer():
            row = labels.index(label)
            raise ValueError(f"y is continuous: row {row} holds {label}, which is not a class.")
    return y[:, None]


def encode_labels(y: Any, n_rows: int) -> tuple[Taxonomy, NDArray[np.intp]]:
    """The classes, and each row's class number."""
    y = as_paths(as_labels(y))
    if len(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows but y has {len(y)} labels; they must match.")
    taxonomy = Taxonomy(y)
    if taxonomy.depth > 1:
        check_paths(taxonomy.classes)
    if (n_classes := len(taxonomy.classes)) < 2:
        raise ValueError(f"y has only one class, {taxonomy.names()[0]!r}; two or more are needed.")
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"y has {n_classes:,} classes in {n_rows:,} rows, and the limit is {MAX_CLASSES:,}. "
            "Is it a column of IDs? If not, merge the rarest classes."
        )
    return taxonomy, taxonomy.encode(y)


def check_paths(paths: list[ClassPath]) -> None:
    """Refuse distinct paths that are really one-hot rows or tags, and warn if they may be."""
    names, lengths = {name for path in paths for name in path}, set(map(len, paths))
    shares = all(isinstance(name, int | float | np.number) and 0 <= name <= 1 for name in names)
    if shares and len(lengths) == 1 and np.allclose(np.array(paths).sum(1), 1, atol=1e-3):
        raise ValueError("y holds one-hot rows or probabilities; pass np.argmax(y, axis=1).")

    # A tag comes first in one row and later in another, which a name in a tree seldom does.
    tops = {path[0] for path in paths if isinstance(path[0], str) and not path[0].isdigit()}
    below = {name for path in paths for name in path[1:] if name != path[0]}
    indicators = names <= {0, 1} and len(lengths) == 1
    if indicators or len(tops & below) > max(1, len(below) / 2):
        message = f"y looks like several tags a row, not paths down a tree. {SEVERAL_TAGS}"
        if len(lengths) > 1 or (indicators and max(lengths) > 2):
            raise ValueError(message)
        warnings.warn(message, stacklevel=5)

    inner = {path[:stop] for path in paths for stop in range(1, len(path))}
    if unfinished := [path for path in paths if path in inner]:
        message = (
            f"The path {unfinished[0]} is the beginning of others, and becomes a class that "
            "competes with them. If its rows are only labelled in part, finish them or drop them."
        )
        warnings.warn(message, stacklevel=5)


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
