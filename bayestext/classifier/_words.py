"""The block of word features: TF-IDF of each word, of its stem, and of common pairs of words."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bayestext._support.scripts import split_words
from bayestext.text import Tfidf

STEM = 4  # letters
LEAST_PAIR_TEXTS, MOST_PAIRS = 3, 20_000
JOIN = "~"  # is in no word


def tokens(text: str) -> tuple[list[str], list[str]]:
    """A text's words with their beginnings, by which "refund" teaches "refunded"; and its pairs.

    Examples
    --------
    >>> tokens("Refund my order")
    (['refund', 'my', 'order', 'refu-', 'orde-'], ['refund~my', 'my~order'])
    """
    words = split_words(text)
    return words + _stems(words), list(map(JOIN.join, pairwise(words)))


def _stems(words: list[str]) -> list[str]:
    return [word[:STEM] + "-" for word in words if len(word) >= STEM]


class Words:
    """A vocabulary (D,) with its inverse document frequencies (D,)."""

    def __init__(self, vocabulary: Sequence[str], idf: NDArray[np.floating]):
        self.tfidf = Tfidf(tokenizer=str.split)
        self.tfidf.words_, self.tfidf.idf_ = np.array(vocabulary, dtype=object), idf
        self.known = frozenset(vocabulary)

    @classmethod
    def learn(cls, labelled: Sequence[str], others: Iterable[str]) -> Self:
        """Take every word, and the pairs that enough labelled texts have to teach their worth."""
        counts = Counter(pair for text in labelled for pair in dict.fromkeys(tokens(text)[1]))
        common = {pair for pair, n in counts.most_common(MOST_PAIRS) if n >= LEAST_PAIR_TEXTS}

        def kept(text: str) -> list[str]:
            singles, pairs = tokens(text)
            return singles + [pair for pair in pairs if pair in common]

        # With an empty text among them, no word is in every text, where its weight would be zero.
        tfidf = Tfidf(tokenizer=kept).fit([*labelled, *others, ""])
        return cls(tfidf.words_.tolist(), tfidf.idf_)

    def transform(self, texts: Sequence[str]) -> sparse.csr_array:
        """Rows (N, D) that would have length one if every word were known.

        An unknown word counts towards the length as the rarest word does. So an unfamiliar text
        gets weak logits, and a held-out text is treated as a new one will be.
        """
        n_unknown = []

        def joined(text: str) -> str:
            singles, pairs = tokens(text)
            n_unknown.append(len(set(singles) - self.known))
            return " ".join(singles + pairs)

        X = self.tfidf.transform([joined(text) for text in texts])
        unknown = np.array(n_unknown) * self.tfidf.idf_.max() ** 2
        X.data /= np.repeat(np.sqrt(X.power(2).sum(axis=1) + unknown), np.diff(X.indptr))
        return X.astype(np.float32)

    def by_word(self, text: str, weights: NDArray[np.floating]) -> dict[str, float]:
        """Each word's part of the text's row times weights (D,).

        Words divide the part of a stem that they share, or of a pair that they make.
        """
        row, words = self.transform([text]), list(dict.fromkeys(split_words(text)))
        parts = dict(
            zip(self.tfidf.words_[row.indices], row.data * weights[row.indices], strict=True)
        )
        owned = {word: [t for t in (word, *_stems([word])) if t in parts] for word in words}
        for pair in (token for token in parts if JOIN in token):
            for word in pair.split(JOIN):
                owned[word].append(pair)
        owners = Counter(token for own in owned.values() for token in own)
        return {word: sum(parts[t] / owners[t] for t in own) for word, own in owned.items() if own}
