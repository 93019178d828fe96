"""Scores of predicted probabilities (N, K) against true class numbers (N,).

The first four functions each check their own input, so that any of them can be copied alone.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype
from scipy.special import betaincinv

__all__ = [
    "calibration_error",
    "compare",
    "describe_accuracy",
    "format_scores",
    "log_losses",
    "reliability",
    "risk_coverage",
]


def log_losses(probabilities: NDArray[np.floating], labels: NDArray[np.integer]) -> NDArray:
    """Minus the log-probability of each row's true class (N,); their mean is the log-loss.

    Examples
    --------
    >>> log_losses(np.array([[0.5, 0.5], [0.9, 0.1]]), np.array([0, 1])).round(2)
    array([0.69, 2.3 ])
    """
    p, y = np.asarray(probabilities), np.asarray(labels)
    if p.ndim != 2 or y.shape != p.shape[:1] or not np.isin(y, range(p.shape[1])).all():
        raise ValueError(f"Expected a class number, 0 to K - 1, for each row of (N, K)={p.shape}.")
    return -np.log(np.maximum(p[np.arange(len(y)), y.astype(int)], 1e-15))


def reliability(
    probabilities: NDArray[np.floating], labels: NDArray[np.integer], bins: int = 15
) -> pd.DataFrame:
    """Mean ``confidence``, ``accuracy`` and ``count`` in equal bins of the largest probability.

    Examples
    --------
    >>> reliability(np.array([[0.9, 0.1], [0.9, 0.1]]), np.array([0, 1])).to_numpy()
    array([[0.9, 0.5, 2. ]])
    """
    p, y = np.asarray(probabilities), np.asarray(labels)
    if p.ndim != 2 or y.shape != p.shape[:1] or not np.isin(y, range(p.shape[1])).all():
        raise ValueError(f"Expected a class number, 0 to K - 1, for each row of (N, K)={p.shape}.")
    confidence, right = p.max(axis=1), p.argmax(axis=1) == y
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
    p, y = np.asarray(probabilities), np.asarray(labels)
    if p.ndim != 2 or y.shape != p.shape[:1] or not np.isin(y, range(p.shape[1])).all():
        raise ValueError(f"Expected a class number, 0 to K - 1, for each row of (N, K)={p.shape}.")
    confidence, right = p.max(axis=1), p.argmax(axis=1) == y
    bin_of = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(bin_of, confidence - right)).sum() / len(y))


def risk_coverage(
    probabilities: NDArray[np.floating], labels: NDArray[np.integer]
) -> tuple[NDArray, NDArray]:
    """The share of rows answered (N,), surest first, and the error rate among those (N,).

    Examples
    --------
    >>> risk_coverage(np.array([[0.6, 0.4], [0.9, 0.1]]), np.array([1, 0]))
    (array([0.5, 1. ]), array([0. , 0.5]))
    """
    p, y = np.asarray(probabilities), np.asarray(labels)
    if p.ndim != 2 or y.shape != p.shape[:1] or not np.isin(y, range(p.shape[1])).all():
        raise ValueError(f"Expected a class number, 0 to K - 1, for each row of (N, K)={p.shape}.")
    order = np.argsort(-p.max(axis=1), kind="stable")
    wrong = (p.argmax(axis=1) != y)[order]
    answered = np.arange(1, len(y) + 1)
    return answered / len(y), wrong.cumsum() / answered


def _aligned(predictions: Mapping[str, Any], labels: Any) -> tuple[dict[str, NDArray], NDArray]:
    """Arrays and class numbers, in the order of the first data frame's columns if there is one."""
    frames = {name: p for name, p in predictions.items() if isinstance(p, pd.DataFrame)}
    arrays = dict(predictions)
    if frames:
        classes = next(iter(frames.values())).columns
        for name, frame in frames.items():
            if odd := set(frame.columns) ^ set(classes):
                raise ValueError(f"{name!r} and the first data frame differ in the columns {odd}.")
            arrays[name] = frame[classes]
        numbers = pd.Series(classes.get_indexer(list(labels)))
        if (numbers >= 0).all():
            labels = numbers
            for name, p in predictions.items():
                if isinstance(p, list | pd.Series) or p.ndim == 1:
                    arrays[name] = classes.get_indexer(list(p))
        elif is_numeric_dtype(classes) or not is_numeric_dtype(np.asarray(labels)):
            raise ValueError(f"The label {list(labels)[numbers.argmin()]!r} names no column.")
    return {name: np.asarray(p) for name, p in arrays.items()}, np.asarray(labels)


