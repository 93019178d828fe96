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
from tqdm.auto import tqdm

from bayestext._core.folds import fold_numbers
from bayestext._support.checks import as_labels
from bayestext.decisions import _inputs
from bayestext.text import Tfidf

CANDIDATES = 8  # doubtful texts for each one suggested


def suggest(model: Any, pool: Iterable[str], n: int, *, random_state: Any = 0) -> pd.DataFrame:
    """A varied batch of texts to label next, best first.

    A text's *margin* is the gap between its two largest probabilities. The texts with the
    smallest margins are clustered into n groups, and the most central of each is chosen, the
    largest group's first. Blank texts, repeats and copies of training texts are passed over, so a
    small pool may give fewer than n. It is no random sample: do not score or calibrate on it.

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
    _inputs.check_model(model)
    if not (isinstance(n, Integral) and n > 0):
        raise ValueError(f"n must be a positive whole number, not {n!r}.")
    pool = _inputs.as_texts(pool)
    keys = _keys(pool)
    pool = pool[~keys.duplicated().to_numpy() & (keys != "").to_numpy()]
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
    labels = _inputs.class_labels(model.classes_)[probabilities.argmax(axis=1)]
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

    Each text is judged by a copy of the model that was fitted without it or its repeats, which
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
    rows = _inputs.as_texts(texts)
    classes, held_out = probabilities or out_of_fold(model, rows, y, random_state=random_state)
    labels, names = _inputs.class_numbers(classes, y, len(rows)), _inputs.class_labels(classes)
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
    rows, y = _inputs.as_texts(texts), as_labels(y)
    paths, keys = _inputs.read_paths(y, len(rows)), _keys(rows)
    if keys.nunique() < 2:
        raise ValueError("Judging a label by the other texts needs at least two different texts.")
    labels, distinct = pd.factorize(_inputs.shown(paths))
    if fit_params.get("classes") is None:
        described = getattr(model, "descriptions_", {})
        fit_params["classes"] = described if described.keys() >= set(distinct) else y
    rng = np.random.default_rng(random_state)
    folds = fold_numbers(labels, keys.factorize()[0], rng, keep_classes=False)
    enough = np.searchsorted(np.bincount(folds).cumsum(), min(at_least or len(y), len(y))) + 1

    parts = []
    for fold in tqdm(range(enough), "Folds", disable=None if model.progress else True):
        held = folds == fold
        fitted = clone(model).set_params(progress=False)
        fitted.fit(rows[~held].tolist(), y[~held], **fit_params)
        parts.append(fitted.predict_proba(rows[held].tolist()))
    probabilities = np.full((len(y), len(fitted.classes_)), np.nan)
    probabilities[np.argsort(folds, kind="stable")[: sum(map(len, parts))]] = np.vstack(parts)
    return fitted.classes_, probabilities


def _keys(texts: pd.Series) -> pd.Series:
    """A string for each text that its repeats share, whatever their case and punctuation."""
    tokens = Tfidf().tokens
    return texts.map(lambda text: " ".join(tokens(text)) or text.strip())
