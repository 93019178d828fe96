"""The book's models as a scikit-learn classifier."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from bayestext import _validation
from bayestext._fast import fit_fast, level_scales
from bayestext._intervals import approximate_spread
from bayestext.softmax import center_classes
from bayestext.taxonomy import trim_paths

__all__ = ["BayesianSoftmaxClassifier"]


class BayesianSoftmaxClassifier(ClassifierMixin, BaseEstimator):
    """Softmax regression with a Gaussian prior over each word's class weights.

    The columns of X should share a unit, as counts and TF-IDF do; scale any others first.

    Parameters
    ----------
    prior
        "independent", "correlated" (NUTS only) or "taxonomy". "auto" is the last if y holds
        paths, and otherwise the first.
    inference
        "fast" is approximate. It finds the posterior *mode* under fixed prior scales and rescales
        its logits on held-out rows, so its probabilities are calibrated point estimates, not
        posterior averages, and its intervals are a Gaussian approximation. It scales rows to
        length one if that predicts better. With under 20 rows to hold out it does not calibrate.

        "nuts" samples the exact posterior, learns the prior's scales, and takes X as it is. On
        long documents its probabilities are underconfident unless ``spectral_power`` is set.
    blend
        For the fast fit: add a share of naive Bayes's logits, chosen on the held-out rows. That
        usually predicts better; turn it off to study the softmax model alone. There is no blend
        if X has negative values.
    spectral_power
        For NUTS on up to 4,000 rows: make the prior's scale along each singular direction of X
        follow this power of its singular value. 1 is a good start.
    draws, tune, chains, progress
        For NUTS: the draws kept in each chain, the warm-up draws, the number of chains, and
        whether to show a progress bar.
    random_state
        Seeds the held-out folds or the sampler. NUTS magnifies rounding, so its draws may still
        differ between machines, or once its compiled code comes from the cache.

    Attributes
    ----------
    classes_
        The K labels, or the K paths, as they were given.
    posterior_
        After NUTS, the ArviZ tree that ``sample_posterior`` describes.

    Examples
    --------
    >>> X = [[2, 0, 0], [0, 1, 0], [0, 0, 3]]
    >>> paths = [("pets", "cats"), ("pets", "dogs"), ("toys", "games")]
    >>> model = BayesianSoftmaxClassifier(random_state=0).fit(X, paths)
    >>> model.predict([[0, 4, 1]]).tolist()
    [['pets', 'dogs']]
    >>> model.predict([[0, 4, 1]], level=0).tolist()
    [['pets']]
    """

    blend = True  # also for a pickle that does not hold this setting

    def __init__(
        self,
        prior: str = "auto",
        *,
        inference: str = "fast",
        blend: bool = True,
        spectral_power: float | None = None,
        draws: int = 1000,
        tune: int = 300,
        chains: int = 4,
        progress: bool = True,
        random_state: int | np.random.RandomState | None = None,
    ):
        self.prior = prior
        self.inference = inference
        self.blend = blend
        self.spectral_power = spectral_power
        self.draws = draws
        self.tune = tune
        self.chains = chains
        self.progress = progress
        self.random_state = random_state

    def fit(self, X: Any, y: Any, words: Sequence[str] | None = None) -> Self:
        """Fit to features (N, D) and labels (N,) or root-to-leaf paths (N, depth).

        A short path may be padded with None, NaN or "". ``words`` names the columns of X.
        """
        if self.inference not in ("fast", "nuts"):
            raise ValueError(f"inference must be 'fast' or 'nuts', not {self.inference!r}.")
        features, y = _validation.as_features(X), _validation.as_labels(y)
        taxonomy, labels = _validation.encode_labels(y, features.shape[0])
        prior = _validation.resolve_prior(self.prior, taxonomy)
        if self.inference == "fast" and (prior == "correlated" or self.spectral_power is not None):
            setting = "prior='correlated'" if prior == "correlated" else "spectral_power"
            raise ValueError(f"{setting} is not supported by inference='fast'; use 'nuts'.")
        validate_data(self, X, skip_check_array=True)
        default_words = getattr(self, "feature_names_in_", range(features.shape[1]))
        self._words = self._checked(default_words if words is None else words)
        seed = check_random_state(self.random_state).randint(2**31 - 1)

        if self.inference == "nuts":
            from bayestext.sampling import sample_posterior

            names = ("spectral_power", "draws", "tune", "chains", "progress")
            settings = {name: getattr(self, name) for name in names}
            self.posterior_ = sample_posterior(
                features, y, prior, words=self._words, seed=seed, **settings
            )
            self._fast = self._spread = None
        else:
            self.__dict__.pop("posterior_", None)
            scales = level_scales(taxonomy.depth)
            if prior == "independent":
                scales[:-1] = [0.0] * (taxonomy.depth - 1)
            covariance = taxonomy.covariance(scales)
            rng = np.random.default_rng(seed)
            self._fast = fit_fast(features, labels, covariance, rng, self.blend)
            design = self._fast.design.with_constant(features)
            self._spread = approximate_spread(design, labels, self._fast.mode, covariance, rng)
        self._taxonomy = taxonomy
        self.classes_ = y[np.unique(labels, return_index=True)[1]]
        return self

    def classes_at(self, level: int | None) -> NDArray:
        """The paths cut off after a level, 0 being the top: the columns of ``predict_proba``."""
        check_is_fitted(self, "classes_")
        if level is None:
            return self.classes_
        classes = self.classes_[np.unique(self._taxonomy.ancestors(level), return_index=True)[1]]
        stop = level % self._taxonomy.depth + 1
        if classes.ndim == 2:
            return classes[:, :stop]
        if self._taxonomy.depth == 1:
            return classes
        return np.fromiter((path[:stop] for path in classes), dtype=object)

    def predict_proba(self, X: Any, level: int | None = None) -> NDArray[np.floating]:
        """Probabilities (N, K) of the classes, or their sums within each node of a level."""
        check_is_fitted(self, "classes_")
        features = _validation.as_features(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        if self._fast is None:
            from bayestext.posterior import predict_proba

            probabilities = predict_proba(self.posterior_, features)
        else:
            probabilities = self._fast.predict_proba(features)
        if level is None:
            return probabilities
        return probabilities @ self._taxonomy.membership(level).T

    def predict(self, X: Any, level: int | None = None) -> NDArray:
        """The most probable label or path of each row, or the most probable node of a level.

        The most probable parent need not be the parent of the most probable child.
        """
        best = self.predict_proba(X, level).argmax(axis=1)
        return self.classes_at(level)[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose label, or whole path, is predicted exactly."""
        predicted, true = (
            trim_paths(_validation.as_paths(labels))
            for labels in (self.predict(X), _validation.as_labels(y))
        )
        if len(true) != len(predicted):
            raise ValueError(f"X has {len(predicted)} rows but y has {len(true)} labels.")
        right = [a == b for a, b in zip(predicted, true, strict=True)]
        return float(np.average(right, weights=sample_weight))

    def top_words(
        self, words: Sequence[str] | None = None, n: int = 10, probability: float = 0.9
    ) -> pd.DataFrame:
        """The n words that most mark each class, with centred weights and central intervals.

        ``words`` names the columns of X, if ``fit`` was not told. The table is indexed by label
        and word, and has the columns ``weight``, ``lower`` and ``upper``; after NUTS also
        ``r_hat`` and ``ess``. The fast fit's weights approximate the posterior mean under its
        fixed prior, before calibration and blending.
        """
        check_is_fitted(self, "classes_")
        words = self._words if words is None else self._checked(words)
        if self._fast is None or self._spread is None:
            from bayestext.posterior import top_words

            trace = self.posterior_.copy()
            trace["posterior"] = trace.posterior.to_dataset().assign_coords(word=words)
            return top_words(trace, n, probability)

        _validation.check_table_size(n, probability)
        scales = self._fast.design.word_scales
        mean = self._spread.stretch * scales[:, None] * center_classes(self._fast.mode[:-1])
        best = np.argsort(-mean.T, axis=1, kind="stable")[:, :n]
        sd = {d: scales[d] * self._spread.sd(d) for d in np.unique(best)}
        z = ndtri((1 + probability) / 2)
        rows = [
            (name, words[d], mean[d, k], mean[d, k] - z * sd[d][k], mean[d, k] + z * sd[d][k])
            for k, name in enumerate(self._taxonomy.names())
            for d in best[k]
        ]
        table = pd.DataFrame(rows, columns=["label", "word", "weight", "lower", "upper"])
        return table.set_index(["label", "word"])

    def _checked(self, words: Any) -> list:
        if isinstance(words, str | int) or len(words) != self.n_features_in_:
            raise ValueError(f"words must name each of the {self.n_features_in_} columns of X.")
        return list(words)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
