"""Split text in any script into tokens, by the Unicode tables of the ``regex`` library."""

import re
import unicodedata

import regex

# The letters of scripts that put no space between words. "SA" is Thai, Lao, Khmer, Burmese and kin.
_UNSPACED = r"[[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Line_Break=SA}]&&[\p{L}\p{Nl}]]"
_CHARACTER = regex.compile(rf"{_UNSPACED}\p{{M}}*", regex.V1)
_TOKEN = regex.compile(
    rf"""((?:{_CHARACTER.pattern})+)
    | ( [\w--{_UNSPACED}--\p{{M}}][\w--{_UNSPACED}]+
      | [a-z](?:\+\+|\#)                    # C++, C#
      | \p{{Lo}}                            # one letter of a caseless script can be a syllable
      | [\p{{Extended_Pictographic}}★☆✓✗]
      | \p{{Regional_Indicator}}{{2}} )     # a flag""",
    regex.V1 | regex.VERBOSE,
)
_ASCII_TOKEN = re.compile(r"\w\w+|[a-z](?:\+\+|#)", re.ASCII)  # the same rule, and much faster
_SEPARATOR = regex.compile("[\N{ZERO WIDTH SPACE}©®™℠]")
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")


def fold(text: str) -> str:
    """A text in lower case, with one encoding for each letter, and no invisible characters."""
    text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).lower()
    return text.replace("i\N{COMBINING DOT ABOVE}", "i")  # which is how Python lowers İ


def split_words(text: str) -> list[str]:
    """The lower-case words and emoji of a text, however its accents and widths are encoded.

    A run of a script without spaces gives each character, and each pair of neighbours.

    Examples
    --------
    >>> split_words("C++ Résumé 😍 太慢了")
    ['c++', 'résumé', '😍', '太', '慢', '了', '太慢', '慢了']
    """
    if text.isascii():
        return _ASCII_TOKEN.findall(text.lower())
    tokens = []
    for run, word in _TOKEN.findall(fold(_SEPARATOR.sub(" ", text))):
        if word:
            tokens.append(word)
        else:
            characters = _CHARACTER.findall(run)
            tokens += [*characters, *map(str.__add__, characters, characters[1:])]
    return tokens
