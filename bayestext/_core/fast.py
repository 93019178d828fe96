"""The fast fit: a posterior mode, stacked with naive Bayes on held-out rows.

1. Word d's prior scale falls with its document frequency, as ``(df + 1) ** -rarity``.
2. The prediction is the softmax of a stack of the terms in ``BELIEFS``.
3. The held-out rows also choose ``rarity``, and whether rows are scaled to length one.

The constants were chosen on validation splits of training data, and serve every corpus.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from bayestext._core.copies import fingerprints, row_groups
from bayestext._core.folds import FOLDS, Fold, split, whole
from bayestext._core.gaussian import Gaussian
from bayestext._core.mode import find_mode
from bayestext._core.naive_bayes import naive_bayes
from bayestext._core.prior import Prior
from bayestext._core.problem import (
    Block,
    Problem,
    document_frequencies,
    squares,
    with_values,
)
from bayestext._core.stacking import MOST_HELD_OUT, Belief, Stack, Term, add_up, size_term, stack
from bayestext._support.memory import refuse_if_too_large
from bayestext._support.progress import progress_bar
from bayestext.softmax import center_classes, softmax

LEAF_SCALE = 6.0
INNER_SCALE = 5.0  # of all the levels above the leaves together
CONSTANT = 0.5  # the intercept's scale, as a share of a typical row's
RARITIES = (0.15, 0.3, 0.45)
SMOOTHING = 0.01  # of naive Bayes
FEWEST_HELD_OUT, ENOUGH_HELD_OUT = 20, 2000
ROUGH = 1e-3  # the tolerance of a fold's search
HEAVIEST = 5  # the most that a row counts in stacking, against its class's median
BELIEFS = {
    "mode": Belief(mean=1, lowest=0.01),  # the centred logits at the mode
    "bend": Belief(lowest=0),  # their arcsinh, which stretches small logits more than large ones
    "class size": Belief(),
    # Once a document is classified, the mode learns nothing from its other words. This term does.
    "naive Bayes": Belief(lowest=0),
}


def level_scales(depth: int) -> list[float]:
    """The prior's fixed scale at each level of a tree, top first."""
    return [INNER_SCALE / (depth - 1) ** 0.5 for _ in range(depth - 1)] + [LEAF_SCALE]


class Design(NamedTuple):
    """The map from X to a model's features."""

    seen: NDArray[np.bool_]  # (D,) the columns that count towards a row's length
    unit_rows: bool

    def __call__(self, X: sparse.csr_array) -> sparse.csr_array:
        if not self.unit_rows:
            return X
        lengths = np.sqrt(squares(X) @ self.seen)
        lengths[lengths == 0] = 1
        return with_values(X, X.data / np.repeat(lengths, np.diff(X.indptr)))


class Model(NamedTuple):
    """A softmax regression, or naive Bayes."""

    design: Design
    weights: NDArray[np.float32]  # (D, K)
    intercept: NDArray[np.float32] | float = 0.0

    def __call__(self, X: sparse.csr_array) -> NDArray[np.floating]:
        return center_classes(self.design(X).astype(np.float32) @ self.weights + self.intercept)


class FastFit(NamedTuple):
    """The stack's parts, and the weights' approximate posterior before stacking."""

    design: Design
    gaussian: Gaussian
    log_sizes: NDArray[np.floating]  # (K,)
    naive_bayes: Model | None
    multipliers: dict[str, float]

    def predict_proba(self, X: sparse.csr_array) -> NDArray[np.floating]:
        """Calibrated probabilities (N, K)."""
        weights = self.gaussian.mode
        mode = Model(self.design, weights[:-1], weights[-1])(X).astype(float)
        terms = {"mode": mode, "bend": np.arcsinh(mode), "class size": self.log_sizes}
        if self.naive_bayes:
            terms["naive Bayes"] = self.naive_bayes(X)
        return softmax(add_up(self.multipliers, terms))


class Settings(NamedTuple):
    """What the held-out rows choose, besides the multipliers."""

    unit_rows: bool
    rarity: float

    def apply(self, problem: Problem) -> tuple[Design, Problem, NDArray]:
        """The softmax model's design, its problem, and the prior's scales (D + 1,)."""
        df = document_frequencies(problem.X)
        design, scales = Design(df > 0, self.unit_rows), (df + 1.0) ** -self.rarity
        X = design(problem.X)
        scales /= np.sqrt(np.mean(squares(X) @ scales**2)) or 1.0  # so a typical row has length one
        return design, replace(problem, X=X), np.append(scales, CONSTANT)


