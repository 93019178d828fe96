"""What to do with a sampled posterior: check it, predict from it, and read its words."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from bayestext._core import top_words as interface
from bayestext._core.classes import read_classes
from bayestext._core.problem import Block, logits
from bayestext._support.checks import as_features
from bayestext.softmax import softmax

__all__ = ["add_log_likelihood", "diagnose", "predict_proba", "top_words", "weight_summary"]

LARGEST_R_HAT = 1.01
SMALLEST_ESS = 400
WATCHED = 64  # of a larger variable, this many entries are diagnosed
BLOCK = 2**21  # numbers that are worked on at a time


def _each_draw(trace: xr.DataTree) -> Iterator[tuple[NDArray, NDArray]]:
    """The weights (D, K) and intercept (K,) of each draw, reading a few draws at a time."""
    weights, intercept = trace.posterior["weights"].variable, trace.posterior["intercept"].values
    step = max(1, BLOCK // (weights.shape[2] * weights.shape[3]))
    for chain in range(weights.shape[0]):
        for start in range(0, weights.shape[1], step):
            batch = chain, slice(start, start + step)
            yield from zip(weights[batch].values, intercept[batch], strict=True)


def _chosen_weights(trace: xr.DataTree, words: NDArray, classes: NDArray) -> NDArray:
    """The draws (chain, draw, n) of n pairs of a word and a class."""
    distinct, position = np.unique(words, return_inverse=True)
    weights = trace.posterior["weights"].variable
    step = max(1, BLOCK // (len(distinct) * weights.shape[3]))
    batches = (weights[:, s : s + step, distinct] for s in range(0, weights.shape[1], step))
    return np.concatenate([batch.values[:, :, position, classes] for batch in batches], axis=1)


def _convergence(draws: NDArray) -> tuple[NDArray, NDArray]:
    """R-hat and bulk ESS of draws (chain, draw, ...)."""
    axes = {"chain_axis": 0, "draw_axis": 1}
    with np.errstate(invalid="ignore", divide="ignore"):
        return array_stats.rhat(draws, **axes), array_stats.ess(draws, **axes)


@dataclass(frozen=True, eq=False)
class Draws:
    """A trace behind the interface that both engines' posteriors share."""

    trace: xr.DataTree

    def predict_proba(self, blocks: Sequence[Block]) -> NDArray[np.floating]:
        """Probabilities (N, K), averaged over the draws. The blocks hold no constant column."""
        sizes = self.trace.posterior.sizes
        total = np.zeros((blocks[0].shape[0], sizes["class_name"]))
        step = max(1, BLOCK // total.shape[1])
        parts = [slice(start, start + step) for start in range(0, len(total), step)]
        split = [[block[rows] for block in blocks] for rows in parts]
        for weights, intercept in _each_draw(self.trace):
            for rows, some in zip(parts, split, strict=True):
                total[rows] += softmax(logits(some, weights) + intercept)
        total /= sizes["chain"] * sizes["draw"]
        return total

    def mean(self) -> NDArray[np.floating]:
        """The mean weights (D, K)."""
        return weight_summary(self.trace)["mean"].values

    def intervals(self, columns: NDArray, classes: NDArray, probability: float) -> dict:
        """Central intervals of chosen weights, with their diagnostics."""
        draws = _chosen_weights(self.trace, columns, classes)
        ends = np.quantile(draws, [(1 - probability) / 2, (1 + probability) / 2], axis=(0, 1))
        names = ["lower", "upper", "r_hat", "ess"]
        return dict(zip(names, [*ends, *_convergence(draws)], strict=True))


def _features_for(trace: xr.DataTree, X: Any) -> Block:
    X, n_words = as_features(X), trace.posterior.sizes["word"]
    if X.shape[1] != n_words:
        raise ValueError(f"X has {X.shape[1]} columns, but the model knows {n_words} words.")
    return X


def predict_proba(trace: xr.DataTree, X: Any) -> NDArray[np.floating]:
    """Class probabilities (N, K) for features (N, D), averaged over the posterior's draws."""
    return Draws(trace).predict_proba([_features_for(trace, X)])


def add_log_likelihood(trace: xr.DataTree, X: Any, y: Any) -> xr.DataTree:
    """Give the trace each draw's log-probability of each row's label, which ``arviz.loo`` needs.

    X and y are the training data, as ``sample_posterior`` was given them. Row weights and an
    offset are not applied. The trace is changed in place, and returned.
    """
    X, posterior = _features_for(trace, X), trace.posterior
    classes, labels = read_classes(y, X.shape[0])
    if classes.tree.names() != (names := posterior["class_name"].values.tolist()):
        raise ValueError(f"y must hold the classes that were fitted, {names[:10]}, and no others.")
    true = np.arange(len(labels)), labels
    values = []
    for weights, intercept in _each_draw(trace):
        scores = X @ weights + intercept
        values.append(scores[true] - np.logaddexp.reduce(scores, axis=1))
    coords = {dim: posterior[dim].values for dim in ("chain", "draw")}
    table = np.reshape(values, (*map(len, coords.values()), -1))
    trace["log_likelihood"] = xr.Dataset({"y": ((*coords, "row"), table)}, coords)
    return trace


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


def top_words(trace: xr.DataTree, n: int = 10, probability: float = 0.9) -> pd.DataFrame:
    """The n words of each class with the largest posterior mean weight.

    Returns
    -------
    table
        Indexed by label and word: the centred ``weight``, its central interval from ``lower`` to
        ``upper``, and its ``r_hat`` and bulk ``ess``.
    """
    words, labels = (trace.posterior[dim].values.tolist() for dim in ("word", "class_name"))
    return interface.top_words(Draws(trace), words, labels, n, probability)


def _spread_out(size: int, count: int) -> NDArray[np.intp]:
    """Up to so many positions, evenly spaced, with the first and the last."""
    return np.linspace(0, size - 1, min(size, count)).round().astype(np.intp)


def _watched(trace: xr.DataTree, variable: xr.DataArray) -> NDArray:
    """The draws (chain, draw, n) of a variable's entries, or of a sample of them."""
    if variable.name != "weights" or variable.dims[2:] != ("word", "class_name"):
        draws = variable.values.reshape(*variable.shape[:2], -1)
        return draws[..., _spread_out(draws.shape[2], WATCHED)]
    _, n_draws, n_words, n_classes = variable.shape
    rough_mean = sum(variable.variable[:, d].values.sum(axis=0) for d in _spread_out(n_draws, 20))
    classes = _spread_out(n_classes, WATCHED)
    strongest = np.argmax(rough_mean, axis=0)[classes]
    others = _spread_out(n_words, WATCHED // 4)
    classes = np.r_[classes, np.arange(len(others)) % n_classes]
    return _chosen_weights(trace, np.r_[strongest, others], classes)


def diagnose(trace: xr.DataTree, **quantities: Any) -> pd.DataFrame:
    """The worst R-hat and bulk ESS within each quantity, and the run's divergences.

    Parameters
    ----------
    trace
        The result of sampling.
    **quantities
        Named draws, each of shape (chain, draw, ...). By default, every variable of the posterior.
        Of a large one, 64 evenly spaced entries stand for the rest; of the ``weights``, each
        class's strongest word and 16 others. An entry that never changes, such as the diagonal of
        a correlation matrix, is passed over, as is a covariance that only restates the scales.
    """
    if not quantities:
        for name, variable in trace.posterior.data_vars.items():
            if not variable.attrs.get("follows_from_scale"):
                draws = _watched(trace, variable)
                changes = ~np.isclose(draws, draws[0, 0], rtol=1e-12, atol=0).all(axis=(0, 1))
                if changes.any():
                    quantities[str(name)] = draws[..., changes]
    if not quantities:
        raise ValueError("No variable changes from draw to draw: the sampler is stuck.")
    divergences = int(trace.sample_stats["diverging"].sum())
    rows = {}
    for name, draws in quantities.items():
        r_hat, ess = _convergence(np.asarray(draws, dtype=float))
        rows[name] = np.max(r_hat), np.min(ess), divergences
    return pd.DataFrame.from_dict(rows, orient="index", columns=["r_hat", "ess", "divergences"])


def unmixed(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of a table of diagnostics whose R-hat or ESS falls short of the standard."""
    return table[~((table["r_hat"] <= LARGEST_R_HAT) & (table["ess"] >= SMALLEST_ESS))]


def warn_if_unconverged(table: pd.DataFrame) -> None:
    """Warn unless a table of diagnostics meets the standard, with no divergence."""
    if problems := [
        f"{name} has R-hat {row['r_hat']:.3f} and ESS {row['ess']:.0f}"
        for name, row in unmixed(table).iterrows()
    ]:
        message = (
            f"The chains may not have mixed: {'; '.join(problems)}. Aim for R-hat <= "
            f"{LARGEST_R_HAT} and ESS >= {SMALLEST_ESS}: raise draws and tune, with two or more "
            "chains, or give sample_posterior until_converged=True."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=5)
    if divergences := table["divergences"].iloc[0]:
        message = (
            f"{divergences} transitions diverged, so the draws may be biased. Scale the rows of X "
            "to length one, raise tune, or choose a simpler prior."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=5)
