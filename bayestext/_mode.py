"""The posterior mode of a softmax regression whose class covariance is fixed."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bayestext._kernels import Floats, kernel_for
from bayestext._lbfgs import minimize


def _distinct_columns(X: sparse.csr_array) -> sparse.csr_array:
    """Orthonormal (D, R) columns that span the mode, with R < D on text.

    Unused words keep a weight of zero, and the words used by only one document act as one.
    """
    n_words = X.shape[1]
    df = np.bincount(X.indices, minlength=n_words)
    shared = np.flatnonzero(df > 1)
    entries = X.tocoo()
    alone = df[entries.col] == 1
    _, owner = np.unique(entries.row[alone], return_inverse=True)
    values = entries.data[alone].astype(float)
    values /= np.sqrt(np.bincount(owner, values**2))[owner]
    words = np.r_[shared, entries.col[alone]]
    columns = np.r_[np.arange(len(shared)), len(shared) + owner]
    return sparse.csr_array(
        (np.r_[np.ones(len(shared)), values], (words, columns)),
        shape=(n_words, columns.max() + 1),
        dtype=np.float32,
    )


def find_mode(
    X: sparse.csr_array,
    labels: NDArray[np.integer],
    covariance: NDArray[np.floating],
    tolerance: float = 1e-4,
) -> Floats:
    """The most probable weights (D, K) when each row of them is ``Normal(0, covariance)``."""
    basis = _distinct_columns(X)
    X = X.astype(np.float32) @ basis
    n_classes = len(covariance)
    kernel, arrays = kernel_for(X)
    labels = labels.astype(np.int32)

    # A tree's precision is a multiple of the identity less a few directions, one an inner node.
    variances, directions = np.linalg.eigh(covariance)
    precision = np.float32(1 / variances[0])
    wide = variances > variances[0] * (1 + 1e-6)
    relief = (directions[:, wide] * np.sqrt(precision - 1 / variances[wide])).astype(np.float32)

    def objective(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(-1, n_classes)
        log_likelihood, gradient = kernel(weights, labels, *arrays)
        pull = weights * precision
        if wide.any():
            pull -= (weights @ relief) @ relief.T
        value = 0.5 * float(np.vdot(pull, weights)) - log_likelihood
        pull -= gradient
        return value, pull.reshape(-1)

    # Near the mode, p (1 - p) is a few hundredths for the true class, and as much over the rest.
    squares = X.power(2).T
    own = (squares @ sparse.eye_array(n_classes, format="csr", dtype=np.float32)[labels]).toarray()
    curvature = 0.015 * (own + own.mean(axis=1, keepdims=True)) + precision
    start = np.zeros(curvature.size, np.float32)
    mode = minimize(objective, start, 1 / curvature.reshape(-1), tolerance)
    return basis @ mode.reshape(-1, n_classes)
