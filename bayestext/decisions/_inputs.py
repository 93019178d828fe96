"""Reading the model, the texts and the labels that every decision starts from."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from bayestext._core.classes import graft
from bayestext._support.checks import as_documents, as_labels, as_paths
from bayestext._support.memory import row_batches
from bayestext.taxonomy import ClassPath, Taxonomy, trim_paths


def as_texts(texts: Iterable[str]) -> pd.Series:
    """The texts, under their own index if they are a Series, and otherwise their positions."""
    index = texts.index if isinstance(texts, pd.Series) else None
    return pd.Series(as_documents(texts), index, dtype=object)


def in_batches(texts: pd.Series, n_classes: int) -> Iterator[list[str]]:
    """Runs of texts whose probabilities take little memory."""
    return (texts.iloc[rows].tolist() for rows in row_batches(len(texts), n_classes))


def read_paths(y: Any, n_rows: int) -> list[ClassPath]:
    """One path a text. A plain label is a path of length one."""
    paths = trim_paths(as_paths(as_labels(y)))
    if len(paths) != n_rows:
        raise ValueError(
            f"There are {n_rows} texts but y has {len(paths)} labels; they must match."
        )
    return paths


def class_numbers(classes: NDArray, y: Any, n_rows: int) -> NDArray[np.intp]:
    """The place (N,) of each label among the classes, or -1. At least one must be there."""
    numbers = {path: k for k, path in enumerate(read_paths(classes, len(classes)))}
    paths = read_paths(y, n_rows)
    if paths and numbers.keys().isdisjoint(paths):
        given, expected = shown([paths[0], next(iter(numbers))])
        raise ValueError(
            f"No label in y is one of the model's classes: y starts with {given!r}, and the "
            f"classes with {expected!r}. Give the labels in the form that fit was given."
        )
    return np.array([numbers.get(path, -1) for path in paths], np.intp)


def shown(paths: Iterable[ClassPath]) -> NDArray[np.object_]:
    """Paths as a table holds them: a single name bare, and several as a tuple."""
    return np.fromiter((path if len(path) > 1 else path[0] for path in paths), object)


def class_labels(classes: NDArray) -> NDArray[np.object_]:
    """A model's ``classes_`` as a table holds them (K,)."""
    return shown(read_paths(classes, len(classes)))


def check_model(model: Any) -> None:
    """Refuse anything but a fitted ``TextClassifier``, or an object with its methods."""
    if not hasattr(model, "familiarity"):
        raise TypeError(f"model must be a TextClassifier, not a {type(model).__name__}.")
    check_is_fitted(model, "classes_")


def class_tree(model: Any) -> Taxonomy:
    """The tree of a model's classes, in the order of its probabilities."""
    if (parents := getattr(model, "parents", None)) is not None:
        return graft(model.classes_, parents)
    return Taxonomy(read_paths(model.classes_, len(model.classes_)))


def check_share(name: str, value: float) -> None:
    """Refuse a value that is not strictly between 0 and 1."""
    if not 0 < value < 1:
        raise ValueError(f"{name} must be between 0 and 1, such as 0.05 for 5%, not {value!r}.")