def fit(
    problem: Problem,
    prior: Prior,
    rng: np.random.Generator,
    blend: bool = True,
    progress: bool = False,
) -> FastFit:
    """Choose the settings on held-out folds of a sparse problem, then refit on all its rows."""
    problem = _distinct_rows(problem)
    X, everything, covariance = problem.X, whole(len(problem.labels)), prior.covariance()
    folds = split(problem.labels, row_groups(X), rng, enough=ENOUGH_HELD_OUT)
    if sum(len(fold.held) for fold in folds) < FEWEST_HELD_OUT:
        folds = []
    _check_memory(problem, len(folds))
    # One message that was copied a thousand times must not decide the stack alone.
    usual = pd.Series(problem.weights).groupby(problem.labels).transform("median").to_numpy()
    capped = replace(problem, weights=np.minimum(problem.weights, HEAVIEST * usual))
    sizes, bayes = size_term(capped, BELIEFS["class size"]), bayes_term(problem)
    others = [sizes, bayes] if blend and folds else [sizes]
    latest: dict[tuple[Fold, bool], NDArray] = {}  # each fold's mode, where its next search starts

    def validate(settings: Settings) -> Stack:
        def learn(fold: Fold) -> Model:
            design, part, scales = settings.apply(problem.take(fold.seen))
            start = latest.pop((fold, settings.unit_rows), None)
            mode = find_mode(part, covariance, scales, start, ROUGH, bar.update)
            latest[fold, settings.unit_rows] = mode
            return Model(design, mode[:-1], mode[-1])

        return stack([*mode_terms(X, learn), *others], capped, folds)

    with progress_bar("Fitting", show=progress) as bar:
        settings, best = _choose(X, validate)
        design, all_rows, scales = settings.apply(problem)
        start = latest[folds[0], settings.unit_rows] if folds else None
        latest.clear()
        mode = find_mode(all_rows, covariance, scales, start, tick=bar.update)
        gaussian = Gaussian.around(mode, all_rows, prior, scales, rng)
    counted = bayes.model(everything) if bayes in others else None
    return FastFit(design, gaussian, sizes.model(everything).intercept, counted, best.multipliers)


def mode_terms(X: Block, learn: Callable[[Fold], Any]) -> list[Term]:
    """The two terms that a softmax model gives: its centred logits, and their arcsinh."""
    mode = Term("mode", BELIEFS["mode"], X, learn)

    def bent(fold: Fold) -> Callable:
        return lambda rows: np.arcsinh(mode.model(fold)(rows))

    return [mode, Term("bend", BELIEFS["bend"], X, bent)]


def bayes_term(problem: Problem) -> Term:
    """Naive Bayes on rows of length one. A column with a negative value is no count: it is out."""

    def learn(fold: Fold) -> Model:
        part = problem.take(fold.seen)
        countable = document_frequencies(part.X) > 0
        countable[part.X.indices[part.X.data < 0]] = False
        design = Design(countable, unit_rows=True)
        totals = part.class_totals(design(part.X))
        totals[~countable] = 0
        return Model(design, naive_bayes(totals, SMOOTHING))

    return Term("naive Bayes", BELIEFS["naive Bayes"], problem.X, learn)


def _distinct_rows(problem: Problem) -> Problem:
    """The problem with equal rows merged into one weighted row.

    The rows are sorted, so the fit depends neither on their order nor on how they were counted.
    """
    rows = pd.DataFrame({"label": problem.labels, "print": fingerprints(problem.X)})
    rows = rows.assign(weight=problem.weights).query("weight > 0").reset_index()
    merged = rows.groupby(["label", "print"]).agg({"index": "first", "weight": "sum"})
    return replace(problem.take(merged["index"].to_numpy()), weights=merged["weight"].to_numpy())


def _choose(X: sparse.csr_array, validate: Callable[[Settings], Stack]) -> tuple[Settings, Stack]:
    """Try each change of the settings in turn, and keep those that lower the held-out loss."""
    # Text is sparse, and is best read whatever its length; other data may need its lengths.
    like_text = X.nnz < 0.6 * X.shape[0] * np.count_nonzero(document_frequencies(X))
    settings = Settings(unit_rows=like_text, rarity=0.0)
    best, lengths = validate(settings), squares(X).sum(axis=1)
    if not np.allclose(lengths[lengths > 0], lengths.max(), rtol=1e-3, atol=0):
        changed = settings._replace(unit_rows=not like_text)
        if (other := validate(changed)).loss < best.loss:
            settings, best = changed, other
    for rarity in RARITIES:
        changed = settings._replace(rarity=rarity)
        other = validate(changed)
        worth_going_on = other.loss < 0.97 * best.loss
        if other.loss < best.loss:
            settings, best = changed, other
        if not worth_going_on:
            break
    return settings, best


def _check_memory(problem: Problem, n_folds: int) -> None:
    """Refuse a fit that is too large, by a count of its float32 tables with a column a class."""
    X, n_classes = problem.X, problem.n_classes
    (n_rows, n_words), df = X.shape, document_frequencies(X)
    searched = np.count_nonzero(df > 1) + min(np.count_nonzero(df == 1), n_rows)
    held_out = min(n_rows, max(2 * ENOUGH_HELD_OUT, min(n_rows / FOLDS, MOST_HELD_OUT)))
    table_rows = (
        20 * searched  # the search's history and gradients
        + (2 + 2 * n_folds) * n_words  # each fold's two models, and the final ones
        + 6 * held_out  # the terms' logits
        + 6 * n_classes  # the class covariance and its axes
    )
    advice = "Keep fewer words (min_df or max_words), or merge the rarest classes."
    if n_classes > n_rows / 2:
        advice = f"Most classes have one example: is y a column of IDs? {advice}"
    copies_of_X = 85 * X.nnz
    what = f"A fit of {n_classes:,} classes and {n_words:,} words"
    refuse_if_too_large(4 * n_classes * table_rows + copies_of_X, what, advice)
