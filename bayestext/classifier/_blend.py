"""The classifier's model: a weighted sum of simple models, the weights chosen on held-out rows.

1. A text has one or two blocks of features, "words" and "meaning". A class's name has them too,
   and is trusted as far as the labelled texts resemble their own classes' names.
2. Each block gets a softmax regression and a generative model, with the names in their priors.
3. Unlabelled texts are divided among the classes by the blend so far, and counted by the
   generative models, a few times over (EM). The change that this makes is a term of its own.
4. All this is repeated in each fold, without its rows. Their real labels then choose each term's
   multiplier, so a term that does not help is dropped, and the sum is calibrated. A share of those
   labels may be put down to noise, so that a few wrong ones do not lower every probability.

Every term is linear, so the sum is too. The constants were chosen on validation splits of training
data, and serve every corpus.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from tqdm.auto import tqdm

from bayestext._core.fast import ENOUGH_HELD_OUT, FOLDS, MOST_HELD_OUT, QUIET_SECONDS
from bayestext._core.folds import fingerprints, fold_numbers
from bayestext._core.problem import Block, Problem
from bayestext._core.stacking import Belief, Calibration, calibrate
from bayestext.classifier import _terms as terms
from bayestext.classifier._terms import Linear, Models, Tally
from bayestext.softmax import center_classes, softmax
from bayestext.taxonomy import Taxonomy

Blocks = dict[str, Block]  # by "words" and "meaning"
Fitted = dict[tuple[str, str], Linear]  # by block, and by "softmax", "generative" or "pool"

# Before any label is seen, the terms in use divide TOTAL_TRUST in these proportions.
SHARES = {
    ("words", "softmax"): 0.18,
    ("words", "generative"): 0.2,
    ("meaning", "softmax"): 0.35,
    ("meaning", "generative"): 0.6,
}
TOTAL_TRUST = 1.35
DOUBT = 0.3  # the sd of a multiplier about its share
SIZE = "class size"
ROUNDS = 4  # of EM
BALANCE = 0.5  # how far EM holds the pool's mix of classes to the labels': 0 not at all, 1 fully


@dataclass(frozen=True, eq=False)
class Evidence:
    """All that the model learns from. Rows have a length of at most one."""

    taxonomy: Taxonomy
    names: Blocks  # each (K, D); empty if the names are not to be used
    labelled: Blocks  # each (N, D)
    labels: NDArray[np.intp]  # (N,)
    weights: NDArray[np.floating]  # (N,)
    pool: Blocks  # each (U, D)
    allowed: NDArray[np.bool_]  # (U, K) the classes that a text of the pool may belong to
    pool_weights: NDArray[np.floating]  # (U,)


class HeldOut(NamedTuple):
    """Calibrated predictions for labelled texts, each by a model that was fitted without it."""

    probabilities: NDArray[np.floating]  # (M, K)
    labels: NDArray[np.intp]  # (M,) the true class numbers


class Blend(NamedTuple):
    """The fitted model: the logits are the intercept plus each block times its weights."""

    weights: dict[str, NDArray[np.float32]]  # each (D, K)
    intercept: NDArray[np.floating]  # (K,)
    trust: dict[str, float]
    held_out: HeldOut


def fit(
    evidence: Evidence, without: Collection[str], rng: np.random.Generator, progress: bool
) -> Blend:
    """Fit the blend, less any of "softmax", "generative" and "noise"."""
    learner = _Learner(evidence, without)
    folds = held_out_folds(evidence, any(learner.name_trust.values()), rng)
    trainings = [*(seen for seen, _ in folds), np.arange(len(evidence.labels))]
    pooled = bool(len(evidence.allowed)) and "generative" not in without
    quiet = {} if progress else {"disable": True}  # left unset, TQDM_DISABLE has its say
    steps = len(trainings) * (1 + pooled)
    bar = tqdm(desc="Fitting", total=steps, delay=QUIET_SECONDS, miniters=0, leave=False, **quiet)
    with bar:
        fits: list[Fitted] = []
        for number, rows in enumerate(trainings):
            # A fold starts afresh, as another fold's weights have seen its held-out rows.
            start = fits[0] if 0 < number == len(folds) else {}
            fits.append(learner.from_labels(rows, start, lambda: bar.update(0)))
            bar.update()
        calibration = learner.calibrate(fits, folds)
        if pooled:
            for rows, fitted in zip(trainings, fits, strict=True):
                fitted |= learner.from_pool(rows, fitted, calibration.multipliers)
                bar.update()
            calibration = learner.calibrate(fits, folds)
    return learner.add_up(fits[-1], calibration)


def held_out_folds(
    evidence: Evidence, named: bool, rng: np.random.Generator
) -> list[tuple[NDArray, NDArray]]:
    """The training and held-out rows of as many folds as hold out enough.

    There are no more folds than a typical class has examples, so that all classes lose one at
    once, and a held-out text's own class is at no disadvantage. With one example a class, the
    names and the pool are thus judged alone.
    """
    labels = evidence.labels
    if not len(labels):
        return []
    n_folds = min(FOLDS, round(np.bincount(labels)[labels].mean()))
    copies = fingerprints(next(iter(evidence.labelled.values())))
    numbers = fold_numbers(labels, copies, rng, n_folds, keep_classes=not named)
    folds = []
    for fold in np.unique(numbers[numbers >= 0])[: -(-ENOUGH_HELD_OUT * n_folds // len(labels))]:
        held = np.flatnonzero(numbers == fold)
        folds.append((np.flatnonzero(numbers != fold), held[:: -(-len(held) // MOST_HELD_OUT)]))
    return folds


class _Learner:
    """The steps of a fit, each on chosen rows of the evidence."""

    def __init__(self, evidence: Evidence, without: Collection[str]):
        self.evidence, self.without = evidence, without
        labels, self.n_classes = evidence.labels, len(evidence.taxonomy.classes)
        # A class with no example may be new rather than rare, so no label counts against it.
        self.taught = np.bincount(labels, minlength=self.n_classes) > 0
        barred = np.where(self.taught, np.float32(0), np.float32(-50))
        offset = None if self.taught.all() else np.tile(barred, (len(labels), 1))
        self.problems: dict[str, Problem] = {}
        self.pool: Blocks = {}
        self.models: dict[str, Models] = {}
        self.name_trust: dict[str, float] = {}
        alike = None  # which names are alike: their meaning, which comes first, says it best
        for block in sorted(evidence.labelled):
            X, pool, origin = evidence.labelled[block], evidence.pool[block], None
            names = evidence.names.get(block, np.zeros((self.n_classes, X.shape[1]), np.float32))
            if block == "words":
                names, constants = sparse.csr_array(names).toarray(), terms.WORDS
            else:
                texts = np.vstack([X, pool])
                origin, constants = (texts if len(texts) else names).mean(axis=0), terms.MEANING
                X, pool, names = X - origin, pool - origin, names - names.mean(axis=0)
            problem = Problem((X,), labels, self.n_classes, evidence.weights, offset)
            trust = terms.trust_in_names(problem, names, constants) if evidence.names else 0.0
            alike = alike or (names, trust)
            prior = terms.class_prior(evidence.taxonomy, *alike, constants)
            self.problems[block], self.pool[block], self.name_trust[block] = problem, pool, trust
            self.models[block] = Models(constants, prior, trust * names, origin)

    def from_labels(self, rows: NDArray, start: Fitted, tick: Callable[[], object]) -> Fitted:
        """Each block's models."""
        fitted = {}
        for block, models in self.models.items():
            problem, key = self.problems[block].take(rows), (block, "softmax")
            if "softmax" not in self.without:
                fitted[key] = models.softmax(problem, start.get(key), tick)
            if "generative" not in self.without:
                fitted[block, "generative"] = models.generative(Tally.of(problem))
        return fitted

    def from_pool(self, rows: NDArray, fitted: Fitted, trust: dict[str, float]) -> Fitted:
        """What the pool adds to each generative model."""
        tallies = {block: Tally.of(problem.take(rows)) for block, problem in self.problems.items()}
        log_sizes, latest = self._log_sizes(rows), dict(fitted)

        def logits(kind: str) -> NDArray | float:
            keys = [key for key in latest if key[1] == kind]
            return sum(trust[_name(key)] * latest[key](self.pool[key[0]]) for key in keys)

        ruled_out = np.where(self.evidence.allowed, np.float32(0), np.float32(-np.inf))
        fixed = ruled_out + trust[SIZE] * log_sizes + logits("softmax")
        for _ in range(ROUNDS):
            guess = fixed + logits("generative")
            # Left alone, a class that gains texts gains words, and may swallow the pool.
            excess = np.log(softmax(guess).sum(axis=0) + 1e-3) - log_sizes
            shares = softmax(guess - BALANCE * excess)
            shares *= self.evidence.pool_weights[:, None]
            for block, models in self.models.items():
                tally = tallies[block].plus(self.pool[block], models.constants.pool * shares)
                latest[block, "generative"] = models.generative(tally)
        return {(b, "pool"): latest[b, "generative"].less(fitted[b, "generative"]) for b in tallies}

    def calibrate(self, fits: list[Fitted], folds: list[tuple[NDArray, NDArray]]) -> Calibration:
        """Choose the multipliers, given each fold's fit and then the fit to all rows."""
        unit = TOTAL_TRUST / sum(SHARES.get(key, 0) for key in fits[-1])
        nothing = np.empty((0, self.n_classes), np.float32)
        sizes = [np.tile(self._log_sizes(seen), (len(held), 1)) for seen, held in folds]
        beliefs, logits = {SIZE: Belief(0, DOUBT)}, {SIZE: np.vstack([nothing, *sizes])}
        for key in fits[-1]:
            block, kind = key
            share = SHARES[block, "generative" if kind == "pool" else kind]
            (X,) = self.problems[block].blocks
            parts = [fits[number][key](X[held]) for number, (_, held) in enumerate(folds)]
            beliefs[_name(key)] = Belief(unit * share, DOUBT, lowest=0)
            logits[_name(key)] = np.vstack([nothing, *parts])
        rows = np.concatenate([np.arange(0), *(held for _, held in folds)])
        labels, weights = self.evidence.labels[rows], self.evidence.weights[rows]
        among_taught = {name: term[:, self.taught] for name, term in logits.items()}
        places = self.taught.cumsum()[labels] - 1
        best = calibrate(among_taught, places, weights, beliefs, "noise" not in self.without)
        return replace(best, terms=logits, labels=labels)

    def add_up(self, fitted: Fitted, calibration: Calibration) -> Blend:
        """One linear map of the features as they were given."""
        trust, weights = dict(calibration.multipliers), {}
        intercept = trust[SIZE] * self._log_sizes(np.arange(len(self.evidence.labels)))
        for block, models in self.models.items():
            own = [(trust[_name(key)], model) for key, model in fitted.items() if key[0] == block]
            weights[block] = np.asarray(sum(share * model.weights for share, model in own))
            intercept += sum(share * model.intercept for share, model in own)
            if models.origin is not None:
                intercept -= models.origin @ weights[block]
            trust[_name((block, "names"))] = self.name_trust[block]
        trust = dict(sorted(trust.items())) | {"label noise": calibration.noise}
        held_out = HeldOut(softmax(calibration.logits(calibration.terms)), calibration.labels)
        return Blend(weights, intercept, trust, held_out)

    def _log_sizes(self, rows: NDArray) -> NDArray:
        sizes = np.bincount(self.evidence.labels[rows], self.evidence.weights[rows], self.n_classes)
        if self.taught.any():
            sizes[~self.taught] = sizes[self.taught].min()
        return center_classes(np.log(sizes + 1)).astype(np.float32)


def _name(key: tuple[str, str]) -> str:
    return ": ".join(key)
