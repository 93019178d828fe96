"""From a user's labels, list of classes and descriptions to numbers and names."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayestext._core.classes import graft
from bayestext._support.checks import as_labels, as_paths, encode_labels
from bayestext.taxonomy import ClassPath, Taxonomy, distinct_paths, is_blank, trim_paths


class Classes(NamedTuple):
    """The K classes, and what the N labels say."""

    given: NDArray  # the labels or paths as they were given
    taxonomy: Taxonomy
    descriptions: list[str | None]
    labels: NDArray[np.intp]  # (N,) each row's class number, or -1 if only a parent is known
    allowed: NDArray[np.bool_]  # (P, K) the classes under the parent of each of those rows


def read_classes(
    y: Any, n_rows: int, classes: Any, parents: Mapping | None, parent_labels: bool
) -> Classes:
    """Check the labels against the classes, which by default are those that occur."""
    y = as_labels(y)
    if len(y) != n_rows:
        raise ValueError(f"There are {n_rows} texts but y has {len(y)} labels; they must match.")
    paths, places = distinct_paths(as_paths(y))
    listed, descriptions = (y, None) if classes is None else _listing(classes)
    if not len(listed):
        raise ValueError("There are no classes: give labelled texts, or list them in classes=.")

    listed_paths = trim_paths(as_paths(listed))
    if classes is not None and len(set(listed_paths)) == 1:
        raise ValueError("classes lists only one class; two or more are needed.")
    inner = {path[:stop] for path in set(listed_paths) for stop in range(1, len(path))}
    rows = np.flatnonzero([not (parent_labels and path in inner) for path in listed_paths])
    taxonomy, numbers = encode_labels(listed[rows], len(rows))
    first = rows[np.unique(numbers, return_index=True)[1]]

    number_of = {path: k for k, path in enumerate(taxonomy.classes)}
    for place, path in enumerate(paths):
        if path not in number_of and not (parent_labels and path in inner):
            advice = " To learn from a parent alone, set parent_labels=True." * (path in inner)
            raise ValueError(
                f"Row {np.argmax(places == place)} has the label {_shown(path)}, which is not in "
                f"classes. That must list every class, such as {_shown(taxonomy.classes[0])}."
                + advice
            )
    labels = np.array([number_of.get(path, -1) for path in paths], np.intp)[places]
    under = {
        place: [path[: len(paths[place])] == paths[place] for path in taxonomy.classes]
        for place in set(places[labels < 0])
    }
    allowed = np.array([under[place] for place in places[labels < 0]], bool)
    return Classes(
        listed[first],
        taxonomy if parents is None else graft(listed[first], parents),
        [descriptions[row] if descriptions else None for row in first],
        labels,
        allowed.reshape(-1, len(first)),
    )


def name_texts(classes: Classes) -> tuple[list[str], list[str]]:
    """Two texts for each class: its own name, and its whole path's. A description joins both.

    Examples
    --------
    >>> name_texts(read_classes([], 0, [("pets", "dog_food"), ("toys", "boardGames")], None, False))
    (['dog food', 'board Games'], ['pets dog food', 'toys board Games'])
    """
    own, whole = [], []
    for path, description in zip(classes.taxonomy.classes, classes.descriptions, strict=True):
        names = [re.sub(r"_|(?<=[a-z]{2})(?=[A-Z][a-z])", " ", str(name)) for name in path]
        own.append(description or names[-1])
        whole.append(" ".join(names) + (f": {description}" if description else ""))
    return own, whole


def _listing(classes: Any) -> tuple[NDArray, list[str | None] | None]:
    """The labels or paths that ``classes`` lists, and their descriptions if it maps them to any."""
    if isinstance(classes, str):
        raise TypeError("classes is one string; give a list, or a dict of descriptions.")
    indexed = isinstance(classes, pd.Series) and classes.index.dtype.kind not in "iu"
    keys, descriptions = classes, None
    if indexed or isinstance(classes, Mapping):
        keys, descriptions = list(classes.keys()), []
        for key, text in classes.items():
            if not (isinstance(text, str) or (pd.api.types.is_scalar(text) and is_blank(text))):
                raise ValueError(f"The description of {key!r} is {text!r}, not a text.")
            descriptions.append(None if is_blank(text) else text)
    try:
        listed = as_labels(keys)
        distinct_paths(as_paths(listed))
    except ValueError as error:
        raise ValueError(f"classes must list labels as y does. {error}") from None
    return listed, descriptions


def _shown(path: ClassPath) -> str:
    return repr(path if len(path) > 1 else path[0])
