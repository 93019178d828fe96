"""What to do with a sampled posterior: check it, predict from it, and read its words."""

import re
import warnings
from collections.abc import Iterator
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
from bayestext._core.problem import Block
from bayestext._support.checks import as_features
from bayestext._support.memory import row_batches
from bayestext.softmax import center_classes, softmax

__all__ = ["add_log_likelihood", "diagnose", "predict_proba", "top_words", "weight_summary"]

LARGEST_R_HAT = 1.01
SMALLEST_ESS = 400
WATCHED = 64  # of a larger variable, this many entries are diagnosed
DIMS = ("chain", "draw", "word", "class_name")
AXES = {"chain_axis": 0, "draw_axis": 1}


def _group(trace: xr.DataTree, name: str) -> xr.Dataset:
    """A group of the trace, which is empty if there is none."""
    return trace.children.get(name, xr.DataTree()).to_dataset()


def _is_ours(trace: xr.DataTree) -> bool:
    """Whether the trace has the form that ``sample_posterior`` gives it."""
    posterior = trace.posterior
    return {"weights", "intercept", "covariance"} <= set(posterior) and "word" in posterior.dims


def _weights(trace: xr.DataTree) -> xr.DataArray:
    """The centred weights, with the dimensions DIMS. If those have no labels, they are numbered."""
    posterior = trace.posterior
    if _is_ours(trace):
        return posterior["weights"]
    if "weights" in posterior and posterior["weights"].ndim == len(DIMS):
        by_word = by_class = posterior["weights"]
        if by_word.dims[2] == "class_name" or by_word.dims[3] == "word":
            by_word = by_class = by_word.transpose(..., by_word.dims[2])
        values = by_word.values
    elif "noise" in posterior and "factor" in posterior:
        by_word, by_class = posterior["noise"], posterior["factor"]
        values = by_word.values @ by_class.values
    else:
        raise ValueError(
            "The posterior needs 'weights' (words, classes), or both 'noise' and 'factor', but has "
            f"{list(posterior.data_vars)}. Add pm.Deterministic('factor', pt.as_tensor(factor)) or "
            "pm.Deterministic('weights', ...) to the model, and sample again."
        )
    labels = [by_word[dim].values for dim in by_word.dims[:3]] + [by_class[by_class.dims[3]].values]
    return xr.DataArray(center_classes(values), labels, DIMS)


def _each_draw(weights: xr.DataArray) -> Iterator[NDArray]:
    """The weights (D, K) of each draw, reading a few draws at a time."""
    n_chains, n_draws, n_words, n_classes = weights.shape
    for chain in range(n_chains):
        for draws in row_batches(n_draws, n_words * n_classes):
            yield from weights.variable[chain, draws].values


def _intercepts(trace: xr.DataTree, weights: xr.DataArray) -> NDArray:
    """The intercepts (chain * draw, K), which are zero if the model has none."""
    n_chains, n_draws, _, n_classes = weights.shape
    if "intercept" in trace.posterior:
        return trace.posterior["intercept"].values.reshape(n_chains * n_draws, -1)
    for name, variable in trace.posterior.data_vars.items():
        if variable[0, 0].size == n_classes and not re.search("noise|factor|scale|stds", str(name)):
            message = (
                f"{name!r} is left out of the logits. If it belongs there, name it 'intercept'."
            )
            warnings.warn(message, stacklevel=3)
    return np.zeros((n_chains * n_draws, n_classes))


def _chosen_weights(weights: xr.DataArray, words: NDArray, classes: NDArray) -> NDArray:
    """The draws (chain, draw, n) of n pairs of a word and a class."""
    distinct, position = np.unique(words, return_inverse=True)
    runs = row_batches(weights.shape[1], len(distinct) * weights.shape[3])
    batches = (weights.variable[:, draws, distinct].values for draws in runs)
    return np.concatenate([batch[:, :, position, classes] for batch in batches], axis=1)


def _convergence(draws: NDArray) -> tuple[NDArray, NDArray]:
    """R-hat and bulk ESS of draws (chain, draw, ...)."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return array_stats.rhat(draws, **AXES), array_stats.ess(draws, **AXES)


@dataclass(frozen=True, eq=False)
class Draws:
    """A trace behind the interface that both engines' posteriors share."""

    trace: xr.DataTree

    def predict_proba(self, X: Any) -> NDArray[np.floating]:
        """Probabilities (N, K), averaged over the draws, for one block with no constant column."""
        return predict_proba(self.trace, X)

    def mean(self) -> NDArray[np.floating]:
        """The mean weights (D, K)."""
        return weight_summary(self.trace)["mean"].values

    def intervals(self, columns: NDArray, classes: NDArray, probability: float) -> dict:
        """Central intervals of chosen weights, with their diagnostics."""
        draws = _chosen_weights(_weights(self.trace), columns, classes)
        ends = np.quantile(draws, [(1 - probability) / 2, (1 + probability) / 2], axis=(0, 1))
        names = ["lower", "upper", "r_hat", "ess"]
        return dict(zip(names, [*ends, *_convergence(draws)], strict=True))


