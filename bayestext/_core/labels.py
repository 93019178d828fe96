"""Reading y, in any of its forms, as one path a row."""

import warnings
from collections.abc import Set
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from bayestext.taxonomy import ClassPath, distinct_paths, is_blank

SEVERAL_TAGS = (
    "For several tags a row, use TagClassifier on texts, or scikit-learn's OneVsRestClassifier on "
    "a matrix."
)


def as_labels(y: Any, n_rows: int | None = None) -> NDArray:
    """y as an array, with no value changed: (N,) labels, (N, depth) paths, or (N,) ragged paths."""
    if y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        raise ValueError("y is a str, not a label or a path for each row.")
    if sparse.issparse(y):
        raise ValueError(
            f"y is a {type(y).__name__}, not a label or a path for each row. {SEVERAL_TAGS} "
            "For one-hot rows, pass y.argmax(axis=1)."
        )
    y = _as_array(y)
    if y.ndim not in (1, 2):
        raise ValueError(f"y has the shape {y.shape}; expected a label or a path for each row.")
    if n_rows not in (None, len(y)):
        raise ValueError(f"There are {n_rows} rows but y has {len(y)} labels; they must match.")
    if y.ndim == 2 and y.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected; it is read as labels."
        warnings.warn(message, DataConversionWarning, stacklevel=3)
        return y[:, 0]
    return y


def _as_array(y: Any) -> NDArray:
    if isinstance(y, pd.DataFrame):
        y = y.to_numpy(dtype=object)
    elif hasattr(y, "__array__"):
        y = np.asarray(y)
    if isinstance(y, np.ndarray) and y.dtype.kind not in "OT":  # T: strings of any length
        return y
    y = np.array(list(y), dtype=object)
    kinds = set(map(type, y.flat))
    if any(issubclass(kind, Set | dict) for kind in kinds):
        raise ValueError(f"y holds sets of tags, not a label or path a row. {SEVERAL_TAGS}")
    if list in kinds:
        for row, label in enumerate(y):
            if isinstance(label, list) and not label:
                raise ValueError(f"y has a missing label, [], in row {row}. {SEVERAL_TAGS}")
    if len(kinds) == 1 and isinstance(y.flat[0], int | float | np.generic):
        return np.array(y.tolist())
    return y


def holds_paths(y: NDArray) -> bool:
    """Whether a result of ``as_labels`` holds paths, and not plain labels."""
    kinds = set(map(type, y)) if y.dtype == object and y.ndim == 1 else set()
    return y.ndim > 1 or any(issubclass(kind, list | tuple | np.ndarray) for kind in kinds)


def paths_in(y: NDArray) -> tuple[list[ClassPath], NDArray[np.intp]]:
    """The different paths in a result of ``as_labels``, and each row's place (N,) among them.

    A plain label is a path of length one.
    """
    if holds_paths(y):
        return distinct_paths(y)
    labels = y.tolist()
    for label in dict.fromkeys(labels):
        if is_blank(label):
            row = next(row for row, other in enumerate(labels) if other is label)
            raise ValueError(f"y has a missing label, {label!r}, in row {row}.")
        if isinstance(label, float | np.floating) and not label.is_integer():
            row = labels.index(label)
            raise ValueError(f"y is continuous: row {row} holds {label}, which is not a class.")
    return distinct_paths(y[:, None])


def shown(path: ClassPath) -> Any:
    """A path as a table or a message holds it: a single name bare, and several as a tuple."""
    return path if len(path) > 1 else path[0]


def beginnings(paths: list[ClassPath]) -> set[ClassPath]:
    """The inner nodes of the paths' tree."""
    return {path[:stop] for path in paths for stop in range(1, len(path))}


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
