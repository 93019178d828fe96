"""The one way to split rows for cross-validation, in which a row never meets its own copy."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

FOLDS = 5


@dataclass(frozen=True, eq=False)
class Fold:
    """The rows that a model learns from, and those that it is tried on."""

    seen: NDArray[np.intp]
    held: NDArray[np.intp]


def whole(n_rows: int) -> Fold:
    """The fold of a final model, which holds nothing out."""
    return Fold(np.arange(n_rows), np.arange(0))


def split(
    labels: NDArray[np.integer],
    groups: NDArray,
    rng: np.random.Generator,
    n_folds: int = FOLDS,
    *,
    keep_classes: bool = True,
    enough: int | None = None,
) -> list[Fold]:
    """Folds that give each class its share. With few rows there may be fewer, or none.

    Parameters
    ----------
    labels
        Class numbers (N,).
    groups
        A number (N,) from ``copies``. The rows of a group are held out together.
    keep_classes
        Never hold out the whole of a class, such as its only example.
    enough
        Give only as many folds as hold out about this many rows between them.
    """
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    numbers = np.empty(len(first), np.intp)
    numbers[np.lexsort((rng.random(len(first)), labels[first]))] = np.arange(len(first)) % n_folds
    if keep_classes:
        is_in_fold = np.zeros((labels.max(initial=0) + 1, n_folds), bool)
        is_in_fold[labels, numbers[group]] = True
        numbers[group[is_in_fold.sum(axis=1)[labels] == 1]] = -1
    numbers = numbers[group]
    wanted = np.unique(numbers[numbers >= 0])
    if enough and len(wanted):
        wanted = wanted[: math.ceil(enough * len(wanted) / np.count_nonzero(numbers >= 0))]
    return [Fold(np.flatnonzero(numbers != n), np.flatnonzero(numbers == n)) for n in wanted]
