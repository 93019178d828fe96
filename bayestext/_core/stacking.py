"""Calibration: logits as a weighted sum of named terms, the weights chosen on held-out rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from bayestext.softmax import softmax

Terms = Mapping[str, NDArray[np.floating]]  # each (N, K), or (K,) if all rows share it
USUAL_NOISE = 0.02  # the mean of the exponential prior on the share of random labels


class Belief(NamedTuple):
    """A multiplier's normal prior, which keeps it sane when rows are few, and its lower bound."""

    mean: float = 0.0
    sd: float = 1.0
    lowest: float = -np.inf


@dataclass(frozen=True, eq=False)
class Calibration:
    """Each term's multiplier, and the held-out rows that chose them."""

    multipliers: dict[str, float]
    loss: float  # the rows' total log-loss, and the beliefs' penalty
    terms: Terms
    labels: NDArray[np.intp]
    weights: NDArray[np.floating]
    noise: float = 0.0  # the share of the labels that look drawn at random

    def logits(self, terms: Terms) -> NDArray[np.floating]:
        """The calibrated logits (N, K), given the same terms for new rows."""
        return np.asarray(sum(m * terms[name] for name, m in self.multipliers.items()))


def calibrate(
    terms: Terms,
    labels: NDArray[np.intp],
    weights: NDArray,
    beliefs: Mapping[str, Belief],
    noisy: bool = False,
) -> Calibration:
    """The most probable multipliers, given the labels (N,) and weights (N,) of held-out rows.

    A heavy row is still one piece of evidence, so only the weights' proportions count. If
    ``noisy``, an unknown share of the labels is random, and the logits describe the rest.
    """
    terms = {name: np.asarray(term, np.float32) for name, term in terms.items()}
    means, sds, lowest = np.array([beliefs[name] for name in terms]).T
    if not weights.any():
        return Calibration(dict(zip(terms, means.tolist(), strict=True)), 0, terms, labels, weights)
    rows, shares = np.arange(len(labels)), weights / weights.sum()
    counts = (shares / (shares @ shares)).astype(np.float32)  # in all, the effective sample size
    shape = len(rows), np.shape(next(iter(terms.values())))[-1]
    stacked = np.array([np.broadcast_to(term, shape) for term in terms.values()])

    def objective(point: NDArray) -> tuple[float, NDArray]:
        multipliers, noise = point[: len(means)], np.exp(point[-1]) if noisy else 0.0
        residuals = softmax(np.tensordot(multipliers.astype(np.float32), stacked, 1))
        own = residuals[rows, labels].astype(float) + 1e-30
        mixed = (1 - noise) * own + noise / shape[1]
        residuals[rows, labels] -= 1
        residuals *= (counts * (1 - noise) * own / mixed).astype(np.float32)[:, None]
        shift = (multipliers - means) / sds
        loss = -counts @ np.log(mixed) + shift @ shift / 2 + noise / USUAL_NOISE
        by_noise = noise * (1 / USUAL_NOISE - counts @ ((1 / shape[1] - own) / mixed))
        return loss, np.r_[np.tensordot(stacked, residuals, 2) + shift / sds, [by_noise] * noisy]

    start = [*means, *[np.log(USUAL_NOISE)] * noisy]
    bounds = [(low, None) for low in lowest] + [(-12, np.log(0.5))] * noisy
    best = optimize.minimize(objective, start, jac=True, bounds=bounds, tol=1e-5)
    multipliers = dict(zip(terms, best.x[: len(means)].tolist(), strict=True))
    noise = float(np.exp(best.x[-1])) if noisy else 0.0
    return Calibration(multipliers, best.fun, terms, labels, weights, noise)
