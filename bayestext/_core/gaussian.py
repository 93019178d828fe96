"""An approximate Gaussian posterior for the weights, built around the mode."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from bayestext._core.compute import Floats
from bayestext._core.prior import Prior
from bayestext._core.problem import Problem, squares, with_constant
from bayestext._support.memory import row_batches
from bayestext.softmax import center_classes, log_likelihood, softmax

SAMPLED_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Gaussian:
    """A posterior that treats the columns as independent, for a prior whose mean is zero.

    In the units of its scale, column d's precision is the prior's plus ``diag(curvature[d])``. The
    mean is ``stretch`` times the mode: on text, several times.
    """

    mode: Floats  # (D, K)
    prior: Prior
    scales: NDArray[np.floating]  # (D,)
    curvature: Floats  # (D, K)
    stretch: float

    @classmethod
    def around(
        cls, mode: Floats, problem: Problem, prior: Prior, scales: NDArray, rng: np.random.Generator
    ) -> Self:
        """Estimate the curvature column by column, then the stretch that maximises the ELBO."""
        X, squared = problem.X.astype(np.float32), squares(with_constant(problem.X, scales))
        prior_variance = np.diag(prior.covariance()).astype(np.float32)
        variances: NDArray = np.broadcast_to(prior_variance, mode.shape).copy()

        def look_at(rows: NDArray | slice) -> tuple[NDArray, NDArray, NDArray]:
            """The rows' logits at the mode; what each row says of them; and their variances."""
            fitted = X[rows] @ mode[:-1] + mode[-1]
            p = softmax(fitted)
            information = p * (1 - p) * problem.weights[rows, None].astype(np.float32)
            return fitted, information, squared[rows] @ variances

        for _ in range(2):
            curvature = np.zeros_like(mode)
            for batch in row_batches(len(problem.labels), problem.n_classes):
                # A document says less about one word the less sure its other words' weights are.
                _, information, variance = look_at(batch)
                curvature += squared[batch].T @ (information / (1 + information * variance))
            variances = prior_variance / (1 + prior_variance * curvature)

        order = rng.permutation(len(problem.labels))
        shares = problem.weights[order].cumsum() / problem.weights.sum()
        rows = order[np.searchsorted(shares, (np.arange(SAMPLED_ROWS) + 0.5) / SAMPLED_ROWS)]
        (fitted, information, variance), labels = look_at(rows), problem.labels[rows]
        # A row's own label narrows its logits; without that, the stretch comes out too large.
        sd = np.sqrt(variance / (1 + information * variance))
        noise = sd * rng.standard_normal(sd.shape, np.float32)
        # At the mode the prior's pull balances the likelihood's, so these rows' share of the
        # prior's quadratic form is the sum of their residuals times their logits.
        penalty = fitted[np.arange(len(rows)), labels].sum() - np.vdot(softmax(fitted), fitted)
        best = optimize.minimize_scalar(
            lambda c: c**2 / 2 * penalty - log_likelihood(np.float32(c) * fitted + noise, labels),
            bounds=(1, 10),
            options={"xatol": 0.02},
        )
        return cls(mode, prior, scales, curvature, float(best.x))

    def mean(self) -> NDArray[np.floating]:
        """The mean weights (D, K), centred."""
        return center_classes(self.stretch * self.mode)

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
