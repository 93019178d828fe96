"""The exact engine: chains of HMC, in document space where that is cheaper, as a labelled trace."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from threading import Event
from time import perf_counter

import numpy as np
import xarray as xr
from joblib import cpu_count
from numpy.typing import NDArray
from scipy import sparse
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm
from xarray.core.indexing import LazilyIndexedArray

from bayestext._core.prior import Prior, standardise
from bayestext._core.problem import Problem
from bayestext._support.memory import refuse_if_too_large
from bayestext.posterior import SMALLEST_ESS, Draws, diagnose, unmixed, warn_if_unconverged
from bayestext.rotation import rotate, spectral_rotation
from bayestext.sampling._density import density_for
from bayestext.sampling._hmc import Chain
from bayestext.sampling._word_draws import WordDraws, apply
from bayestext.softmax import center_classes

MAX_ROTATED_ROWS = 4000
WORTH_THREADS = 1e6  # multiplications in a gradient
PATIENCE = 16  # a run that waits for convergence ends at this many times its planned length
DRAW = ("chain", "draw")
DIMS = (*DRAW, "word", "class_name")

# From sampled weights, each draw's factor and a seed, to the words' weights and the intercepts.
ToWords = Callable[[NDArray, NDArray, int], tuple[xr.Variable, NDArray]]


def _in_words(problem: Problem, prior: Prior) -> tuple[Problem, ToWords]:
    mean, scales = prior.by_column(problem)

    def to_words(sampled: NDArray, factors: NDArray, seed: int) -> tuple[xr.Variable, NDArray]:
        weights = sampled[:, :, :-1]
        if mean is not None or (scales[:-1] != 1).any():
            weights = weights * scales[:-1, None].astype(np.float32)
            weights += 0 if mean is None else center_classes(mean[:-1])
        intercept = scales[-1] * sampled[:, :, -1]
        return xr.Variable(DIMS, weights), intercept + (
            0 if mean is None else center_classes(mean[-1])
        )

    return standardise(problem, prior), to_words


def _in_documents(
    problem: Problem, constant: float, power: float | None
) -> tuple[Problem, ToWords]:
    X = sparse.hstack([sparse.csr_array(block) for block in problem.blocks[:-1]], format="csr")
    design = sparse.hstack([X, np.full((X.shape[0], 1), constant)], format="csr")
    if power is None:
        rotation = rotate(design)
    else:
        rotation, word_dual = spectral_rotation(X, power, constant, problem.weights)

    def to_words(sampled: NDArray, factors: NDArray, seed: int) -> tuple[xr.Variable, NDArray]:
        if power is None:
            lazy = WordDraws.from_rotated(design, rotation, sampled, factors, seed)
        else:
            lazy = WordDraws(X, apply(word_dual, sampled), factors, seed=None)
        # The constant column is rotated with the words, or for the spectral prior beside them.
        weights = xr.Variable(DIMS, LazilyIndexedArray(lazy))
        if power is None:
            return weights[:, :, :-1], constant * weights[:, :, -1].values
        return weights, constant**2 * rotation.dual.sum(axis=0) @ sampled

    return replace(problem, blocks=(rotation.features,)), to_words


class _Record:
    """The kept draws of one chain."""

    def __init__(self, chain: Chain, weights: NDArray):
        self.chain, self.weights = chain, weights
        self.rows: list[dict] = []

    def extend(self, n_draws: int, thin: int, tick: Callable[[], object]) -> None:
        chain = self.chain
        for _ in range(n_draws):
            diverged = False
            for _ in range(thin):
                row = chain.advance()
                diverged |= bool(row["diverging"])
                tick()
            self.weights[len(self.rows)] = center_classes(chain.density.weights(chain.point))
            factor = center_classes(np.vstack(chain.density.scaled_factors(chain.point)))
            theta = chain.density.describe(chain.point) | {"factor": factor.astype(np.float32)}
            self.rows.append(row | theta | {"diverging": diverged})

    def halve(self) -> None:
        """Keep every second draw, and every divergence."""
        for i in range(len(self.rows) // 2):
            self.weights[i] = self.weights[2 * i + 1]
            self.rows[2 * i + 1]["diverging"] |= self.rows[2 * i]["diverging"]
        self.rows = self.rows[1::2]


def _trace(records: list[_Record], prior: Prior, names: Sequence) -> tuple[xr.DataTree, NDArray]:
    """A trace of all but the weights and intercepts, and each draw's factor."""
    drawn = {
        key: np.array([[row[key] for row in record.rows] for record in records])
        for key in records[0].rows[0]
    }
    factors, scales, square = drawn.pop("factor"), drawn.pop("scale"), ("class_name", "other_class")
    note = {} if prior.correlated else {"follows_from_scale": 1}
    variables: dict = {"covariance": ((*DRAW, *square), factors.mT @ factors, note)}
    if prior.correlated:
        variables["raw_covariance"] = (*DRAW, *square), drawn.pop("raw_covariance")
    if prior.scales is None:
        one = scales.shape[2] == 1
        variables["scale"] = (DRAW, scales[..., 0]) if one else ((*DRAW, "level"), scales)
    coords = {dim: np.arange(size) for dim, size in zip(DRAW, factors.shape, strict=False)}
    groups = {
        "posterior": xr.Dataset(variables, coords | dict.fromkeys(square, names)),
        "sample_stats": xr.Dataset({key: (DRAW, v) for key, v in drawn.items()}, coords),
    }
    return xr.DataTree.from_dict(groups), factors


