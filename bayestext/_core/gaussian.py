"""An approximate Gaussian posterior for the weights, built around the mode."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from bayestext._core.compute import Floats
from bayestext._core.prior import Prior, standardise
from bayestext._core.problem import Block, Problem, logits, squares
from bayestext._support.memory import row_batches
from bayestext.softmax import center_classes, log_likelihood, softmax

SAMPLED_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Gaussian:
    """A posterior that predicts from the mode, and treats the columns as independent.

    In the units of its scale, column d's precision is the prior's plus ``diag(curvature[d])``. The
    mean is ``stretch`` times as far from the prior's mean as the mode is: on text, several times.
    """

    mode: Floats  # (D, K)
    prior: Prior
    prior_mean: NDArray | None  # (D, K)
    scales: NDArray[np.floating]  # (D,)
    curvature: Floats  # (D, K)
    stretch: float

    @classmethod
    def around(cls, mode: Floats, problem: Problem, prior: Prior, rng: np.random.Generator) -> Self:
        """Estimate the curvature column by column, then the stretch that maximises the ELBO."""
        prior_mean, scales = prior.by_column(problem)
        curvature = np.zeros_like(mode)
        if not problem.weights.any():
            return cls(mode, prior, prior_mean, scales, curvature, 1.0)
        unit = standardise(problem, prior)
        unit = replace(unit, blocks=tuple(squares(b.astype(np.float32)) for b in unit.blocks))
        prior_variance = np.diag(prior.covariance()).astype(np.float32)

        def look_at(rows: NDArray | slice) -> tuple[NDArray, NDArray, NDArray]:
            """The rows' logits at the mode; each one's curvature; and its variance."""
            fitted = logits([block[rows] for block in problem.blocks], mode)
            if problem.offset is not None:
                fitted += problem.offset[rows]
            p = softmax(fitted)
            bend = p * (1 - p) * problem.weights[rows, None].astype(np.float32)
            return fitted, bend, logits([block[rows] for block in unit.blocks], variances)

        for _ in range(2):
            variances = prior_variance / (1 + prior_variance * curvature)
            curvature = np.zeros_like(mode)
            for batch in row_batches(len(problem.labels), problem.n_classes):
                # A document says less about one word the less sure its other words' weights are.
                _, bend, variance = look_at(batch)
                for block, columns in zip(unit.blocks, unit.columns, strict=True):
                    curvature[columns] += block[batch].T @ (bend / (1 + bend * variance))
        variances = prior_variance / (1 + prior_variance * curvature)

        order = rng.permutation(len(problem.labels))
        shares = problem.weights[order].cumsum() / problem.weights.sum()
        rows = order[np.searchsorted(shares, (np.arange(SAMPLED_ROWS) + 0.5) / SAMPLED_ROWS)]
        (fitted, bend, variance), labels = look_at(rows), problem.labels[rows]
        moved = fitted if unit.offset is None else fitted - unit.offset[rows]
        # A row's own label narrows its logits; without that, the stretch comes out too large.
        sd = np.sqrt(variance / (1 + bend * variance))
        rest = fitted - moved + sd * rng.standard_normal(sd.shape, np.float32)
        # At the mode the prior's pull balances the likelihood's, so these rows' share of the
        # prior's quadratic form is the sum of their residuals times how far their logits moved.
        penalty = moved[np.arange(len(rows)), labels].sum() - np.vdot(softmax(fitted), moved)
        best = optimize.minimize_scalar(
            lambda c: c**2 / 2 * penalty - log_likelihood(np.float32(c) * moved + rest, labels),
            bounds=(1, 10),
            options={"xatol": 0.02},
        )
        return cls(mode, prior, prior_mean, scales, curvature, float(best.x))

    def logits(self, blocks: Sequence[Block]) -> NDArray[np.floating]:
        """The centred logits (N, K) of new rows, at the mode."""
        return center_classes(logits(blocks, self.mode).astype(float))

    def predict_proba(self, blocks: Sequence[Block]) -> NDArray[np.floating]:
        """Probabilities (N, K) at the mode."""
        return softmax(self.logits(blocks))

    def mean(self) -> NDArray[np.floating]:
        """The mean weights (D, K), centred."""
        origin = 0 if self.prior_mean is None else self.prior_mean
        return center_classes(origin + self.stretch * (self.mode - origin))

    def intervals(self, columns: NDArray, classes: NDArray, probability: float) -> dict:
        """The ``lower`` and ``upper`` ends of the chosen weights' central intervals."""
        distinct, position = np.unique(columns, return_inverse=True)
        sd = centred_sd(self.prior.covariance(), self.curvature[distinct])[position, classes]
        half = special.ndtri((1 + probability) / 2) * self.scales[columns] * sd
        mean = self.mean()[columns, classes]
        return {"lower": mean - half, "upper": mean + half}


def centred_sd(covariance: NDArray, curvatures: NDArray) -> NDArray[np.floating]:
    """For each h in (M, K), the centred weights' sd (K,) under ``inv(inv(covariance) + diag(h))``.

    With ``covariance = floor * I + U @ U.T``, the only inverse is as small as U is narrow: for a
    tree, a row and a column for each inner node.
    """
    variances, directions = np.linalg.eigh(covariance)
    floor, n_classes = max(variances[0], 0), len(covariance)
    wide = variances > floor + 1e-9 * variances[-1]
    U = directions[:, wide] * np.sqrt(variances[wide] - floor)
    result = np.empty(curvatures.shape)
    for row, h in zip(result, curvatures, strict=True):
        kept = 1 / (1 + floor * h)
        root = U * np.sqrt(h * kept)[:, None]
        loadings = center_classes(U.T * kept)
        shared = np.linalg.inv(np.eye(U.shape[1]) + root.T @ root) @ loadings
        own = floor * (kept * (1 - 2 / n_classes) + kept.mean() / n_classes)
        row[:] = own + np.einsum("rk,rk->k", shared, loadings)
    return np.sqrt(result)
