"""The softmax likelihood, and the part of the weights that it identifies."""

import numpy as np
from numpy.typing import NDArray

__all__ = ["center_classes", "center_covariance", "contrast_basis", "log_likelihood", "softmax"]


def softmax(logits: NDArray[np.floating]) -> NDArray[np.floating]:
    """Turn logits (..., K) into probabilities (..., K), without overflow.

    Examples
    --------
    >>> softmax(np.log([1.0, 3.0]))
    array([0.25, 0.75])
    """
    unnormalised = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return unnormalised / unnormalised.sum(axis=-1, keepdims=True)


def log_likelihood(logits: NDArray[np.floating], labels: NDArray[np.integer]) -> float:
    """Sum the log-probabilities that logits (N, K) give to the true class numbers (N,).

    Examples
    --------
    >>> round(log_likelihood(np.zeros((1, 2)), np.array([0])), 4)
    -0.6931
    """
    shifted = logits - logits.max(axis=1, keepdims=True)
    true = shifted[np.arange(len(labels)), labels]
    return float(np.sum(true - np.log(np.exp(shifted).sum(axis=1))))


def center_classes(weights: NDArray[np.floating]) -> NDArray[np.floating]:
    """Subtract from weights (..., K) their mean over the classes, which softmax cannot see.

    Examples
    --------
    >>> center_classes(np.array([[5.0, 2.0, 2.0]]))
    array([[ 2., -1., -1.]])
    """
    return weights - weights.mean(axis=-1, keepdims=True)


def center_covariance(covariance: NDArray[np.floating]) -> NDArray[np.floating]:
    """The covariance (..., K, K) of centred weights, given that of the raw ones.

    Examples
    --------
    >>> center_covariance(np.eye(2))
    array([[ 0.5, -0.5],
           [-0.5,  0.5]])
    """
    columns_centred = covariance - covariance.mean(axis=-1, keepdims=True)
    return columns_centred - columns_centred.mean(axis=-2, keepdims=True)


def contrast_basis(n_classes: int) -> NDArray[np.floating]:
    """Orthonormal rows (K - 1, K) that span the vectors which sum to zero.

    Row k stays close to class k's own axis, which suits a sampler that scales each axis.

    Examples
    --------
    >>> contrast_basis(2).round(3)
    array([[ 0.707, -0.707]])
    """
    root = np.sqrt(n_classes)
    basis = np.eye(n_classes - 1, n_classes) - 1 / (n_classes + root)
    basis[:, -1] = -1 / root
    return basis
