"""From a user's texts to the features that the model learns from."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.preprocessing import normalize

from bayestext._core.fast import ENOUGH_HELD_OUT, FOLDS
from bayestext._support.memory import refuse_if_too_large
from bayestext._support.scripts import split_words
from bayestext.classifier._blend import Blocks, Evidence
from bayestext.classifier._classes import Classes, name_texts
from bayestext.classifier._words import Words
from bayestext.encoder import Encoder

MOST_UNLABELLED = 10_000


@dataclass(frozen=True)
class Reader:
    """The map from texts to their blocks of features."""

    words: Words | None
    encoder: Encoder | None

    def __call__(self, texts: Sequence[str], progress: bool = False) -> Blocks:
        blocks = {}
        if self.words:
            blocks["words"] = self.words.transform(texts)
        if self.encoder:
            blocks["meaning"] = self.encoder.encode(texts, progress=progress)
        return blocks


def gather(
    texts: list[str],
    classes: Classes,
    weights: NDArray[np.floating],
    unlabelled: list[str],
    encoder: Encoder | None,
    without: set[str],
    progress: bool,
) -> tuple[Reader, Evidence]:
    """Merge copies into weighted rows, sorted so that their order is of no account."""
    rows = pd.DataFrame({"label": classes.labels, "text": pd.Series(texts, dtype=object)})
    known = rows.assign(weight=weights)[(classes.labels >= 0) & (weights > 0)]
    known = known.groupby(["label", "text"], as_index=False)["weight"].sum()
    labelled, partial = known["text"].tolist(), np.flatnonzero(classes.labels < 0)
    pool = [texts[row] for row in partial]
    new = {text for text in unlabelled if text.strip()} - {*labelled, *pool}
    pool += sorted(new, key=lambda text: (_digest(text), text))[:MOST_UNLABELLED]
    n_classes, n_free = len(classes.given), len(pool) - len(partial)
    own, whole = ([], []) if "names" in without else name_texts(classes)

    if not encoder and labelled and not any(map(split_words, labelled)):
        raise ValueError("No labelled text holds a word: a run of two or more letters or digits.")
    words = None if "words" in without else Words.learn(labelled, [*pool, *whole])
    _check_memory(len(labelled), len(pool), n_classes, words, bool(encoder))
    read = Reader(words, encoder)
    blocks = read([*own, *whole, *labelled, *pool], progress)
    a, b, c = np.cumsum([len(own), len(whole), len(labelled)])
    return read, Evidence(
        classes.taxonomy,
        {name: normalize(X[:a] + X[a:b]) for name, X in blocks.items() if own},
        {name: X[b:c] for name, X in blocks.items()},
        known["label"].to_numpy(np.intp),
        known["weight"].to_numpy(float),
        {name: X[c:] for name, X in blocks.items()},
        np.vstack([classes.allowed, np.ones((n_free, n_classes), bool)]),
        np.r_[weights[partial], np.ones(n_free)],
    )


def digests(texts: Sequence[str]) -> NDArray[np.uint64]:
    """A number (N,) for each text, which ignores its case and spacing."""
    return np.fromiter(map(_digest, texts), np.uint64, len(texts))


def _digest(text: str) -> int:
    plain = " ".join(text.casefold().split()).encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(plain, digest_size=8).digest())


def _check_memory(
    n_rows: int, n_pool: int, n_classes: int, words: Words | None, embed: bool
) -> None:
    """Refuse a fit that is too large, by a rough count of its tables with a column a class."""
    n_words = len(words.tfidf.words_) if words else 0
    n_fits = 1 + min(FOLDS, -(-ENOUGH_HELD_OUT * FOLDS // max(n_rows, 1)))
    n_tables = 16 + n_fits * (3 if n_pool else 2)
    floats = n_tables * (n_words + 400 * embed) + 6 * (n_pool + n_rows) + 20 * n_classes
    refuse_if_too_large(
        4 * n_classes * floats + 8000 * embed * (n_rows + n_pool),
        f"A fit of {n_classes:,} classes and {n_words:,} words, stems and pairs",
        "Most classes have one example: is y a column of IDs? " * (n_classes > n_rows / 2 > 0)
        + "Merge the rarest classes, or use fewer or shorter texts.",
    )
