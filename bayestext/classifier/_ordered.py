"""The model of ``RatingClassifier``, fitted by expectation propagation.

Two columns of weights give a text a *position* and a *stretch*. The position also has a part of its
own, which the features miss. A rater sees the position, plus their leniency, plus their noise, and
says between which cut-points that falls (*ordered probit*). The cut-points are multiplied by
``exp(stretch)``, so that a word such as "but" can favour the middle of the scale.
"""

from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import ndtr, roots_hermitenorm

from bayestext.classifier import _linear, _settings
from bayestext.classifier._linear import Design, Floats, Normal, Sites

NODES, NODE_WEIGHTS = roots_hermitenorm(5)  # for an average over the stretch
NUDGE, TINY = 1e-3, 1e-7  # for derivatives by differences on both sides, and on one
STRAY = 1e-6  # is added to every chance, so that its log is smooth
MOST_NARROWING = 0.9  # the share of a variance that one rating may remove


def between(seen: Normal, lower: Floats, upper: Floats) -> Floats:
    """The chances (N, J) that what raters see (N, 2) is between cut-points (N, J) or (J,)."""
    (position, stretch), (sd, stretch_sd) = (
        seen.mean.T[..., None],
        seen.variance.T[..., None] ** 0.5,
    )
    factors = np.exp(stretch + NODES[:, None, None] * stretch_sd)
    below_upper, below_lower = (ndtr((cut * factors - position) / sd) for cut in (upper, lower))
    return STRAY + np.einsum(
        "i,inj->nj", NODE_WEIGHTS / NODE_WEIGHTS.sum(), below_upper - below_lower
    )


def chances(texts: Normal, spread: Floats | float, edges: Floats) -> Floats:
    """The probabilities (N, K) of a rating, by raters who add this much variance."""
    raw = between(widen(texts, spread), edges[:-1], edges[1:])
    return raw / raw.sum(axis=1, keepdims=True)


def widen(texts: Normal, variance: Floats | float, shift: Floats | float = 0.0) -> Normal:
    """Add a normal to the positions, the first column of (N, 2)."""
    return Normal(texts.mean + np.outer(shift, [1, 0]), texts.variance + np.outer(variance, [1, 0]))


