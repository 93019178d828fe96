"""The table of top words, for either engine's posterior."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd


def top_words(
    posterior: Any, words: Sequence, labels: Sequence, n: int, probability: float
) -> pd.DataFrame:
    """Each class's n words of largest mean weight. The words name the first columns.

    The posterior has ``mean()``, (D, K), and ``intervals(columns, classes, probability)``.
    """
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
