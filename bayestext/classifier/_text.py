"""A classifier of raw texts, with nothing to tune."""

import copy
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.preprocessing import normalize
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from bayestext._core.classes import LabelledClassifier
from bayestext._core.fast import QUIET_SECONDS
from bayestext._core.problem import Block
from bayestext._support.checks import as_texts, as_weights
from bayestext.classifier import _blend as blend
from bayestext.classifier import _storage as storage
from bayestext.classifier._blend import Blocks, HeldOut
from bayestext.classifier._classes import read_classes
from bayestext.classifier._evidence import Reader, digests, gather
from bayestext.classifier._words import Words
from bayestext.encoder import Encoder
from bayestext.softmax import softmax
from bayestext.taxonomy import Taxonomy

__all__ = ["TextClassifier"]

INGREDIENTS = ("names", "words", "softmax", "generative", "noise")
_BATCH = 2048  # texts
_PROBE = "A saved model knows its encoder by what it makes of this sentence."


class TextClassifier(LabelledClassifier, BaseEstimator):
    """Classify texts by their words and, given an encoder, by their meaning.

    Each of the two gets a softmax regression and a generative model, whose priors come from the
    classes' names and tree. Unlabelled texts refine the generative models. Held-out labelled
    texts decide how far to trust each part, which also calibrates the probabilities. They are
    point estimates, not posterior averages. **With no labelled text, nothing checks them**, and
    with a few dozen the check is weak.

    Parameters
    ----------
    encoder
        None for words alone, which needs no download. Otherwise "minilm", or anything else that
        ``Encoder`` takes. It reads about the first 190 words of a text; words alone read all.
    parents
        The tree, if y holds plain labels: a dict from each label to its parent, or to a tuple of
        its ancestors, top first. Unlike paths, plain labels suit all of scikit-learn's tools.
    parent_labels
        Read a path that stops at a parent as "one of the classes below it", not as a class.
    without
        Ingredients to leave out, to see what each is worth: any of "names", "words", "softmax",
        "generative", which unlabelled texts need, and "noise", the allowance for wrong labels.
    progress
        Whether work that takes over a few seconds shows a progress bar.
    random_state
        Seeds the held-out folds.

    Attributes
    ----------
    classes_
        The K labels, or the K paths, as they were given.
    descriptions_
        A dict from each class to its description or None, which ``fit`` accepts as ``classes``.
    class_counts_
        The number (K,) of labelled texts in each class, by weight.
    trust_
        A Series of what was learned about each ingredient. For the names, 0 is useless and 1 is
        fully trusted. "label noise" is the share of labels that look drawn at random; the
        probabilities are those of the right label. The rest multiply the terms of the logits.
    held_out_
        ``probabilities`` (M, K) and true class numbers ``labels`` (M,) of the distinct training
        texts that calibration held out: nearly all of up to 2,000, and otherwise at least 2,000.
    text_name_
        The name of the texts' column, or None if it had none.
    label_names_
        Likewise the names of y's columns.

    Examples
    --------
    >>> texts = ["my cat purrs", "dogs bark", "the rocket launched", "a moon in orbit"]
    >>> model = TextClassifier(random_state=0).fit(texts, ["pets", "pets", "space", "space"])
    >>> model.predict(["rockets to the moon", "barking pets"]).tolist()
    ['space', 'pets']
    """

    def __init__(
        self,
        encoder: Any = None,
        *,
        parents: Mapping | None = None,
        parent_labels: bool = False,
        without: Collection[str] = (),
        progress: bool = True,
        random_state: int | np.random.RandomState | None = None,
    ):
        self.encoder = encoder
        self.parents = parents
        self.parent_labels = parent_labels
        self.without = without
        self.progress = progress
        self.random_state = random_state

    def fit(
        self,
        texts: Iterable[str],
        y: Any,
        classes: Any = None,
        unlabelled: Iterable[str] | None = None,
        sample_weight: Any = None,
    ) -> Self:
        """Fit to N texts and their labels (N,) or root-to-leaf paths (N, depth).

        If the fit fails or is interrupted, the model stays as it was.

        Parameters
        ----------
        classes
            Every label or path, including those with no example, or a dict from each to a
            description, which says more than a name can. With it, N may be zero.
        unlabelled
            More texts of the same kind. Of over 10,000 distinct ones, a sample of 10,000 is used.
        sample_weight
            How many times each text counts (N,).
        """
        without = self._checked_without()
        encoder = None if self.encoder is None else Encoder(self.encoder)
        documents = as_texts(texts)
        try:
            pool = as_texts(() if unlabelled is None else unlabelled)
        except (TypeError, ValueError) as error:
            raise type(error)(f"In unlabelled: {error}") from None
        known = read_classes(y, len(documents), classes, self.parents, self.parent_labels)
        weights = as_weights(sample_weight, len(documents))
        if "names" in without and not weights[known.labels >= 0].any():
            raise ValueError("With no labelled text, a fit cannot do without the names.")
        read, evidence = gather(documents, known, weights, pool, encoder, without, self.progress)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        fitted = blend.fit(evidence, without, rng, self.progress)

        new = copy.copy(self)
        new._adopt(read, fitted, known.given, known.taxonomy, known.descriptions)
        new.class_counts_ = np.bincount(evidence.labels, evidence.weights, len(known.given))
        new._digests = np.unique(digests(documents)[weights > 0])
        new.text_name_ = next(iter(_column_names(texts) or []), None)
        new.label_names_ = _column_names(y)
        self.__dict__ = new.__dict__
        return self

    def decision_function(self, texts: Iterable[str]) -> NDArray[np.floating]:
        """The logits (N, K), whose softmax is ``predict_proba``. Each row sums to zero."""
        return self._each_batch(texts, self._logits)

    def explain(self, text: str) -> pd.DataFrame:
        """Why the most probable class, the ``winner``, beats the next, its ``rival``.

        The column ``log_odds`` adds up to the log of the ratio of their probabilities. It has a
        row for each known word, one for the "(meaning)" of the whole text if there is an encoder,
        and one for the "(baseline)" that every text starts from. The strongest come first.
        """
        if not isinstance(text, str):
            raise TypeError(f"explain takes one text, not a {type(text).__name__}.")
        order = np.argsort(-self.decision_function([text])[0], kind="stable")[:2]
        blocks, terms = self._read([text]), {}
        lead = {
            name: -np.diff(W[:, order].astype(float))[:, 0] for name, W in self._weights.items()
        }
        if self._read.words:
            terms = self._read.words.by_word(text, lead["words"])
        if self._read.encoder:
            terms["(meaning)"] = blocks["meaning"][0] @ lead["meaning"]
        terms["(baseline)"] = -np.diff(self._intercept[order])[0]
        table = pd.Series(terms, dtype=float).sort_values(key=abs, ascending=False, kind="stable")
        winner, rival = (list(self.descriptions_)[k] for k in order)
        pair = {"winner": [winner] * len(table), "rival": [rival] * len(table)}
        return table.rename_axis("term").to_frame("log_odds").assign(**pair)

    def familiarity(self, texts: Iterable[str]) -> NDArray[np.floating]:
        """A score (N,) that is low for a text unlike any class's. Only its order has a meaning."""
        return self._each_batch(texts, lambda blocks: self._logits(blocks).max(axis=1))

    def features(self, texts: Iterable[str]) -> Block:
        """Rows of length one, for clustering: embeddings, or with no encoder sparse TF-IDF."""
        check_is_fitted(self)
        if self._read.encoder:
            return self._read.encoder.encode(texts, progress=self.progress)
        X = self._read(as_texts(texts))["words"]
        return normalize(X) if X.shape[0] else X

    def seen(self, texts: Iterable[str]) -> NDArray[np.bool_]:
        """Whether each text (N,) was a labelled text of the fit, but for its case and spacing."""
        check_is_fitted(self)
        return np.isin(digests(as_texts(texts)), self._digests)

    def save(self, path: str | Path) -> None:
        """Write the model to one file, with no pickle in it. A failure leaves any old file whole.

        The file holds the words of the training texts. It names the encoder, but does not hold it.
        """
        check_is_fitted(self)
        words, encoder = self._read.words, self._read.encoder
        header = {
            "encoder": encoder and encoder.name,
            "parents": None if self.parents is None else list(dict(self.parents).items()),
            "parent_labels": self.parent_labels,
            "without": tuple(sorted(self._checked_without())),
            "random_state": self.random_state if np.isscalar(self.random_state) else None,
            "classes": self.classes_.tolist(),
            "classes_type": (self.classes_.dtype.str, self.classes_.ndim),
            "paths": self._taxonomy.classes,
            "descriptions": list(self.descriptions_.values()),
            "trust": list(self.trust_.items()),
            "columns": (self.text_name_, self.label_names_),
            "vocabulary": words and words.tfidf.words_.tolist(),
        }
        arrays = self._weights | self.held_out_._asdict()
        arrays |= {"intercept": self._intercept, "counts": self.class_counts_}
        arrays |= {"digests": self._digests} | ({"idf": words.tfidf.idf_} if words else {})
        if encoder:
            arrays["probe"] = encoder.encode([_PROBE], progress=False)[0]
        storage.write(path, header, arrays)

    @classmethod
    def load(cls, path: str | Path, encoder: Any = None) -> Self:
        """Read a saved model. Its encoder is opened, or downloaded, when it is first needed.

        Give ``encoder`` if the model's was an object of your own, or a folder that has moved. It
        must embed texts as the original did.
        """
        header, arrays = storage.read(path)
        try:
            model = cls._restore(header, arrays, encoder)
        except (KeyError, IndexError, TypeError) as error:
            raise storage.damaged(path, error) from error
        if "probe" not in arrays and encoder is not None:
            raise ValueError(f"{path} uses words alone, and takes no encoder.")
        if "probe" in arrays and model.encoder is None:
            raise ValueError(
                f"{path} was fitted with an encoder object, which a file cannot hold. Give it "
                "again: TextClassifier.load(path, encoder=...)."
            )
        if encoder is not None:
            probe = Encoder(encoder).encode([_PROBE], progress=False)[0]
            if probe.shape != arrays["probe"].shape or abs(probe - arrays["probe"]).max() > 0.01:
                raise ValueError(f"{path} was fitted with an encoder that embeds texts otherwise.")
        return model

    @classmethod
    def _restore(cls, header: dict[str, Any], arrays: dict[str, NDArray], encoder: Any) -> Self:
        settings = {name: header[name] for name in ("parent_labels", "without", "random_state")}
        parents = header["parents"] and dict(header["parents"])
        model = cls(header["encoder"] if encoder is None else encoder, parents=parents, **settings)
        words = Words(header["vocabulary"], arrays["idf"]) if header["vocabulary"] else None
        dtype, ndim = header["classes_type"]
        given = header["classes"]
        given = np.fromiter(given, dtype) if ndim == 1 else np.array(given, dtype)
        taxonomy = Taxonomy(header["paths"])
        taxonomy.classes = header["paths"]
        blocks = ["meaning"] * ("probe" in arrays) + ["words"] * bool(words)
        weights = {name: arrays[name] for name in blocks}
        held_out = HeldOut(arrays["probabilities"], arrays["labels"])
        fitted = blend.Blend(weights, arrays["intercept"], dict(header["trust"]), held_out)
        read = Reader(words, None if model.encoder is None else Encoder(model.encoder))
        model._adopt(read, fitted, given, taxonomy, header["descriptions"])
        model.class_counts_, model._digests = arrays["counts"], arrays["digests"]
        model.text_name_, model.label_names_ = header["columns"]
        return model

    def _adopt(
        self, read: Reader, fitted: blend.Blend, given: NDArray, tree: Taxonomy, descriptions: list
    ) -> None:
        self._read, self.classes_, self._taxonomy = read, given, tree
        self._weights, self._intercept = fitted.weights, fitted.intercept.astype(float)
        self.trust_, self.held_out_ = pd.Series(fitted.trust, name="trust"), fitted.held_out
        keys = [tuple(c) if isinstance(c, list | np.ndarray) else c for c in given.tolist()]
        self.descriptions_ = dict(zip(keys, descriptions, strict=True))

    def _checked_without(self) -> set[str]:
        without = {self.without} if isinstance(self.without, str) else set(self.without)
        if unknown := without - set(INGREDIENTS):
            raise ValueError(f"without may list {INGREDIENTS}, not {unknown.pop()!r}.")
        if {"softmax", "generative"} <= without or ("words" in without and self.encoder is None):
            raise ValueError(f"without={self.without!r} leaves nothing to classify with.")
        return without

    def _logits(self, blocks: Blocks) -> NDArray[np.floating]:
        # In float32, BLAS would round a row differently in batches of different sizes.
        wide = {name: X.astype(float) if name == "meaning" else X for name, X in blocks.items()}
        return sum((wide[name] @ W for name, W in self._weights.items()), self._intercept)

    def _each_batch(self, texts: Iterable[str], answer: Callable[[Blocks], NDArray]) -> NDArray:
        """Answers for any number of texts, with the features of only a few in memory."""
        check_is_fitted(self)
        texts, parts = as_texts(texts), []
        quiet = {} if self.progress else {"disable": True}
        with tqdm(
            desc="Reading", total=len(texts), delay=QUIET_SECONDS, leave=False, **quiet
        ) as bar:
            for start in range(0, len(texts) or 1, _BATCH):
                parts.append(answer(self._read(texts[start : start + _BATCH])))
                bar.update(len(parts[-1]))
        return np.concatenate(parts)

    def _predictor(self, X: Any) -> tuple[int, Callable[[slice], NDArray[np.floating]]]:
        texts = as_texts(X)
        return len(texts), lambda rows: softmax(self.decision_function(texts[rows]))

    def __sklearn_clone__(self) -> Self:
        # An encoder object is shared, not copied: it may be large, and its embeddings are kept.
        settings = self.get_params(deep=False)
        encoder = settings.pop("encoder")
        return type(self)(encoder, **{name: clone(v, safe=False) for name, v in settings.items()})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags


def _column_names(table: Any) -> list[str] | None:
    if isinstance(table, pd.DataFrame):
        return [str(name) for name in table.columns]
    return [str(table.name)] if isinstance(table, pd.Series) and table.name is not None else None
