"""Split text in any script into tokens, by the Unicode tables of the ``regex`` library."""

import re
import unicodedata
from functools import cache, lru_cache

import regex

LONG_TEXT = 100_000  # characters
# The letters of scripts that put no space between words. "SA" is Thai, Lao, Khmer, Burmese and kin.
_UNSPACED = r"[[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Line_Break=SA}]&&[\p{L}\p{Nl}]]"
_CHARACTER = regex.compile(rf"{_UNSPACED}\p{{M}}*", regex.V1)
_SEPARATOR = regex.compile("[\N{ZERO WIDTH SPACE}©®™℠]")
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")


@cache
def _rules(lone: bool) -> tuple[regex.Pattern, re.Pattern]:
    """The rule for a token, and the same for ASCII alone, which is much faster."""
    # One letter of a caseless script can be a syllable, so that is always a word.
    single, ascii_single = (r"[\p{L}\p{Nd}]", r"|[a-z\d]") if lone else (r"\p{Lo}", "")
    rule = rf"""((?:{_CHARACTER.pattern})+)
        | ( [\w--{_UNSPACED}--\p{{M}}][\w--{_UNSPACED}]+
          | [a-z](?:\+\+|\#)                    # C++, C#
          | {single}
          | [\p{{Extended_Pictographic}}★☆✓✗]
          | \p{{Regional_Indicator}}{{2}} )     # a flag"""
    ascii_rule = r"\w\w+|[a-z](?:\+\+|#)" + ascii_single
    return regex.compile(rule, regex.V1 | regex.VERBOSE), re.compile(ascii_rule, re.ASCII)


def fold(text: str) -> str:
    """A text in lower case, with one encoding for each letter, and no invisible characters."""
    text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).lower()
    return text.replace("i\N{COMBINING DOT ABOVE}", "i")  # which is how Python lowers İ


def split_words(text: str, lone: bool = False) -> list[str]:
    """The lower-case words and emoji of a text, however its accents and widths are encoded.

    A run of a script without spaces gives each character, and each pair of neighbours. A lone
    letter or digit, as in "plan B", is a word only if ``lone``.

    Examples
    --------
    >>> split_words("C++ Résumé 😍 太慢了")
    ['c++', 'résumé', '😍', '太', '慢', '了', '太慢', '慢了']
    """
    rule, ascii_rule = _rules(lone)
    if text.isascii():
        return ascii_rule.findall(text.lower())
    tokens = []
    for run, word in rule.findall(fold(_SEPARATOR.sub(" ", text))):
        if word:
            tokens.append(word)
        else:
            characters = _CHARACTER.findall(run)
            tokens += [*characters, *map(str.__add__, characters, characters[1:])]
    return tokens


_remembered = lru_cache(maxsize=32)(split_words)


def words_of(text: str, lone: bool = True) -> list[str]:
    """``split_words``, done once for a very long text however many folds read it."""
    return (_remembered if len(text) > LONG_TEXT else split_words)(text, lone)
