"""Exact inference: NUTS on the book's models, with the result labelled by word and class."""

import tempfile
import time
import warnings
from collections.abc import Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import nutpie
import psutil
import pymc as pm
import pytensor
import xarray as xr
from joblib import cpu_count
from numpy.typing import NDArray
from scipy import sparse
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm
from xarray.core.indexing import LazilyIndexedArray

from bayestext._validation import as_features, encode_labels, resolve_prior
from bayestext._word_draws import WordDraws, apply
from bayestext.models import softmax_model
from bayestext.posterior import warn_if_unconverged
from bayestext.rotation import rotate, spectral_rotation

__all__ = ["compile_model", "sample", "sample_posterior"]

MAX_ROTATED_ROWS = 4000
DIMS = ("chain", "draw", "word", "class_name")


def compile_model(model: pm.Model) -> Any:
    """Compile a model for ``sample`` or ``nutpie.sample``, with no need of a C++ compiler."""
    with pytensor.config.change_flags(cxx="", mode="FAST_COMPILE"), warnings.catch_warnings():
        # PyTensor then splits very long loops in two, which changes no result.
        warnings.filterwarnings("ignore", "Loop fusion failed")
        return nutpie.compile_pymc_model(model)


def sample(
    model: Any,
    *,
    draws: int = 1000,
    tune: int = 300,
    chains: int = 4,
    seed: int | None = None,
    progress: bool = True,
    **options: Any,
) -> xr.DataTree:
    """Sample any PyMC model, or a result of ``compile_model``, by NUTS with a progress bar.

    ``options`` go to ``nutpie.sample``. The result's ``attrs`` hold ``compile_seconds`` and
    ``sample_seconds``. Convergence is not checked: see ``diagnose``.
    """
    before = time.perf_counter()
    compiled = compile_model(model) if isinstance(model, pm.Model) else model
    quiet = {} if progress else {"disable": True}
    start = time.perf_counter()
    with threadpool_limits(1), tqdm(total=chains * (tune + draws), desc="NUTS", **quiet) as bar:
        trace = nutpie.sample(
            compiled,
            draws=draws,
            tune=tune,
            chains=chains,
            cores=min(chains, cpu_count()),
            seed=seed,
            save_warmup=False,
            progress_bar=False,
            progress_callback=lambda runs: bar.update(sum(r.finished_draws for r in runs) - bar.n),
            **options,
        )
        bar.update(chains * (tune + draws) - bar.n)
    if (n_drawn := int(trace.sample_stats["n_steps"].astype(bool).sum())) < chains * draws:
        raise KeyboardInterrupt(f"Sampling stopped after {n_drawn} of {chains * draws} draws.")
    trace.attrs = {"compile_seconds": start - before, "sample_seconds": time.perf_counter() - start}
    return trace


def _refuse_if_too_large(n_bytes: float) -> None:
    available = psutil.virtual_memory().available
    container_limit = Path("/sys/fs/cgroup/memory.max")
    if container_limit.is_file() and (limit := container_limit.read_text().strip()).isdigit():
        available = min(available, int(limit) - psutil.Process().memory_info().rss)
    if n_bytes > available:
        raise MemoryError(
            f"The draws would take {n_bytes / 1e9:,.1f} GB, and {available / 1e9:.1f} GB is free. "
            "Ask for fewer draws or chains, keep fewer words (min_df or max_words), or use "
            "BayesianSoftmaxClassifier(inference='fast')."
        )


def _sample_weights(model: pm.Model, thin: int, **settings: Any) -> tuple[NDArray, xr.DataTree]:
    """Weights (chain, draw, D, K) in float32, and a trace of everything but the noise.

    The float64 noise passes through a temporary folder, since it may be several times larger.
    """
    with tempfile.TemporaryDirectory() as folder:
        store = nutpie.zarr_store.LocalStore(folder)
        # The noise is standard normal a priori, and this integrator follows that part exactly. On
        # many weights it takes longer steps than the usual one, and half as many.
        stored = sample(model, zarr_store=store, exact_normal_trajectory=True, **settings)
        diverged = stored.sample_stats["diverging"].values
        stored = stored.isel(draw=slice(thin - 1, None, thin))
        noise = stored.posterior["noise"]
        kept = [name for name in ("scale", "factor") if name in stored.posterior]
        statistics = ["diverging", "energy", "logp", "n_steps", "step_size"]
        groups = {"posterior": kept, "sample_stats": statistics}
        trace = xr.DataTree.from_dict(
            {group: stored[group].dataset[names].compute() for group, names in groups.items()}
        )
        trace.attrs = stored.attrs
        trace.sample_stats["diverging"].values = diverged.reshape(len(noise), -1, thin).any(axis=2)
        factors = trace.posterior["factor"].values
        weights = np.empty((*noise.shape[:3], factors.shape[3]), np.float32)
        step = noise.encoding["chunks"][1]
        for chain in range(noise.shape[0]):
            for start in range(0, noise.shape[1], step):
                for draw, values in enumerate(noise[chain, start : start + step].values, start):
                    weights[chain, draw] = values @ factors[chain, draw]
                del values  # a view, which would keep this batch beside the next
    return weights, trace


def _check_spectral(X: sparse.csr_array, power: float) -> None:
    if not (power >= 0 and X.nnz):
        raise ValueError(
            "spectral_power must be zero or more, and needs an X that is not all zero."
        )
    if X.shape[0] > MAX_ROTATED_ROWS:
        raise ValueError(
            f"spectral_power takes up to {MAX_ROTATED_ROWS:,} rows; X has {X.shape[0]:,}."
        )


