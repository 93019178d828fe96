"""Noticing that new texts are unlike those that a model was checked on."""

import warnings

import numpy as np
from numpy.typing import NDArray

TAIL = 0.2  # the least familiar share of the reference, which is where strangers show
POOLING = 4.0  # rows' worth of belief that a class is as familiar as the others
ALARM = 2.5  # standard errors
FEWEST = 50  # texts on each side, for a mean to be about normal


def familiarity(probabilities: NDArray) -> NDArray:
    """The largest centred logit (N,), which needs only the probabilities (N, K)."""
    logits = np.log(np.maximum(probabilities, np.finfo(np.float32).tiny))
    return logits.max(axis=1) - logits.mean(axis=1)


def strangeness(scores: NDArray, predicted: NDArray, reference: NDArray, labels: NDArray) -> float:
    """How much less familiar new texts are than their classes should be, in standard errors.

    It takes the new texts' familiarity and predicted class numbers (N,), and the reference's
    familiarity and true class numbers (M,). Some classes are always less familiar than others, so
    the reference is first reweighted to the new mix, and the doubt about that is allowed for.
    """
    if min(len(scores), len(reference)) < FEWEST:
        return 0.0
    ranked = np.sort(reference)

    def surprise(values: NDArray) -> NDArray:
        place = (np.searchsorted(ranked, values, "right") + 0.5) / (len(ranked) + 1)
        return np.maximum(np.log(TAIL / place), 0)

    new, old = surprise(scores), surprise(reference)
    n_classes = max(predicted.max(), labels.max()) + 1
    rows = np.bincount(labels, minlength=n_classes)
    usual = (np.bincount(labels, old, n_classes) + POOLING * old.mean()) / (rows + POOLING)
    mix = np.bincount(predicted, minlength=n_classes) / len(new)
    reweighting = np.sum((mix - rows / len(old)) ** 2 / (rows + POOLING))
    variance = TAIL * (2 - TAIL) * (1 / len(new) + 1 / len(old) + reweighting)
    return float((new.mean() - mix @ usual) / np.sqrt(variance))


def warn_if_unlike(
    scores: NDArray,
    predicted: NDArray,
    reference: NDArray,
    labels: NDArray,
    consequence: str,
    stacklevel: int = 3,
) -> bool:
    """Warn if ``strangeness`` is beyond chance, and say whether it was."""
    unlike = strangeness(scores, predicted, reference, labels) > ALARM
    if unlike:
        warnings.warn(
            "These texts are unlike those that the model was checked on: more of them are "
            f"unfamiliar than a change in the mix explains. {consequence} Read the least familiar "
            "ones. If they are of a new kind, label some and fit again.",
            stacklevel=stacklevel,
        )
    return unlike
