"""The exact rotation from word space to document space.

If every word has the same Gaussian prior, so does every orthonormal combination of words. The
likelihood sees only the at most N combinations that the documents span, so only those need to be
sampled; the others keep their prior.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

__all__ = ["DocumentSpace", "rotate"]

LEADING = 64  # the strongest directions, which stay apart so that each can have its own mass


class Rotation(NamedTuple):
    """``features = X @ V`` (N, R), where ``V = X.T @ dual`` has orthonormal columns."""

    features: NDArray[np.floating]
    dual: NDArray[np.floating]


def _spectrum(gram: NDArray[np.floating]) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
    """U (N, R) and S (R,) of the singular value decomposition, largest first, from X @ X.T."""
    squares, U = np.linalg.eigh(gram)
    keep = np.flatnonzero(squares > 1e-10 * squares[-1])[::-1]  # the rest are rounding error
    return U[:, keep], np.sqrt(squares[keep])


def _from_gram(gram: NDArray[np.floating]) -> Rotation:
    U, S = _spectrum(gram)
    features, dual = U * S, U / S
    # The weak directions are much alike to the sampler, so they may be rotated once more: to a
    # triangle, which halves the cost of a gradient.
    if len(S) > LEADING:
        Q, R = np.linalg.qr(features[:, LEADING:].T)
        features[:, LEADING:], dual[:, LEADING:] = R.T, dual[:, LEADING:] @ Q
    return Rotation(features, dual)


def rotate(X: sparse.sparray | NDArray) -> Rotation:
    """Rotate X (N, D), sparse or dense, into R <= N columns with the same inner products of rows.

    Returns
    -------
    features
        ``X @ V``, of shape (N, R).
    dual
        The (N, R) matrix that gives ``V = X.T @ dual`` without storing all (D, R) of it.

    Examples
    --------
    >>> X = sparse.csr_array([[3.0, 0.0, 4.0]])
    >>> abs(rotate(X).features)
    array([[5.]])
    """
    rows = sparse.csr_array(X, dtype=float)
    return _from_gram((rows @ rows.T).toarray())


class DocumentSpace:
    """The rotation of training rows X (N, D), for a model that must also predict new rows.

    Fit any model to ``transform(X)``, and predict from ``transform(X_new)``. If its prior is the
    same zero-mean Gaussian for every column, each row's prediction is exactly that of the model on
    all D columns. The Gaussian's scale may be learned. Keep covariates with other priors apart.

    Examples
    --------
    >>> space = DocumentSpace([[2.0, 0.0, 0.0]])
    >>> abs(space.transform([[2.0, 0.0, 0.0], [1.0, 3.0, 4.0]]))
    array([[2., 0.],
           [1., 5.]])
    """

    def __init__(self, X: sparse.sparray | ArrayLike):
        self._rows = sparse.csr_array(X, dtype=float, copy=True)
        self._dual = rotate(self._rows).dual

    def transform(self, X: sparse.sparray | ArrayLike) -> NDArray[np.floating]:
        """Rotate rows (M, D) to (M, R + 1), where R <= N.

        The last column is the length of the part that no training row has, so its weight keeps its
        prior. All rows share that one weight, which overstates how alike their errors are: for a
        total over many new rows, include them in the rows that make the space.
        """
        rows = sparse.csr_array(X, dtype=float)
        if rows.shape[1:] != self._rows.shape[1:]:
            raise ValueError(f"X has the shape {rows.shape}, not (M, {self._rows.shape[1]}).")
        if not np.isfinite(rows.data).all():
            raise ValueError("X holds NaN or infinity.")
        inside = (rows @ self._rows.T).toarray() @ self._dual
        outside = (rows * rows).sum(axis=1) - (inside**2).sum(axis=1)
        return np.c_[inside, np.sqrt(outside.clip(min=0))]


def spectral_rotation(
    X: sparse.csr_array, power: float, constant: float, counts: NDArray[np.floating]
) -> tuple[Rotation, NDArray[np.floating]]:
    """Rotate X and a constant column, under a prior scale of ``S**power`` for each direction of X.

    The scales are normalised so that the training logits keep their mean prior variance. Each
    row is counted as many times as the positive ``counts`` (N,) say.

    Returns
    -------
    rotation
        That of the rescaled X with the constant column.
    word_dual
        The (N, R) matrix such that the word weights are ``X.T @ word_dual @ rotated_weights``.
    """
    root = np.sqrt(counts)[:, None]
    U, S = _spectrum((X @ X.T).toarray() * root * root.T)
    variances = (S / S[0]) ** (2 * power)
    variances *= (S**2).sum() / (variances * S**2).sum()
    U /= root
    rotation = _from_gram((U * variances * S**2) @ U.T + constant**2)
    return rotation, (root**2 * U * variances) @ (U.T @ rotation.dual)
