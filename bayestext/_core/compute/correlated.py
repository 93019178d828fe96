"""The correlated prior's small matrices, which in NumPy would cost as much as the likelihood.

``CorrelatedDensity`` says what theta, L and Q are. Loops compile sooner than array expressions.
"""

import numpy as np
from numpy.typing import NDArray

from bayestext._core.compute import Floats
from bayestext._core.compute.jit import compiled

LKJ_ETA = 2
SD_SPREAD = 0.3  # the sd of the logarithm of a class's own sd


@compiled
def visible_covariance(theta: Floats, K: int) -> tuple[NDArray, NDArray]:
    """L (K, K) from theta after the scale, and the product of its visible rows (K - 1, K - 1)."""
    L, entry = np.zeros((K, K)), K
    for i in range(K):
        L[i, i] = np.exp(np.float64(theta[i])) if i else 1.0
        for j in range(i):
            L[i, j] = theta[entry + j]
        entry += i
    return L, L[:-1] @ L[:-1].T


@compiled
def symmetric_root(variances: NDArray, axes: NDArray, Q: NDArray, scale: float) -> NDArray:
    """The factor (K - 1, K), from the visible covariance's variances and its axes in rows."""
    stretched, mean = np.empty_like(axes), variances.sum() / len(axes)
    for i in range(len(axes)):
        for j in range(len(axes)):
            stretched[i, j] = scale * np.sqrt(variances[i] / mean) * axes[i, j]
    return axes.T @ stretched @ Q[:-1]


@compiled
def back_to_theta(
    by_factor: NDArray,
    by_theta: Floats,
    theta: Floats,
    L: NDArray,
    variances: NDArray,
    axes: NDArray,
    Q: NDArray,
    scale: float,
) -> tuple[float, float]:
    """Fill in theta's gradient from the factor's (K - 1, K), adding that of theta's own prior.

    Returns that log-prior, and the likelihood's gradient for the logarithm of the scale.
    """
    K, M = len(L), len(axes)
    # Back through the root and its normalisation, along the axes of the covariance.
    by_root, by_visible = axes @ (by_factor @ Q[:-1].T) @ axes.T, np.empty((M, M))
    mean, stretch = variances.sum() / M, 0.0
    for i in range(M):
        stretch += scale * by_root[i, i] * np.sqrt(variances[i] / mean)
    for i in range(M):
        for j in range(M):
            sds = np.sqrt(variances[i] * mean) + np.sqrt(variances[j] * mean)
            by_visible[i, j] = scale * (by_root[i, j] + by_root[j, i]) / sds
        by_visible[i, i] -= stretch / (M * mean)
    from_data = axes.T @ by_visible @ axes @ L[:-1]

    # The density of L is a product of powers of its diagonal and of the classes' sds, once the
    # change of variables is included.
    power, rows = K + 2.0 * LKJ_ETA - 1, Q.T @ L
    value, by_size = K * power * theta[0], K * power
    for k in range(K):
        square = 0.0
        for j in range(K):
            square += rows[k, j] ** 2
        log_sd = theta[0] + np.log(square) / 2
        by_log_sd = -log_sd / SD_SPREAD**2 - power
        value, by_size = value + (by_log_sd - power) * log_sd / 2, by_size + by_log_sd
        for j in range(K):
            rows[k, j] *= by_log_sd / square
    by_L, entry = Q @ rows, K
    by_theta[0] = by_size
    for i in range(1, K):
        for j in range(i + 1):
            by_L[i, j] += from_data[i, j] if i < M else 0.0
            if j < i:
                by_theta[entry + j] = by_L[i, j]
        by_theta[i] = by_L[i, i] * L[i, i] + power - i
        value, entry = value + (power - i) * theta[i], entry + i
    return value, stretch
