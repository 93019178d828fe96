"""A probit regression for each of K tags, under a prior that they share and learn together."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from bayestext._support.progress import progress_bar
from bayestext.classifier import _settings
from bayestext.classifier._linear import Design, Floats, Normal, Sites, match, posterior


def probits(scores: Normal) -> Floats:
    """The z for which Phi(z) is the mean of Phi(score)."""
    return scores.mean / np.sqrt(1 + scores.variance.astype(float))


def probit_sites(others: Normal, has: NDArray[np.bool_]) -> Sites:
    """The sites of the likelihood Phi(score) of a tag, or Phi(-score) of its absence (N, K)."""
    sign, spread = np.where(has, 1, -1), np.sqrt(1 + others.variance)
    z = sign * probits(others)
    ratio = np.sqrt(2 / np.pi) / special.erfcx(-z / np.sqrt(2))  # phi(z) / Phi(z)
    return match(others, sign * ratio / spread, ratio * (ratio + z) / spread**2)


class SharedPrior:
    """The weight of feature j in tag k is normal, about ``slope * name[j, k]``.

    Each block has a slope and a variance, and each word a factor on that. All tags share them.
    ``names`` holds each block's features (K, D_b) of the tags' names, the words last.
    """

    def __init__(self, X: Design, names: dict[str, NDArray]):
        self.name = np.hstack(list(names.values())).T.astype(np.float32, "C")  # (D, K)
        self.likeness = [B @ M for B, M in zip(X.blocks, X.split(self.name), strict=True)]
        self.block = np.repeat(np.arange(len(names)), X.widths)[:, None]
        self.is_word = self.block == len(names) - 1
        self.named = np.where(self.is_word, 1 + _settings.TAG_NAME_VARIANCE * self.name, 1)
        self.slopes = self.usual_slopes = np.array([_settings.TAG_SLOPES[b] for b in names])
        self.variances = self.usual = np.array([_settings.TAG_SCALES[b] ** 2 for b in names])
        self.factors = np.ones(self.block.shape)

    def weights(self) -> Normal:
        """The prior of the weights (D, K)."""
        slope, variance = self.slopes[self.block], self.variances[self.block] * self.factors
        return Normal(np.float32(slope) * self.name, np.float32(variance) * self.named)

    def learn(self, weights: Normal, sites: Sites) -> None:
        """Raise the evidence: the slopes by Newton's method, and the variances by MacKay's rule."""
        prior, doubt = self.weights(), _settings.TAG_SLOPE_DOUBT**2
        moved, pull = weights.mean - prior.mean, self.name / prior.variance
        gradient = self._by_block(pull * moved) - (self.slopes - self.usual_slopes) / doubt
        # The prior and the texts resist a change in series, which bounds the curvature from above.
        by_prior = self._by_block(pull * self.name)
        by_texts = np.array([np.sum(sites.precision * L**2) for L in self.likeness])
        curvature = by_prior * by_texts / (by_prior + by_texts + np.finfo(float).tiny)
        self.slopes = self.slopes + gradient / (curvature + 1 / doubt)

        squares = np.sum(moved**2 / self.named, axis=1, keepdims=True)
        settled = np.sum(1 - weights.variance / prior.variance, axis=1, keepdims=True)
        total = self._by_block(squares / self.factors) + _settings.TAG_BLOCK_TRUST * self.usual
        self.variances = total / (self._by_block(settled) + _settings.TAG_BLOCK_TRUST)
        total = squares / self.variances[self.block] + _settings.TAG_WORD_TRUST
        self.factors = np.where(self.is_word, total / (settled + _settings.TAG_WORD_TRUST), 1)

    def _by_block(self, values: Floats) -> Floats:
        return np.bincount(self.block[:, 0], values.sum(axis=1))


def fit_tags(
    X: Design, shared: SharedPrior, has: NDArray[np.bool_], groups: NDArray[np.intp], progress: bool
) -> tuple[Normal, Floats]:
    """The posterior of the weights (D, K), and each text's probabilities (N, K) had it been new.

    The texts of one of the ``groups`` (N,) count as one between them, and are left out together.
    """
    weights, sites = shared.weights(), Sites(*np.zeros((2, *has.shape), np.float32))
    sizes = np.bincount(groups).astype(np.float32)[groups, None]
    for _ in progress_bar("Fitting", range(_settings.TAG_ROUNDS), show=progress):
        mean, variance = weights.at(X)
        pulls = pd.DataFrame(sites.shift - sites.precision * mean).groupby(groups).transform("sum")
        others = Normal(mean - variance * pulls.to_numpy(), variance)
        matched = Sites(*(part / sizes for part in probit_sites(others, has)))
        sites = sites.towards(matched, _settings.TAG_DAMPING)
        weights = posterior(X, shared.weights(), sites, weights, _settings.TAG_STEPS)
        shared.learn(weights, sites)
    return weights, special.ndtr(probits(others))