def _features_for(weights: xr.DataArray, X: Any) -> Block:
    X, n_words = as_features(X), weights.sizes["word"]
    if X.shape[1] != n_words:
        raise ValueError(
            f"X has {X.shape[1]} columns, but the model knows {n_words} words. A model of your own "
            "needs weights of shape (words, classes), and any constant column that it was given."
        )
    return X


def as_offset(offset: Any, shape: tuple[int, int]) -> NDArray[np.floating]:
    """Known logits (N, K), checked, as a new array. One number stands for all."""
    offset = np.full(shape, offset, float) if np.isscalar(offset) else np.array(offset, float)
    if offset.shape != shape:
        raise ValueError(f"The offset must have the shape {shape}, not {offset.shape}.")
    if not np.isfinite(offset).all():
        raise ValueError("offset contains NaN or infinity.")
    return offset


def predict_proba(trace: xr.DataTree, X: Any, *, offset: Any = None) -> NDArray[np.floating]:
    """Class probabilities (N, K) for features (N, D), averaged over the posterior's draws.

    A fit with an offset needs the ``offset`` (N, K) of these rows too; 0 leaves it out. A PyMC
    model of your own needs the variable ``weights`` (D, K), or ``noise`` and ``factor``, whose
    product they are. Its logits are taken to be ``X @ weights``, plus ``intercept`` if it has one.
    """
    weights = _weights(trace)
    X, intercepts = _features_for(weights, X), _intercepts(trace, weights)
    total = np.zeros((X.shape[0], weights.sizes["class_name"]))
    if offset is not None:
        offset = as_offset(offset, total.shape)
    elif "offset" in _group(trace, "constant_data"):
        raise ValueError(
            "This posterior was fitted with an offset. Pass that of these rows as offset=, of "
            f"shape {total.shape}, or offset=0 to leave it out."
        )
    batches = [(rows, X[rows].astype(weights.dtype)) for rows in row_batches(*total.shape)]
    for drawn, intercept in zip(_each_draw(weights), intercepts, strict=True):
        for rows, some in batches:
            known = intercept if offset is None else intercept + offset[rows]
            total[rows] += softmax(some @ drawn + known)
    return total / len(intercepts)


def _last_step(name: str) -> str:
    """The label at the end of a path that ``Taxonomy.names`` wrote, such as "pets/dogs"."""
    steps = re.findall(r"(?:\\.|[^/])+", name, re.DOTALL) or [name]
    return re.sub(r"\\(.)", r"\1", steps[-1])


def _class_numbers(y: Any, n_rows: int, fitted: NDArray, numbered: bool) -> NDArray[np.intp]:
    """Each row's place among the classes. If they are ``numbered``, y may give that directly."""
    classes, labels = read_classes(y, n_rows)
    given, names = classes.tree.names(), list(map(str, fitted))
    spellings = [names, list(map(_last_step, names))]  # the second is y's, if fit had parents=
    if numbered:
        spellings.insert(0, list(map(str, range(len(names)))))
    for spelling in spellings:
        places = {name: k for k, name in enumerate(spelling)}
        if len(places) == len(names) and places.keys() >= set(given):
            return np.array([places[name] for name in given])[labels]
    raise ValueError(f"y must hold the classes that were fitted, {names[:10]}, and no others.")


def add_log_likelihood(trace: xr.DataTree, X: Any, y: Any) -> xr.DataTree:
    """Give the trace each draw's log-probability of each row's label, which ``arviz.loo`` needs.

    X and y are the training data, as the fit was given them. The fit's offset is added, and each
    value is multiplied by its row's weight, so that ``loo`` leaves a row out with all its weight.
    The trace is changed in place, and returned. For a model of your own, see ``predict_proba``.
    """
    weights, known = _weights(trace), _group(trace, "constant_data")
    X, intercepts = _features_for(weights, X), _intercepts(trace, weights)
    labels = _class_numbers(
        y, X.shape[0], weights["class_name"].values, numbered=not _is_ours(trace)
    )
    if known.sizes.get("row", len(labels)) != len(labels):
        raise ValueError(f"The fit's offset or weights are for its own {known.sizes['row']} rows.")
    offset, counts = np.asarray(known.get("offset", 0)), np.asarray(known.get("sample_weight", 1))
    true, values = (np.arange(len(labels)), labels), []
    for drawn, intercept in zip(_each_draw(weights), intercepts, strict=True):
        scores = X @ drawn + intercept + offset
        values.append(counts * (scores[true] - np.logaddexp.reduce(scores, axis=1)))
    coords = {dim: weights[dim].values for dim in ("chain", "draw")}
    table = np.reshape(values, (*weights.shape[:2], -1))
    trace["log_likelihood"] = xr.Dataset({"y": ((*coords, "row"), table)}, coords)
    return trace


