"""The posterior mode of the weights, under a fixed prior."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bayestext._core.compute import Floats
from bayestext._core.compute.lbfgs import minimize
from bayestext._core.prior import Prior, standardise
from bayestext._core.problem import Block, Problem, document_frequencies, logits, squares

TOLERANCE = 2e-4
# Near the mode, p (1 - p) is about this for a row's own class, and as much for the rest together.
USUAL_CURVATURE = 0.015
POOLED_ROWS = 300  # a class with far fewer rows is centred on the mean of all classes


def find_mode(
    problem: Problem,
    prior: Prior,
    start: Floats | None = None,
    tolerance: float = TOLERANCE,
    tick: Callable[[], object] = lambda: None,
) -> Floats:
    """The most probable weights (D, K), searched for from ``start`` or from the prior's mean.

    ``tolerance`` is a share of the log posterior density. ``tick`` is called at every step.
    """
    mean, scales = prior.by_column(problem)
    problem = standardise(problem, prior)
    blocks, bases = zip(*map(_distinct_columns, problem.blocks), strict=True)
    basis = sparse.block_diag(bases, format="csr")
    if len(problem.labels) and basis.nnz:
        if start is not None:
            inverse = np.divide(1, scales, out=np.zeros_like(scales), where=scales > 0)
            start = start if mean is None else start - mean
            start = (basis.T * inverse).astype(np.float32) @ start.astype(np.float32, copy=False)
        rows_prior = _ClassPrior(prior.covariance())
        found = _search(replace(problem, blocks=blocks), rows_prior, start, tolerance, tick)
        mode = (basis * scales[:, None]).astype(np.float32) @ found
    else:
        mode = np.zeros((len(scales), problem.n_classes), np.float32)
    return mode if mean is None else mode + mean


def _distinct_columns(block: Block) -> tuple[Block, sparse.csr_array]:
    """``block @ basis``, and an orthonormal basis (D, R) that spans the mode, with R < D on text.

    Unused words keep a weight of zero, and the words used by only one document act as one.
    """
    if isinstance(block, np.ndarray):
        return block.astype(np.float32), sparse.eye_array(block.shape[1], format="csr")
    df = np.bincount(block.indices, minlength=block.shape[1])
    shared = np.flatnonzero(df > 1)
    alone = np.flatnonzero((df == 1)[block.indices] & (block.data != 0))
    owners, owner = np.unique(np.searchsorted(block.indptr, alone, "right"), return_inverse=True)
    values = block.data[alone] / np.sqrt(np.bincount(owner, block.data[alone] ** 2))[owner]
    words = np.r_[shared, block.indices[alone]].astype(np.int32)
    columns = np.r_[np.arange(len(shared)), len(shared) + owner].astype(np.int32)
    basis = sparse.csr_array(
        (np.r_[np.ones(len(shared)), values], (words, columns)),
        shape=(len(df), len(shared) + len(owners)),
        dtype=np.float32,
    )
    return block.astype(np.float32) @ basis, basis


def _precondition(problem: Problem, precision: np.float32) -> tuple[int, Floats, Floats]:
    """A rough picture of the curvature, to guide the search; it does not move the mode.

    Common words rise and fall with the constant column, which slows a search on many rows. So the
    search runs as if each column were centred, by subtracting a share of the fullest one.

    Returns
    -------
    pivot
        The fullest column.
    shares, curvature
        For each weight (D, K), the share subtracted, and the curvature that remains.
    """

    def spread(totals: Floats) -> Floats:
        return USUAL_CURVATURE * (totals + totals.mean(axis=1, keepdims=True))

    df = np.concatenate([document_frequencies(block) for block in problem.blocks])
    pivot = int(np.flatnonzero(df == df.max())[-1])
    fullest = logits(problem.blocks, np.eye(len(df), 1, -pivot, np.float32))[:, 0]
    squared = replace(problem, blocks=tuple(map(squares, problem.blocks)))
    curvature = spread(squared.class_totals()) + precision
    overlap = spread(problem.class_totals(fullest))
    shares = overlap / curvature[pivot]
    sizes = problem.class_sizes.astype(np.float32)
    shares += (shares.mean(axis=1, keepdims=True) - shares) * (POOLED_ROWS / (POOLED_ROWS + sizes))
    shares[pivot] = 0
    curvature += shares * (shares * curvature[pivot] - 2 * overlap)
    return pivot, shares, np.maximum(curvature, precision)


class _ClassPrior:
    """``Normal(0, covariance)`` for each row of weights, in the form that is quickest to search.

    A tree's covariance has one *base* variance along most of its axes, and is wider along a few:
    one for each inner node. So only those few need a product. An axis that is far narrower than
    the rest would stall the search, which therefore sees it magnified to the base.
    """

    def __init__(self, covariance: NDArray[np.floating]):
        variances, axes = np.linalg.eigh(covariance)
        typical = np.median(variances[variances > 1e-4 * variances[-1]])  # of those not zero
        base = max(variances[0], typical / 4)
        narrow = variances < base
        wide = ~narrow & ~np.isclose(variances, base)
        self.precision = np.float32(1 / base)
        # The precision matrix is ``precision * I - wide @ wide.T``.
        self.wide = (axes[:, wide] * np.sqrt(1 / base - 1 / variances[wide])).astype(np.float32)
        self.narrow = axes[:, narrow].astype(np.float32)
        self.shrinkage = np.sqrt(variances[narrow].clip(0) / base).astype(np.float32)

    def pull(self, searched: Floats) -> Floats:
        """The gradient (D, K) of minus the log-prior."""
        gradient = searched * self.precision
        if self.wide.size:
            gradient -= (searched @ self.wide) @ self.wide.T
        return gradient

    def shrink(self, table: Floats) -> Floats:
        """From what the search sees (D, K) to the weights; also from their gradient to its own."""
        return self._along_narrow_axes(table, self.shrinkage)

    def magnify(self, weights: Floats) -> Floats:
        """The reverse of ``shrink``, as far as there is one."""
        return self._along_narrow_axes(weights, 1 / self.shrinkage.clip(0.01))

    def _along_narrow_axes(self, table: Floats, factors: NDArray) -> Floats:
        if not self.narrow.size:
            return table
        return table + table @ self.narrow @ (self.narrow * (factors - 1)).T


def _search(
    problem: Problem,
    prior: _ClassPrior,
    start: Floats | None,
    tolerance: float,
    tick: Callable[[], object],
) -> Floats:
    """The mode (D, K) when every column has the same prior."""
    from bayestext._core.compute.jit import while_compiling
    from bayestext._core.compute.likelihood import likelihood_for

    likelihood = likelihood_for(problem)
    pivot, shares, curvature = _precondition(problem, prior.precision)

    def objective(flat: Floats) -> tuple[float, Floats]:
        tick()
        weights = flat.reshape(curvature.shape)
        searched = weights[pivot].copy()  # restored below, which spares a copy of all the weights
        weights[pivot] -= np.einsum("dk,dk->k", shares, weights)
        log_likelihood, gradient = likelihood(prior.shrink(weights))
        pull = prior.pull(weights)
        value = 0.5 * float(np.vdot(pull, weights)) - log_likelihood
        weights[pivot] = searched
        pull -= prior.shrink(gradient)
        pull -= np.multiply(shares, pull[pivot], out=gradient)
        return value, pull.reshape(-1)

    start = np.zeros_like(curvature) if start is None else prior.magnify(start)
    start[pivot] += np.einsum("dk,dk->k", shares, start)
    inverse_curvature = np.reciprocal(curvature).reshape(-1)
    with while_compiling(tick):
        found = minimize(objective, start.reshape(-1), inverse_curvature, tolerance)
    mode = found.reshape(curvature.shape)
    mode[pivot] -= np.einsum("dk,dk->k", shares, mode)
    return prior.shrink(mode)
