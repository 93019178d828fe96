"""From texts to their blocks of features: "words", and with an encoder "meaning"."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import normalize

from bayestext._core.copies import digests
from bayestext._core.problem import Block
from bayestext._support.progress import progress_bar
from bayestext._support.scripts import words_of
from bayestext.classifier import _settings
from bayestext.classifier._words import Words
from bayestext.encoder import Encoder

type Blocks = dict[str, Block]

# How texts are read. A stored model goes on reading them in the way that it was fitted with.
# 1: a lone letter or digit is no word.
READING = 2


@dataclass(frozen=True)
class Reader:
    """The map from texts to blocks (N, D), whose rows have a length of at most one."""

    words: Words | None
    encoder: Encoder | None
    version: int = READING

    def __call__(self, texts: Sequence[str], progress: bool = False) -> Blocks:
        blocks = {}
        if self.encoder:
            blocks["meaning"] = self.encoder.encode(texts, progress=progress)
        if self.words:
            blocks["words"] = self.words.transform(texts)
        return blocks


class Features(NamedTuple):
    """The blocks of all that a model learns from."""

    labelled: Blocks  # each (N, D)
    pool: Blocks  # each (U, D)
    names: Blocks  # each (K, D); empty if there are none


def learn_features(
    labelled: list[str],
    pool: list[str],
    names: tuple[list[str], list[str]],
    encoder: Encoder | None,
    with_words: bool = True,
    progress: bool = False,
) -> tuple[Reader, Features]:
    """Learn a vocabulary, and read the texts. A name's row is the mean of its two texts' rows."""
    if not encoder and labelled and not any(map(words_of, labelled)):
        raise ValueError("No labelled text holds a word: a run of letters or digits.")
    own, whole = names
    texts, words = [*labelled, *pool, *whole], None
    blocks = Reader(None, encoder)(texts, progress)
    if with_words:
        words, blocks["words"] = Words.learn(
            progress_bar("Reading", texts, show=progress), len(labelled)
        )
    read = Reader(words, encoder)
    a, b = len(labelled), len(labelled) + len(pool)
    return read, Features(
        {name: X[:a] for name, X in blocks.items()},
        {name: X[a:b] for name, X in blocks.items()},
        {name: normalize(X + blocks[name][b:]) for name, X in read(own).items() if own},
    )


def choose_pool(unlabelled: list[str], others: list[str]) -> list[str]:
    """The unlabelled texts that are new, or a sample of them that their order does not affect."""
    new = sorted({text for text in unlabelled if text.strip()}.difference(others))
    return [new[row] for row in np.argsort(digests(new))[: _settings.MOST_UNLABELLED]]
