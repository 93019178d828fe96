"""Between class numbers and users' labels, paths and levels, for any classifier."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from bayestext._support.checks import LARGEST, as_labels, as_paths, as_weights, holds_paths
from bayestext._support.memory import row_batches
from bayestext.taxonomy import Taxonomy, is_blank, trim_paths


def graft(classes: NDArray, parents: Mapping) -> Taxonomy:
    """The tree of sorted plain labels (K,), in their order, given each one's ancestors."""
    if holds_paths(classes) or not hasattr(parents, "items"):
        raise ValueError("parents must map each label to its parent, and y must hold plain labels.")
    labels, parents = classes.tolist(), dict(parents.items())
    if unknown := [label for label in labels if label not in parents]:
        if classes.dtype.kind != "i" or labels[0] < 0 or labels[-1] != len(parents) - 1:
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
    tree = Taxonomy(paths)
    tree.classes = paths  # scikit-learn expects the columns to be sorted by label
    return tree


def class_weights(class_weight: Any, taxonomy: Taxonomy, sizes: NDArray) -> NDArray[np.floating]:
    """The factor (K,) for each class's rows, as in scikit-learn, given their total weights (K,)."""
    if class_weight is None:
        return np.ones(len(sizes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        return sizes[sizes > 0].mean() / np.where(sizes > 0, sizes, 1)
    if not hasattr(class_weight, "items"):
        raise ValueError(f"class_weight must be 'balanced' or a mapping, not {class_weight!r}.")
    given = {key if isinstance(key, tuple) else (key,): w for key, w in class_weight.items()}
    # A fold may lack a class, so an unknown key is a mistake only if some class has no key.
    if (unknown := given.keys() - taxonomy.classes) and set(taxonomy.classes) - given.keys():
        raise ValueError(f"class_weight names {unknown.pop()}, which is not a class of y.")
    factors = np.array([given.get(path, 1) for path in taxonomy.classes], float)
    if not ((factors >= 0) & (factors <= LARGEST)).all():
        raise ValueError(f"Each value of class_weight must be from 0 to {LARGEST:g}.")
    return factors


class LabelledClassifier(ClassifierMixin):
    """A subclass defines ``_predictor``, and sets ``classes_`` and ``_taxonomy`` in one order."""

    classes_: NDArray
    _taxonomy: Taxonomy

    def _predictor(self, X: Any) -> tuple[int, Callable[[slice], NDArray[np.floating]]]:
        """Check X; return its number of rows, and a function from rows to their probabilities."""
        raise NotImplementedError

    def classes_at(self, level: int | None) -> NDArray:
        """The paths cut off after a level, 0 being the top: the columns of ``predict_proba``."""
        check_is_fitted(self, "classes_")
        if level is None:
            return self.classes_
        tree = self._taxonomy
        classes = self.classes_[np.unique(tree.ancestors(level), return_index=True)[1]]
        stop = level % tree.depth + 1
        if classes.ndim == 2:
            return classes[:, :stop]
        if stop == tree.depth:
            return classes
        if holds_paths(classes):
            return np.fromiter((path[:stop] for path in classes), dtype=object)
        nodes = tree.nodes(level)  # of a tree that was given apart from the labels
        return np.fromiter((node if stop > 1 else node[0] for node in nodes), dtype=object)

    def predict_proba(self, X: Any, level: int | None = None) -> NDArray[np.floating]:
        """Probabilities (N, K) of the classes, or their sums within each node of a level."""
        return self._in_batches(X, level, lambda probabilities: probabilities)

    def predict(self, X: Any, level: int | None = None) -> NDArray:
        """The most probable label or path of each row, or the most probable node of a level.

        The most probable parent need not be the parent of the most probable child.
        """
        best = self._in_batches(X, level, lambda probabilities: probabilities.argmax(axis=1))
        return self.classes_at(level)[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose label, or whole path, is predicted exactly."""
        predicted, true = (trim_paths(as_paths(rows)) for rows in (self.predict(X), as_labels(y)))
        if len(true) != len(predicted):
            raise ValueError(f"X has {len(predicted)} rows but y has {len(true)} labels.")
        if max(map(len, true), default=0) > 1 and not holds_paths(self.classes_):
            raise ValueError("y has several columns, but the model was fitted to plain labels.")
        right = [a == b for a, b in zip(predicted, true, strict=True)]
        return float(np.average(right, weights=as_weights(sample_weight, len(true))))

    def _class_names(self) -> list:
        """Plain labels as they were given, or paths as "pets/dogs"."""
        return self._taxonomy.names() if holds_paths(self.classes_) else self.classes_.tolist()

    def _in_batches(self, X: Any, level: int | None, keep: Callable[[NDArray], NDArray]) -> NDArray:
        """What ``keep`` keeps of the probabilities, with only one batch of them in memory."""
        width = len(self.classes_at(level))
        membership = None if level is None else self._taxonomy.membership(level)
        n_rows, predict = self._predictor(X)
        empty = keep(np.empty((0, width)))
        result = np.empty((n_rows, *empty.shape[1:]), empty.dtype)
        for rows in row_batches(n_rows, len(self.classes_)):
            probabilities = predict(rows)
            result[rows] = keep(
                probabilities if membership is None else probabilities @ membership.T
            )
        return result
