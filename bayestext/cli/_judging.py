"""Decide which of a user's rows judge the model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayestext._core.classes import Classes, read_classes
from bayestext._core.copies import text_groups
from bayestext._core.labels import as_labels
from bayestext.classifier import RatingClassifier
from bayestext.cli._inputs import Rows
from bayestext.decisions._evaluating import Scores, cross_validate
from bayestext.decisions._tag_checks import cross_validate_tags
from bayestext.decisions._validation import make_plan, random_rows


def judge(
    model: Any, rows: Rows, extras: dict, seed: int, enough: int | None = None
) -> tuple[Scores, Classes, NDArray]:
    """The scores by cross-validation, the classes, and the out-of-fold probabilities (N, K)."""
    texts, y = rows.texts.tolist(), as_labels(rows.y)
    classes = getattr(model, "_classes", None)
    if classes is None and isinstance(model, RatingClassifier):
        classes = Classes.of(as_labels(list(extras["classes"])))
    elif classes is None:
        classes = read_classes(y, len(y), extras.get("classes"), None, model.parent_labels)[0]
    labels = classes.numbers(y, len(y))
    plan = make_plan(texts, labels, rows.marks, np.random.default_rng(seed), enough)
    scores, probabilities = cross_validate(model, texts, y, classes, plan, **extras)
    return scores, classes, probabilities


def judge_tags(model: Any, rows: Rows, extras: dict, seed: int, enough: int) -> Scores:
    """The scores by cross-validation of a fitted model of tags."""
    texts, no_class = rows.texts.tolist(), np.zeros(len(rows.y), np.intp)
    plan = make_plan(texts, no_class, rows.marks, np.random.default_rng(seed), enough)
    return cross_validate_tags(model, texts, rows.y.to_numpy(), model._classes, plan, **extras)


def set_aside(model: Any, rows: Rows, seed: int) -> tuple[Rows, tuple]:
    """The rows to learn from, and a third of the random texts, with their labels, to test on."""
    rng, groups = np.random.default_rng(seed), text_groups(rows.texts.tolist())
    labels = read_classes(rows.y, len(groups), parent_labels=True)[1]
    fair = random_rows(labels, groups, rows.marks, rng)
    if len(fair) < 3 or (model.parent_labels and (labels[fair] < 0).any()):
        raise ValueError("`max_error` needs random rows, labelled in full. Give some as `test`.")
    aside = rng.choice(fair, len(fair) // 3, replace=False)
    return rows.take(~np.isin(groups, groups[aside])), rows.take(aside)[:2]
