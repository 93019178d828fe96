"""The data of a softmax regression, as both engines take it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

type Block = sparse.csr_array | NDArray[np.floating]


@dataclass(frozen=True, eq=False)
class Problem:
    """``labels ~ Categorical(softmax(offset + [blocks side by side] @ W))``, W being (D, K).

    Users' input is checked before it gets here. Only what would let a compiled loop stray outside
    its arrays is checked again.
    """

    blocks: tuple[Block, ...]  # each (N, D_b), CSR or dense
    labels: NDArray[np.intp]  # (N,)
    n_classes: int  # a class need not have an example
    weights: NDArray[np.floating]  # (N,) how many times each row counts
    offset: NDArray[np.floating] | None = None  # (N, K)

    def __post_init__(self) -> None:
        n_rows = len(self.labels)
        if {block.shape[0] for block in self.blocks} | {len(self.weights)} != {n_rows}:
            raise ValueError(f"Every block, and the weights, must have {n_rows} rows.")
        if self.offset is not None and self.offset.shape != (n_rows, self.n_classes):
            raise ValueError(f"The offset must have the shape {(n_rows, self.n_classes)}.")
        if ((self.labels < 0) | (self.labels >= self.n_classes)).any():
            raise ValueError(f"Labels must be class numbers from 0 to {self.n_classes - 1}.")

    @property
    def columns(self) -> list[slice]:
        """Each block's share of the D columns."""
        return _columns(self.blocks)

    @property
    def class_sizes(self) -> NDArray[np.floating]:
        """The total weight (K,) of each class's rows."""
        return np.bincount(self.labels, self.weights, self.n_classes).astype(float)

    def class_totals(self, row_factors: NDArray | float = 1.0) -> NDArray[np.float32]:
        """The weighted sum (D, K) of each class's rows, each times its factor (N,)."""
        n_rows = len(self.labels)
        entries = (self.weights * row_factors).astype(np.float32), (self.labels, np.arange(n_rows))
        by_class = sparse.csr_array(entries, (self.n_classes, n_rows))
        sums = (by_class @ block for block in self.blocks)
        return np.hstack([s.toarray() if sparse.issparse(s) else s for s in sums]).T.copy()

    def take(self, rows: NDArray) -> Self:
        """The problem of some rows, given as a mask or as positions."""
        blocks = tuple(block[rows] for block in self.blocks)
        offset = None if self.offset is None else self.offset[rows]
        return type(self)(blocks, self.labels[rows], self.n_classes, self.weights[rows], offset)


def with_intercept(*blocks: Block) -> tuple[Block, ...]:
    """The blocks and one more, a column of ones, whose weights are the intercepts."""
    return *blocks, sparse.csr_array(np.ones((blocks[0].shape[0], 1), np.float32))


def logits(blocks: Sequence[Block], weights: NDArray[np.floating]) -> NDArray[np.floating]:
    """The product (N, K) of the blocks, side by side, and weights (D, K), in their precision."""
    total = np.zeros((blocks[0].shape[0], weights.shape[1]), weights.dtype)
    for block, columns in zip(blocks, _columns(blocks), strict=True):
        total += block.astype(weights.dtype, copy=False) @ weights[columns]
    return total


def document_frequencies(block: Block) -> NDArray[np.intp]:
    """How many rows use each column (D,)."""
    if isinstance(block, np.ndarray):
        return np.count_nonzero(block, axis=0)
    return np.bincount(block.indices, minlength=block.shape[1])


def with_values(X: sparse.csr_array, values: NDArray) -> sparse.csr_array:
    """A matrix with other values in the places of X's."""
    # SciPy sorts entries in place when it pleases, so only sorted indices are safe to share.
    return sparse.csr_array((values, X.indices, X.indptr), X.shape, copy=not X.has_canonical_format)


def squares(block: Block) -> Block:
    """Each entry squared."""
    return block**2 if isinstance(block, np.ndarray) else with_values(block, block.data**2)


def _columns(blocks: Sequence[Block]) -> list[slice]:
    edges = accumulate((block.shape[1] for block in blocks), initial=0)
    return [slice(*pair) for pair in pairwise(edges)]
