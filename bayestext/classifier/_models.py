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
from bayestext._core.prior import Prior
from bayestext._core.problem import Block, Problem, with_intercept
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
    likeness = settings.slope * (problem.blocks[0] @ names.T)
    belief = {"names": Belief(mean=1, sd=0.5, lowest=0)}
    fitted, guessing = (
        weigh({"names": term}, problem.labels, problem.weights, belief)
        for term in (likeness, 0 * likeness)
    )
    # Names that save under 1% of the log-loss are mere codes, but a few texts cannot show that.
    useless = fitted.loss > 0.99 * guessing.loss + 2
    return 0.0 if useless else min(fitted.multipliers["names"], 1.0)


def class_prior(taxonomy: Taxonomy, names: NDArray, trust: float, settings: BlockSettings) -> Prior:
    """A class covariance in three parts: the tree's, the names' (K, D), and each class's own."""
    levels = range(taxonomy.depth - 1)
    factors = [taxonomy.membership(level) for level in levels]
    shares = [settings.tree / len(levels) for _ in levels]
    if trust and names.any():
        # The triangle of a QR decomposition has the names' cosines as its Gram matrix, in K rows.
        factors.append(np.linalg.qr(normalize(names[:, names.any(axis=0)]).T, mode="r"))
        shares.append(settings.names * trust)
    return Prior((*factors, np.eye(len(names))), tuple(np.sqrt([*shares, 1 - sum(shares)])))


@dataclass(eq=False)
class Models:
    """A block's texts, and its priors. A subclass adds the generative model."""

    settings: BlockSettings
    problem: Problem  # the labelled texts
    pool: Block  # (U, D)
    origin: NDArray[np.floating]  # (D,) what was taken from every row, to centre the block
    prior: Prior  # holds the class covariance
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
        return Tally(part.class_totals(), part.class_sizes)

    def softmax(self, rows: NDArray, start: Linear | None, tick: Callable[[], object]) -> Linear:
        """The most probable softmax regression, the names giving its weights their prior mean."""
        mean = self.settings.slope * self.name_trust * self.names.T if self.name_trust else None
        scales = self.settings.scale, _settings.INTERCEPT_SCALE
        prior = replace(self.prior, column_scales=scales, means=(mean, None))
        part = self.problem.take(rows)
        part = replace(part, blocks=with_intercept(*part.blocks))
        near = None if start is None else np.vstack(start)
        mode = center_classes(find_mode(part, prior, near, _settings.TOLERANCE, tick))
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
        covariance = _settings.CENTRE_VARIANCE * self.prior.covariance()
        gain = np.linalg.solve(covariance * tally.sizes + np.eye(len(covariance)), covariance)
        centres = mean + (tally.totals - mean * tally.sizes) @ gain
        directions = center_classes(normalize(self.origin + centres.T).T)
        weights = np.ascontiguousarray(_settings.SHARPNESS * directions, np.float32)
        return Linear(weights, self.origin @ weights)
