"""The fit of ``TextClassifier``: a stack of simple models.

1. A text has one or two blocks of features, "words" and "meaning". A class's name has them too,
   and is trusted as far as the labelled texts resemble their own classes' names.
2. Each block gets a softmax regression and a generative model, with the names in their priors.
3. Unlabelled texts are divided among the classes by the stack so far, and counted by the
   generative models, a few times over (EM). The change that this makes is a term of its own.
4. All this is repeated in each fold, without its rows. Their real labels then choose each term's
   multiplier. A share of those labels may be put down to noise, so that a few wrong ones do not
   lower every probability.

Every term is linear, so their sum is too.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bayestext._core.folds import FOLDS, Fold, split, whole
from bayestext._core.problem import Problem
from bayestext._core.stacking import Belief, Linear, Stack, Term, size_term, stack
from bayestext._support.memory import refuse_if_too_large
from bayestext._support.progress import progress_bar
from bayestext.classifier import _settings
from bayestext.classifier._features import Features
from bayestext.classifier._models import (
    MeaningModels,
    Models,
    WordModels,
    class_covariance,
    trust_in_names,
)
from bayestext.softmax import softmax
from bayestext.taxonomy import Taxonomy

BARRED = -50  # a logit so low that no label counts against its class

type Terms = dict[tuple[str, str], Term]  # by block, and by "softmax", "generative" or "pool"


@dataclass(frozen=True, eq=False)
class Evidence:
    """All that the model learns from: N labelled texts, and a pool of U others."""

    features: Features
    tree: Taxonomy
    labels: NDArray[np.intp]  # (N,)
    weights: NDArray[np.floating]  # (N,)
    groups: NDArray[np.intp]  # (N,) shared by near copies
    allowed: NDArray[np.bool_]  # (U, K) the classes that a text of the pool may belong to
    pool_weights: NDArray[np.floating]  # (U,)


class Fit(NamedTuple):
    """The logits are the intercept, plus each block times its weights."""

    weights: dict[str, NDArray[np.float32]]  # each (D, K)
    intercept: NDArray[np.floating]  # (K,)
    trust: dict[str, float]
    stack: Stack


def fit(
    evidence: Evidence, without: Collection[str], rng: np.random.Generator, progress: bool
) -> Fit:
    """Fit the stack, less any of "softmax", "generative" and "noise"."""
    _check_memory(evidence)
    models = _models(evidence)
    problem = next(iter(models.values())).problem
    folds = _folds(evidence, any(block.name_trust for block in models.values()), rng)
    kinds = [kind for kind in ("softmax", "generative") if kind not in without]
    parts = {(name, k): getattr(models[name].settings, k) for name in models for k in kinds}
    noise = 0.0 if "noise" in without else _settings.USUAL_NOISE

    def term(name: str, kind: str, part: float, learn: Callable[[Fold], Linear]) -> Term:
        belief = Belief(_settings.TOTAL_TRUST * part / sum(parts.values()), _settings.DOUBT, 0)
        return Term(f"{name}: {kind}", belief, models[name].problem.X, learn)

    with progress_bar("Fitting", show=progress) as bar:
        sizes = size_term(problem, Belief(0, _settings.DOUBT))
        terms = {
            (name, kind): term(name, kind, part, partial(models[name].learn, kind, bar.update))
            for (name, kind), part in parts.items()
        }
        best = stack([sizes, *terms.values()], problem, folds, noise)
        if len(evidence.allowed) and "generative" in kinds:
            em = cache(partial(_from_pool, evidence, models, sizes, dict(terms), best, bar.update))
            for name in models:
                change = partial(lambda name, fold: em(fold)[name], name)
                terms[name, "pool"] = term(name, "pool", parts[name, "generative"], change)
            best = stack([sizes, *terms.values()], problem, folds, noise)
        return _add_up(models, sizes, terms, best)


def _add_up(models: dict[str, Models], sizes: Term, terms: Terms, best: Stack) -> Fit:
    """Fit each term to all the rows, and sum them into one map of the features as given."""
    everything = whole(sizes.X.shape[0])
    weights: dict = dict.fromkeys(models, 0)
    intercept = best.multipliers[sizes.name] * sizes.model(everything).intercept.astype(float)
    for (name, _), term in terms.items():
        multiplier, model = best.multipliers[term.name], term.model(everything)
        weights[name] += multiplier * model.weights
        intercept += multiplier * (model.intercept - models[name].origin @ model.weights)
    trust = best.multipliers | {f"{name}: names": models[name].name_trust for name in models}
    return Fit(weights, intercept, dict(sorted(trust.items())) | {"label noise": best.noise}, best)


def _models(evidence: Evidence) -> dict[str, Models]:
    """Each block's models, before they learn from any fold."""
    features, labels, n_classes = evidence.features, evidence.labels, len(evidence.tree.classes)
    # A class with no example may be new rather than rare, so it is kept out of the likelihood.
    barred = np.where(np.isin(range(n_classes), labels), np.float32(0), np.float32(BARRED))
    offset = np.tile(barred, (len(labels), 1)) if barred.any() else None
    kinds = {
        "meaning": (MeaningModels, _settings.MEANING),
        "words": (WordModels, _settings.WORDS),
    }
    models: dict[str, Models] = {}
    for name in (name for name in kinds if name in features.labelled):
        (kind, settings), X, pool = kinds[name], features.labelled[name], features.pool[name]
        names = features.names.get(name, np.zeros((n_classes, X.shape[1]), np.float32))
        if name == "meaning":
            texts = np.vstack([X, pool])
            origin = (texts if len(texts) else names).mean(axis=0)
            X, pool, names = X - origin, pool - origin, names - names.mean(axis=0)
        else:
            origin, names = np.zeros(X.shape[1], np.float32), sparse.csr_array(names).toarray()
        problem = Problem(X, labels, n_classes, evidence.weights, offset)
        trust = trust_in_names(problem, names, settings) if features.names else 0.0
        if not models:  # so their meaning, where there is an encoder, says which names are alike
            covariance = class_covariance(evidence.tree, names, trust)
        models[name] = kind(settings, problem, pool, origin, covariance, names, trust)
    return models


