"""Stacking: logits as a weighted sum of several models' own, weighed on held-out rows.

A term that does not help gets no weight, and the sum comes out calibrated.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from bayestext._core.folds import Fold
from bayestext._core.problem import Block, Problem
from bayestext.softmax import center_classes, softmax

MOST_HELD_OUT = 10_000  # of one fold's rows: more would only take time and memory

type Logits = Mapping[str, NDArray[np.floating]]  # by term, each (N, K)


class Belief(NamedTuple):
    """A multiplier's normal prior, which keeps it sane when rows are few, and its lower bound."""

    mean: float = 0.0
    sd: float = 1.0
    lowest: float = -np.inf


class Linear(NamedTuple):
    """The model ``logits = X @ weights + intercept``."""

    weights: NDArray[np.float32]  # (D, K)
    intercept: NDArray[np.float32]  # (K,)

    def __call__(self, X: Block) -> NDArray[np.floating]:
        return X @ self.weights + self.intercept

    def less(self, other: Self) -> Self:
        """The model of the difference of the logits."""
        return type(self)(self.weights - other.weights, self.intercept - other.intercept)


class Term:
    """One voice in a stack: a way to learn a model in any fold.

    ``learn(fold)`` returns a function from rows of X (N, D) to their logits. ``model(fold)`` is the
    same, but learns only once.
    """

    def __init__(self, name: str, belief: Belief, X: Block, learn: Callable[[Fold], Any]):
        self.name, self.belief, self.X, self.model = name, belief, X, cache(learn)


class Stack(NamedTuple):
    """Each term's multiplier, and how the sum did on the M held-out rows."""

    multipliers: dict[str, float]
    noise: float  # the share of the labels that look drawn at random
    loss: float  # the rows' total log-loss, and the beliefs' penalty
    logits: NDArray[np.floating]  # (M, K)
    labels: NDArray[np.intp]  # (M,)


def size_term(problem: Problem, belief: Belief) -> Term:
    """The logarithm of each class's size, which is the same for every row.

    A class with no example at all may be new rather than rare, so it counts as the smallest.
    """
    taught = problem.class_sizes > 0

    def learn(fold: Fold) -> Linear:
        sizes = np.bincount(problem.labels[fold.seen], problem.weights[fold.seen], len(taught))
        if taught.any():
            sizes[~taught] = sizes[taught].min()
        log_sizes = center_classes(np.log(sizes + 1)).astype(np.float32)
        return Linear(np.empty((0, len(taught)), np.float32), log_sizes)

    return Term("class size", belief, np.empty((len(problem.labels), 0), np.float32), learn)


def add_up(multipliers: Mapping[str, float], logits: Logits) -> NDArray[np.floating]:
    """The stack's logits (N, K), given each term's."""
    return np.asarray(sum(multiplier * logits[name] for name, multiplier in multipliers.items()))


def stack(
    terms: Sequence[Term], problem: Problem, folds: Sequence[Fold], usual_noise: float = 0.0
) -> Stack:
    """Learn each term in each fold, and weigh them by what they say of the held-out rows."""
    rows = [fold.held[:: 1 + len(fold.held) // MOST_HELD_OUT] for fold in folds]
    logits = {}
    for term in terms:
        parts = [term.model(fold)(term.X[held]) for fold, held in zip(folds, rows, strict=True)]
        logits[term.name] = np.vstack([np.empty((0, problem.n_classes), np.float32), *parts])
    held = np.concatenate([np.arange(0), *rows])
    labels, beliefs = problem.labels[held], {term.name: term.belief for term in terms}

    # No label counts against a class that has no example, so only the others are compared.
    taught = problem.class_sizes > 0
    among_taught = {name: table[:, taught] for name, table in logits.items()}
    places = taught.cumsum()[labels] - 1
    best = weigh(among_taught, places, problem.weights[held], beliefs, usual_noise)
    return best._replace(logits=add_up(best.multipliers, logits), labels=labels)


def weigh(
    logits: Logits,
    labels: NDArray[np.intp],
    weights: NDArray,
    beliefs: Mapping[str, Belief],
    usual_noise: float = 0.0,
) -> Stack:
    """The most probable multipliers, given the labels (M,) and weights (M,) of held-out rows.

    A heavy row is still one piece of evidence, so only the weights' proportions count. With a
    ``usual_noise``, an unknown share of the labels is random, and the logits describe the rest.
    That share's prior is exponential, with this mean.
    """
    means, sds, lowest = np.array([beliefs[name] for name in logits]).T
    if not weights.any():
        multipliers = dict(zip(logits, means.tolist(), strict=True))
        return Stack(multipliers, 0.0, 0.0, add_up(multipliers, logits), labels)
    stacked = np.array(list(logits.values()), np.float32)  # (terms, M, K)
    rows, shares, chance = np.arange(len(labels)), weights / weights.sum(), 1 / stacked.shape[2]
    counts = (shares / (shares @ shares)).astype(np.float32)  # in all, the effective sample size

    def objective(point: NDArray) -> tuple[float, NDArray]:
        """A point holds the multipliers, and then the log of the noise over the usual noise."""
        multipliers, ratio = point[:-1], np.exp(point[-1])
        noise = usual_noise * ratio
        residuals = softmax(np.tensordot(multipliers.astype(np.float32), stacked, 1))
        own = residuals[rows, labels].astype(float) + 1e-30
        mixed = (1 - noise) * own + noise * chance
        residuals[rows, labels] -= 1
        residuals *= (counts * (1 - noise) * own / mixed).astype(np.float32)[:, None]
        shift = (multipliers - means) / sds
        loss = -counts @ np.log(mixed) + shift @ shift / 2 + ratio
        by_multipliers = np.tensordot(stacked, residuals, 2) + shift / sds
        return loss, np.r_[by_multipliers, ratio - noise * counts @ ((chance - own) / mixed)]

    # The noise runs from next to nothing to a half, or is held still if there is to be none.
    noise_bounds = (-8, np.log(0.5 / usual_noise)) if usual_noise else (-8, -8)
    bounds = [*((low, None) for low in lowest), noise_bounds]
    best = optimize.minimize(objective, [*means, 0], jac=True, bounds=bounds, tol=1e-5)
    multipliers = dict(zip(logits, best.x[:-1].tolist(), strict=True))
    noise = float(usual_noise * np.exp(best.x[-1]))
    return Stack(multipliers, noise, best.fun, add_up(multipliers, logits), labels)