def _on_each(work: Callable[[_Record], None], records: list[_Record], stop: Event) -> None:
    """Work on the chains, side by side if a gradient takes long enough for that to pay."""
    density = records[0].chain.density
    size = sum(block.size for block in density.problem.blocks) * density.problem.n_classes
    if size < WORTH_THREADS or (n_threads := min(len(records), cpu_count())) == 1:
        for record in records:
            work(record)
        return
    with ThreadPoolExecutor(n_threads) as pool:
        try:
            list(pool.map(work, records))
        except BaseException:  # Ctrl-C reaches only this thread
            stop.set()
            raise


@dataclass(frozen=True)
class Run:
    """How long to sample. ``sample_posterior`` describes the fields."""

    draws: int = 1000
    tune: int = 300
    chains: int = 4
    thin: int = 1
    until_converged: bool = False
    progress: bool = True

    def __post_init__(self) -> None:
        for name in ("draws", "tune", "chains", "thin"):
            if not (isinstance(count := getattr(self, name), Integral) and int(count) > 0):
                raise ValueError(f"{name} must be a positive whole number, not {count!r}.")
        if self.until_converged and (self.chains < 2 or self.chains * self.draws < SMALLEST_ESS):
            raise ValueError(
                f"until_converged needs two or more chains, and {SMALLEST_ESS} draws among them."
            )


def _space(
    problem: Problem, prior: Prior, run: Run, power: float | None
) -> tuple[Problem, ToWords]:
    """The problem in the space where it is cheaper to sample, if its draws will fit in memory."""
    (mean, scales), n_rows, K = prior.by_column(problem), len(problem.labels), problem.n_classes
    alike = mean is None and (scales[:-1] == 1).all()
    if power is not None:
        if not (power >= 0 and alike and any(abs(b).sum() for b in problem.blocks[:-1])):
            raise ValueError(
                "spectral_power must be zero or more, and needs an X that is not all zero."
            )
        if n_rows > MAX_ROTATED_ROWS:
            raise ValueError(
                f"spectral_power takes up to {MAX_ROTATED_ROWS:,} rows; X has {n_rows:,}."
            )
    # A rotated gradient costs about N**2, and one in word space about 400 times D.
    pays = alike and n_rows < min(len(scales) - 1, MAX_ROTATED_ROWS, 20 * len(scales) ** 0.5)
    rotated = pays or power is not None
    per_draw = K * ((12 * n_rows if rotated else 4 * len(scales)) + 24 * K)
    refuse_if_too_large(
        run.chains * run.draws * (1 + run.until_converged) * per_draw + rotated * 48 * n_rows**2,
        "The draws",
        "Ask for fewer draws or chains, keep fewer words (min_df or max_words), or use "
        "BayesianSoftmaxClassifier(inference='fast').",
    )
    return _in_documents(problem, scales[-1], power) if rotated else _in_words(problem, prior)


def fit(
    problem: Problem,
    prior: Prior,
    rng: np.random.Generator,
    run: Run,
    *,
    words: Sequence | None = None,
    names: Sequence | None = None,
    spectral_power: float | None = None,
) -> Draws:
    """Sample a problem whose last block is the intercept's, and warn if that went badly.

    ``words`` names the other columns, and ``names`` the classes.
    """
    began = perf_counter()
    problem = problem.take(problem.weights > 0)
    words = range(problem.columns[-1].start) if words is None else list(words)
    names = range(problem.n_classes) if names is None else list(names)
    space, to_words = _space(problem, prior, run, spectral_power)
    density, seed, stop = density_for(space, prior), int(rng.integers(2**31)), Event()
    room = run.draws * (1 + run.until_converged)
    sampled = np.empty((run.chains, room, density.n_columns, problem.n_classes), np.float32)
    preparing = perf_counter()
    chains = [Chain(density, generator) for generator in rng.spawn(run.chains)]
    records = [_Record(*pair) for pair in zip(chains, sampled, strict=True)]
    compiling = perf_counter() - preparing  # the first gradient compiles the kernel, or loads it

    total, quiet = run.chains * run.tune, {} if run.progress else {"disable": True}
    with threadpool_limits(1), tqdm(total=total, desc="Sampling", **quiet) as bar:

        def tick() -> None:
            if stop.is_set():
                raise KeyboardInterrupt
            bar.update()

        more, thin = run.draws, run.thin
        bar.total += run.chains * more * thin
        _on_each(lambda record: record.chain.warm_up(run.tune, tick), records, stop)
        while True:
            _on_each(partial(_Record.extend, n_draws=more, thin=thin, tick=tick), records, stop)
            (trace, factors), kept = _trace(records, prior, names), len(records[0].rows)
            last = not run.until_converged or kept * thin >= PATIENCE * run.draws * run.thin
            # Theta is the slowest to mix and the quickest to check, so it goes first.
            if last or not density.n_theta or unmixed(diagnose(trace)).empty:
                weights, intercept = to_words(sampled[:, :kept], factors, seed)
                found = {"weights": weights, "intercept": ((*DRAW, "class_name"), intercept)}
                trace["posterior"] = (
                    trace.posterior.to_dataset().assign(found).assign_coords(word=words)
                )
                table = diagnose(trace)
                if last or unmixed(table).empty:
                    break
            if kept == room:
                for record in records:
                    record.halve()
                kept, thin = kept // 2, thin * 2
            more = min(kept // 4 + 1, room - kept)
            bar.total += run.chains * more * thin

    trace.attrs = {
        "compile_seconds": compiling,
        "sample_seconds": perf_counter() - began - compiling,
        "thin": thin,
    }
    warn_if_unconverged(table)
    return Draws(trace)
