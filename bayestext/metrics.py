"""Scores of predicted probabilities (N, K) against true class numbers (N,)."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

__all__ = ["calibration_error", "compare", "log_losses", "reliability", "risk_coverage"]


def log_losses(probabilities: NDArray[np.floating], labels: NDArray[np.integer]) -> NDArray:
    """Minus the log-probability of each row's true class (N,); their mean is the log-loss.

    Examples
    --------
    >>> log_losses(np.array([[0.5, 0.5], [0.9, 0.1]]), np.array([0, 1])).round(2)
    array([0.69, 2.3 ])
    """
    return -np.log(np.maximum(probabilities[np.arange(len(labels)), labels], 1e-15))


def reliability(
    probabilities: NDArray[np.floating], labels: NDArray[np.integer], bins: int = 15
) -> pd.DataFrame:
    """Mean ``confidence``, ``accuracy`` and ``count`` in equal bins of the largest probability.

    Examples
    --------
    >>> reliability(np.array([[0.9, 0.1], [0.9, 0.1]]), np.array([0, 1])).to_numpy()
    array([[0.9, 0.5, 2. ]])
    """
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
    rows = pd.DataFrame({"confidence": confidence, "accuracy": right})
    groups = rows.groupby(np.minimum((confidence * bins).astype(int), bins - 1))
    return groups.mean().assign(count=groups.size())


def calibration_error(
    probabilities: NDArray[np.floating], labels: NDArray[np.integer], bins: int = 15
) -> float:
    """Expected calibration error (ECE): the mean gap between confidence and accuracy, by bin.

    Examples
    --------
    >>> round(calibration_error(np.array([[0.9, 0.1], [0.9, 0.1]]), np.array([0, 1])), 2)
    0.4
    """
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
    bin_of = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(bin_of, confidence - right)).sum() / len(labels))


def risk_coverage(
    probabilities: NDArray[np.floating], labels: NDArray[np.integer]
) -> tuple[NDArray, NDArray]:
    """The share of rows answered (N,), surest first, and the error rate among those (N,).

    Examples
    --------
    >>> risk_coverage(np.array([[0.6, 0.4], [0.9, 0.1]]), np.array([1, 0]))
    (array([0.5, 1. ]), array([0. , 0.5]))
    """
    order = np.argsort(-probabilities.max(axis=1), kind="stable")
    wrong = (probabilities.argmax(axis=1) != labels)[order]
    answered = np.arange(1, len(labels) + 1)
    return answered / len(labels), wrong.cumsum() / answered


def compare(
    predictions: Mapping[str, NDArray[np.floating]], labels: NDArray[np.integer]
) -> pd.DataFrame:
    """Score named predictions, and their paired differences from the first.

    ``accuracy_diff`` and ``log_loss_diff`` are each model's score minus the first's; the ``_se``
    columns are their standard errors over rows. A prediction of class numbers (N,), from a model
    that gives no probabilities, gets only the accuracy columns.

    Examples
    --------
    >>> table = compare({"a": np.array([0, 0]), "b": np.array([0, 1])}, np.array([0, 1]))
    >>> table.loc["b", ["accuracy", "accuracy_diff", "accuracy_se"]].tolist()
    [1.0, 0.5, 0.5]
    """
    rows = {}
    first: dict[str, NDArray] = {}
    for name, predicted in predictions.items():
        if len(predicted) != len(labels):
            raise ValueError(f"{name!r} has {len(predicted)} rows, for {len(labels)} labels.")
        soft = predicted.ndim == 2
        scores = {
            "accuracy": 1.0 * ((predicted.argmax(axis=1) if soft else predicted) == labels),
            "log_loss": log_losses(predicted, labels) if soft else np.full(len(labels), np.nan),
        }
        first = first or scores
        row = {}
        for score, values in scores.items():
            difference = values - first[score]
            row[score], row[f"{score}_diff"] = values.mean(), difference.mean()
            row[f"{score}_se"] = difference.std(ddof=1) / np.sqrt(len(labels))
        rows[name] = row | {"ece": calibration_error(predicted, labels) if soft else np.nan}
    return pd.DataFrame.from_dict(rows, orient="index")
