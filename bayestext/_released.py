"""Opening classifiers that were pickled by version 0.1. Nothing else needs this module.

Those pickles name classes in two modules that no longer exist, so this one stands in for both. They
also name ``_word_draws.WordDraws`` and ``taxonomy.Taxonomy``, which must keep their attributes.
"""

import sys
from collections import namedtuple
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

Design = SimpleNamespace  # of seen, unit_rows and word_scales
FastFit = namedtuple("FastFit", "design mode log_sizes multipliers naive_bayes", defaults=[None])
NaiveBayes = namedtuple("NaiveBayes", "design weights")
Spread = namedtuple("Spread", "stretch curvature covariance")

MOVED = {
    "_fast": "_released",
    "_intervals": "_released",
    "_word_draws": "sampling._word_draws",
    "_inference": "_core",
    "_inference.calibration": "_core.stacking",
    "_inference.fast": "_core.fast",
    "_inference.gaussian": "_core.gaussian",
    "_inference.naive_bayes": "_core.naive_bayes",
    "_inference.prior": "_core.prior",
    "_classifier": "classifier",
    "_classifier.blend": "classifier._blend",
    "_classifier.evidence": "classifier._evidence",
    "_classifier.words": "classifier._words",
}


class _Moved(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        home = MOVED[self.__name__.removeprefix("bayestext.")]
        return getattr(import_module(f"bayestext.{home}"), name)


for _name in MOVED:
    sys.modules[f"bayestext.{_name}"] = _Moved(f"bayestext.{_name}")

CONSTANT = 0.5
TERMS = ("mode", "bend", "class size", "naive Bayes")


def upgrade(state: dict[str, Any]) -> dict[str, Any]:
    """A pickled classifier's attributes in today's form."""
    state = {"blend": True, "class_weight": None, "parents": None} | state
    if "_fast" in state:
        old, spread = state.pop("_fast"), state.pop("_spread")
        if old is None:
            from bayestext.posterior import Draws

            state["_posterior"] = Draws(state["posterior_"])
        else:
            state["_posterior"] = _fast_fit(old, spread)
    return state


def _fast_fit(old: Any, spread: Any) -> Any:
    import numpy as np

    from bayestext._core import fast, naive_bayes
    from bayestext._core.gaussian import Gaussian
    from bayestext._core.prior import Prior
    from bayestext._core.stacking import Calibration

    column_scales = old.design.word_scales, CONSTANT
    prior = Prior((np.linalg.cholesky(spread.covariance).T,), (1.0,), column_scales=column_scales)
    scales = np.append(*column_scales)
    mode = (old.mode * scales[:, None]).astype(np.float32)
    multipliers = dict(zip(TERMS, old.multipliers.tolist(), strict=False))
    naive = old.naive_bayes
    return fast.FastFit(
        fast.Design(old.design.seen, old.design.unit_rows),
        Gaussian(mode, prior, None, scales, spread.curvature, spread.stretch),
        old.log_sizes,
        naive and naive_bayes.NaiveBayes(naive.design.seen, naive.weights),
        Calibration(multipliers, 0, {}, np.arange(0), np.ones(0)),
        held_out=(),
    )
