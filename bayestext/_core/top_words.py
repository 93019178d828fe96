"""What an engine returns, and the table of top words that is read from it."""

from collections.abc import Sequence
from numbers import Integral
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayestext._core.problem import Block


class Posterior(Protocol):
    """Beliefs about the weights (D, K), in the units of the blocks as they were given."""

    def predict_proba(self, blocks: Sequence[Block]) -> NDArray[np.floating]:
        """Class probabilities (N, K) of new rows."""

    def mean(self) -> NDArray[np.floating]:
        """The mean weights (D, K), centred over the classes."""

    def intervals(self, columns: NDArray, classes: NDArray, probability: float) -> dict:
        """Central intervals of the centred ``W[columns, classes]``, for two arrays of one length.

        The keys are ``lower`` and ``upper``, followed by any diagnostics.
        """


def top_words(
    posterior: Posterior, words: Sequence, labels: Sequence, n: int, probability: float
) -> pd.DataFrame:
    """Each class's n words of largest mean weight. The words name the first columns."""
    if not (isinstance(n, Integral) and n >= 1 and 0 < probability < 1):
        raise ValueError(
            f"Expected a whole n >= 1 and 0 < probability < 1, not {n}, {probability}."
        )
    mean = posterior.mean()[: len(words)]
    best = np.array([np.argsort(-weights, kind="stable")[:n].copy() for weights in mean.T])
    columns, classes = best.ravel(), np.repeat(np.arange(len(best)), best.shape[1])
    table = {
        "label": [labels[k] for k in classes.tolist()],
        "word": [words[d] for d in columns.tolist()],
        "weight": mean[columns, classes].astype(float),
    }
    table |= posterior.intervals(columns, classes, probability)
    return pd.DataFrame(table).set_index(["label", "word"])
