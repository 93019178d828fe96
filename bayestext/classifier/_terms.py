"""The models that the classifier blends. Each is a linear map from one block to logits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.preprocessing import normalize

from bayestext._core.mode import find_mode
from bayestext._core.naive_bayes import SMOOTHING
from bayestext._core.prior import Prior
from bayestext._core.problem import Block, Problem, with_intercept
from bayestext._core.stacking import Belief, calibrate
from bayestext.softmax import center_classes
from bayestext.taxonomy import Taxonomy


class Constants(NamedTuple):
    """The prior of one block of features."""

    slope: float  # the softmax weights' mean is this times the features of a good name
    scale: float  # their sd about that mean
    intercept: float  # the intercepts' sd
    tree: float  # the share of the class covariance that the taxonomy takes
    names: float  # the share that the cosines between good names take
    pool: float  # how much an unlabelled text counts, a labelled one counting 1


WORDS = Constants(slope=8, scale=7, intercept=3.5, tree=0.4, names=0.3, pool=1)
MEANING = Constants(slope=20, scale=10, intercept=2, tree=0.2, names=0.6, pool=0.25)
NAME_PULL = 0.4  # a class's centre is expected this far towards its name
CENTRE_VARIANCE = 0.6  # about that point, as a share of a text's variance about the centre
SHARPNESS = 20.0  # logits for each unit of cosine to a centre
TOLERANCE = 1e-3


class Linear(NamedTuple):
    """``logits = X @ weights + intercept``."""

    weights: NDArray[np.float32]  # (D, K)
    intercept: NDArray[np.float32]  # (K,)

    def __call__(self, X: Block) -> NDArray[np.floating]:
        return X @ self.weights + self.intercept

    def less(self, other: Self) -> Self:
        """The map to the difference of the logits."""
        return type(self)(self.weights - other.weights, self.intercept - other.intercept)


class Tally(NamedTuple):
    """All that a generative model needs to know of its texts."""

    totals: NDArray[np.float32]  # (D, K) the sum of each class's rows
    sizes: NDArray[np.floating]  # (K,)

    @classmethod
    def of(cls, problem: Problem) -> Self:
        """Count labelled rows."""
        rows = np.arange(len(problem.labels))
        entries = problem.weights.astype(np.float32), (rows, problem.labels)
        totals = problem.blocks[0].T @ sparse.csr_array(entries, (len(rows), problem.n_classes))
        return cls(totals.toarray() if sparse.issparse(totals) else totals, problem.class_sizes)

    def plus(self, X: Block, shares: NDArray[np.float32]) -> Self:
        """Add rows (U, D), each divided among the classes (U, K)."""
        return type(self)(self.totals + X.T @ shares, self.sizes + shares.sum(axis=0))


def trust_in_names(problem: Problem, names: NDArray, constants: Constants) -> float:
    """From 0 to 1: how far labelled texts resemble their own class's name (K, D), not another's."""
    likeness = constants.slope * (problem.blocks[0] @ names.T)
    belief = {"names": Belief(mean=1, sd=0.5, lowest=0)}
    fitted, guessing = (
        calibrate({"names": term}, problem.labels, problem.weights, belief)
        for term in (likeness, 0 * likeness)
    )
    # Names that save under 1% of the log-loss are mere codes, but a few texts cannot show that.
    useless = fitted.loss > 0.99 * guessing.loss + 2
    return 0.0 if useless else min(fitted.multipliers["names"], 1.0)


def class_prior(taxonomy: Taxonomy, names: NDArray, trust: float, constants: Constants) -> Prior:
    """A class covariance in three parts: the tree's, the names' (K, D), and each class's own."""
    levels = range(taxonomy.depth - 1)
    factors = [taxonomy.membership(level) for level in levels]
    shares = [constants.tree / len(levels) for _ in levels]
    if trust and names.any():
        # The triangle of a QR decomposition has the names' cosines as its Gram matrix, in K rows.
        factors.append(np.linalg.qr(normalize(names[:, names.any(axis=0)]).T, mode="r"))
        shares.append(constants.names * trust)
    return Prior((*factors, np.eye(len(names))), tuple(np.sqrt([*shares, 1 - sum(shares)])))


@dataclass(frozen=True, eq=False)
class Models:
    """The softmax and the generative model of one block, before they see any text."""

    constants: Constants
    prior: Prior  # holds the class covariance
    names: NDArray[np.floating]  # (K, D) the names' features, times the trust in them
    origin: NDArray[np.floating] | None  # (D,) what was taken from the embeddings to centre them

    def softmax(self, problem: Problem, start: Linear | None, tick: Callable[[], object]) -> Linear:
        """The most probable softmax regression, the names giving its weights their prior mean."""
        slope, scale, intercept, *_ = self.constants
        means = slope * self.names.T if self.names.any() else None, None
        prior = replace(self.prior, column_scales=(scale, intercept), means=means)
        problem = replace(problem, blocks=with_intercept(*problem.blocks))
        near = None if start is None else np.vstack(start)
        mode = center_classes(find_mode(problem, prior, near, TOLERANCE, tick))
        return Linear(mode[:-1], mode[-1])

    def generative(self, tally: Tally) -> Linear:
        """Naive Bayes for words, and its counterpart for embeddings."""
        weights = self._naive_bayes(tally) if self.origin is None else self._centres(tally)
        weights = np.ascontiguousarray(center_classes(weights), np.float32)
        no_intercept = np.zeros(weights.shape[1], np.float32)
        return Linear(weights, no_intercept if self.origin is None else self.origin @ weights)

    def _naive_bayes(self, tally: Tally) -> NDArray:
        """The log of each word's posterior mean share (D, K). A name is one text of the prior."""
        counts = tally.totals + self.names.T
        unused = ~counts.any(axis=1)
        counts += SMOOTHING
        weights = np.log(counts / counts.sum(axis=0))
        weights[unused] = 0
        return weights

    def _centres(self, tally: Tally) -> NDArray:
        """The direction (D, K) of each class's posterior mean, embeddings being normal about it."""
        mean, covariance = NAME_PULL * self.names.T, CENTRE_VARIANCE * self.prior.covariance()
        gain = np.linalg.solve(covariance * tally.sizes + np.eye(len(covariance)), covariance)
        centres = mean + (tally.totals - mean * tally.sizes) @ gain
        return SHARPNESS * normalize(self.origin + centres.T).T
