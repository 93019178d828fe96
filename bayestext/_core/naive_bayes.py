"""Multinomial naive Bayes, with no term for the class sizes."""

import numpy as np
from numpy.typing import NDArray

from bayestext.softmax import center_classes


def naive_bayes(totals: NDArray[np.floating], smoothing: float) -> NDArray[np.float32]:
    """The centred weights (D, K), given how much of each word each class's texts hold (D, K).

    A weight is the log of the word's posterior mean share. A word that no class holds gets zeros.
    """
    used = totals.any(axis=1)
    counts = totals[used] + smoothing
    weights = np.zeros(totals.shape, np.float32)
    weights[used] = center_classes(np.log(counts / counts.sum(axis=0)))
    return weights
