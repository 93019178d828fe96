"""Draws from the posterior of a mix of classes that is seen through an uncertain confusion table.

    mix ~ Dirichlet(prior)                  (K,)
    rates[k] ~ Dirichlet(confusion[k])      (C,), how class k's texts fall into the C cells
    counts ~ Multinomial(N, mix @ rates)    (C,)

The sampler's state is ``flow[k, c]``, in proportion to ``mix[k] * rates[k, c]``. Each sweep makes
two moves that leave the posterior as it is. The first is slow for a class with few texts, and the
second for one with many, so that together they serve any N.
"""

import warnings

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from bayestext._support.progress import progress_bar

CHAINS = 4
FIRST_SWEEPS = 600
MOST_SWEEPS = 30_000
KEPT = 1000  # draws a chain, at most


class Chains:
    """The chains side by side, as one problem that holds only the entries with some prior."""

    def __init__(
        self, counts: NDArray, confusion: NDArray, prior: NDArray, rng: np.random.Generator
    ):
        self.rng, self.counts, self.prior = rng, np.tile(counts, CHAINS), np.tile(prior, CHAINS)
        n_classes, n_cells = confusion.shape
        cell, label = np.nonzero(confusion.T)
        order = np.lexsort((-confusion[label, cell], cell))  # a multinomial draw then ends soonest
        cell, label, chain = cell[order], label[order], np.arange(CHAINS)[:, None]
        self.shape = np.tile(confusion[label, cell], CHAINS)
        self.label, self.cell = (
            (label + n_classes * chain).ravel(),
            (cell + n_cells * chain).ravel(),
        )
        rank = np.arange(len(self.cell)) - np.searchsorted(self.cell, self.cell)
        self.chances = np.zeros((len(self.counts), rank.max() + 1))
        self.place = self.cell * self.chances.shape[1] + rank
        self.class_weight, self.cell_weight = self.by_class(self.shape), self.by_cell(self.shape)
        self.flow = self.flow_given(np.zeros(len(self.shape)))  # each starts from the prior

    def by_class(self, values: NDArray) -> NDArray:
        return np.bincount(self.label, values)

    def by_cell(self, values: NDArray) -> NDArray:
        return np.bincount(self.cell, values)

    def gamma(self, shape: NDArray) -> NDArray:
        """Gamma draws, which scaled to sum to one are a Dirichlet draw. None underflows to zero."""
        return self.rng.standard_gamma(shape) + 1e-100

    def flow_given(self, table: NDArray) -> NDArray:
        """Draw the mix and the rates, given how many texts of each class are in each cell."""
        mix, rates = self.gamma(self.prior + self.by_class(table)), self.gamma(self.shape + table)
        return rates * (mix / self.by_class(rates))[self.label]

    def reshare_cells(self) -> None:
        """Propose new parts for each cell, keeping its total, which is all that the counts see.

        Given a gamma variable ``tilt`` for each class, the flows are a priori independent
        ``Gamma(shape, tilt)``. Rescaling a draw of those needs a Metropolis correction.
        """
        tilt = (self.gamma(self.class_weight - self.prior) / self.by_class(self.flow))[self.label]
        proposal = self.gamma(self.shape) / tilt
        proposal *= (self.by_cell(self.flow) / self.by_cell(proposal))[self.cell]
        old, new = self.by_cell(tilt * self.flow), self.by_cell(tilt * proposal)
        log_ratio = self.cell_weight * np.log(new / old) - (new - old)
        accepted = -self.rng.standard_exponential(len(old)) < log_ratio
        self.flow = np.where(accepted[self.cell], proposal, self.flow)

    def sweep(self) -> NDArray:
        """Make both moves, and return the number of texts in each class (chains, K)."""
        self.reshare_cells()
        self.chances.reshape(-1)[self.place] = self.flow / self.by_cell(self.flow)[self.cell]
        table = self.rng.multinomial(self.counts, self.chances).reshape(-1)[self.place]
        self.flow = self.flow_given(table)
        return self.by_class(table).reshape(CHAINS, -1)


def sample_counts(
    counts: NDArray, confusion: NDArray, prior: NDArray, rng: np.random.Generator, progress: bool
) -> tuple[NDArray, dict[str, float]]:
    """Draws (S, K) of how many of the texts are in each class, and their worst R-hat and ESS.

    Runs until R-hat <= 1.01 and ESS >= 400 for every class, and warns if it has to give up. Each
    cell needs some prior in ``confusion`` (K, C), and each of its rows more than ``prior`` (K,).
    """
    from arviz_stats.base import array_stats  # slow to import

    chains, target = Chains(counts, confusion, prior, rng), FIRST_SWEEPS
    draws: list[NDArray] = []
    with progress_bar("Sampling", show=progress) as bar:
        while True:
            bar.total = target
            while len(draws) < target:
                draws.append(chains.sweep().astype(np.float32))
                bar.update()
            kept = np.array(draws[target // 10 :: 1 + target // KEPT])  # after the warm-up
            jittered = (kept + rng.random(kept.shape)).T  # ranks need no ties
            axes = {"chain_axis": 1, "draw_axis": 2}
            r_hat, ess = array_stats.rhat(jittered, **axes), array_stats.ess(jittered, **axes)
            checks = {"r_hat": float(r_hat.max()), "ess": float(ess.min())}
            converged = checks["r_hat"] <= 1.01 and checks["ess"] >= 400
            if converged or target == MOST_SWEEPS:
                break
            target = min(int(target * np.clip(500 / checks["ess"], 1.4, 4)), MOST_SWEEPS)
    if not converged:
        message = (
            "The shares have not converged (R-hat {r_hat:.3f}, ESS {ess:.0f}), so their intervals "
            "are rough. The model may barely tell some classes apart: merge those, or label more."
        )
        warnings.warn(message.format(**checks), ConvergenceWarning, stacklevel=3)
    return kept.reshape(-1, len(prior)).astype(float), checks
