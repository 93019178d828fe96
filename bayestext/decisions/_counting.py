"""The mix of classes in unlabelled texts, with the classifier's own errors allowed for."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayestext._support.checks import check_share
from bayestext.decisions import _inputs
from bayestext.decisions._mix import sample_counts

# Chosen on validation data. The first three are in texts: how much each source of evidence about a
# class's errors is worth.
EXPECTED = 8.0  # the errors that the model expects of itself
EXPECTED_PER_ROW = 0.3  # the same, for each held-out row of the class
OBSERVED = 0.3  # a held-out row: less than one, as another fit than the final one judged it
HELD_OUT_WEIGHT = 0.2  # in the errors that the model expects, against 1 for a new text
MIX_PRIOR = 0.5  # for a class of average size
NEGLIGIBLE = 0.02  # a prior count under this is dropped, for speed
ROUNDS = 40
ENOUGH_TEXTS = 10_000  # to learn what errors the model expects


def shares(
    model: Any,
    texts: Iterable[str],
    probability: float = 0.9,
    *,
    labelled: tuple[Iterable[str], Any] | None = None,
    random_state: Any = 0,
) -> pd.DataFrame:
    """The posterior of each class's share of these texts, whose mix may differ from training's.

    Each text is filed under the class that the model predicts, as sure or unsure. The unknowns are
    the mix, and the rates at which each class's texts are so filed. Their prior comes from the
    model's own probabilities and from its held-out training rows, so fewer labels give wider
    intervals. It assumes that every text belongs to one of the classes, and that only the mix has
    changed, not what a class's texts look like. A labelled sample weakens the second assumption.

    Parameters
    ----------
    model
        A fitted ``TextClassifier``.
    texts
        The texts to count.
    probability
        Of each central interval.
    labelled
        The texts and labels of a *random* sample from the same source, which the model was not
        fitted on. They may be among ``texts`` or not.

    Returns
    -------
    table
        Indexed by class: the ``share``, and the interval's ``lower`` and ``upper`` ends. The shares
        are posterior medians, nudged to sum to one. ``attrs`` holds the sampler's worst ``r_hat``
        and ``ess``; it warns if they are poor.
    """
    classes = _inputs.classes_of(model)
    check_share("probability", probability)
    rows, n_classes = _inputs.as_texts(texts, model), len(model.classes_)
    if rows.empty:
        raise ValueError("There are no texts to count.")
    sample, labels = _read_sample(model, labelled)
    if not len(model.held_out_.labels) + len(labels):
        message = (
            "The model has no held-out rows, so these intervals rest on unchecked probabilities. "
            "Fit it to more labels, or give a labelled sample of the texts."
        )
        warnings.warn(message, stacklevel=2)

    rng = np.random.default_rng(random_state)
    some = rows.iloc[np.sort(rng.permutation(len(rows))[:ENOUGH_TEXTS])]
    probabilities = model.predict_proba(some.tolist())
    sure = np.median(probabilities.max(axis=1))
    confusion, prior = confusion_prior(model, probabilities, sure)
    cells = _cells(probabilities, sure) if len(some) == len(rows) else _file(model, rows, sure)

    # A sampled text is a full observation, of the mix and of the rates. If it is among the texts
    # to count, its class is known, and it is not also an unlabelled one.
    np.add.at(confusion, (labels, _file(model, sample, sure)), 1)
    prior += np.bincount(labels, minlength=n_classes)
    known, places = _among(sample, rows), _among(rows, sample)
    counts = np.bincount(cells[~places], minlength=confusion.shape[1])
    draws, checks = sample_counts(counts, confusion, prior, rng, model.progress)
    draws = (draws + np.bincount(labels[known], minlength=n_classes)) / len(rows)

    share = _central_mix(draws)
    tails = [(1 - probability) / 2, (1 + probability) / 2]
    lower, upper = np.quantile(draws, tails, axis=0)
    table = pd.DataFrame(
        {"share": share, "lower": np.minimum(lower, share), "upper": np.maximum(upper, share)},
        classes.index,
    )
    table.attrs = checks
    return table


def confusion_prior(model: Any, probabilities: NDArray, sure: float) -> tuple[NDArray, NDArray]:
    """Dirichlet counts for each class's rates (K, 2K) and for the mix (K,), given new texts (N, K).

    The errors that the model expects are its probabilities summed within each cell, over its
    held-out rows and the new texts. The prior thus looks at the new texts, though at no label.
    """
    held_out, labels = model.held_out_.probabilities, model.held_out_.labels
    n_classes = probabilities.shape[1]
    training_mix = (model.class_counts_ + 1) / (model.class_counts_ + 1).sum()
    expected = np.full((2 * n_classes, n_classes), 1e-9)
    observed = np.zeros_like(expected)
    np.add.at(expected, _cells(held_out, sure), HELD_OUT_WEIGHT * held_out)
    np.add.at(expected, _cells(probabilities, sure), _shifted(probabilities, training_mix))
    np.add.at(observed, (_cells(held_out, sure), labels), 1)
    worth = EXPECTED + EXPECTED_PER_ROW * observed.sum(axis=0)
    confusion = worth * expected / expected.sum(axis=0) + OBSERVED * observed

    totals = confusion.sum(axis=0)
    floor = np.minimum(confusion.max(axis=1, keepdims=True), confusion.max(axis=0))
    confusion *= confusion >= np.minimum(NEGLIGIBLE, floor)
    confusion *= totals / confusion.sum(axis=0)
    prior = MIX_PRIOR * (1 + n_classes * training_mix) / 2
    return confusion.T, np.minimum(prior, totals / 2)


def _cells(probabilities: NDArray, sure: float) -> NDArray[np.intp]:
    """Twice the predicted class's number, plus one if the model is sure of it (N,)."""
    return 2 * probabilities.argmax(axis=1) + (probabilities.max(axis=1) > sure)


