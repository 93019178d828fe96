"""The fast fit: a posterior mode, calibrated on held-out rows.

1. Word d's prior scale falls with its document frequency, as ``(df + 1) ** -rarity``.
2. The prediction is the softmax of a weighted sum of the terms in ``BELIEFS``, whose multipliers
   are fitted on held-out rows.
3. The same rows choose ``rarity``, and whether rows are scaled to length one.

The constants were chosen on validation splits of training data, and serve every corpus.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from tqdm import tqdm

from bayestext._core.compute import Floats
from bayestext._core.folds import fingerprints, fold_numbers
from bayestext._core.gaussian import Gaussian
from bayestext._core.mode import find_mode
from bayestext._core.naive_bayes import NaiveBayes, countable, unit_rows
from bayestext._core.prior import Prior
from bayestext._core.problem import (
    Block,
    Problem,
    document_frequencies,
    logits,
    squares,
    with_intercept,
)
from bayestext._core.stacking import Belief, Calibration, Terms, calibrate
from bayestext._support.memory import refuse_if_too_large
from bayestext.softmax import center_classes, softmax

LEAF_SCALE = 6.0
INNER_SCALE = 5.0  # of all the levels above the leaves together
CONSTANT = 0.5  # the intercept's scale, as a share of a typical row's
RARITIES = (0.15, 0.3, 0.45)
FOLDS = 5
FEWEST_HELD_OUT, ENOUGH_HELD_OUT, MOST_HELD_OUT = 20, 2000, 10_000
HEAVIEST = 5  # the most that a row counts in calibration, against its class's median
QUIET_SECONDS = 3  # before the progress bar appears
BAR = {"bar_format": "Fitting {l_bar}{bar}| {elapsed}", "miniters": 0, "mininterval": 0.5}
BELIEFS = {
    "mode": Belief(mean=1, lowest=0.01),  # the centred logits at the mode
    "bend": Belief(lowest=0),  # their arcsinh, which stretches small logits more than large ones
    "class size": Belief(),  # log(size + 1)
    # Once a document is classified, the mode learns nothing from its other words. This term does.
    "naive Bayes": Belief(lowest=0),
}


def level_scales(depth: int) -> list[float]:
    """The prior's fixed scale at each level of a tree, top first."""
    return [INNER_SCALE / (depth - 1) ** 0.5 for _ in range(depth - 1)] + [LEAF_SCALE]


def mode_terms(logits: NDArray) -> Terms:
    """The two terms that a softmax model's logits (N, K) give."""
    centred = center_classes(logits)
    return {"mode": centred, "bend": np.arcsinh(centred)}


class Design(NamedTuple):
    """The map from X to the softmax model's blocks."""

    seen: NDArray[np.bool_]  # (D,) whether training used the word
    unit_rows: bool

    def blocks(self, X: sparse.csr_array) -> tuple[Block, ...]:
        """The words (N, D) and the constant (N, 1)."""
        return with_intercept(unit_rows(X, self.seen) if self.unit_rows else X)


@dataclass(frozen=True, eq=False)
class FastFit:
    """A posterior for one sparse block. Its weights are those before calibration."""

    design: Design
    gaussian: Gaussian
    log_sizes: NDArray[np.floating]  # (K,)
    naive_bayes: NaiveBayes | None
    calibration: Calibration
    held_out: tuple[NDArray[np.intp], ...]  # each fold's rows, in the calibration's order

    def terms(self, X: sparse.csr_array) -> Terms:
        """The calibration's terms for new rows."""
        others = {"naive Bayes": self.naive_bayes.logits(X)} if self.naive_bayes else {}
        own = mode_terms(self.gaussian.logits(self.design.blocks(X)))
        return {**own, "class size": self.log_sizes, **others}

    def predict_proba(self, blocks: Sequence[Block]) -> NDArray[np.floating]:
        """Calibrated probabilities (N, K)."""
        return softmax(self.calibration.logits(self.terms(*blocks)))

    def mean(self) -> NDArray[np.floating]:
        """The mean weights (D + 1, K), the intercepts last."""
        return self.gaussian.mean()

    def intervals(self, columns: NDArray, classes: NDArray, probability: float) -> dict:
        """The chosen weights' approximate intervals."""
        return self.gaussian.intervals(columns, classes, probability)


class Settings(NamedTuple):
    """What the held-out rows choose, besides the multipliers."""

    unit_rows: bool
    rarity: float

    def apply(self, problem: Problem, prior: Prior) -> tuple[Design, Problem, Prior]:
        """The softmax model of a problem. Its scales give the rows a mean squared length of one."""
        df = document_frequencies(*problem.blocks)
        design, scales = Design(df > 0, self.unit_rows), (df + 1.0) ** -self.rarity
        blocks = design.blocks(*problem.blocks)
        scales /= np.sqrt(np.mean(squares(blocks[0]) @ scales**2)) or 1.0
        prior = replace(prior, column_scales=(scales, CONSTANT))
        return design, replace(problem, blocks=blocks), prior


def distinct_rows(problem: Problem, prints: NDArray) -> tuple[Problem, NDArray[np.intp]]:
    """The problem with copies merged into one weighted row, and where its rows came from.

    The rows are sorted, so the fit depends neither on their order nor on how they were counted.
    """
    order = np.lexsort((prints, problem.labels))
    order = order[problem.weights[order] > 0]
    prints, labels = prints[order], problem.labels[order]
    first = np.flatnonzero(np.r_[True, (prints[1:] != prints[:-1]) | (labels[1:] != labels[:-1])])
    weights = np.add.reduceat(problem.weights[order], first)
    return replace(problem.take(order[first]), weights=weights), order[first]


