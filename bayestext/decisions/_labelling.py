"""Where a person's time does most good: which texts to label, and which labels to check."""

import warnings
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from bayestext._core.classes import Classes
from bayestext._core.copies import text_groups
from bayestext._core.folds import split
from bayestext._core.labels import as_labels, paths_in, shown
from bayestext._support.progress import progress_bar
from bayestext.decisions import _inputs

CANDIDATES = 8  # doubtful texts for each one suggested


def suggest(model: Any, pool: Iterable[str], n: int, *, random_state: Any = 0) -> pd.DataFrame:
    """A varied batch of texts to label next, best first.

    A text's *margin* is the gap between its two largest probabilities. The texts with the
    smallest margins are clustered into n groups, and the most central of each is chosen, the
    largest group's first. Blank texts, and near copies of each other or of training texts, are
    passed over, so a small pool may give fewer than n. It is no random sample: do not score or
    calibrate on it.

    Parameters
    ----------
    model
        A fitted ``TextClassifier``.
    pool
        Unlabelled texts.

    Returns
    -------
    batch
        The ``text``, with the model's likeliest ``label`` and its ``probability``, under the index
        of a Series, or else under positions in the pool.
    """
    classes = _inputs.classes_of(model)
    if not (isinstance(n, Integral) and n > 0):
        raise ValueError(f"n must be a positive whole number, not {n!r}.")
    pool = _inputs.as_texts(pool, model)
    pool = pool[first_of_each(pool) & (pool.str.strip() != "").to_numpy()]
    pool = pool[~model.seen(pool.tolist())] if len(pool) else pool
    if pool.empty:
        raise ValueError("There is nothing to suggest: every text is blank or labelled already.")

    margins = np.concatenate(
        [
            np.ptp(np.partition(model.predict_proba(batch), -2)[:, -2:], axis=1)
            for batch in _inputs.in_batches(pool, len(model.classes_))
        ]
    )
    rng = np.random.default_rng(random_state)
    doubtful = pool.iloc[np.lexsort((rng.random(len(pool)), margins))[: CANDIDATES * n]]
    chosen = doubtful.iloc[representatives(model.features(doubtful.tolist()), n, rng)]
    probabilities = model.predict_proba(chosen.tolist())
    labels = classes.labels[probabilities.argmax(axis=1)]
    return chosen.to_frame("text").assign(label=labels, probability=probabilities.max(axis=1))


def representatives(features: Any, n: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Up to n row numbers: the most central row of each cluster, the largest cluster's first."""
    if (n_rows := features.shape[0]) <= n:
        return np.arange(n_rows)
    if sparse.issparse(features):  # KMeans takes only 32-bit indices
        parts = (features.data, features.indices.astype(np.int32), features.indptr.astype(np.int32))
        features = sparse.csr_array(parts, features.shape)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # equal rows
        clusters = KMeans(n, max_iter=20, random_state=rng.integers(2**31)).fit(features)
    rows = pd.DataFrame({"cluster": clusters.labels_})
    rows["distance"] = clusters.transform(features).min(axis=1)
    groups = rows.groupby("cluster")
    # If equal rows leave some clusters empty, the second most central rows fill the batch.
    rank, size = groups["distance"].rank(method="first"), groups["cluster"].transform("size")
    return np.lexsort((-size, rank))[:n]


def suspects(
    model: Any,
    texts: Iterable[str],
    y: Any,
    *,
    probabilities: tuple[NDArray, NDArray] | None = None,
    random_state: Any = 0,
) -> pd.DataFrame:
    """The labels most likely to be wrong, worst first.

    Each text is judged by a copy of the model that was fitted without it or its near copies, which
    takes five fits. Those for which that prefers another label are ranked by the odds of the other
    against the given one. A mistake that is made consistently is learned, and is not found.

    Parameters
    ----------
    model
        A ``TextClassifier``, fitted or not. It is left as it is.
    texts, y
        The labelled texts.
    probabilities
        The classes (K,) and out-of-fold probabilities (N, K), if they are at hand already.

    Returns
    -------
    table
        The ``text``, its ``label`` and that label's ``probability``, then the ``likelier`` label
        and ``likelier_probability``, under the index of a Series, or else under positions.
    """
    rows = _inputs.as_texts(texts, model)
    columns, held_out = probabilities or out_of_fold(model, rows, y, random_state=random_state)
    classes = Classes.of(as_labels(columns))
    labels, names = _inputs.class_numbers(classes, y, len(rows)), classes.labels
    given, best = held_out[np.arange(len(rows)), labels], held_out.max(axis=1)
    table = rows.to_frame("text").assign(
        label=names[labels],
        probability=given,
        likelier=names[held_out.argmax(axis=1)],
        likelier_probability=best,
    )
    order = np.argsort(given / best, kind="stable")
    return table.iloc[order[((labels >= 0) & (given < best))[order]]]


def out_of_fold(
    model: Any,
    texts: Iterable[str],
    y: Any,
    *,
    at_least: int | None = None,
    random_state: Any = 0,
    **fit_params: Any,
) -> tuple[NDArray, NDArray[np.floating]]:
    """The classes (K,), and each text's probabilities (N, K) from a fit that did not see it.

    With ``at_least``, no more folds are fitted than give that many rows; the others hold NaN.
    """
    if not hasattr(model, "familiarity"):
        raise TypeError(f"model must be a TextClassifier, not a {type(model).__name__}.")
    rows = _inputs.as_texts(texts, model)
    y, groups = as_labels(y, len(rows)), text_groups(rows.tolist())
    if len(set(groups)) < 2:
        raise ValueError("Judging a label by the other texts needs at least two different texts.")
    paths, labels = paths_in(y)
    if fit_params.get("classes") is None:
        described = getattr(model, "descriptions_", {})
        fit_params["classes"] = described if described.keys() >= set(map(shown, paths)) else y
    rng = np.random.default_rng(random_state)
    folds = split(labels, groups, rng, keep_classes=False, enough=at_least)

    parts = []
    for fold in progress_bar("Folds", folds, show=model.progress):
        fitted = clone(model).set_params(progress=False)
        fitted.fit(rows.iloc[fold.seen].tolist(), y[fold.seen], **fit_params)
        parts.append(fitted.predict_proba(rows.iloc[fold.held].tolist()))
    probabilities = np.full((len(y), len(fitted.classes_)), np.nan)
    probabilities[np.concatenate([fold.held for fold in folds])] = np.vstack(parts)
    return fitted.classes_, probabilities


def first_of_each(texts: pd.Series) -> NDArray[np.bool_]:
    """Which texts (N,) are no copy or near copy of an earlier one."""
    return ~pd.Index(text_groups(texts.tolist())).duplicated()
