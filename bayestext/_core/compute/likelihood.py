"""A problem's log-likelihood and gradient, by whichever route is quickest for its blocks."""

from collections.abc import Callable
from functools import reduce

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
    blocks, labels = problem.blocks, problem.labels.astype(np.int32)
    dense = [
        (columns, np.ascontiguousarray(block, np.float32))
        for columns, block in zip(problem.columns, blocks, strict=True)
        if not sparse.issparse(block)
    ]
    if len(dense) == len(blocks) == 1 and _beats_blas(dense[0][1], problem.n_classes):
        X = dense.pop()[1]
    else:  # the sparse kernel sees empty columns where BLAS does the work
        parts = [b if sparse.issparse(b) else sparse.csr_array(b.shape) for b in blocks]
        X = parts[0] if len(parts) == 1 else sparse.hstack(parts, format="csr")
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
        if not dense:
            return run(weights, offset, unwanted)
        table = reduce(np.add, (block @ weights[columns] for columns, block in dense))
        if len(offset):
            table += offset
        value, gradient = run(weights, table, table)  # logits go in, and residuals come out
        for columns, block in dense:
            np.matmul(block.T, table, out=gradient[columns])
        return value, gradient

    return likelihood
