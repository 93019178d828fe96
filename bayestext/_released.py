"""Opening what earlier releases stored. Nothing else needs this module.

A pickle names the module and the class of each object in it. So each private module that is gone
has a stand-in here, and each estimator's ``__setstate__`` turns what was read into today's form.
The package imports this first, so it imports nothing else until it must.
"""

import sys
from collections import namedtuple
from pkgutil import resolve_name
from types import ModuleType, SimpleNamespace
from typing import Any

# The classes of each old module: where one is now, or a record to hold its fields. Pickles also
# name ``Taxonomy``, ``Encoder``, ``Draws`` and ``Router``, which have stayed where they were.
OLD_MODULES: dict[str, dict[str, Any]] = {
    "_fast": {
        "Design": SimpleNamespace,
        "FastFit": namedtuple("FastFit", "design mode sizes multipliers bayes", defaults=[None]),
        "NaiveBayes": namedtuple("NaiveBayes", "design weights"),
    },
    "_intervals": {"Spread": namedtuple("Spread", "stretch curvature covariance")},
    "_word_draws": {"WordDraws": "sampling._word_draws"},
    "_inference": {},
    "_inference.calibration": {"Calibration": SimpleNamespace},
    "_inference.fast": {"Design": "_core.fast", "FastFit": SimpleNamespace},
    "_inference.gaussian": {"Gaussian": "_core.gaussian"},
    "_inference.naive_bayes": {"NaiveBayes": namedtuple("NaiveBayes", "seen weights")},
    "_inference.prior": {"Prior": "_core.prior"},
    "_classifier": {},
    "_classifier.blend": {"HeldOut": "classifier._text"},
    "_classifier.evidence": {"Reader": SimpleNamespace},
    "_classifier.words": {"Words": SimpleNamespace},
}


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> Any:
        found = OLD_MODULES[self.__name__.removeprefix("bayestext.")].get(name)
        if found is None:
            raise AttributeError(name)
        return resolve_name(f"bayestext.{found}:{name}") if isinstance(found, str) else found


sys.modules |= {f"bayestext.{name}": _StandIn(f"bayestext.{name}") for name in OLD_MODULES}


def upgrade_header(header: dict[str, Any]) -> dict[str, Any]:
    """A saved model's header in today's form."""
    if header["version"] > 1:
        return header
    settings = {name: header[name] for name in ("parent_labels", "without", "random_state")}
    settings["parents"] = header["parents"] and dict(header["parents"])
    return header | {"settings": settings, "reading": 1, "bags": []}


def upgrade_text_classifier(state: dict[str, Any]) -> tuple[dict[str, Any], tuple | None]:
    """A pickle's attributes and, if it is an old fit, the header, arrays and encoder to restore."""
    state = {"log_odds": False} | state
    if "_taxonomy" not in state:
        return state, None
    classes, read = state["classes_"], state.pop("_read")
    header = {
        "reading": 1,
        "vocabulary": read.words and read.words.tfidf.words_.tolist(),
        "classes": classes.tolist(),
        "classes_type": (classes.dtype, classes.ndim),
        "paths": state.pop("_taxonomy").classes,
        "descriptions": list(state["descriptions_"].values()),
        "columns": (state["text_name_"], state["label_names_"]),
        "bags": [],
        "trust": state["trust_"],
    }
    arrays = state["_weights"] | state["held_out_"]._asdict()
    arrays |= {"intercept": state["_intercept"], "counts": state["class_counts_"]}
    arrays |= {"digests": state["_digests"], "idf": read.words and read.words.tfidf.idf_}
    return state, (header, arrays | ({"probe": None} if read.encoder else {}), read.encoder)


def upgrade_estimator(state: dict[str, Any]) -> dict[str, Any]:
    """A pickled ``BayesianSoftmaxClassifier``'s attributes in today's form."""
    from bayestext._core.classes import Classes
    from bayestext._core.fast import Design, FastFit, Model

    state = {"blend": True, "class_weight": None, "parents": None} | state
    if "_taxonomy" in state:
        tree = state.pop("_taxonomy")
        state["_classes"] = Classes(state["classes_"], tree, [None] * len(tree.classes))
    if "_fast" in state:
        state["_posterior"] = _first_posterior(state.pop("_fast"), state.pop("_spread"), state)
    if isinstance(old := state.get("_posterior"), SimpleNamespace):
        bayes = old.naive_bayes
        bayes = bayes and Model(Design(bayes.seen, unit_rows=True), bayes.weights)
        multipliers = old.calibration.multipliers
        state["_posterior"] = FastFit(old.design, old.gaussian, old.log_sizes, bayes, multipliers)
    return state


def _first_posterior(old: Any, spread: Any, state: dict[str, Any]) -> Any:
    """The first release's fit, as the second held it."""
    import numpy as np

    from bayestext._core.fast import Design
    from bayestext._core.gaussian import Gaussian
    from bayestext._core.prior import Prior

    if old is None:
        from bayestext.posterior import Draws

        return Draws(state["posterior_"])
    scales = np.append(old.design.word_scales, 0.5)
    prior = Prior((np.linalg.cholesky(spread.covariance).T,), (1.0,))
    mode = (old.mode * scales[:, None]).astype(np.float32)
    terms = zip(("mode", "bend", "class size", "naive Bayes"), old.multipliers, strict=False)
    return SimpleNamespace(
        design=Design(old.design.seen, old.design.unit_rows),
        gaussian=Gaussian(mode, prior, scales, spread.curvature, spread.stretch),
        log_sizes=old.sizes,
        naive_bayes=old.bayes and SimpleNamespace(**vars(old.bayes.design), weights=old.bayes[1]),
        calibration=SimpleNamespace(multipliers=dict(terms)),
    )
