"""Compressed sparse rows, written out to be read. For real work use ``scipy.sparse``."""

import numpy as np
from numpy.typing import NDArray

__all__ = ["csr_matvec", "to_csr"]


def to_csr(dense: NDArray) -> tuple[NDArray, NDArray[np.intp], NDArray[np.intp]]:
    """The ``data`` (nnz,), ``indices`` (nnz,) and ``indptr`` (N + 1,) of a matrix (N, D).

    Examples
    --------
    >>> to_csr(np.array([[0, 7], [0, 0], [5, 6]]))
    (array([7, 5, 6]), array([1, 0, 1]), array([0, 1, 1, 3]))
    """
    rows, indices = np.nonzero(dense)
    return dense[rows, indices], indices, np.searchsorted(rows, np.arange(len(dense) + 1))


def csr_matvec(data: NDArray, indices: NDArray, indptr: NDArray, vector: NDArray) -> NDArray:
    """The product (N,) of a CSR matrix and a vector (D,).

    Examples
    --------
    >>> csr_matvec(np.array([7, 5]), np.array([1, 0]), np.array([0, 1, 1, 2]), np.array([1, 10]))
    array([70,  0,  5])
    """
    result = np.zeros(len(indptr) - 1, np.result_type(data, vector))
    for row in range(len(result)):
        entries = slice(indptr[row], indptr[row + 1])
        result[row] = data[entries] @ vector[indices[entries]]
    return result