def held_out_folds(
    labels: NDArray[np.intp], groups: NDArray, rng: np.random.Generator
) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """The training and held-out rows of as many stratified folds as hold out enough."""
    numbers = fold_numbers(labels, groups, rng, FOLDS)
    if (n_rows := np.count_nonzero(numbers >= 0)) < FEWEST_HELD_OUT:
        return []
    folds = []
    for fold in np.unique(numbers[numbers >= 0])[: -(-ENOUGH_HELD_OUT * FOLDS // n_rows)]:
        held = np.flatnonzero(numbers == fold)
        folds.append((np.flatnonzero(numbers != fold), held[:: -(-len(held) // MOST_HELD_OUT)]))
    return folds


def bytes_needed(problem: Problem, n_folds: int) -> float:
    """About the most memory that a fit takes at once."""
    (X,), n_classes = problem.blocks, problem.n_classes
    df = document_frequencies(X)
    searched = np.count_nonzero(df > 1) + min(np.count_nonzero(df == 1), X.shape[0])
    held_out = min(X.shape[0], max(2 * ENOUGH_HELD_OUT, min(X.shape[0] / FOLDS, MOST_HELD_OUT)))
    floats = 20 * searched + (2 + n_folds) * X.shape[1] + 6 * held_out + 6 * n_classes
    return 4 * n_classes * floats + 85 * df.sum()


def fit(
    problem: Problem,
    prior: Prior,
    rng: np.random.Generator,
    blend: bool = True,
    progress: bool = False,
) -> FastFit:
    """Choose the settings on held-out folds of one sparse block, then refit on all its rows."""
    prints = fingerprints(*problem.blocks)
    problem, origins = distinct_rows(problem, prints)
    (X,), folds = problem.blocks, held_out_folds(problem.labels, prints[origins], rng)
    refuse_if_too_large(
        bytes_needed(problem, len(folds)),
        f"A fit of {problem.n_classes:,} classes and {X.shape[1]:,} words",
        "Most classes have one example: is y a column of IDs? "
        * (problem.n_classes > X.shape[0] / 2)
        + "Keep fewer words (min_df or max_words), or merge the rarest classes.",
    )
    # One message that was copied a thousand times must not decide the calibration alone.
    usual = pd.Series(problem.weights).groupby(problem.labels).transform("median").to_numpy()
    capped = replace(problem, weights=np.minimum(problem.weights, HEAVIEST * usual))
    log_sizes = center_classes(np.log(capped.class_sizes + 1))
    blend = blend and bool(folds) and bool(countable(X).any())
    others = {"class size": log_sizes}
    if blend:
        parts = [NaiveBayes.learn(problem.take(seen)).logits(X[held]) for seen, held in folds]
        others["naive Bayes"] = np.vstack(parts)
    held_out = np.concatenate([held for _, held in folds] or [np.arange(0)])
    latest: dict[tuple[int, bool], Floats] = {}  # each fold's mode, where its next search starts

    def validate(settings: Settings) -> Calibration:
        parts = [np.empty((0, problem.n_classes), np.float32)]
        for fold, (seen, held) in enumerate(folds):
            design, part, scaled = settings.apply(problem.take(seen), prior)
            key = fold, settings.unit_rows
            latest[key] = find_mode(part, scaled, latest.pop(key, None), 1e-3, tick)
            parts.append(logits(design.blocks(X[held]), latest[key]))
            bar.update()
        terms = {**mode_terms(np.vstack(parts)), **others}
        return calibrate(terms, problem.labels[held_out], capped.weights[held_out], BELIEFS)

    def tick() -> None:
        bar.update(0)

    quiet = {} if progress else {"disable": True}  # left unset, TQDM_DISABLE has its say
    most = len(folds) * (2 + len(RARITIES)) + 1
    with tqdm(total=most, delay=QUIET_SECONDS, **BAR, **quiet) as bar:
        settings, calibration = _choose(X, validate)
        design, whole, scaled = settings.apply(problem, prior)
        start = latest.pop((0, settings.unit_rows), None)
        latest.clear()
        gaussian = Gaussian.around(find_mode(whole, scaled, start, tick=tick), whole, scaled, rng)
        bar.update(most - bar.n)
    naive_bayes = NaiveBayes.learn(problem) if blend else None
    rows = tuple(origins[held] for _, held in folds)
    return FastFit(design, gaussian, log_sizes, naive_bayes, calibration, rows)


def _choose(
    X: sparse.csr_array, validate: Callable[[Settings], Calibration]
) -> tuple[Settings, Calibration]:
    """Try each change of the settings in turn, and keep those that lower the held-out loss."""
    # Text is sparse, and is best read whatever its length; other data may need its lengths.
    settings = Settings(X.nnz < X.shape[0] * np.count_nonzero(document_frequencies(X)) * 0.6, 0.0)
    best, lengths = validate(settings), squares(X).sum(axis=1)
    if not np.allclose(lengths[lengths > 0], lengths.max(), rtol=1e-3, atol=0):
        changed = settings._replace(unit_rows=not settings.unit_rows)
        if (other := validate(changed)).loss < best.loss:
            settings, best = changed, other
    for rarity in RARITIES:
        other = validate(changed := settings._replace(rarity=rarity))
        gain = (best.loss - other.loss) / max(best.loss, 1e-9)
        if gain > 0:
            settings, best = changed, other
        if gain < 0.03:
            break
    return settings, best