def weight_summary(trace: xr.DataTree) -> xr.Dataset:
    """Every weight's posterior ``mean``, ``sd`` and probability of being ``positive``, (D, K)."""
    weights = _weights(trace)
    totals = np.zeros((3, *weights.shape[2:]))
    for drawn in _each_draw(weights):
        for total, term in zip(totals, (drawn, drawn**2, drawn > 0), strict=True):
            total += term
    mean, square, positive = totals / (weights.sizes["chain"] * weights.sizes["draw"])
    columns = {"mean": mean, "sd": np.sqrt(np.maximum(square - mean**2, 0)), "positive": positive}
    coords = {dim: weights[dim].values for dim in DIMS[2:]}
    return xr.Dataset({name: (DIMS[2:], values) for name, values in columns.items()}, coords)


def top_words(trace: xr.DataTree, n: int = 10, probability: float = 0.9) -> pd.DataFrame:
    """The n words of each class with the largest posterior mean weight.

    Returns
    -------
    table
        Indexed by label and word: the centred ``weight``, its central interval from ``lower`` to
        ``upper``, and its ``r_hat`` and bulk ``ess``.
    """
    weights = _weights(trace)
    words, labels = weights["word"].values.tolist(), weights["class_name"].values.tolist()
    return interface.top_words(Draws(trace), words, labels, n, probability)


def _spread_out(size: int, count: int) -> NDArray[np.intp]:
    """Up to so many positions, evenly spaced, with the first and the last."""
    return np.linspace(0, size - 1, min(size, count)).round().astype(np.intp)


def _watched(variable: xr.DataArray) -> NDArray:
    """The draws (chain, draw, n) of a variable's entries, or of a sample of them."""
    if variable.name != "weights" or variable.dims != DIMS:
        draws = variable.values.reshape(*variable.shape[:2], -1)
        return draws[..., _spread_out(draws.shape[2], WATCHED)]
    _, n_draws, n_words, n_classes = variable.shape
    rough_mean = sum(variable.variable[:, d].values.sum(axis=0) for d in _spread_out(n_draws, 20))
    classes = _spread_out(n_classes, WATCHED)
    strongest = np.argmax(rough_mean, axis=0)[classes]
    others = _spread_out(n_words, WATCHED // 4)
    classes = np.r_[classes, np.arange(len(others)) % n_classes]
    return _chosen_weights(variable, np.r_[strongest, others], classes)


def diagnose(trace: xr.DataTree, **quantities: Any) -> pd.DataFrame:
    """The worst R-hat, bulk ESS and tail ESS within each quantity, and the run's divergences.

    The bulk ``ess`` vouches for means and medians, and ``tail_ess`` for the 5% and 95% quantiles.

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
                draws = _watched(variable)
                changes = ~np.isclose(draws, draws[0, 0], rtol=1e-12, atol=0).all(axis=(0, 1))
                if changes.any():
                    quantities[str(name)] = draws[..., changes]
    if not quantities:
        raise ValueError("No variable changes from draw to draw: the sampler is stuck.")
    divergences = int(np.sum(_group(trace, "sample_stats").get("diverging", 0)))
    rows = {}
    for name, draws in quantities.items():
        draws = np.asarray(draws, dtype=float)
        r_hat, ess = _convergence(draws)
        tail_ess = array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **AXES)
        rows[name] = np.max(r_hat), np.min(ess), divergences, np.min(tail_ess)
    columns = ["r_hat", "ess", "divergences", "tail_ess"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns)


def unmixed(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of a table of diagnostics whose R-hat or either ESS falls short of the standard."""
    enough = (table[["ess", "tail_ess"]] >= SMALLEST_ESS).all(axis=1)
    return table[~(enough & (table["r_hat"] <= LARGEST_R_HAT))]


def warn_if_unconverged(table: pd.DataFrame) -> None:
    """Warn unless a table of diagnostics meets the standard, with no divergence."""
    problems = [
        f"{name} has R-hat {row.r_hat:.3f} and ESS {row.ess:.0f} ({row.tail_ess:.0f} in the tails)"
        for name, row in unmixed(table).iterrows()
    ]
    if problems:
        message = (
            f"The chains may not have mixed: {'; '.join(problems)}. Aim for R-hat <= "
            f"{LARGEST_R_HAT} and ESS >= {SMALLEST_ESS}: raise draws and tune, with two or more "
            "chains, or give sample_posterior until_converged=True."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    if divergences := table["divergences"].iloc[0]:
        message = (
            f"{divergences} transitions diverged, so the draws may be biased. Scale the rows of X "
            "to length one, raise tune, or choose a simpler prior."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
