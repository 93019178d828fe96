"""A problem's log-likelihood and gradient, by whichever route is quickest for its matrix."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from bayestext._core.compute import Floats
from bayestext._core.compute.kernels import kernel_for
from bayestext._core.problem import Problem

FEW_CLASSES = 8
TRIANGLE = 0.75  # a matrix with a smaller share of non-zeros is taken for one


def _beats_blas(X: Floats, n_classes: int) -> bool:
    """The dense kernel is quicker with few classes, and on a triangle such as ``rotate`` makes."""
    return n_classes <= FEW_CLASSES or int(np.count_nonzero(X)) < TRIANGLE * X.size


def likelihood_for(problem: Problem) -> Callable[[Floats], tuple[float, Floats]]:
    """A function from weights (D, K) to the log-likelihood and a new array of its gradient (D, K).

    The weights are float32 and in C order. Threads may share the function.
    """
    X, labels = problem.X, problem.labels.astype(np.int32)
    by_blas = not sparse.issparse(X) and not _beats_blas(X, problem.n_classes)
    if by_blas:  # the sparse kernel then sees no word, and takes the logits as its offset
        dense, X = np.ascontiguousarray(X, np.float32), sparse.csr_array(X.shape)
    kernel, (*arrays, offset, unwanted) = kernel_for(X, problem.weights, problem.offset)

    def run(weights: Floats, offset: Floats, residuals: Floats) -> tuple[float, Floats]:
        try:
            return kernel(weights, labels, *arrays, offset, residuals)
        except SystemError as error:  # how numba reports a Ctrl-C that came while it was running
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            raise cause from None

    def likelihood(weights: Floats) -> tuple[float, Floats]:
        if not by_blas:
            return run(weights, offset, unwanted)
        table = dense @ weights
        if len(offset):
            table += offset
        value, gradient = run(weights, table, table)  # logits go in, and residuals come out
        return value, np.matmul(dense.T, table, out=gradient)

    return likelihood