def _folds(evidence: Evidence, named: bool, rng: np.random.Generator) -> list[Fold]:
    """No more folds than a typical class has examples.

    All classes then lose one at once, and a held-out text's own class is at no disadvantage. With
    one example a class, the names and the pool are thus judged alone.
    """
    labels = evidence.labels
    if not len(labels):
        return []
    distinct = labels[np.unique(evidence.groups, return_index=True)[1]]
    n_folds = min(FOLDS, round(np.bincount(distinct)[distinct].mean()))
    enough = _settings.ENOUGH_HELD_OUT
    return split(labels, evidence.groups, rng, n_folds, keep_classes=not named, enough=enough)


def _from_pool(
    evidence: Evidence,
    models: dict[str, Models],
    sizes: Term,
    terms: Terms,
    so_far: Stack,
    tick: Callable[[], object],
    fold: Fold,
) -> dict[str, Linear]:
    """What the unlabelled texts change in each block's generative model, by EM."""
    fitted = {key: term.model(fold) for key, term in terms.items()}

    def logits(kind: str) -> NDArray | float:
        return sum(
            so_far.multipliers[terms[name, kind].name] * fitted[name, kind](models[name].pool)
            for name in models
            if (name, kind) in terms
        )

    log_sizes = sizes.model(fold).intercept
    ruled_out = np.where(evidence.allowed, np.float32(0), np.float32(-np.inf))
    fixed = ruled_out + so_far.multipliers[sizes.name] * log_sizes + logits("softmax")
    tallies = {name: block.tally(fold.seen) for name, block in models.items()}
    for _ in range(_settings.ROUNDS):
        guess = fixed + logits("generative")
        # Left alone, a class that gains texts gains words, and may swallow the pool.
        excess = np.log(softmax(guess).sum(axis=0) + 1e-3) - log_sizes
        shares = softmax(guess - _settings.BALANCE * excess)
        shares *= evidence.pool_weights[:, None]
        for name, block in models.items():
            tally = tallies[name].plus(block.pool, block.settings.pool * shares)
            fitted[name, "generative"] = block.generative(tally)
        tick()
    return {n: fitted[n, "generative"].less(terms[n, "generative"].model(fold)) for n in models}


def _check_memory(evidence: Evidence) -> None:
    """Refuse a fit that is too large, by a count of its float32 tables with a column a class."""
    (n_pool, n_classes), n_rows = evidence.allowed.shape, len(evidence.labels)
    n_features = sum(X.shape[1] for X in evidence.features.labelled.values())
    n_folds = min(FOLDS, np.ceil(FOLDS * _settings.ENOUGH_HELD_OUT / max(n_rows, 1)))
    table_rows = (
        16 * n_features  # the search's history and gradients
        + (n_folds + 1) * (3 if n_pool else 2) * n_features  # each fit's terms
        + 6 * (n_pool + n_rows)  # logits and probabilities
        + 20 * n_classes  # the class covariances and their axes
    )
    what = f"A fit of {n_classes:,} classes and {n_features:,} features"
    advice = "Merge the rarest classes, or use fewer or shorter texts."
    refuse_if_too_large(4 * n_classes * table_rows, what, advice)