class OrderedFit:
    """Ratings (M, 3), each a text's, a rater's and a level's number, and what they have taught.

    The weights, the positions and the leniencies have a posterior. The cut-points, the raters'
    noise and the prior's variances take the values that the evidence favours.
    """

    def __init__(self, X: Design, prior: Normal, ratings: NDArray[np.intp], n_levels: int):
        self.X, self.weights, self.first_variance = X, prior, prior.variance
        self.prior, self.shared = Normal(prior.mean, prior.variance.copy()), prior.variance.copy()
        self.text, self.rater, self.level = ratings.T
        self.of_text = sparse.eye_array(X.blocks[0].shape[0], format="csc")[:, self.text]
        self.said, self.slope = Sites(*np.zeros((2, len(ratings), 2))), np.zeros(len(ratings))
        self.usual_gaps = np.full(n_levels - 2, np.log(_settings.SPAN / n_levels))
        self.log_gaps, self.own_variance = self.usual_gaps, _settings.OWN_SD**2
        zeros = np.zeros(self.rater.max() + 1)
        self.leniency = self.log_noise = Normal(zeros, zeros + _settings.RATER_SD**2)

    def edges(self, nudge: Floats | float = 0.0) -> Floats:
        """The cut-points, whose mean is zero, between two infinities (K + 1,)."""
        cuts = np.append(0, np.exp(self.log_gaps + nudge).cumsum())
        return np.concatenate([[-np.inf], cuts - cuts.mean(), [np.inf]])

    def sites(self) -> Sites:
        """What each text's ratings tell the weights (N, 2), blurred by the text's own part."""
        precision, shift = (self.of_text @ part for part in self.said)
        blur = 1 + precision * [self.own_variance, 0]
        return Sites((precision / blur).astype(np.float32), (shift / blur).astype(np.float32))

    def texts(self) -> Normal:
        """The positions and stretches (N, 2), given the texts' features and their ratings."""
        by_features = widen(_linear.cavity(self.X, self.weights, self.sites()), self.own_variance)
        return _informed(by_features, *(self.of_text @ part for part in self.said))

    def spread(self) -> float:
        """The variance of what raters see in one text."""
        return np.mean((np.exp(2 * self.log_noise.mean) + self.leniency.mean**2)[self.rater])

    def run(self, tick: Callable[[], object]) -> Self:
        """Fit, with a tick after each round."""
        for _ in range(_settings.RATING_ROUNDS):
            self._improve_ratings()
            sites, steps = self.sites(), _settings.STEPS
            self.weights = _linear.posterior(self.X, self.prior, sites, self.weights, steps)
            self._improve_scales(sites)
            tick()
        return self

    def _improve_ratings(self) -> None:
        # What the other ratings say of each rating's text, and of its rater.
        texts = Normal(*(part[self.text] for part in self.texts()))
        others = _informed(texts, -self.said.precision, -self.said.shift)
        leniency, doubt = (part[self.rater] for part in self.leniency)
        noise = np.exp(2 * self.log_noise.mean)[self.rater]
        seen = widen(others, noise + doubt, leniency - doubt * self.slope)

        def log_chance(move: Floats | float = 0.0, gaps: Floats | float = 0.0) -> Floats:
            moved, edges = Normal(seen.mean + move, seen.variance), self.edges(gaps)[:, None]
            return np.log(between(moved, edges[self.level], edges[self.level + 1]))

        here, moves = log_chance(), NUDGE * np.eye(2)
        up, down = (np.hstack([log_chance(sign * move) for move in moves]) for sign in (1, -1))
        slope = (up - down) / (2 * NUDGE)
        curvature = np.clip((2 * here - up - down) / NUDGE**2, 0, MOST_NARROWING / others.variance)
        self.said = self.said.towards(_linear.match(others, slope, curvature), _settings.DAMPING)

        if len(self.log_gaps):
            identity = np.eye(len(self.log_gaps))
            scores = np.hstack([log_chance(gaps=gap) - here for gap in TINY * identity]) / TINY
            precision = np.linalg.inv(_settings.GAP_SD**2 * identity + _settings.SPAN_SD**2)
            gradient = scores.sum(axis=0) - precision @ (self.log_gaps - self.usual_gaps)
            brake = _settings.BRAKE * len(scores) / len(self.edges()) * identity
            step = np.linalg.solve(scores.T @ scores + precision + brake, gradient)
            self.log_gaps = self.log_gaps + _settings.DAMPING * step
        self.slope, curvature = slope[:, 0], curvature[:, 0]
        self.leniency = _pooled(self.leniency, self.rater, self.slope, curvature)
        score = noise * (self.slope**2 - curvature)  # the derivative by the log of a normal's sd
        self.log_noise = _pooled(self.log_noise, self.rater, score, score**2)

    def _improve_scales(self, sites: Sites) -> None:
        # Each weight has a variance of its own, near its block's, so that a keyword can stand out.
        tables = map(self.X.split, (*self.weights, *self.prior, self.shared, self.first_variance))
        for mean, variance, centre, now, shared, first in zip(*tables, strict=True):
            block, tails = (Normal(mean, variance), Normal(centre, now)), _settings.TAILS
            shared *= _linear.fitted_variance(*block, first[0] / shared[0], _settings.SCALE_TRUST)
            shared[:, 1] = np.minimum(shared[:, 1], _settings.MOST_STRETCH**2)
            now[:] = (tails * shared + (mean - centre) ** 2) / (tails + 1 - variance / now)

        mean, variance = self.weights.at(self.X)
        slope = sites.shift - sites.precision * mean
        curvature = sites.precision / (1 + sites.precision * variance)
        repeated = self.of_text.sum(axis=1) > 1  # Only a second rating tells this part from noise.
        score = self.own_variance * (slope**2 - curvature)[repeated, 0]
        pull = _settings.OWN_TRUST * np.log(self.own_variance / _settings.OWN_SD**2) / 2
        step = (score.sum() - pull) / (score @ score + _settings.OWN_TRUST)
        self.own_variance *= np.exp(2 * _settings.DAMPING * step)


def _informed(before: Normal, precision: Floats, shift: Floats) -> Normal:
    """Normals times sites, or with their negatives, divided by them."""
    variance = 1 / (1 / before.variance + precision)
    return Normal(variance * (before.mean / before.variance + shift), variance)


def _pooled(effects: Normal, rater: NDArray, slope: Floats, curvature: Floats) -> Normal:
    """A Newton step for the raters' effects (R,), whose prior has the spread that they show."""
    spread = np.mean([*(effects.mean**2 + effects.variance), _settings.RATER_SD**2])
    variance = 1 / (np.bincount(rater, curvature) + 1 / spread)
    step = variance * (np.bincount(rater, slope) - effects.mean / spread)
    mean = effects.mean + _settings.DAMPING * step
    return Normal(mean - mean.mean(), variance)
