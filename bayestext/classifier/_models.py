"""The two models of one block of features. Each is a linear map from the block to logits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import normalize

from bayestext._core.folds import Fold
from bayestext._core.mode import find_mode
from bayestext._core.naive_bayes import naive_bayes
from bayestext._core.problem import Block, Problem
from bayestext._core.stacking import Belief, Linear, weigh
from bayestext.classifier import _settings
from bayestext.classifier._settings import BlockSettings
from bayestext.softmax import center_classes
from bayestext.taxonomy import Taxonomy


class Tally(NamedTuple):
    """All that a generative model needs to know of its texts."""

    totals: NDArray[np.float32]  # (D, K) the sum of each class's rows
    sizes: NDArray[np.floating]  # (K,)

    def plus(self, X: Block, shares: NDArray[np.float32]) -> Self:
        """Add rows (U, D), each divided among the classes (U, K)."""
        return type(self)(self.totals + X.T @ shares, self.sizes + shares.sum(axis=0))


def trust_in_names(problem: Problem, names: NDArray, settings: BlockSettings) -> float:
    """From 0 to 1: how far labelled texts resemble their own class's name (K, D), not another's."""
    likeness = settings.slope * (problem.X @ names.T)
    belief = {"names": Belief(mean=1, sd=0.5, lowest=0)}
    fitted, guessing = (
        weigh({"names": term}, problem.labels, problem.weights, belief)
        for term in (likeness, 0 * likeness)
    )
    # Names that save under 1% of the log-loss are mere codes, but a few texts cannot show that.
    useless = fitted.loss > 0.99 * guessing.loss + 2
    return 0.0 if useless else min(fitted.multipliers["names"], 1.0)


def class_covariance(tree: Taxonomy, names: NDArray, trust: float) -> NDArray[np.floating]:
    """A covariance (K, K) in three parts: the tree's, the names' (K, D), and each class's own."""
    levels = [_settings.TREE_SHARE / (tree.depth - 1) for _ in range(tree.depth - 1)]
    directions, alike = normalize(names), _settings.NAMES_SHARE * trust
    own = 1 - sum(levels) - alike
    return tree.covariance(np.sqrt([*levels, own]).tolist()) + alike * directions @ directions.T


@dataclass(eq=False)
class Models:
    """A block's texts, and its priors. A subclass adds the generative model."""

    settings: BlockSettings
    problem: Problem  # the labelled texts
    pool: Block  # (U, D)
    origin: NDArray[np.floating]  # (D,) what was taken from every row, to centre the block
    covariance: NDArray[np.floating]  # (K, K) between the classes
    names: NDArray[np.floating]  # (K, D)
    name_trust: float
    latest: Linear | None = None  # the last softmax model that was learned

    def learn(self, kind: str, tick: Callable[[], object], fold: Fold) -> Linear:
        """The "softmax" or the "generative" model of a fold's texts."""
        if kind == "generative":
            return self.generative(self.tally(fold.seen))
        # A fold starts afresh, as another fold's weights have seen its held-out rows.
        self.latest = self.softmax(fold.seen, None if len(fold.held) else self.latest, tick)
        return self.latest

    def tally(self, rows: NDArray) -> Tally:
        """Count some of the labelled texts."""
        part = self.problem.take(rows)
        return Tally(part.class_totals(part.X), part.class_sizes)

    def softmax(self, rows: NDArray, start: Linear | None, tick: Callable[[], object]) -> Linear:
        """The most probable softmax regression, the names giving its weights their prior mean."""
        part = self.problem.take(rows)
        mean = np.zeros((len(self.origin) + 1, len(self.names)), np.float32)
        if self.name_trust:  # The search is then for the weights' distance from their mean.
            mean[:-1] = self.settings.slope * self.name_trust * self.names.T
            offset = part.X @ mean[:-1]
            part = replace(part, offset=offset if part.offset is None else offset + part.offset)
        scales = np.r_[np.full(len(self.origin), self.settings.scale), _settings.INTERCEPT_SCALE]
        near = None if start is None else np.vstack(start) - center_classes(mean)
        found = find_mode(part, self.covariance, scales, near, _settings.TOLERANCE, tick)
        mode = center_classes(mean + found)
        return Linear(mode[:-1], mode[-1])

    def generative(self, tally: Tally) -> Linear:
        """The model that follows from a story of how each class makes its texts."""
        raise NotImplementedError


class WordModels(Models):
    """For rows of TF-IDF."""

    def generative(self, tally: Tally) -> Linear:
        """Naive Bayes, in which a trusted name is one more text."""
        weights = naive_bayes(tally.totals + self.name_trust * self.names.T, _settings.SMOOTHING)
        return Linear(weights, np.zeros(weights.shape[1], np.float32))


class MeaningModels(Models):
    """For centred embeddings."""

    def generative(self, tally: Tally) -> Linear:
        """The cosine to each class's posterior mean, its embeddings being normal about that."""
        mean = _settings.NAME_PULL * self.name_trust * self.names.T
        covariance = _settings.CENTRE_VARIANCE * self.covariance
        gain = np.linalg.solve(covariance * tally.sizes + np.eye(len(covariance)), covariance)
        centres = mean + (tally.totals - mean * tally.sizes) @ gain
        directions = center_classes(normalize(self.origin + centres.T).T)
        weights = np.ascontiguousarray(_settings.SHARPNESS * directions, np.float32)
        return Linear(weights, self.origin @ weights)
