"""The block of word features: TF-IDF of each word, of its stem, and of common pairs of words."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bayestext._support.scripts import words_of
from bayestext.classifier import _settings
from bayestext.text import count_all, count_known

STEM = 4  # letters. Saved vocabularies rest on it.
JOIN = "~"  # is in no word


def tokens(words: list[str]) -> tuple[list[str], list[str]]:
    """The words with their beginnings, by which "refund" teaches "refunded"; and their pairs.

    Examples
    --------
    >>> tokens(["refund", "my", "order"])
    (['refund', 'my', 'order', 'refu-', 'orde-'], ['refund~my', 'my~order'])
    """
    stems = [word[:STEM] + "-" for word in words if len(word) >= STEM]
    return words + stems, list(map(JOIN.join, pairwise(words)))


class Words:
    """A vocabulary (D,) with its inverse document frequencies (D,).

    ``lone`` says whether one letter or digit is a word, as it is but in models of version 1.
    """

    def __init__(self, vocabulary: Sequence[str], idf: NDArray[np.floating], lone: bool = True):
        self.vocabulary, self.idf, self.lone = list(vocabulary), idf, lone
        self.columns = {token: column for column, token in enumerate(vocabulary)}

    @classmethod
    def learn(cls, texts: Iterable[str], n_labelled: int) -> tuple[Self, sparse.csr_array]:
        """Learn from texts, the labelled ones first, and give their rows (N, D) too.

        It takes every word, and the pairs that enough labelled texts have to teach their worth.
        """
        counts, columns = count_all(chain(*tokens(words_of(text))) for text in texts)
        if not columns:
            raise ValueError("No text or name holds a word: a run of letters or digits.")
        is_pair = np.array([JOIN in token for token in columns])
        taught = np.bincount(counts[:n_labelled].indices, minlength=len(columns))
        pairs = np.flatnonzero(is_pair & (taught >= _settings.LEAST_PAIR_TEXTS))
        pairs = pairs[np.argsort(-taught[pairs], kind="stable")[: _settings.MOST_PAIRS]]
        kept = np.r_[np.flatnonzero(~is_pair), pairs]
        counts = counts[:, kept].sorted_indices()
        # With one more text in N, a word that is in every text keeps a little weight.
        idf = np.log10((counts.shape[0] + 1) / np.bincount(counts.indices))
        words = cls(np.array(list(columns), object)[kept].tolist(), idf)
        return words, words._weigh(counts, n_unknown=0)

    def transform(self, texts: Iterable[str]) -> sparse.csr_array:
        """Rows (N, D) that would have length one if every word were known.

        An unknown word counts towards the length as the rarest word does. So an unfamiliar text
        gets weak logits, and a held-out text is treated as a new one will be.
        """
        n_unknown = []

        def read(text: str) -> list[str]:
            singles, pairs = tokens(words_of(text, self.lone))
            n_unknown.append(len(set(singles).difference(self.columns)))
            return singles + pairs

        counts = count_known(map(read, texts), self.columns)
        return self._weigh(counts, np.array(n_unknown))

    def by_word(self, text: str, weights: NDArray[np.floating]) -> dict[str, float]:
        """Each word's part of the text's row times weights (D,).

        Words divide the part of a stem that they share, or of a pair that they make.
        """
        row = self.transform([text])
        present = (self.vocabulary[column] for column in row.indices)
        parts = dict(zip(present, row.data * weights[row.indices], strict=True))
        owned = {
            word: [token for token in tokens([word])[0] if token in parts]
            for word in dict.fromkeys(words_of(text, self.lone))
        }
        for pair in (token for token in parts if JOIN in token):
            for word in pair.split(JOIN):
                owned[word].append(pair)
        owners = Counter(token for own in owned.values() for token in own)
        return {word: sum(parts[t] / owners[t] for t in own) for word, own in owned.items() if own}

    def _weigh(self, X: sparse.csr_array, n_unknown: NDArray | int) -> sparse.csr_array:
        X.data = (1 + np.log10(X.data)) * self.idf[X.indices]
        lengths = np.sqrt(X.power(2).sum(axis=1) + n_unknown * self.idf.max() ** 2)
        X.data /= np.repeat(lengths, np.diff(X.indptr))
        return X.astype(np.float32)