def _file(model: Any, texts: pd.Series, sure: float) -> NDArray[np.intp]:
    batches = _inputs.in_batches(texts, len(model.classes_))
    cells = [_cells(model.predict_proba(batch), sure) for batch in batches]
    return np.concatenate([np.zeros(0, np.intp), *cells])


def _shifted(probabilities: NDArray, training_mix: NDArray) -> NDArray:
    """Probabilities (N, K) under the mix that suits them best, by the EM of Saerens and others."""
    likelihoods, mix = probabilities / training_mix, training_mix
    for _ in range(ROUNDS):
        mix = mix * ((1 / (likelihoods @ mix)) @ likelihoods) + 1
        mix /= mix.sum()
    return likelihoods * mix / (likelihoods @ mix)[:, None]


def _central_mix(draws: NDArray) -> NDArray:
    """The mix (K,) of least expected absolute error: the one quantile at which it sums to one."""
    ranked = np.sort(draws, axis=0)
    totals = ranked.sum(axis=1)
    return np.array([np.interp(1, totals, column) for column in ranked.T])


def _read_sample(model: Any, labelled: Any) -> tuple[pd.Series, NDArray[np.intp]]:
    if labelled is None:
        return _inputs.as_texts([], model), np.zeros(0, np.intp)
    if not (isinstance(labelled, tuple | list) and len(labelled) == 2):
        raise TypeError("labelled must be a pair: (texts, y).")
    sample = _inputs.as_texts(labelled[0], model)
    labels = _inputs.class_numbers(_inputs.classes_of(model), labelled[1], len(sample))
    if (labels < 0).any():
        raise ValueError(
            f"Row {labels.argmin()} of the labelled sample has a label that is not one of the "
            "model's classes. To count such texts, fit the model with a class for them."
        )
    return sample, labels


def _among(texts: pd.Series, others: pd.Series) -> NDArray[np.bool_]:
    """Which texts (N,) are among the others, each of those standing for only one."""
    repeat = texts.groupby(texts.to_numpy(), sort=False).cumcount().to_numpy()
    return repeat < others.value_counts().reindex(texts, fill_value=0).to_numpy()
