"""The softmax log-likelihood and its gradient in one compiled pass, in float32.

Rows are taken a block at a time, so that the (N, K) logits never leave the processor's cache.
The log-likelihood itself is summed in float64.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic
from numpy.typing import NDArray
from scipy import sparse

Floats = NDArray[np.float32]
Indices = NDArray[np.int32]

LANES = 8
BLOCK = 32
f32 = np.float32
compiled = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


@intrinsic
def _add_lanes(context: Any, target: Any, i: Any, source: Any, j: Any, factor: Any) -> Any:
    """``target.flat[i:i + LANES] += factor * source.flat[j:j + LANES]`` as one vector operation.

    Left to itself, the compiler vectorises only loops much longer than a row of classes.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), LANES)

        def address(k: int) -> Any:
            array = context.make_array(signature.args[k])(context, builder, args[k])
            return builder.bitcast(builder.gep(array.data, [args[k + 1]]), vector.as_pointer())

        factors = vector(None)
        for lane in range(LANES):
            factors = builder.insert_element(factors, args[4], ir.IntType(32)(lane))
        product = builder.fmul(factors, builder.load(address(2), align=4), flags=["fast"])
        total = builder.fadd(builder.load(address(0), align=4), product, flags=["fast"])
        builder.store(total, address(0), align=4)

    return types.void(target, types.intp, source, types.intp, types.float32), generate


@intrinsic
def _larger(context: Any, a: Any, b: Any) -> Any:
    """``max(a, b)`` in the form that the compiler can vectorise."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.fcmp_ordered(">", *args, flags=["fast"])
        return builder.select(first, *args, flags=["fast"])

    return types.float32(types.float32, types.float32), generate


@compiled
def _exp(values: Floats) -> None:
    """Exponentiate non-positive values in place: ``exp(n log 2 + r) = 2**n exp(r)``, r small."""
    for i in range(values.size):
        x = _larger(values[i], f32(-50))  # smaller results would slow later products to a crawl
        n = np.floor(x * f32(1.44269504) + f32(0.5))
        r = x - n * f32(0.69314718)
        series = f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720))
        series = f32(1) + r * (f32(1) + r * (f32(1 / 2) + r * (f32(1 / 6) + r * series)))
        values[i] = series * np.int32((np.int32(n) + 127) << 23).view(np.float32)


@compiled
def _to_residuals(logits: Floats, labels: Indices, n_classes: int) -> float:
    """Overwrite logits with ``one_hot - probabilities``; return the log-likelihood."""
    total = 0.0
    for n in range(len(labels)):
        largest = logits[n, 0]
        for k in range(n_classes):
            largest = _larger(largest, logits[n, k])
        for k in range(n_classes):
            logits[n, k] -= largest
        total += logits[n, labels[n]]
    _exp(logits.reshape(-1))
    for n in range(len(labels)):
        normaliser = f32(0)
        for k in range(n_classes):
            normaliser += logits[n, k]
        total -= np.log(normaliser)
        for k in range(n_classes):
            logits[n, k] *= f32(-1) / normaliser
        logits[n, labels[n]] += f32(1)
    return total


@compiled
def _with_width(matrix: Floats, width: int) -> Floats:
    """The matrix cut, or padded with zeros, to a number of columns."""
    if matrix.shape[1] == width:
        return matrix
    resized = np.zeros((len(matrix), width), f32)
    for d in range(len(matrix)):
        for k in range(min(width, matrix.shape[1])):
            resized[d, k] = matrix[d, k]
    return resized


@compiled
def sparse_kernel(
    weights: Floats, labels: Indices, data: Floats, indices: Indices, indptr: Indices
) -> tuple[float, Floats]:
    """Log-likelihood and gradient (D, K) for weights (D, K) and the three arrays of a CSR X."""
    n_words, n_classes = weights.shape
    width = -(-n_classes // LANES) * LANES
    padded = _with_width(weights, width)
    gradient = np.zeros((n_words, width), f32)
    block = np.empty((BLOCK, width), f32)
    total = 0.0
    for start in range(0, len(labels), BLOCK):
        rows = labels[start : start + BLOCK]
        block[:] = 0
        for n in range(len(rows)):
            entries = slice(indptr[start + n], indptr[start + n + 1])
            words, values = indices[entries], data[entries]
            for k in range(0, width, LANES):
                for j in range(len(words)):
                    _add_lanes(block, n * width + k, padded, words[j] * width + k, values[j])
        total += _to_residuals(block, rows, n_classes)
        for n in range(len(rows)):
            entries = slice(indptr[start + n], indptr[start + n + 1])
            words, values = indices[entries], data[entries]
            for k in range(0, width, LANES):
                for j in range(len(words)):
                    _add_lanes(gradient, words[j] * width + k, block, n * width + k, values[j])
    return total, _with_width(gradient, n_classes)


@compiled
def dense_kernel(
    weights: Floats, labels: Indices, X: Floats, lengths: Indices
) -> tuple[float, Floats]:
    """The same for a dense X whose row n is zero from column ``lengths[n]`` on.

    Shifting the last class's logit to zero saves its two products.
    """
    n_words, n_classes = weights.shape
    last = n_classes - 1
    contrasts = np.empty((last, n_words), f32)
    for k in range(last):
        for d in range(n_words):
            contrasts[k, d] = weights[d, k] - weights[d, last]
    gradient = np.zeros((n_classes, n_words), f32)
    block = np.empty((4, n_classes), f32)  # four rows share each read of the weights
    total, end = 0.0, len(labels) - 1
    for n in range(0, len(labels), 4):
        x0, x1, x2, x3 = X[n], X[min(n + 1, end)], X[min(n + 2, end)], X[min(n + 3, end)]
        length = lengths[n : n + 4].max()
        block[:, last] = 0
        for k in range(last):
            w = contrasts[k]
            a = b = c = e = f32(0)
            for d in range(length):
                a += x0[d] * w[d]
                b += x1[d] * w[d]
                c += x2[d] * w[d]
                e += x3[d] * w[d]
            block[0, k], block[1, k], block[2, k], block[3, k] = a, b, c, e
        total += _to_residuals(block, labels[n : n + 4], n_classes)
        block[len(labels) - n :] = 0
        for k in range(last):
            g = gradient[k]
            a, b, c, e = block[0, k], block[1, k], block[2, k], block[3, k]
            for d in range(length):
                g[d] += a * x0[d] + b * x1[d] + c * x2[d] + e * x3[d]
    gradient[last] = -gradient.sum(axis=0)
    return total, np.ascontiguousarray(gradient.T)


def kernel_for(X: Any) -> tuple[Callable[..., tuple[float, Floats]], tuple[NDArray, ...]]:
    """The kernel that suits X, and X as that kernel's last arguments."""
    if not sparse.issparse(X):
        X = np.ascontiguousarray(X, dtype=f32)
        lengths = X.shape[1] - np.argmax(X[:, ::-1] != 0, axis=1)
        whole_vectors = np.minimum(-(-lengths // 32) * 32, X.shape[1])
        return dense_kernel, (X, whole_vectors.astype(np.int32))
    X = sparse.csr_array(X)
    indices, indptr = sparse.safely_cast_index_arrays(X, np.int32, "bayestext")
    # Copies, because SciPy sorts a matrix's entries in place when it pleases.
    return sparse_kernel, (X.data.astype(f32), indices.copy(), indptr.copy())
