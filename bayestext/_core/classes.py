"""A model's classes, and the way between users' labels and class numbers."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayestext._core.labels import as_labels, beginnings, check_paths, holds_paths, paths_in, shown
from bayestext.taxonomy import ClassPath, Taxonomy, is_blank

MAX_CLASSES = 10_000


@dataclass(frozen=True, eq=False)
class Classes:
    """The K classes, in the order of a model's probabilities."""

    given: NDArray  # the labels (K,) or paths as they were given, which is ``classes_``
    tree: Taxonomy  # their paths, below any ancestors that were given apart
    descriptions: list[str | None]

    @classmethod
    def of(
        cls, given: NDArray, parents: Mapping | None = None, descriptions: list | None = None
    ) -> Self:
        """Distinct labels or paths, in this order. ``parents`` gives plain labels a tree."""
        paths = paths_in(given)[0] if parents is None else _graft(given, parents)
        return cls(given, ordered_tree(paths), descriptions or [None] * len(given))

    def __len__(self) -> int:
        return len(self.given)

    @cached_property
    def paths(self) -> list[ClassPath]:
        """Each class as y names it. A plain label is a path of length one."""
        return paths_in(self.given)[0]

    @property
    def labels(self) -> NDArray[np.object_]:
        """The classes (K,) as a table's cells: a single name bare, and several as a tuple."""
        return np.fromiter(map(shown, self.paths), object)

    @property
    def index(self) -> pd.Index:
        """The classes as a table's index, with a level for each level of the paths."""
        if max(map(len, self.paths)) > 1:
            return pd.MultiIndex.from_tuples(self.paths)
        return pd.Index(self.labels.tolist(), name="label")

    @property
    def names(self) -> list:
        """Plain labels as they were given, or paths as "pets/dogs"."""
        return self.tree.names() if holds_paths(self.given) else self.given.tolist()

    def at(self, level: int) -> NDArray:
        """The nodes of a level, in the form in which the classes were given."""
        one_below_each = self.given[np.unique(self.tree.ancestors(level), return_index=True)[1]]
        stop = level % self.tree.depth + 1
        if self.given.ndim == 2:
            return one_below_each[:, :stop]
        if stop == self.tree.depth:
            return one_below_each
        if holds_paths(self.given):
            return np.fromiter((path[:stop] for path in one_below_each), object)
        return np.fromiter((n if stop > 1 else n[0] for n in self.tree.nodes(level)), object)

    def numbers(self, y: Any, n_rows: int) -> NDArray[np.intp]:
        """The class number (N,) of each label, or -1 if it is not one of the classes."""
        paths, places = paths_in(as_labels(y, n_rows))
        number_of = {path: k for k, path in enumerate(self.paths)}
        return np.array([number_of.get(path, -1) for path in paths], np.intp)[places]

    def under(self, y: NDArray) -> NDArray[np.bool_]:
        """Which classes (N, K) lie below each of some unfinished paths."""
        parents, places = paths_in(y)
        below = [[path[: len(parent)] == parent for path in self.paths] for parent in parents]
        return np.array(below, bool).reshape(-1, len(self))[places]


def ordered_tree(paths: list[ClassPath]) -> Taxonomy:
    """The tree of distinct paths, numbered in this order instead of sorted."""
    tree = Taxonomy(paths)
    tree.classes = paths
    return tree


