"""What to do with a posterior: check it, predict from it, and read its words."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from bayestext._validation import as_features, check_table_size
from bayestext.softmax import softmax

__all__ = ["diagnose", "predict_proba", "top_words", "weight_summary"]


def _each_draw(trace: xr.DataTree) -> Iterator[tuple[NDArray, NDArray]]:
    """The weights (D, K) and intercept (K,) of each draw, reading a few draws at a time."""
    weights, intercept = trace.posterior["weights"].variable, trace.posterior["intercept"].values
    for chain in range(weights.shape[0]):
        for start in range(0, weights.shape[1], 20):
            batch = chain, slice(start, start + 20)
            yield from zip(weights[batch].values, intercept[batch], strict=True)


def predict_proba(trace: xr.DataTree, X: Any) -> NDArray[np.floating]:
    """Class probabilities (N, K) for features (N, D), averaged over the posterior's draws."""
    X, sizes = as_features(X), trace.posterior.sizes
    if X.shape[1] != sizes["word"]:
        raise ValueError(f"X has {X.shape[1]} columns, but the model knows {sizes['word']} words.")
    total = np.zeros((X.shape[0], sizes["class_name"]))
    for weights, intercept in _each_draw(trace):
        total += softmax(X @ weights + intercept)
    return total / (sizes["chain"] * sizes["draw"])


def weight_summary(trace: xr.DataTree) -> xr.Dataset:
    """Every weight's posterior ``mean``, ``sd`` and probability of being ``positive``, (D, K)."""
    posterior = trace.posterior
    totals = np.zeros((3, *posterior["weights"].shape[2:]))
    for weights, _ in _each_draw(trace):
        for total, term in zip(totals, (weights, weights**2, weights > 0), strict=True):
            total += term
    mean, square, positive = totals / (posterior.sizes["chain"] * posterior.sizes["draw"])
    columns = {"mean": mean, "sd": np.sqrt(np.maximum(square - mean**2, 0)), "positive": positive}
    coords = {dim: posterior[dim].values for dim in ("word", "class_name")}
    return xr.Dataset({name: (("word", "class_name"), c) for name, c in columns.items()}, coords)


def _convergence(draws: NDArray) -> tuple[NDArray, NDArray]:
    """R-hat and bulk ESS of draws (chain, draw, ...)."""
    axes = {"chain_axis": 0, "draw_axis": 1}
    with np.errstate(invalid="ignore", divide="ignore"):
        return array_stats.rhat(draws, **axes), array_stats.ess(draws, **axes)


def top_words(trace: xr.DataTree, n: int = 10, probability: float = 0.9) -> pd.DataFrame:
    """The n words of each class with the largest posterior mean weight.

    Returns
    -------
    table
        Indexed by label and word: the centred ``weight``, its central interval from ``lower`` to
        ``upper``, and its ``r_hat`` and bulk ``ess``.
    """
    check_table_size(n, probability)
    mean = weight_summary(trace)["mean"]
    best = np.argsort(-mean.values.T, axis=1, kind="stable")[:, :n]
    words, labels = best.ravel(), np.repeat(np.arange(len(best)), best.shape[1])
    distinct, position = np.unique(words, return_inverse=True)
    weights = trace.posterior["weights"].variable
    draws = np.array([chain[:, distinct].values[:, position, labels] for chain in weights])
    lower, upper = np.quantile(draws, [(1 - probability) / 2, (1 + probability) / 2], axis=(0, 1))
    r_hat, ess = _convergence(draws)
    return pd.DataFrame(
        {
            "label": mean["class_name"].values[labels],
            "word": mean["word"].values[words],
            "weight": mean.values[words, labels],
            "lower": lower,
            "upper": upper,
            "r_hat": r_hat,
            "ess": ess,
        }
    ).set_index(["label", "word"])


def diagnose(trace: xr.DataTree, **quantities: Any) -> pd.DataFrame:
    """The worst R-hat and bulk ESS within each quantity, and the run's divergences.

    Parameters
    ----------
    trace
        The result of sampling.
    **quantities
        Named draws, each of shape (chain, draw, ...). By default, the trace's ``scale`` if it has
        one, and its ``intercept``.
    """
    if not quantities:
        names = [name for name in ("scale", "intercept") if name in trace.posterior]
        quantities = {name: trace.posterior[name] for name in names}
    divergences = int(trace.sample_stats["diverging"].sum())
    rows = {}
    for name, draws in quantities.items():
        r_hat, ess = _convergence(np.asarray(draws, dtype=float))
        rows[name] = np.max(r_hat), np.min(ess), divergences
    return pd.DataFrame.from_dict(rows, orient="index", columns=["r_hat", "ess", "divergences"])


def warn_if_unconverged(trace: xr.DataTree) -> None:
    """Warn unless R-hat is at most 1.01, ESS at least 400 and no transition diverged."""
    posterior = trace.posterior
    watched = {name: posterior[name] for name in ("scale", "intercept") if name in posterior}
    watched["log density"] = trace.sample_stats["logp"]
    table = diagnose(trace, **watched)
    problems = [
        f"{name} has R-hat {row['r_hat']:.3f} and ESS {row['ess']:.0f}"
        for name, row in table.iterrows()
        if not (row["r_hat"] <= 1.01 and row["ess"] >= 400)
    ]
    if problems:
        message = (
            f"The chains may not have mixed: {'; '.join(problems)}. Aim for R-hat <= 1.01 and "
            "ESS >= 400: raise draws and tune, with two or more chains."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    if divergences := table["divergences"].iloc[0]:
        message = (
            f"{divergences} transitions diverged, so the draws may be biased. Scale the rows of X "
            "to length one, raise tune, or choose a simpler prior."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