def compare(
    predictions: Mapping[str, NDArray | pd.DataFrame], labels: NDArray | pd.Series
) -> pd.DataFrame:
    """Score named predictions, and their paired differences from the first.

    ``accuracy_diff`` and ``log_loss_diff`` are each model's score minus the first's; the ``_se``
    columns are the standard errors of those differences, over rows. A prediction of classes (N,),
    from a model that gives no probabilities, gets only the accuracy columns. ``format_scores``
    lays the result out for reading.

    The columns of arrays must be in one order, which ``labels`` number from 0. Data frames are
    aligned by their column names, and ``labels`` may then be those names.

    Examples
    --------
    >>> table = compare({"a": np.array([0, 0]), "b": np.array([0, 1])}, np.array([0, 1]))
    >>> table.loc["b", ["accuracy", "accuracy_diff", "accuracy_se"]].tolist()
    [1.0, 0.5, 0.5]
    """
    arrays, y = _aligned(predictions, labels)
    rows = {}
    first: dict[str, NDArray] = {}
    for name, predicted in arrays.items():
        if len(predicted) != len(y):
            raise ValueError(f"{name!r} has {len(predicted)} rows, for {len(y)} labels.")
        if pd.isna(predicted).any():
            raise ValueError(f"{name!r} has NaN in row {np.argwhere(pd.isna(predicted))[0, 0]}.")
        soft = predicted.ndim == 2
        losses = log_losses(predicted, y) if soft else np.full(len(y), np.nan)
        chosen = predicted.argmax(axis=1) if soft else predicted
        if y.ndim != 1 or isinstance(chosen[0], str) != isinstance(y[0], str):
            raise ValueError(f"{name!r} predicts {chosen[0]!r}, but the labels are like {y[0]!r}.")
        scores = {"accuracy": 1.0 * (chosen == y), "log_loss": losses}
        first = first or scores
        row = {}
        for score, values in scores.items():
            difference = values - first[score]
            row[score], row[f"{score}_diff"] = values.mean(), difference.mean()
            row[f"{score}_se"] = difference.std(ddof=1) / np.sqrt(len(y))
        rows[name] = row | {"ece": calibration_error(predicted, y) if soft else np.nan}
    table = pd.DataFrame.from_dict(rows, orient="index")
    table.attrs["first"] = next(iter(rows), None)
    return table


def format_scores(scores: pd.DataFrame) -> pd.DataFrame:
    """Lay out the result of ``compare``, or some of its rows and columns, as text to read.

    Each score is followed, in brackets, by its difference from the first model's, and the
    standard error (s.e.) of that difference. One under two standard errors may well be chance.
    Higher is better for accuracy, and lower for log-loss and expected calibration error (ECE).

    Examples
    --------
    >>> table = compare({"a": np.array([0, 0]), "b": np.array([0, 1])}, np.array([0, 1]))
    >>> format_scores(table).loc["b"].item().split()
    ['1.000', '(+0.500', '±', '0.500)']
    """
    first = scores.attrs.get("first", scores.index[0])
    if not scores.filter(like="_se").iloc[0].any():  # the first row, perhaps renamed since
        first = scores.index[0]
    reference = "" if first == scores.index[0] else f" from {first}"

    def cell(row: pd.Series, score: str) -> str:
        if pd.isna(row[score]):
            return "\N{EN DASH}"
        difference, error = row.get(f"{score}_diff"), row.get(f"{score}_se")
        if row.name == first or pd.isna(difference) or pd.isna(error):
            return f"{row[score]:.3f}"
        # The whole column gets a fourth decimal if any of its errors would show as zero.
        digits = 4 if scores[f"{score}_se"].between(0, 0.0005, "neither").any() else 3
        bracket = f"({difference:+z.{digits}f} ± {error:.{digits}f})"
        # On a narrow page, the bracket moves under the score in one piece.
        return f"{row[score]:.3f} " + bracket.replace(" ", "\N{NO-BREAK SPACE}")

    columns = {}
    for score, heading in {"accuracy": "accuracy", "log_loss": "log-loss", "ece": "ECE"}.items():
        if score in scores and scores[score].notna().any():
            cells = [cell(row, score) for _, row in scores.iterrows()]
            if "±" in "".join(cells):
                heading += f" (difference{reference} ± s.e.)"
            columns[heading] = cells
    return pd.DataFrame(columns, scores.index)


def describe_accuracy(probabilities: NDArray[np.floating], labels: NDArray[np.integer]) -> str:
    """Say how often held-out predictions are right, and warn if they are under 100: too few.

    The interval is the central 90% of the accuracy's posterior, under a Beta(1/2, 1/2) prior.

    Examples
    --------
    >>> print(describe_accuracy(np.tile([0.9, 0.1], (200, 1)), np.repeat([0, 1], [150, 50])))
    Right on 150 of 200 held-out texts: 75.0%, with a 90% interval from 69.7% to 79.8%.
    """
    n = len(labels)
    right = round(n * (1 - risk_coverage(probabilities, labels)[1][-1])) if n else 0
    lower, upper = betaincinv(right + 0.5, n - right + 0.5, [0.05, 0.95])
    lower, upper = (lower if right else 0), (upper if right < n else 1)
    summary = (
        f"Right on {right:,} of {n:,} held-out texts: {right / max(n, 1):.1%}, "
        f"with a 90% interval from {lower:.1%} to {upper:.1%}."
    )
    caution = "Warning: too few rows to judge the model. Label more, until 100 can be held out."
    return summary if n >= 100 else f"{summary}\n{caution}" if n else caution
