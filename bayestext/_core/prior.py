"""The Gaussian prior of the weights, as both engines take it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayestext._support.memory import refuse_if_too_large
from bayestext.taxonomy import Taxonomy

PRIORS = ("independent", "correlated", "taxonomy")
# A learned scale is half-normal, such that a row of length one has logits of this spread a priori.
LOGIT_SPREAD = 5.0


@dataclass(frozen=True, eq=False)
class Prior:
    """Each word's weights are normal. Their covariance sums ``scale**2 * factor.T @ factor``."""

    factors: tuple[NDArray[np.floating], ...]  # each (M, K)
    scales: tuple[float, ...] | None  # one a factor; None to learn them, which needs sampling
    spread: float = LOGIT_SPREAD  # the sd of a learned scale's half-normal prior
    correlated: bool = False  # whether to learn the covariance's shape too, under an LKJ prior

    def covariance(self) -> NDArray[np.floating]:
        """The class covariance (K, K), if it is fixed."""
        if self.scales is None or self.correlated:
            raise ValueError("This prior's covariance is learned, which only sampling can do.")
        stacked = np.vstack([s * f for s, f in zip(self.scales, self.factors, strict=True)])
        return stacked.T @ stacked


def resolve_prior(prior: str, taxonomy: Taxonomy) -> str:
    """The prior's name, with "auto" settled by the shape of the labels."""
    if prior == "auto":
        return "taxonomy" if taxonomy.depth > 1 else "independent"
    if prior not in PRIORS:
        raise ValueError(f"prior must be 'auto' or one of {PRIORS}, not {prior!r}.")
    if prior == "taxonomy" and taxonomy.depth == 1:
        raise ValueError("prior='taxonomy' needs y to be paths, with one column for each level.")
    return prior


def named_prior(
    name: str,
    taxonomy: Taxonomy,
    scales: float | Sequence[float] | None = None,
    spread: float = LOGIT_SPREAD,
) -> Prior:
    """The "independent", "correlated" or "taxonomy" prior. Its last factor is the identity.

    ``scales`` is one number, or for a taxonomy one a level, top first; None learns them.
    """
    shape = (taxonomy.depth,) if name == "taxonomy" else ()
    if scales is not None and (np.shape(scales) != shape or not np.all(np.asarray(scales) > 0)):
        wanted = f"{shape[0]} positive numbers, one a level" if shape else "one positive number"
        raise ValueError(f"With prior={name!r}, scale must be {wanted}, not {scales!r}.")
    n_classes, way_out = len(taxonomy.classes), "Is y a column of IDs? If not, merge some classes."
    refuse_if_too_large(40 * n_classes**2, f"The prior of {n_classes:,} classes", way_out)
    levels = range(taxonomy.depth) if name == "taxonomy" else [-1]
    fixed = None if scales is None else tuple(np.ravel(scales).astype(float).tolist())
    return Prior(tuple(map(taxonomy.membership, levels)), fixed, spread, name == "correlated")