def read_classes(
    y: Any,
    n_rows: int,
    listed: Any = None,
    parents: Mapping | None = None,
    parent_labels: bool = False,
) -> tuple[Classes, NDArray[np.intp]]:
    """The classes, sorted, and each row's class number (N,).

    They are those ``listed``, or else those in y. With ``parent_labels``, a path that others
    continue is no class, and its rows get the number -1.
    """
    y = as_labels(y, n_rows)
    candidates, descriptions = (y, None) if listed is None else read_listing(listed)
    paths, places = paths_in(candidates)
    _check_count(paths, "y has" if listed is None else "classes lists")
    inner = beginnings(paths)
    if inner:
        check_paths(paths)
    unfinished = [path for path in paths if path in inner]
    if unfinished and not parent_labels:
        warnings.warn(
            f"The path {unfinished[0]} is the beginning of others, and becomes a class that "
            "competes with them. If its rows are only labelled in part, finish them or drop them; "
            "a TextClassifier can also learn from them, with parent_labels=True.",
            stacklevel=3,
        )

    first_row = dict(zip(paths, np.unique(places, return_index=True)[1], strict=True))
    kept = [path for path in paths if not (parent_labels and path in inner)]
    _check_count(kept, "y has")
    rows = [first_row[path] for path in Taxonomy(kept).classes]
    described = descriptions and [descriptions[row] for row in rows]
    classes = Classes.of(candidates[rows], parents, described)

    paths, places = paths_in(y)
    allowed = {*kept, *inner} if parent_labels else set(kept)
    for place, path in enumerate(paths):
        if path not in allowed:
            advice = "To learn from a parent alone, set parent_labels=True."
            raise ValueError(
                f"Row {np.argmax(places == place)} has the label {shown(path)!r}, which is not in "
                f"classes. {advice if path in inner else 'That must list every class.'} "
                f"The first class is {classes.labels[0]!r}."
            )
    return classes, classes.numbers(y, n_rows)


def read_listing(listed: Any) -> tuple[NDArray, list[str | None] | None]:
    """The labels or paths that ``classes`` lists, and their descriptions if it maps them to any."""
    if isinstance(listed, str):
        raise TypeError("classes is one string; give a list, or a dict of descriptions.")
    indexed = isinstance(listed, pd.Series) and listed.index.dtype.kind not in "iu"
    keys, descriptions = listed, None
    if indexed or isinstance(listed, Mapping):
        keys, descriptions = list(listed.keys()), []
        for key, text in listed.items():
            if not (isinstance(text, str) or (pd.api.types.is_scalar(text) and is_blank(text))):
                raise ValueError(f"The description of {key!r} is {text!r}, not a text.")
            descriptions.append(None if is_blank(text) else text)
    try:
        labels = as_labels(keys)
        paths_in(labels)
    except ValueError as error:
        raise ValueError(f"classes must list labels as y does. {error}") from None
    return labels, descriptions


def _check_count(paths: list[ClassPath], source: str) -> None:
    if not paths:
        raise ValueError("There are no classes: give labelled texts, or list them in classes=.")
    if len(paths) == 1:
        raise ValueError(f"{source} only one class, {shown(paths[0])!r}; two or more are needed.")
    if len(paths) > MAX_CLASSES:
        raise ValueError(
            f"{source} {len(paths):,} classes, and the limit is {MAX_CLASSES:,}. "
            "Is it a column of IDs? If not, merge the rarest classes."
        )


def _graft(given: NDArray, parents: Mapping) -> list[ClassPath]:
    """The path of each plain label, given its ancestors."""
    if holds_paths(given) or not hasattr(parents, "items"):
        raise ValueError("parents must map each label to its parent, and y must hold plain labels.")
    labels, parents = given.tolist(), dict(parents.items())
    if unknown := [label for label in labels if label not in parents]:
        if given.dtype.kind != "i" or labels[0] < 0 or labels[-1] != len(parents) - 1:
            raise ValueError(
                f"parents does not list the label {unknown[0]!r}. If that is a number from "
                "scikit-learn's cross_val_predict, parents must list exactly the labels in y."
            )
        # cross_val_predict replaces each label by its place among the sorted labels.
        labels = [sorted(parents)[place] for place in labels]
    paths = []
    for label in labels:
        above = parents[label] if isinstance(parents[label], tuple | list) else [parents[label]]
        paths.append((*(name for name in above if not is_blank(name)), label))
    return paths
