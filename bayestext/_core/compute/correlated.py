"""The correlated prior's small matrices, which in NumPy would cost as much as the likelihood.

``CorrelatedDensity`` says what A, S and Q are. ``logs`` and the rows of ``axes`` are the
eigenvalues and eigenvectors of A's visible part. Loops compile sooner than array expressions.
"""

import numpy as np
from numpy.typing import NDArray

from bayestext._core.compute.jit import compiled

LKJ_ETA = 2
SD_SPREAD = 0.3  # the sd of the logarithm of a class's own sd


@compiled
def square_root(A: NDArray, logs: NDArray, axes: NDArray) -> tuple[NDArray, float]:
    """The root (K, K) of the covariance, and the size of S: its root mean square eigenvalue."""
    M, root, squares = len(logs), np.zeros(A.shape), 0.0
    for m in range(M):
        length = np.exp(logs[m])
        squares += length**2
        for i in range(M):
            for j in range(M):
                root[i, j] += length * axes[m, i] * axes[m, j]
        root[m, M] = A[m, M]
    root[M, M] = np.exp(A[M, M])
    return root, np.sqrt(squares / M)


@compiled
def back_to_logarithm(
    by_S: NDArray, root: NDArray, logs: NDArray, axes: NDArray, Q: NDArray
) -> tuple[float, NDArray]:
    """A's log-prior; and A's gradient (K, K), from that and from the likelihood's for S."""
    K, M = len(root), len(logs)
    # The covariance's density is det ** (eta - 1), times a log-normal and a power of each sd.
    # The powers of exp(logs) and of c below are that determinant and the change of variables.
    power, raw = K + 2 * LKJ_ETA - 1, root @ Q
    value = power * logs.sum() + 2 * LKJ_ETA * np.log(root[M, M])
    for k in range(K):
        variance = 0.0
        for i in range(K):
            variance += raw[i, k] ** 2
        log_sd = np.log(variance) / 2
        value -= power * log_sd + (log_sd / SD_SPREAD) ** 2 / 2
        for i in range(K):
            raw[i, k] *= -(power + log_sd / SD_SPREAD**2) / variance
    by_A, turned = raw @ Q.T, np.empty((M, M))
    by_A[M, M] = by_A[M, M] * root[M, M] + 2 * LKJ_ETA
    for i in range(M):
        for j in range(M):
            turned[i, j] = by_A[i, j] + by_S[i, j]

    # Along the axes, exp multiplies entry (i, j) by its slope between logs[i] and logs[j].
    turned = axes @ turned @ axes.T
    for i in range(M):
        turned[i, i] = turned[i, i] * np.exp(logs[i]) + power
        for j in range(i):
            gap = max(logs[i] - logs[j], 1e-6)  # they ascend, and a tie would divide by zero
            slope = np.exp(logs[j]) * np.expm1(gap) / gap
            turned[i, j] *= slope
            turned[j, i] *= slope
            value += np.log(np.sinh(gap) / gap)  # the rest of the change of variables
            turned[i, i] += 1 / np.tanh(gap) - 1 / gap
            turned[j, j] -= 1 / np.tanh(gap) - 1 / gap
    turned = axes.T @ turned @ axes
    for i in range(M):
        by_A[M, i] = 0
        for j in range(M):
            by_A[i, j] = turned[i, j]
    return value, by_A
