"""The approximate engine: the posterior mode under a fixed prior, and a Gaussian around it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bayestext._core.compute import Floats
from bayestext._core.compute.lbfgs import minimize
from bayestext._core.gaussian import Gaussian
from bayestext._core.prior import Prior, standardise
from bayestext._core.problem import Block, Problem, document_frequencies, logits, squares

TOLERANCE = 2e-4
POOLED_ROWS = 300  # a class with far fewer rows is centred on the mean of all classes


def fit(
    problem: Problem,
    prior: Prior,
    rng: np.random.Generator,
    start: Floats | None = None,
    tolerance: float = TOLERANCE,
) -> Gaussian:
    """Find the mode, and approximate the posterior around it."""
    return Gaussian.around(find_mode(problem, prior, start, tolerance), problem, prior, rng)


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
        found = _search(replace(problem, blocks=blocks), prior.covariance(), start, tolerance, tick)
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
    n_rows, n_classes = len(problem.labels), problem.n_classes

    def weighted_sums(blocks: list[Block], row_factors: NDArray) -> Floats:
        entries = row_factors.astype(np.float32), (problem.labels, np.arange(n_rows))
        by_class = sparse.csr_array(entries, (n_classes, n_rows))
        sums = (by_class @ block for block in blocks)
        own = np.hstack([s.toarray() if sparse.issparse(s) else s for s in sums]).T.copy()
        # Near the mode, p (1 - p) is a few hundredths for the true class, and as much for the rest.
        return 0.015 * (own + own.mean(axis=1, keepdims=True))

    blocks = list(problem.blocks)
    df = np.concatenate([document_frequencies(block) for block in blocks])
    pivot = int(np.flatnonzero(df == df.max())[-1])
    fullest = logits(blocks, np.eye(len(df), 1, -pivot, np.float32))[:, 0]
    curvature = weighted_sums([squares(block) for block in blocks], problem.weights) + precision
    overlap = weighted_sums(blocks, problem.weights * fullest)
    shares = overlap / curvature[pivot]
    sizes = problem.class_sizes.astype(np.float32)
    shares += (shares.mean(axis=1, keepdims=True) - shares) * (POOLED_ROWS / (POOLED_ROWS + sizes))
    shares[pivot] = 0
    curvature += shares * (shares * curvature[pivot] - 2 * overlap)
    return pivot, shares, np.maximum(curvature, precision)


def _search(
    problem: Problem,
    covariance: NDArray[np.floating],
    start: Floats | None,
    tolerance: float,
    tick: Callable[[], object],
) -> Floats:
    """The mode (D, K) when every column's weights are ``Normal(0, covariance)``."""
    from bayestext._core.compute.likelihood import likelihood_for

    likelihood = likelihood_for(problem)
    # A tree's precision is a multiple of the identity, less a few wide directions, one an inner
    # node. A very narrow direction would stall the search, so it is searched in magnified form.
    variances, directions = np.linalg.eigh(covariance)
    usual = max(variances[0], np.median(variances[variances > 1e-4 * variances[-1]]) / 4)
    precision, wide, narrow = np.float32(1 / usual), variances > usual * 1.000001, variances < usual
    relief = (directions[:, wide] * np.sqrt(1 / usual - 1 / variances[wide])).astype(np.float32)
    axes, shrinkage = directions[:, narrow], np.sqrt(variances[narrow].clip(0) / usual)
    pivot, shares, curvature = _precondition(problem, precision)

    def rescaled(table: Floats, factors: NDArray = shrinkage) -> Floats:
        if not narrow.any():
            return table
        return table + table @ axes.astype(np.float32) @ (axes * (factors - 1)).T.astype(np.float32)

    def objective(flat: Floats) -> tuple[float, Floats]:
        tick()
        weights = flat.reshape(curvature.shape)
        searched = weights[pivot].copy()  # restored below, which spares a copy of all the weights
        weights[pivot] -= np.einsum("dk,dk->k", shares, weights)
        log_likelihood, gradient = likelihood(rescaled(weights))
        pull = weights * precision
        if wide.any():
            pull -= (weights @ relief) @ relief.T
        value = 0.5 * float(np.vdot(pull, weights)) - log_likelihood
        weights[pivot] = searched
        pull -= rescaled(gradient)
        pull -= np.multiply(shares, pull[pivot], out=gradient)
        return value, pull.reshape(-1)

    start = np.zeros_like(curvature) if start is None else rescaled(start, 1 / shrinkage.clip(0.01))
    start[pivot] += np.einsum("dk,dk->k", shares, start)
    found = minimize(objective, start.reshape(-1), np.reciprocal(curvature).reshape(-1), tolerance)
    mode = found.reshape(curvature.shape)
    mode[pivot] -= np.einsum("dk,dk->k", shares, mode)
    return rescaled(mode)