def _labelled(
    trace: xr.DataTree,
    weights: xr.Variable,
    intercept: NDArray,
    factors: NDArray,
    words: Sequence,
    names: Sequence[str],
) -> xr.Dataset:
    """The posterior group that ``sample_posterior`` describes."""
    draw = DIMS[:2]
    variables = {
        "weights": weights,
        "intercept": ((*draw, "class_name"), intercept),
        "covariance": ((*draw, "class_name", "other_class"), factors.mT @ factors),
    }
    if "scale" in trace.posterior:
        scales = trace.posterior["scale"].values
        variables["scale"] = ((*draw, "level")[: scales.ndim], scales)
    coords = {"chain": range(len(factors)), "draw": range(factors.shape[1]), "word": words}
    return xr.Dataset(variables, coords | {"class_name": names, "other_class": names})


def sample_posterior(
    X: Any,
    y: Any,
    prior: str = "auto",
    *,
    words: Sequence[str] | None = None,
    scale: float | Sequence[float] | None = None,
    constant: float | None = None,
    spectral_power: float | None = None,
    draws: int = 1000,
    tune: int = 300,
    chains: int = 4,
    thin: int = 1,
    seed: int | None = None,
    progress: bool = True,
) -> xr.DataTree:
    """Sample the posterior of a softmax regression, in document space where that is cheaper.

    Warns if the chains have not converged, and refuses a run whose draws would not fit in memory.

    Parameters
    ----------
    X
        Features (N, D), sparse or dense.
    y
        Labels (N,), or root-to-leaf paths (N, depth).
    prior
        "independent", "correlated" or "taxonomy"; "auto" is the last for paths, else the first.
    words
        The name of each column of X.
    scale
        The prior's scale, or for a taxonomy one a level, top first. Learned if None.
    constant
        The intercept is the weight of a column of this value, so its prior scale is this many
        times a word's. By default, the typical length of a row of X.
    spectral_power
        If given, the prior's scale along each singular direction of X follows this power of its
        singular value, and is zero along directions that X does not span. Up to 4,000 rows.
    draws, tune, chains
        The draws kept in each chain, the warm-up draws before them, and the number of chains.
    thin
        Run this many times as long and keep one draw in this many, for a larger ESS in the same
        memory. A kept draw is marked as diverging if any that it stands for was. The whole run
        passes through a temporary folder, at about 8 bytes a weight and a draw.
    seed, progress
        The seed of all randomness, and whether to show a progress bar.

    Returns
    -------
    trace
        An ArviZ tree. Its posterior holds ``weights`` (word, class_name), ``intercept``
        (class_name) and ``covariance`` (class_name, other_class), all centred over the classes,
        and ``scale`` if that is learned. After a rotation the weights are computed when they are
        read, so select words first.
    """
    X = as_features(X)
    n_rows, n_words = X.shape
    taxonomy, labels = encode_labels(y, n_rows)
    prior = resolve_prior(prior, taxonomy)
    if words is not None and len(words) != n_words:
        raise ValueError(f"X has {n_words} columns but words names {len(words)}.")
    for name, count in {"draws": draws, "tune": tune, "chains": chains, "thin": thin}.items():
        if not (isinstance(count, Integral) and count > 0):
            raise ValueError(f"{name} must be a positive whole number, not {count!r}.")
    if spectral_power is not None:
        _check_spectral(X, spectral_power)
    # A rotated gradient costs about N**2, and one in word space about 400 times D.
    pays = n_rows < n_words and n_rows <= MAX_ROTATED_ROWS and n_rows**2 < 400 * n_words
    rotated = pays or spectral_power is not None
    n_classes = len(taxonomy.classes)
    per_class = (8 * n_rows if rotated else 4 * n_words) + 20 * n_classes
    _refuse_if_too_large(chains * draws * n_classes * per_class + rotated * 48 * n_rows**2)

    row_norm = float(np.sqrt(X.data @ X.data / n_rows)) or 1.0
    constant = row_norm if constant is None else constant
    design = sparse.hstack([X, np.full((n_rows, 1), constant)], format="csr")
    if spectral_power is not None:
        rotation, word_dual = spectral_rotation(X, spectral_power, constant)
    elif rotated:
        rotation = rotate(design)
    features = rotation.features if rotated else design
    model = softmax_model(features, labels, taxonomy, prior, scale=scale, row_norm=row_norm)
    seed = int(np.random.default_rng(seed).integers(2**31))
    sampled, trace = _sample_weights(
        model, thin, draws=draws * thin, tune=tune, chains=chains, seed=seed, progress=progress
    )

    factors = trace.posterior["factor"].values.astype(np.float32)
    if spectral_power is not None:
        lazy = WordDraws(X, apply(word_dual, sampled), factors, seed=None)
        weights = xr.Variable(DIMS, LazilyIndexedArray(lazy))
        intercept = constant**2 * rotation.dual.sum(axis=0) @ sampled
    else:
        if rotated:
            lazy = WordDraws.from_rotated(design, rotation, sampled, factors, seed)
        every = xr.Variable(DIMS, LazilyIndexedArray(lazy) if rotated else sampled)
        weights, intercept = every[:, :, :-1], constant * every[:, :, -1].values
    columns = range(n_words) if words is None else list(words)
    trace["posterior"] = _labelled(trace, weights, intercept, factors, columns, taxonomy.names())
    warn_if_unconverged(trace)
    return trace
